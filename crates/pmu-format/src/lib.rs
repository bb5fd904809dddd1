#![doc = include_str!("../README.md")]

mod error;
mod format;
mod lexer;
mod modifiers;
mod selector;
mod terms;

pub use error::{ParseError, ParseErrorKind, Span};
pub use format::{Config, ConfigWord, Format, TooWide};
pub use modifiers::{Modifier, Modifiers};
pub use selector::{Access, Breakpoint, EventSpec, Name, Selector, Subject, parse_selectors};
pub use terms::{Term, Value, parse_terms, raw_config};

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub, unused_assignments)]
    event_grammar
);
lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub, unused_assignments)]
    format_grammar
);
