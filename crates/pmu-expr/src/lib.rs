#![doc = include_str!("../README.md")]

mod ast;
mod compile;
mod dropped;
mod environment;
mod error;
mod fold;
mod graph;
mod lexer;
mod literal;
mod names;
mod operator;
mod parse;
mod program;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub)]
    grammar
);

pub use ast::Expr;
pub use compile::{Compiler, MAX_REFERENCE_DEPTH};
pub use dropped::{DropReason, Dropped};
pub use environment::{Environment, StaticEnvironment};
pub use error::{CompileError, ParseError, ParseErrorKind};
pub use literal::Literal;
pub use parse::{MAX_LENGTH, MAX_NESTING, parse};
pub use program::{Input, InputKind, Program, Scratch};
