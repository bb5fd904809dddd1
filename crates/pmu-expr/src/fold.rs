//! Constant folding of one formula.
//!
//! The operand that can make another needless is folded first, so nothing is asked about a branch
//! that it rules out. The walk keeps its own stack, because a flat sum is as deep as it is long.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ast::{NodeId, Span, Syntax};

use crate::dropped::Cause;
use crate::graph::Graph;
use crate::lexer::unescape;
use crate::limits::MAX_REFERENCE_DEPTH;
use crate::names::{Definition, Names, Symbol, with_runtime_value};
use crate::operator::{Operator, picks_first};
use crate::value::{Value, ValueId};
use crate::{CompileError, DropReason, Environment, Expr, InputKind};

/// What a compiler remembers from one call to the next.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    pub(crate) names: Names,
    pub(crate) graph: Graph,
    /// By metric and runtime value.
    folded: FxHashMap<(Symbol, u32), Arc<Folded>>,
}

/// One call of a [`Compiler`](crate::Compiler).
pub(crate) struct Compilation<'a> {
    pub(crate) memo: &'a mut Memo,
    pub(crate) env: &'a mut dyn Environment,
    pub(crate) runtime_value: u32,
    /// The metrics being folded, outermost first.
    pub(crate) path: Vec<Symbol>,
}

impl Compilation<'_> {
    /// The folded formula of `metric`.
    fn metric(
        &mut self,
        metric: Symbol,
        definition: Definition,
    ) -> Result<Arc<Folded>, CompileError> {
        let key = (metric, self.runtime_value);
        let known = self.memo.folded.get(&key);
        let name = |symbol: Symbol| self.memo.names.text(symbol).to_owned();
        if let Some(start) = self.path.iter().position(|&outer| outer == metric) {
            let cycle = self.path[start..].iter().copied().chain([metric]);
            return Err(CompileError::Cycle(cycle.map(name).collect()));
        }
        // Counting the chain below a known metric keeps the limit independent of the order of calls.
        if self.path.len() + known.map_or(0, |folded| folded.depth) >= MAX_REFERENCE_DEPTH {
            let outermost = self.path.first().copied().unwrap_or(metric);
            return Err(CompileError::ReferencesTooDeep(name(outermost)));
        }
        if let Some(folded) = known {
            return Ok(Arc::clone(folded));
        }
        let expr =
            definition.map_err(|error| CompileError::BadMetric { metric: name(metric), error })?;
        self.path.push(metric);
        let folded = Arc::new(fold(self, &expr)?);
        self.path.pop();
        self.memo.folded.insert(key, Arc::clone(&folded));
        Ok(folded)
    }
}

/// A formula after folding.
#[derive(Debug)]
pub(crate) struct Folded {
    pub(crate) value: ValueId,
    /// The metrics that it refers to.
    pub(crate) references: Vec<(Symbol, Arc<Folded>)>,
    /// The number of metrics in the longest chain of those references.
    pub(crate) depth: usize,
    /// The events and metrics in the parts that were cut off.
    pub(crate) cuts: Vec<(Symbol, DropReason)>,
    /// Whether it or a metric it refers to has cuts.
    pub(crate) has_cuts: bool,
}

pub(crate) fn fold(compilation: &mut Compilation<'_>, expr: &Expr) -> Result<Folded, CompileError> {
    let values = vec![None; expr.nodes.len()];
    let mut folder = Folder { compilation, expr, values, references: Vec::new(), cuts: Vec::new() };
    let mut pending = vec![expr.root];
    let mut value = 0;
    while let Some(&node) = pending.last() {
        match folder.node(node) {
            Ok(folded) => {
                value = folded;
                folder.values[node as usize] = Some(folded);
                pending.pop();
            }
            Err(Stop::Needs(operand)) => pending.push(operand),
            Err(Stop::Failed(error)) => return Err(*error),
        }
    }
    Ok(folder.finish(value))
}

/// Why a node has no value yet.
enum Stop {
    /// Fold this operand, then try again.
    Needs(NodeId),
    Failed(Box<CompileError>),
}

/// A subtree that the value does not depend on, because of what `subject` is.
struct Cut {
    subtree: NodeId,
    cause: Cause,
    subject: NodeId,
}

struct Folder<'a, 's> {
    compilation: &'a mut Compilation<'s>,
    expr: &'a Expr,
    /// By node.
    values: Vec<Option<ValueId>>,
    references: Vec<(Symbol, Arc<Folded>)>,
    cuts: Vec<Cut>,
}

impl Folder<'_, '_> {
    fn node(&mut self, node: NodeId) -> Result<ValueId, Stop> {
        let value = match self.expr.node(node).syntax {
            Syntax::Number(number) => Value::constant(number),
            Syntax::Literal(literal) => {
                let value = self.compilation.env.literal(literal);
                value.map_or(Value::Unavailable(literal), Value::constant)
            }
            Syntax::HasEvent(event) => {
                let event = with_runtime_value(
                    &unescape(self.expr.slice(event)),
                    self.compilation.runtime_value,
                );
                Value::constant(self.compilation.env.has_event(&event).into())
            }
            Syntax::CpuidMatches(id) => {
                let id = unescape(self.expr.slice(id));
                Value::constant(self.compilation.env.cpuid_matches(&id).into())
            }
            Syntax::Negate(operand) => match self.operand(operand)? {
                (_, Some(constant)) => Value::constant(-constant),
                (operand, None) => Value::Negate(operand),
            },
            Syntax::Binary(operator, a, b) => self.binary(operator, a, b)?,
            Syntax::Name(kind, name) => return self.name(kind, name),
            Syntax::If { then, condition, otherwise } => {
                return self.choice(then, condition, otherwise);
            }
        };
        Ok(self.add(value))
    }

    fn name(&mut self, kind: InputKind, name: Span) -> Result<ValueId, Stop> {
        let Compilation { memo, env, runtime_value, .. } = self.compilation;
        let mut name = memo.names.resolve(*env, self.expr.slice(name));
        let Some(definition) = memo.names.definition(name).cloned() else {
            if let Some(instance) = memo.names.instantiate(*env, name, *runtime_value) {
                memo.graph.instances.insert(instance);
                name = instance;
            }
            return Ok(self.add(Value::Input(kind, name)));
        };
        if kind != InputKind::Count {
            // A metric counts as one source.
            return Ok(self.add(Value::constant(1.0)));
        }
        let metric = self.compilation.metric(name, definition);
        let metric = metric.map_err(|error| Stop::Failed(Box::new(error)))?;
        let value = metric.value;
        self.references.push((name, metric));
        Ok(value)
    }

    fn binary(&mut self, operator: Operator, a: NodeId, b: NodeId) -> Result<Value, Stop> {
        let deciders = if operator.divides() { &[(b, a)][..] } else { &[(a, b), (b, a)] };
        for &(subject, subtree) in deciders {
            let (_, constant) = self.operand(subject)?;
            if let Some(result) = constant.and_then(|constant| operator.decided_by(constant)) {
                let cause = match operator {
                    Operator::Or => Cause::True,
                    Operator::And => Cause::False,
                    _ => Cause::ZeroDivisor,
                };
                self.cuts.push(Cut { subtree, cause, subject });
                return Ok(Value::constant(result));
            }
        }
        let (a, left) = self.operand(a)?;
        let (b, right) = self.operand(b)?;
        let result = left.zip(right).and_then(|(left, right)| operator.apply(left, right));
        Ok(result.map_or(Value::Binary(operator, a, b), Value::constant))
    }

    fn choice(
        &mut self,
        then: NodeId,
        subject: NodeId,
        otherwise: NodeId,
    ) -> Result<ValueId, Stop> {
        let (condition, constant) = self.operand(subject)?;
        let (kept, subtree, cause) = match constant.map(picks_first) {
            Some(true) => (then, otherwise, Cause::True),
            Some(false) => (otherwise, then, Cause::False),
            None if self.operand(then)?.0 == self.operand(otherwise)?.0 => {
                (then, subject, Cause::EqualBranches)
            }
            None => {
                let then = self.operand(then)?.0;
                let otherwise = self.operand(otherwise)?.0;
                return Ok(self.add(Value::Select { then, condition, otherwise }));
            }
        };
        let (value, _) = self.operand(kept)?;
        self.cuts.push(Cut { subtree, cause, subject });
        Ok(value)
    }

    /// The folded value of `node`, and the number that it is if it is constant.
    fn operand(&self, node: NodeId) -> Result<(ValueId, Option<f64>), Stop> {
        let value = self.values[node as usize].ok_or(Stop::Needs(node))?;
        Ok((value, self.compilation.memo.graph.constant(value)))
    }

    fn add(&mut self, value: Value) -> ValueId {
        self.compilation.memo.graph.add(value)
    }

    fn finish(self, value: ValueId) -> Folded {
        let Self { compilation, expr, references, cuts: mut subtrees, .. } = self;
        subtrees.sort_by_key(|cut| (expr.node(cut.subtree).span.0, Reverse(cut.subtree)));
        let mut cuts = Vec::new();
        let mut covered = 0;
        for Cut { subtree, cause, subject } in subtrees {
            let Span(start, end) = expr.node(subtree).span;
            // Skipping a cut inside another reads each name once.
            if start < covered {
                continue;
            }
            covered = end;
            for spelling in expr.spellings_under(subtree) {
                let formula = Arc::clone(&expr.text);
                let subject = expr.node(subject).span;
                let name = compilation.memo.names.resolve(compilation.env, spelling);
                cuts.push((name, DropReason { cause, formula, subject }));
            }
        }
        let depth = references.iter().map(|(_, metric)| metric.depth + 1).max().unwrap_or(0);
        let has_cuts = !cuts.is_empty() || references.iter().any(|(_, metric)| metric.has_cuts);
        Folded { value, references, depth, cuts, has_cuts }
    }
}
