//! From an address in some code to its function, file and line.
//!
//! `binary` reads an ELF file, and `table` its symbols. `debug` finds a separate debug file, in which
//! `dwarf` looks up lines and inlined functions. `listed` reads the lists of the kernel and of JIT compilers.

pub(crate) mod binary;
pub(crate) mod debug;
pub(crate) mod demangle;
pub(crate) mod dwarf;
pub(crate) mod listed;
pub(crate) mod root;
pub(crate) mod table;

use std::path::Path;
use std::sync::Arc;

use self::binary::Binary;
use self::demangle::Names;
use self::dwarf::DebugInfo;
use self::root::Root;
use self::table::Table;

/// What is known of one instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) function: Option<Arc<str>>,
    /// The module of the kernel that it is in.
    pub(crate) module: Option<Arc<str>>,
    pub(crate) line: Option<(Arc<str>, u32)>,
}

/// What is wanted beyond the symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Detail {
    pub(crate) inlines: bool,
    pub(crate) lines: bool,
}

/// The source of each of `offsets` in `binary`, which is at `path` below `root`.
pub(crate) fn locate(
    binary: &Binary,
    root: &Root,
    path: &Path,
    offsets: &[u64],
    detail: Detail,
) -> Vec<Source> {
    let separate = debug::find(binary, root, path);
    let table = Table::of(separate.iter().chain([binary]));
    let addresses: Vec<_> = offsets.iter().map(|&offset| binary.address_of(offset)).collect();
    let mut names = Names::default();
    let by_symbol = |address: &Option<u64>| {
        let symbol = address.and_then(|address| table.at(address));
        Source { function: symbol.map(|symbol| names.get(table.name(symbol))), ..Source::default() }
    };
    let mut sources: Vec<_> = addresses.iter().map(by_symbol).collect();
    if (detail.inlines || detail.lines)
        && let Some(info) = DebugInfo::read(separate.as_ref().unwrap_or(binary), root)
    {
        info.refine(&addresses, &mut sources, detail);
    }
    sources
}
