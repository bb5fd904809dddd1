//! Formulas to programs: references between metrics, and the memory of those already folded.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::fold::{Folded, fold};
use crate::graph::Graph;
use crate::names::{Names, Symbol};
use crate::{CompileError, Environment, Program, parse};

/// The most metrics in a chain of references.
pub const MAX_REFERENCE_DEPTH: usize = 64;

/// Compiles formulas against one table of metrics.
///
/// It parses and folds each metric once and remembers the result, so every call must pass an
/// environment that gives the same answers.
#[derive(Debug, Default)]
pub struct Compiler {
    pub(crate) names: Names,
    pub(crate) graph: Graph,
    /// By metric and runtime value.
    folded: FxHashMap<(Symbol, u32), Arc<Folded>>,
}

impl Compiler {
    /// A compiler that knows no metric yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles `formula`. `runtime_value` replaces `?` in it and in the metrics it refers to.
    pub fn compile(
        &mut self,
        env: &mut dyn Environment,
        formula: &str,
        runtime_value: u32,
    ) -> Result<Program, CompileError> {
        let mut session = Session { compiler: self, env, runtime_value, path: Vec::new() };
        let folded = fold(&mut session, &parse(formula)?)?;
        session.finish(Arc::new(folded))
    }

    /// Compiles the environment's metric called `name`, which need not be valid in a formula.
    pub fn compile_metric(
        &mut self,
        env: &mut dyn Environment,
        name: &str,
        runtime_value: u32,
    ) -> Result<Program, CompileError> {
        let metric = self.names.intern(env, name);
        let mut session = Session { compiler: self, env, runtime_value, path: Vec::new() };
        let folded = session.metric(metric)?;
        session.finish(folded)
    }
}

/// One call of a [`Compiler`].
pub(crate) struct Session<'a> {
    pub(crate) compiler: &'a mut Compiler,
    pub(crate) env: &'a mut dyn Environment,
    pub(crate) runtime_value: u32,
    /// The metrics being folded, outermost first.
    path: Vec<Symbol>,
}

impl Session<'_> {
    /// The folded formula of `metric`.
    pub(crate) fn metric(&mut self, metric: Symbol) -> Result<Arc<Folded>, CompileError> {
        let key = (metric, self.runtime_value);
        let known = self.compiler.folded.get(&key);
        let name = |symbol: Symbol| self.compiler.names.text(symbol).to_owned();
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
        let expr = match self.compiler.names.definition(metric).cloned() {
            Some(Ok(expr)) => expr,
            Some(Err(error)) => {
                return Err(CompileError::BadMetric { metric: name(metric), error });
            }
            None => return Err(CompileError::UnknownMetric(name(metric))),
        };
        self.path.push(metric);
        let folded = Arc::new(fold(self, &expr)?);
        self.path.pop();
        self.compiler.folded.insert(key, Arc::clone(&folded));
        Ok(folded)
    }

    fn finish(mut self, folded: Arc<Folded>) -> Result<Program, CompileError> {
        let Compiler { names, graph, .. } = self.compiler;
        let (program, events) = graph.extract(folded.value, names)?;
        Ok(Program { dropped: self.dropped(folded, events), ..program })
    }
}
