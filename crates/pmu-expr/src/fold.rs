//! Constant folding of one formula.
//!
//! The operand that can make another needless is folded first, so nothing is asked about a branch
//! that it rules out. The walk keeps its own stack, because a flat sum is as deep as it is long.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::ast::{NodeId, Span, Syntax};
use crate::compile::Session;
use crate::dropped::Cause;
use crate::graph::{Value, ValueId};
use crate::lexer::unescape;
use crate::names::{Symbol, with_runtime_value};
use crate::operator::{Operator, picks_first};
use crate::{CompileError, DropReason, Expr, InputKind};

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

pub(crate) fn fold(session: &mut Session<'_>, expr: &Expr) -> Result<Folded, CompileError> {
    let values = vec![None; expr.nodes.len()];
    let mut folder = Folder { session, expr, values, references: Vec::new(), cuts: Vec::new() };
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
    session: &'a mut Session<'s>,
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
                let value = self.session.env.literal(literal);
                value.map_or(Value::Unavailable(literal), Value::constant)
            }
            Syntax::HasEvent(event) => {
                let event = with_runtime_value(&self.argument(event), self.session.runtime_value);
                Value::constant(self.session.env.has_event(&event).into())
            }
            Syntax::CpuidMatches(id) => {
                let id = self.argument(id);
                Value::constant(self.session.env.cpuid_matches(&id).into())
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
        let Session { compiler, env, runtime_value, .. } = self.session;
        let mut name = compiler.names.resolve(*env, self.expr.slice(name));
        if compiler.names.definition(name).is_none() {
            if let Some(instance) = compiler.names.instantiate(*env, name, *runtime_value) {
                compiler.graph.instances.insert(instance);
                name = instance;
            }
            return Ok(self.add(Value::Input(kind, name)));
        }
        if kind != InputKind::Count {
            // A metric counts as one source.
            return Ok(self.add(Value::constant(1.0)));
        }
        let metric = self.session.metric(name).map_err(|error| Stop::Failed(Box::new(error)))?;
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
        let ((a, left), (b, right)) = (self.operand(a)?, self.operand(b)?);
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
                let (then, otherwise) = (self.operand(then)?.0, self.operand(otherwise)?.0);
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
        Ok((value, self.session.compiler.graph.constant(value)))
    }

    fn add(&mut self, value: Value) -> ValueId {
        self.session.compiler.graph.add(value)
    }

    fn argument(&self, span: Span) -> String {
        let mut argument = String::new();
        unescape(self.expr.slice(span), &mut argument);
        argument
    }

    fn finish(self, value: ValueId) -> Folded {
        let Self { session, expr, references, cuts: mut subtrees, .. } = self;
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
                let (formula, subject) = (Arc::clone(&expr.text), expr.node(subject).span);
                let name = session.compiler.names.resolve(session.env, spelling);
                cuts.push((name, DropReason { cause, formula, subject }));
            }
        }
        let depth = references.iter().map(|(_, metric)| metric.depth + 1).max().unwrap_or(0);
        let has_cuts = !cuts.is_empty() || references.iter().any(|(_, metric)| metric.has_cuts);
        Folded { value, references, depth, cuts, has_cuts }
    }
}
