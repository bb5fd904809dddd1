//! The names that a compiler has met, and what each stands for.
//!
//! A formula does not say whether a name is an event or a metric. The environment is asked once for
//! each name, and a metric's formula is parsed then. From there on a name is a number.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::lexer::unescape;
use crate::{Environment, Expr, ParseError, parse};

/// The number of a name in [`Names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol(u32);

/// The parsed formula of a metric.
pub(crate) type Definition = Result<Arc<Expr>, ParseError>;

#[derive(Debug)]
struct Entry {
    text: Arc<str>,
    /// `None` for an event.
    definition: Option<Definition>,
}

#[derive(Debug, Default)]
pub(crate) struct Names {
    symbols: FxHashMap<Arc<str>, Symbol>,
    entries: Vec<Entry>,
}

impl Names {
    /// The symbol of a name as a formula spells it.
    pub(crate) fn resolve(&mut self, env: &mut dyn Environment, spelling: &str) -> Symbol {
        self.intern(env, &unescape(spelling))
    }

    /// The symbol of `name`. The environment is asked about each name once.
    pub(crate) fn intern(&mut self, env: &mut dyn Environment, name: &str) -> Symbol {
        if let Some(&symbol) = self.symbols.get(name) {
            return symbol;
        }
        let symbol = Symbol(self.entries.len() as u32);
        let text: Arc<str> = name.into();
        let definition = env.metric(name).map(|formula| parse(&formula).map(Arc::new));
        self.symbols.insert(Arc::clone(&text), symbol);
        self.entries.push(Entry { text, definition });
        symbol
    }

    /// `event` with `runtime_value` in place of each `?`, or `None` if it has none.
    pub(crate) fn instantiate(
        &mut self,
        env: &mut dyn Environment,
        event: Symbol,
        runtime_value: u32,
    ) -> Option<Symbol> {
        let text = self.text(event);
        let instance = text.contains('?').then(|| with_runtime_value(text, runtime_value))?;
        Some(self.intern(env, &instance))
    }

    pub(crate) fn text(&self, symbol: Symbol) -> &str {
        &self.entries[symbol.0 as usize].text
    }

    pub(crate) fn definition(&self, symbol: Symbol) -> Option<&Definition> {
        self.entries[symbol.0 as usize].definition.as_ref()
    }
}

pub(crate) fn with_runtime_value(event: &str, runtime_value: u32) -> String {
    event.replace('?', &runtime_value.to_string())
}
