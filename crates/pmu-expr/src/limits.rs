//! The largest formulas that are accepted.
//!
//! Formulas come from files that users write or import. The limits bound the memory and the
//! recursion that one can cause, and lie far above what vendors need.

/// The most bytes in a formula. The longest in Linux 7.3 has 2,000.
pub(crate) const MAX_LENGTH: usize = 65_536;

/// The most parentheses open at once. Linux 7.3 needs 8.
pub(crate) const MAX_NESTING: usize = 256;

/// The most metrics in a chain of references.
pub(crate) const MAX_REFERENCE_DEPTH: usize = 64;
