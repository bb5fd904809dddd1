//! What a compiler may ask about the machine and the table of metrics.
//!
//! This crate does no I/O, so the caller answers through a trait. Questions are asked only when
//! folding reaches them, since an answer may cost a read of sysfs.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use crate::Literal;

/// Answers the questions that folding raises.
///
/// Nothing is asked in advance. A branch that a constant rules out raises only
/// [`metric`](Self::metric), to name the events that went with it. Names are spelled as
/// [`Input::event`](crate::Input::event) is.
pub trait Environment {
    /// The value of `literal`, or `None` if this machine has none.
    fn literal(&mut self, literal: Literal) -> Option<f64>;

    /// Whether `event` exists, for `has_event`.
    fn has_event(&mut self, event: &str) -> bool;

    /// Whether the CPU matches `id`, for `strcmp_cpuid_str`.
    fn cpuid_matches(&mut self, id: &str) -> bool;

    /// The formula of the metric called `name`, or `None` if `name` is an event.
    fn metric(&mut self, name: &str) -> Option<Cow<'_, str>>;
}

/// An [`Environment`] whose answers are listed in advance.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct StaticEnvironment {
    /// The literals that are available.
    pub literals: HashMap<Literal, f64>,
    /// The events for which `has_event` is 1.
    pub events: HashSet<String>,
    /// The ids for which `strcmp_cpuid_str` is 1.
    pub cpuids: HashSet<String>,
    /// Formulas by metric name.
    pub metrics: HashMap<String, String>,
}

impl Environment for StaticEnvironment {
    fn literal(&mut self, literal: Literal) -> Option<f64> {
        self.literals.get(&literal).copied()
    }

    fn has_event(&mut self, event: &str) -> bool {
        self.events.contains(event)
    }

    fn cpuid_matches(&mut self, id: &str) -> bool {
        self.cpuids.contains(id)
    }

    fn metric(&mut self, name: &str) -> Option<Cow<'_, str>> {
        self.metrics.get(name).map(Cow::from)
    }
}
