#![doc = include_str!("../README.md")]

mod error;
mod format;
mod lexer;
mod modifiers;
mod parse;
mod selector;
mod terms;

pub use error::{ParseError, ParseErrorKind, Span};
pub use format::{Config, ConfigWord, Format, TooWide};
pub use modifiers::{Modifier, Modifiers};
pub use parse::{parse_selectors, parse_terms};
pub use selector::{Access, Breakpoint, EventSpec, ProbeKind, Selector, Subject};
pub use terms::{Name, Term, Value, raw_config};

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub, unused_assignments)]
    event_grammar
);
lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub, unused_assignments)]
    format_grammar
);
