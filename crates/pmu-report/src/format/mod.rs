//! Numbers, columns and escaping, for every report and for other crates that print results.
//!
//! Names, command lines and cgroups come from users. Each kind of output has one function here that
//! keeps such text from becoming markup, a further field or a terminal's command.

pub(crate) mod columns;
pub(crate) mod escape;
pub(crate) mod number;
mod readable;

pub use columns::Columns;
pub use escape::{csv, json, markdown, printable, printable_json, printable_lines};
pub use number::{Numerals, decimals_to_show};
pub use readable::{compact, four_digits, three_digits, trim_zeros};
