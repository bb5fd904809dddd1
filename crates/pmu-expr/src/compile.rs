//! The compiler, which turns a formula into a program.
//!
//! It folds the formula, takes the steps that the result depends on out of the shared graph, and
//! lists the events that folding made needless. One compiler serves a whole table, because vendors'
//! metrics refer to each other many times over.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::fold::{Compilation, Folded, Memo, fold};
use crate::names::Symbol;
use crate::{CompileError, Dropped, Environment, Program, parse};

/// Compiles formulas against one table of metrics.
///
/// It parses and folds each metric once and remembers the result, so every call must pass an
/// environment that gives the same answers.
#[derive(Debug, Default)]
pub struct Compiler(Memo);

impl Compiler {
    /// A compiler that knows no metric yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles `formula`. `runtime_value` replaces `?` in it and in the metrics it refers to.
    ///
    /// # Errors
    ///
    /// If the formula or a metric that it needs does not parse, if references form a cycle or go
    /// too deep, or if the result depends on a literal that `env` does not have.
    pub fn compile(
        &mut self,
        env: &mut dyn Environment,
        formula: &str,
        runtime_value: u32,
    ) -> Result<Program, CompileError> {
        let mut compilation =
            Compilation { memo: &mut self.0, env, runtime_value, path: Vec::new() };
        let folded = fold(&mut compilation, &parse(formula)?)?;
        let Memo { names, graph, .. } = compilation.memo;
        let (program, events) = graph.extract(folded.value, names)?;
        Ok(Program { dropped: compilation.dropped(Arc::new(folded), events), ..program })
    }
}

impl Compilation<'_> {
    /// The events cut from `root` and from the metrics it refers to, less those in `kept`.
    fn dropped(&mut self, root: Arc<Folded>, kept: Vec<Symbol>) -> Vec<Dropped> {
        let mut dropped = Vec::new();
        if !root.has_cuts {
            return dropped;
        }
        let mut seen: FxHashSet<Symbol> = kept.into_iter().collect();
        let mut visited = FxHashSet::default();
        let mut pending = vec![root];
        while let Some(folded) = pending.pop() {
            for (name, reason) in &folded.cuts {
                self.for_each_new_event(*name, &mut seen, |event| {
                    dropped.push(Dropped { event: event.to_owned(), reason: reason.clone() });
                });
            }
            let references = folded.references.iter().rev();
            let fresh =
                references.filter(|(name, metric)| metric.has_cuts && visited.insert(*name));
            pending.extend(fresh.map(|(_, metric)| Arc::clone(metric)));
        }
        dropped
    }

    /// Reports `name` if it is an event, or else every event that the metric could reach.
    fn for_each_new_event(
        &mut self,
        name: Symbol,
        seen: &mut FxHashSet<Symbol>,
        mut report: impl FnMut(&str),
    ) {
        let names = &mut self.memo.names;
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            let name = names.instantiate(self.env, name, self.runtime_value).unwrap_or(name);
            if !seen.insert(name) {
                continue;
            }
            match names.definition(name).cloned() {
                None => report(names.text(name)),
                Some(Ok(expr)) => {
                    let first = pending.len();
                    let spellings = expr.spellings_under(expr.root);
                    pending.extend(spellings.map(|spelling| names.resolve(self.env, spelling)));
                    pending[first..].reverse();
                }
                // A fault in a metric that is not used does no harm.
                Some(Err(_)) => {}
            }
        }
    }
}
