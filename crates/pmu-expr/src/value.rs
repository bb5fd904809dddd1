//! The operations that a formula folds to.
//!
//! They refer to each other by position: in the graph while metrics are folded, and then in a
//! program's steps.

use crate::names::Symbol;
use crate::operator::Operator;
use crate::{InputKind, Literal};

/// A position in the graph, or among a program's steps.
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
    pub(crate) fn operands(&mut self) -> impl Iterator<Item = &mut ValueId> {
        let operands = match self {
            Self::Constant(_) | Self::Input(..) | Self::Unavailable(_) => [None, None, None],
            Self::Negate(operand) => [Some(operand), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Select { then, condition, otherwise } => [then, condition, otherwise].map(Some),
        };
        operands.into_iter().flatten()
    }
}
