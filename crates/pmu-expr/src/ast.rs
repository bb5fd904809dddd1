//! A parsed formula.
//!
//! Its nodes lie in one vector, each after its operands. So neither walking nor dropping a formula
//! recurses, however long it is. Names are spans of the text, and are unescaped only when they are
//! looked up.

use std::ops::Range;
use std::sync::Arc;

use crate::Literal;
use crate::lexer::unescape;
use crate::operator::Operator;

/// What a formula reads of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum InputKind {
    /// Its count.
    Count,
    /// `source_count`: how many PMU instances were merged into the count.
    SourceCount,
    /// `aggr_nr`: how many counters were summed into the count.
    AggrNr,
}

/// A position in [`Expr::nodes`].
pub(crate) type NodeId = u32;

/// A range of bytes in a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span(pub(crate) u32, pub(crate) u32);

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Syntax {
    Number(f64),
    Literal(Literal),
    /// An event or a metric, bare or as the argument of `source_count` or `aggr_nr`.
    Name(InputKind, Span),
    HasEvent(Span),
    CpuidMatches(Span),
    Negate(NodeId),
    Binary(Operator, NodeId, NodeId),
    If {
        then: NodeId,
        condition: NodeId,
        otherwise: NodeId,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub(crate) syntax: Syntax,
    pub(crate) span: Span,
}

/// The nodes of a formula, each directly after its operands.
#[derive(Default)]
pub(crate) struct Builder(pub(crate) Vec<Node>);

impl Builder {
    pub(crate) fn add(&mut self, start: u32, syntax: Syntax, end: u32) -> NodeId {
        self.0.push(Node { syntax, span: Span(start, end) });
        self.0.len() as NodeId - 1
    }
}

/// A formula that is known to be well formed. [`parse`](crate::parse()) makes one.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(crate) text: Arc<str>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) root: NodeId,
}

impl Expr {
    /// The events and metrics that the formula reads, in any branch, in order and with repeats.
    ///
    /// They are spelled as [`Input::event`](crate::Input::event) is, except that `?` stays.
    ///
    /// ```
    /// let expr = pmu_expr::parse(r"msr@tsc@ / task\-clock")?;
    /// assert!(expr.names().eq(["msr/tsc/", "task-clock"]));
    /// # Ok::<(), pmu_expr::ParseError>(())
    /// ```
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.spellings_under(self.root).map(|spelling| unescape(spelling).into_owned())
    }

    pub(crate) fn node(&self, id: NodeId) -> Node {
        self.nodes[id as usize]
    }

    pub(crate) fn slice(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    /// The names in the subtree of `root`, as written.
    pub(crate) fn spellings_under(&self, root: NodeId) -> impl Iterator<Item = &str> {
        let start = self.node(root).span.0;
        let nodes = &self.nodes[..=root as usize];
        let first = nodes.partition_point(|node| node.span.1 <= start);
        nodes[first..].iter().filter_map(|node| match node.syntax {
            Syntax::Name(_, name) => Some(self.slice(name)),
            _ => None,
        })
    }
}
