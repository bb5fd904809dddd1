#![doc = include_str!("../README.md")]

mod ast;
mod compile;
mod dropped;
mod environment;
mod error;
mod fold;
mod graph;
mod lexer;
mod limits;
mod literal;
mod names;
mod operator;
mod parse;
mod program;
mod value;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, unreachable_pub)]
    grammar
);

pub use ast::{Expr, InputKind};
pub use compile::Compiler;
pub use dropped::{DropReason, Dropped};
pub use environment::{Environment, StaticEnvironment};
pub use error::{CompileError, ParseError, ParseErrorKind};
pub use literal::Literal;
pub use parse::parse;
pub use program::{Input, Program, Scratch};
