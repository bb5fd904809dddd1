//! The folded values of all of a compiler's formulas.
//!
//! Equal values are stored once. So a metric that many others refer to is computed once in each
//! program, and two branches can be compared by their ids. A program is the part of the graph below
//! one value, in order of evaluation.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::names::{Names, Symbol};
use crate::value::{Value, ValueId};
use crate::{CompileError, Input, Program};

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
            let mut value = self.values[id as usize];
            let placement = |id: ValueId| self.placements[id as usize];
            let is_placed = |id| placement(id).program == self.programs;
            if let Some(&mut next) = value.operands().find(|id| !is_placed(**id)) {
                pending.push(next);
                continue;
            }
            match value {
                Value::Input(kind, event) => {
                    events.push(event);
                    inputs.push(Input { event: names.text(event).to_owned(), kind });
                }
                Value::Unavailable(literal) => {
                    return Err(CompileError::UnavailableLiteral(literal));
                }
                _ => value.operands().for_each(|id| *id = placement(*id).step),
            }
            self.placements[id as usize] =
                Placement { program: self.programs, step: steps.len() as u32 };
            steps.push(value);
            pending.pop();
        }
        let uses_runtime_value = events.iter().any(|event| self.instances.contains(event));
        Ok((Program { steps, inputs, dropped: Vec::new(), uses_runtime_value }, events))
    }
}
