//! The functions of one program or library, and how the end of each call can be seen safely.
//!
//! A return probe replaces the return address on the stack, which an unwinder then cannot follow. So in
//! C++ and Rust, probes go on a function's own return instructions instead.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::SystemTime;

use pmu_counters::FunctionBody;
use pmu_plan::{ProbeSet, ProbeSite};

use super::pattern::Pattern;
use super::{ProbeError, exits};
use crate::symbols::binary::Binary;
use crate::symbols::debug;
use crate::symbols::demangle::{demangle, is_mangled, is_piece, original, signature};
use crate::symbols::dwarf::DebugInfo;
use crate::symbols::root::{Root, open_regular};
use crate::symbols::table::{Symbol, Table};

const MOST_SUGGESTIONS: usize = 3;
const MOST_CANDIDATES: usize = 10;

pub(super) struct Program {
    pub(super) path: PathBuf,
    pub(super) binary: Binary,
    separate: Option<Binary>,
    table: Table,
    modified: SystemTime,
    /// It has C++ or Rust code.
    may_unwind: bool,
    info: OnceCell<Option<DebugInfo>>,
}

type ByName = BTreeMap<String, Vec<Symbol>>;

impl Program {
    pub(super) fn read(path: PathBuf) -> Result<Self, ProbeError> {
        match open_regular(&path).and_then(Binary::read) {
            Ok(binary) => Ok(Self::of(path, binary)),
            Err(cause) => Err(ProbeError::Unreadable { path, cause }),
        }
    }

    pub(super) fn of(path: PathBuf, binary: Binary) -> Self {
        let separate = debug::find(
            &binary,
            &Root::default(),
            &std::fs::canonicalize(&path).unwrap_or_default(),
        );
        let table = Table::of(separate.iter().chain([&binary]));
        let unwinds = |name: &[u8]| {
            is_mangled(name)
                || [&b"__gxx_personality"[..], b"__cxa_throw"]
                    .iter()
                    .any(|start| name.starts_with(start))
        };
        let may_unwind = table.symbols.iter().map(|symbol| table.name(symbol)).any(unwinds)
            || table.imports().any(|name| unwinds(name) || name == b"_Unwind_RaiseException");
        let modified = binary
            .file
            .metadata()
            .and_then(|file| file.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        Self { path, binary, separate, table, modified, may_unwind, info: OnceCell::new() }
    }

    fn with_debug_info(&self) -> &Binary {
        self.separate.as_ref().unwrap_or(&self.binary)
    }

    /// The symbols at which a function can be entered.
    fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, &Symbol)> {
        let named = self
            .table
            .symbols
            .iter()
            .map(|symbol| (String::from_utf8_lossy(self.table.name(symbol)), symbol));
        named.filter(|(name, symbol)| {
            !is_piece(name) && name != "[plt]" && self.binary.offset_of(symbol.address).is_some()
        })
    }

    /// The code of each function that `text` selects, by its name. An exact name wins over a pattern, and
    /// that over a name without its path.
    pub(super) fn functions(&self, text: &str) -> Result<Vec<(String, Vec<Symbol>)>, ProbeError> {
        let pattern = Pattern::new(text);
        let word = pattern.word();
        let [mut exact, mut covered, mut abbreviated] = [(); 3].map(|()| ByName::new());
        for (raw, symbol) in self.entries().filter(|(raw, _)| raw.contains(word)) {
            let name = demangle(&raw);
            let is_exact = pattern.is(&raw)
                || pattern.is(original(&raw))
                || pattern.is(&name)
                || text.contains('(') && pattern.is(&signature(&raw));
            let symbols = match () {
                () if is_exact => exact.entry(text.to_owned()),
                () if pattern.covers(&name) && !symbol.is_indirect => covered.entry(name),
                () if pattern.abbreviates(&name) => abbreviated.entry(name),
                () => continue,
            };
            let symbols = symbols.or_default();
            if symbols.last().is_none_or(|last| last.address != symbol.address) {
                symbols.push(*symbol);
            }
        }
        if exact.is_empty() && covered.is_empty() && abbreviated.len() > 1 {
            return Err(ProbeError::Ambiguous {
                name: text.to_owned(),
                candidates: abbreviated.into_keys().take(MOST_CANDIDATES).collect(),
            });
        }
        let found = [exact, covered, abbreviated]
            .into_iter()
            .find(|found| !found.is_empty())
            .ok_or_else(|| self.absence(text, word))?;
        match found.iter().find(|(_, symbols)| symbols.iter().any(|symbol| symbol.is_indirect)) {
            Some((name, _)) => Err(ProbeError::Indirect(name.clone())),
            None => Ok(found.into_iter().collect()),
        }
    }

    /// Why there is no function `name`, whose last part is `word`.
    fn absence(&self, name: &str, word: &str) -> ProbeError {
        let (name, path) = (name.to_owned(), self.path.clone());
        if self.table.imports().any(|import| demangle(&String::from_utf8_lossy(import)) == name) {
            return ProbeError::Imported { name, path };
        }
        let info = self.debug_info().filter(|_| !word.is_empty());
        if info.is_some_and(|info| info.has_inlined(word)) {
            return ProbeError::Inlined { name, path };
        }
        let near = self.entries().map(|(raw, _)| demangle(&raw)).filter_map(|known| {
            let distance = (known.len().abs_diff(name.len()) <= 2)
                .then(|| strsim::osa_distance(&known, &name));
            distance
                .filter(|&distance| distance <= 2.min(name.len() / 3))
                .map(|distance| (distance, known))
        });
        let nearest = near
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MOST_SUGGESTIONS)
            .map(|(_, known)| known)
            .collect();
        let is_stripped = self
            .separate
            .iter()
            .chain([&self.binary])
            .all(|binary| binary.section(".symtab").is_none());
        ProbeError::NoFunction { name, path, nearest, is_stripped }
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        self.info.get_or_init(|| DebugInfo::read(self.with_debug_info(), &Root::default())).as_ref()
    }

    pub(super) fn is_also_inlined(&self, symbol: &Symbol) -> bool {
        self.debug_info().and_then(|info| info.is_also_inlined(symbol.address)) == Some(true)
    }

    pub(super) fn site(&self, address: u64) -> Result<ProbeSite, ProbeError> {
        let (path, modified) = (self.path.clone(), self.modified);
        match self.binary.offset_of(address) {
            Some(offset) => Ok(ProbeSite::File { path, modified, offset, semaphore: None }),
            None => Err(ProbeError::NoCode { path, address }),
        }
    }

    fn check_stacks(&self) -> Result<(), ProbeError> {
        if [".gopclntab", ".go.buildinfo", ".note.go.buildid"]
            .iter()
            .any(|name| self.binary.section(name).is_some())
        {
            return Err(ProbeError::Go(self.path.clone()));
        }
        match self.table.imports().any(|name| name == b"swapcontext") {
            true => Err(ProbeError::Coroutines(self.path.clone())),
            false => Ok(()),
        }
    }

    /// Where the calls of the function at `symbol` begin and end.
    pub(super) fn body(
        &self,
        name: &str,
        symbol: &Symbol,
        assumes_no_unwinding: bool,
    ) -> Result<FunctionBody, ProbeError> {
        self.check_stacks()?;
        let flow = exits::follow(&self.binary, &self.table, symbol);
        let exits = match flow.returns {
            _ if flow.reenters => return Err(ProbeError::StartsWithLoop(name.to_owned())),
            Some(returns) if self.may_unwind => Some(
                returns.into_iter().map(|address| self.site(address)).collect::<Result<_, _>>()?,
            ),
            None if self.may_unwind && !assumes_no_unwinding => {
                return Err(ProbeError::MayUnwind(name.to_owned()));
            }
            _ => None,
        };
        Ok(FunctionBody {
            entry: self.site(symbol.address)?,
            is_entry_emulated: flow.is_entry_emulated,
            exits,
        })
    }

    /// The probes that are hit once for each return of a function.
    pub(super) fn returns(
        &self,
        name: &str,
        symbols: &[Symbol],
        assumes_no_unwinding: bool,
    ) -> Result<ProbeSet, ProbeError> {
        self.check_stacks()?;
        let own_returns = |symbol| {
            Some(exits::follow(&self.binary, &self.table, symbol))
                .filter(|flow| !flow.leaves_function)?
                .returns
        };
        let returns =
            symbols.iter().map(own_returns).collect::<Option<Vec<_>>>().map(|all| all.concat());
        let (addresses, on_return) =
            match returns.filter(|returns| self.may_unwind && !returns.is_empty()) {
                Some(returns) => (returns, false),
                None if self.may_unwind && !assumes_no_unwinding => {
                    return Err(ProbeError::MayUnwind(name.to_owned()));
                }
                None => (symbols.iter().map(|symbol| symbol.address).collect(), true),
            };
        Ok(ProbeSet {
            sites: addresses
                .into_iter()
                .map(|address| self.site(address))
                .collect::<Result<_, _>>()?,
            on_return,
        })
    }
}
