//! Regular expressions, compiled to automata.
//!
//! Nearly every command looks its CPU up among the mapfiles' patterns. Compiling them here lets the
//! reader match with a short loop and no set-up.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use crate::entry::Cause;
use crate::limits::PATTERN_BYTES;
use pmu_events::layout::{END_OF_ID, Edge};

const MOST_BYTES: usize = 64 << 10;
const MOST_EDGES: usize = 4_000;

/// A deterministic automaton, as a mapfile's row stores it.
#[derive(Debug, Default)]
pub(crate) struct Pattern {
    pub(crate) edges: Vec<Edge>,
    /// How many of the first edges are the start state's.
    pub(crate) start_len: u16,
}

fn syntax() -> syntax::Config {
    syntax::Config::new().unicode(false).utf8(false)
}

pub(crate) fn check(pattern: &str) -> Result<(), Cause> {
    if pattern.len() > PATTERN_BYTES {
        return Err(format!("pattern is over the limit of {PATTERN_BYTES} bytes"));
    }
    let parsed = syntax::parse_with(pattern, &syntax());
    parsed.map(drop).map_err(|_| format!("{pattern:?} is not a regular expression"))
}

/// An automaton that accepts the strings that `pattern` covers from end to end.
pub(crate) fn compile(pattern: &str) -> Result<Pattern, Cause> {
    check(pattern)?;
    let too_complex = || format!("{pattern:?} is too complex");
    let config = dense::Config::new()
        .start_kind(StartKind::Anchored)
        .match_kind(MatchKind::All)
        .dfa_size_limit(Some(MOST_BYTES))
        .determinize_size_limit(Some(MOST_BYTES));
    let dfa = dense::Builder::new()
        .configure(config)
        .syntax(syntax())
        .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(MOST_BYTES)))
        .build(&format!("(?:{pattern})$"))
        .map_err(|_| too_complex())?;
    let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes));

    let mut found = vec![start.map_err(|_| too_complex())?];
    // The first edge of each state, and how many it has. `MOST_EDGES` keeps them within 16 bits.
    let mut places: Vec<(u16, u16)> = Vec::new();
    let mut steps = Vec::new();
    let mut accepting = 0;
    let bytes: Vec<u8> = (0..=u8::MAX).collect();
    while let Some(&id) = found.get(places.len()) {
        let first = steps.len();
        for run in bytes.chunk_by(|&a, &b| dfa.next_state(id, a) == dfa.next_state(id, b)) {
            let next = dfa.next_state(id, run[0]);
            if !dfa.is_dead_state(next) {
                let target = found.iter().position(|&seen| seen == next).unwrap_or_else(|| {
                    found.push(next);
                    found.len() - 1
                });
                steps.push((run[0].into(), run[run.len() - 1].into(), Some(target)));
            }
        }
        if steps.len() - accepting > MOST_EDGES {
            return Err(too_complex());
        }
        if dfa.is_match_state(dfa.next_eoi_state(id)) {
            steps.push((END_OF_ID, END_OF_ID, None));
            accepting += 1;
        }
        places.push((first as u16, (steps.len() - first) as u16));
    }
    let edge = |(low, high, target): (u16, u16, Option<usize>)| {
        let (first, len) = target.map_or((0, 0), |state| places[state]);
        Edge { low: low.into(), high: high.into(), first: first.into(), len: len.into() }
    };
    Ok(Pattern { edges: steps.into_iter().map(edge).collect(), start_len: places[0].1 })
}
