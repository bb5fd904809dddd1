//! Finding where probes go, by the names of functions and markers.
//!
//! `files` finds the program or library, `program` the function in it, and `exits` the instructions by
//! which that returns. `markers` reads USDT notes.

mod error;
mod exits;
mod files;
mod markers;
mod pattern;
mod program;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pmu_counters::Function;
use pmu_plan::{ProbeKind, ProbeSet, ProbeSite, SymbolLookup};

pub use self::error::ProbeError;
use self::files::Files;
use self::program::Program;
use crate::symbols::listed;

/// The most probes or functions that one pattern may select. The kernel takes long to remove each.
const MOST_MATCHES: usize = 500;

/// Looks up the symbols that probes name. Give it to [`Planner::with_symbols`](pmu_plan::Planner::with_symbols).
#[derive(Clone, Debug, Default)]
pub struct Symbols {
    files: Files,
    assumes_no_unwinding: bool,
}

/// `PATH:REST` as its two parts. The `::` of a function's name does not divide it.
fn split(target: &str) -> Option<(&str, &str)> {
    let (path, rest) = target.split_once(':')?;
    (!rest.starts_with(':') && !path.contains(['[', '<', '('])).then_some((path, rest))
}

fn check_count<T>(pattern: &str, found: Vec<T>) -> Result<Vec<T>, ProbeError> {
    match found.len() {
        count if count > MOST_MATCHES => {
            Err(ProbeError::TooMany { pattern: pattern.to_owned(), count, most: MOST_MATCHES })
        }
        _ => Ok(found),
    }
}

/// The kernel's functions that `pattern` selects, sorted.
fn in_kernel(pattern: &str) -> Vec<String> {
    let (table, pattern) = (listed::kernel(), pattern::Pattern::new(pattern));
    let names = table
        .symbols
        .iter()
        .filter_map(|symbol| str::from_utf8(table.name(symbol)).ok()?.split('\t').next());
    let selected =
        names.filter(|name| pattern.is(name) || pattern.covers(name) && !name.contains('.'));
    Vec::from_iter(selected.map(str::to_owned).collect::<std::collections::BTreeSet<_>>())
}

impl Symbols {
    /// Looks for a function without a path in this program too, which is found on `PATH` as a command is.
    pub fn add_command(&mut self, program: impl AsRef<Path>) {
        self.files.commands.push(program.as_ref().to_owned());
    }

    /// Looks for such a function in the program of this process too, and for a library's short name among
    /// those that it has loaded.
    pub fn add_process(&mut self, pid: u32) {
        self.files.processes.push(pid);
    }

    /// Allows a return probe on a C++ or Rust function. An exception or a panic that leaves such a function
    /// then aborts the program.
    pub fn assume_no_unwinding(&mut self) {
        self.assumes_no_unwinding = true;
    }

    /// The functions that `NAME` or `PATH:NAME` selects, to count inside. `NAME` may be demangled, or a pattern.
    ///
    /// # Errors
    /// If a program lacks it, or its calls cannot be followed without changing what the program does.
    pub fn functions(&self, target: &str) -> Result<Vec<Function>, ProbeError> {
        let (paths, pattern): (Vec<PathBuf>, _) = match split(target) {
            Some((path, pattern)) => (vec![self.files.find(path)?], pattern),
            None => (self.files.programs(target)?, target),
        };
        let mut functions = BTreeMap::<String, Function>::new();
        for path in paths {
            let program = Program::read(path)?;
            for (name, symbols) in check_count(pattern, program.functions(pattern)?)? {
                let new = |name: &String| Function {
                    name: name.clone(),
                    bodies: Vec::new(),
                    is_partly_inlined: false,
                };
                let function = functions.entry(name).or_insert_with_key(new);
                for symbol in symbols {
                    function.bodies.push(program.body(
                        &function.name,
                        &symbol,
                        self.assumes_no_unwinding,
                    )?);
                    function.is_partly_inlined |= program.is_also_inlined(&symbol);
                }
            }
        }
        Ok(functions.into_values().collect())
    }

    /// The events that exist for `target`, which is `PATH` or `PATH:PATTERN`, or for the kernel a pattern.
    ///
    /// # Errors
    /// If the file cannot be found or read.
    pub fn list(&self, kind: ProbeKind, target: &str) -> Result<Vec<String>, ProbeError> {
        let named = |path: &str, names: Vec<String>| {
            names.iter().map(|name| [kind.prefix(), path, name].concat()).collect()
        };
        if kind == ProbeKind::Kernel {
            return Ok(named("", in_kernel(if target.is_empty() { "*" } else { target })));
        }
        let (path, pattern) = split(target).unwrap_or((target, ""));
        let (program, pattern) = (
            Program::read(self.files.find(path)?)?,
            if pattern.is_empty() { "*" } else { pattern },
        );
        let names = match kind {
            ProbeKind::Marker => markers::select(&program, pattern).into_keys().collect(),
            _ => program
                .functions(pattern)
                .unwrap_or_default()
                .into_iter()
                .map(|(name, _)| name)
                .collect(),
        };
        Ok(named(&format!("{path}:"), names))
    }

    fn in_file(
        &self,
        kind: ProbeKind,
        target: &str,
    ) -> Result<Vec<(String, ProbeSet)>, ProbeError> {
        let (path, pattern) = split(target)
            .filter(|(path, pattern)| !path.is_empty() && !pattern.is_empty())
            .ok_or(ProbeError::Syntax(kind))?;
        let program = Program::read(self.files.find(path)?)?;
        let mut found = Vec::new();
        if kind == ProbeKind::Marker {
            found.extend(
                markers::select(&program, pattern)
                    .into_iter()
                    .map(|(name, sites)| (name, ProbeSet { sites, on_return: false })),
            );
            if found.is_empty() {
                return Err(ProbeError::NoMarker { name: pattern.to_owned(), path: program.path });
            }
        } else {
            for (name, symbols) in check_count(pattern, program.functions(pattern)?)? {
                let probes = match kind {
                    ProbeKind::Return => {
                        program.returns(&name, &symbols, self.assumes_no_unwinding)?
                    }
                    _ => ProbeSet {
                        sites: symbols
                            .iter()
                            .map(|symbol| program.site(symbol.address))
                            .collect::<Result<_, _>>()?,
                        on_return: false,
                    },
                };
                found.push((name, probes));
            }
        }
        Ok(check_count(pattern, found)?
            .into_iter()
            .map(|(name, probes)| (format!("{path}:{name}"), probes))
            .collect())
    }
}

impl SymbolLookup for Symbols {
    fn probes(
        &self,
        kind: ProbeKind,
        target: &str,
    ) -> Result<Vec<(String, ProbeSet)>, Box<dyn std::error::Error + Send + Sync>> {
        if kind != ProbeKind::Kernel {
            return Ok(self.in_file(kind, target)?);
        }
        let probe = |name: String| {
            (name.clone(), ProbeSet { sites: vec![ProbeSite::Kernel(name)], on_return: false })
        };
        match check_count(target, in_kernel(target))? {
            names if names.is_empty() => Err(ProbeError::NotInKernel(target.to_owned()).into()),
            names => Ok(names.into_iter().map(probe).collect()),
        }
    }
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(binary: crate::symbols::binary::Binary) {
    let program = Program::of(PathBuf::from("/none"), binary);
    markers::select(&program, "*");
    let _ = program.functions("absent");
    for (name, symbols) in program.functions("*").unwrap_or_default().iter().take(20) {
        let _ = (program.body(name, &symbols[0], false), program.is_also_inlined(&symbols[0]));
    }
}
