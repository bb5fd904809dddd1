//! A compiled formula, and its evaluation.
//!
//! A program is a flat list of steps, each of which reads earlier ones. Metrics are evaluated for
//! every place in every interval, so that takes one pass and no allocation.

use crate::operator::picks_first;
use crate::value::Value;
use crate::{Dropped, InputKind};

/// One value that [`Program::evaluate`] takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Input {
    /// The event in perf's `-e` syntax: without escapes, with `/` for `@`, and with `?` replaced.
    pub event: String,
    /// What is read of it.
    pub kind: InputKind,
}

/// Working memory for [`Program::evaluate`]. One serves any number of programs.
#[derive(Clone, Debug, Default)]
pub struct Scratch(Vec<f64>);

impl Scratch {
    /// An empty scratch, which grows to fit the largest program that uses it.
    pub fn new() -> Self {
        Self::default()
    }
}

/// A folded formula with its references resolved, ready to be evaluated any number of times.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) steps: Vec<Value>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) dropped: Vec<Dropped>,
    pub(crate) uses_runtime_value: bool,
}

impl Program {
    /// The values that the result depends on, each once, in order of first use.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The events that the formula or its references name but the result does not depend on.
    pub fn dropped(&self) -> &[Dropped] {
        &self.dropped
    }

    /// How many constants, inputs and operations it has, with those of the metrics it refers to.
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Whether an input was written with `?`, so that each runtime value gives another program.
    pub fn uses_runtime_value(&self) -> bool {
        self.uses_runtime_value
    }

    /// Computes the result from one value for each of [`inputs`](Self::inputs).
    ///
    /// Gives `None` for NaN, after a remainder by zero, and if `inputs` is too short. As in perf,
    /// `max`, `min`, `d_ratio` and `if` can turn a NaN input into a number, so check for missing
    /// counts first. Nothing is allocated once `scratch` has grown.
    pub fn evaluate(&self, inputs: &[f64], scratch: &mut Scratch) -> Option<f64> {
        let values = &mut scratch.0;
        values.clear();
        values.reserve(self.steps.len());
        let mut inputs = inputs.iter();
        for step in &self.steps {
            let at = |position: u32| values[position as usize];
            let value = match *step {
                Value::Constant(bits) => f64::from_bits(bits),
                // The inputs are listed in the order of their steps.
                Value::Input(..) => *inputs.next()?,
                Value::Unavailable(_) => return None,
                Value::Negate(operand) => -at(operand),
                Value::Binary(operator, a, b) => operator.apply(at(a), at(b))?,
                Value::Select { then, condition, otherwise } => {
                    at(if picks_first(at(condition)) { then } else { otherwise })
                }
            };
            values.push(value);
        }
        values.last().copied().filter(|value| !value.is_nan())
    }
}
