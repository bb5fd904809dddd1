//! perf's arithmetic.
//!
//! Folding and evaluation both use it, so they cannot disagree. It differs from Rust's where perf's
//! does: in division by zero, and in what `min`, `max` and the logical operators make of NaN.

/// An operator or function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Ratio,
}

impl Operator {
    /// `None` fails the whole formula, which only a remainder by zero does.
    #[inline]
    pub(crate) fn apply(self, a: f64, b: f64) -> Option<f64> {
        let unknown = a.is_nan() || b.is_nan();
        Some(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::Ratio if b == 0.0 => 0.0,
            Self::Divide | Self::Ratio => a / b,
            // Unlike `f64::min` and `f64::max`, these give `b` if either side is NaN.
            Self::Min if a < b => a,
            Self::Max if a > b => a,
            Self::Min | Self::Max => b,
            Self::Or if is_true(a) || is_true(b) => 1.0,
            Self::And if a == 0.0 || b == 0.0 => 0.0,
            _ if unknown => f64::NAN,
            Self::Or => 0.0,
            Self::And => 1.0,
            Self::Xor => f64::from(is_true(a) != is_true(b)),
            Self::Less => f64::from(a < b),
            Self::Greater => f64::from(a > b),
            Self::Remainder if b as i64 == 0 => return None,
            Self::Remainder => (a as i64).wrapping_rem(b as i64) as f64,
        })
    }

    /// Whether the side that can decide the result alone is the right one.
    pub(crate) fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Ratio)
    }

    /// The result if one operand (the divisor of a division) settles it whatever the other is.
    pub(crate) fn decided_by(self, operand: f64) -> Option<f64> {
        match self {
            Self::Or if is_true(operand) => Some(1.0),
            Self::And | Self::Ratio if operand == 0.0 => Some(0.0),
            Self::Divide if operand == 0.0 => Some(f64::NAN),
            _ => None,
        }
    }
}

fn is_true(value: f64) -> bool {
    value != 0.0 && !value.is_nan()
}

/// Whether `A if condition else B` is `A`. NaN picks `A`.
#[inline]
pub(crate) fn picks_first(condition: f64) -> bool {
    condition != 0.0
}
