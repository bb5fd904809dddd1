//! The folded values of all of a compiler's formulas.
//!
//! Equal values are stored once. So a metric that many others refer to is computed once in each
//! program, and two branches can be compared by their ids. A program is the part of the graph below
//! one value, in order of evaluation.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::names::{Names, Symbol};
use crate::operator::Operator;
use crate::program::Step;
use crate::{CompileError, Input, InputKind, Literal, Program};

/// A position in the [`Graph`].
pub(crate) type ValueId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    /// The bits of an `f64`.
    Constant(u64),
    Input(InputKind, Symbol),
    /// An error, but only for a program that still depends on it after folding.
    Unavailable(Literal),
    Negate(ValueId),
    Binary(Operator, ValueId, ValueId),
    Select {
        then: ValueId,
        condition: ValueId,
        otherwise: ValueId,
    },
}

impl Value {
    pub(crate) fn constant(value: f64) -> Self {
        Self::Constant(value.to_bits())
    }

    /// In the order in which they are written.
    fn operands(self) -> impl Iterator<Item = ValueId> {
        let (operands, count) = match self {
            Self::Constant(_) | Self::Input(..) | Self::Unavailable(_) => ([0; 3], 0),
            Self::Negate(operand) => ([operand, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select { then, condition, otherwise } => ([then, condition, otherwise], 3),
        };
        operands.into_iter().take(count)
    }
}

/// The step that computes a value in one of the programs extracted so far.
#[derive(Clone, Copy, Debug, Default)]
struct Placement {
    program: u64,
    step: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    values: Vec<Value>,
    ids: FxHashMap<Value, ValueId>,
    placements: Vec<Placement>,
    programs: u64,
    /// The inputs that were written with `?`.
    pub(crate) instances: FxHashSet<Symbol>,
}

impl Graph {
    pub(crate) fn add(&mut self, value: Value) -> ValueId {
        *self.ids.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.placements.push(Placement::default());
            self.values.len() as ValueId - 1
        })
    }

    pub(crate) fn constant(&self, id: ValueId) -> Option<f64> {
        match self.values[id as usize] {
            Value::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// The program that computes `root`, with nothing listed as dropped, and its events.
    pub(crate) fn extract(
        &mut self,
        root: ValueId,
        names: &Names,
    ) -> Result<(Program, Vec<Symbol>), CompileError> {
        self.programs += 1;
        let mut steps = Vec::new();
        let mut inputs = Vec::new();
        let mut events = Vec::new();
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let value = self.values[id as usize];
            let placement = |id: ValueId| self.placements[id as usize];
            if let Some(next) = value.operands().find(|&id| placement(id).program != self.programs)
            {
                pending.push(next);
                continue;
            }
            let step = match value {
                Value::Constant(bits) => Step::Constant(f64::from_bits(bits)),
                Value::Input(kind, event) => {
                    events.push(event);
                    inputs.push(Input { event: names.text(event).to_owned(), kind });
                    Step::Input(inputs.len() as u32 - 1)
                }
                Value::Unavailable(literal) => {
                    return Err(CompileError::UnavailableLiteral(literal));
                }
                Value::Negate(operand) => Step::Negate(placement(operand).step),
                Value::Binary(operator, a, b) => {
                    Step::Binary(operator, placement(a).step, placement(b).step)
                }
                Value::Select { then, condition, otherwise } => Step::Select {
                    then: placement(then).step,
                    condition: placement(condition).step,
                    otherwise: placement(otherwise).step,
                },
            };
            self.placements[id as usize] =
                Placement { program: self.programs, step: steps.len() as u32 };
            steps.push(step);
            pending.pop();
        }
        let uses_runtime_value = events.iter().any(|event| self.instances.contains(event));
        Ok((Program { steps, inputs, dropped: Vec::new(), uses_runtime_value }, events))
    }
}
