//! Lines and inlined functions, from DWARF.

use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, LittleEndian, SectionId};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::demangle::Names;
use super::root::Root;
use super::{Detail, Source, debug};
use crate::parallel;

type Reader<'d> = EndianSlice<'d, LittleEndian>;

/// Fewer addresses than this are not worth another thread, which must read the units' headers again.
const ADDRESSES_FOR_A_THREAD: usize = 500;

pub(crate) struct DebugInfo {
    own: DwarfSections<Vec<u8>>,
    supplement: Option<DwarfSections<Vec<u8>>>,
}

fn sections(binary: &Binary) -> Option<DwarfSections<Vec<u8>>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let contents = |id: SectionId| match id {
        DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes => {
            Vec::new()
        }
        _ => binary.contents(id.name()).unwrap_or_default(),
    };
    DwarfSections::load(|id| Ok::<_, ()>(contents(id))).ok()
}

impl DebugInfo {
    pub(crate) fn read(binary: &Binary, root: &Root) -> Option<Self> {
        binary.section(".debug_info")?;
        let supplement = debug::supplement(binary, root).as_ref().and_then(sections);
        Some(Self { own: sections(binary)?, supplement })
    }

    fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.own.borrow_with_sup(self.supplement.as_ref(), |bytes| {
            EndianSlice::new(bytes, LittleEndian)
        })
    }

    fn context(&self) -> Option<Context<Reader<'_>>> {
        Context::from_dwarf(self.dwarf()).ok()
    }

    /// Adds what DWARF knows to the `sources` of `addresses`, which are sorted.
    pub(crate) fn refine(&self, addresses: &[Option<u64>], sources: &mut [Source], detail: Detail) {
        let size = addresses.len().div_ceil(parallel::threads()).max(ADDRESSES_FOR_A_THREAD);
        let parts: Vec<_> = addresses.chunks(size).collect();
        let found = parallel::map(&parts, |addresses| {
            let (context, mut lookup) = (self.context(), Lookup::default());
            let find = |address: &Option<u64>| lookup.find(context.as_ref()?, (*address)?, detail);
            addresses.iter().map(find).collect::<Vec<_>>()
        });
        for (source, found) in sources.iter_mut().zip(found.into_iter().flatten()) {
            let Some((Source { function, line, .. }, is_inlined)) = found else { continue };
            let known = source.function.take();
            source.function =
                if is_inlined && detail.inlines { function.or(known) } else { known.or(function) };
            source.line = line;
        }
    }

    /// Whether a function whose name ends in `word` is inlined anywhere.
    pub(crate) fn has_inlined(&self, word: &str) -> bool {
        let dwarf = self.dwarf();
        let in_unit = |header| {
            let unit = dwarf.unit(header).ok()?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs().ok()? {
                if entry.attr_value(gimli::DW_AT_inline).is_some() {
                    // A method has its name where its class declares it.
                    let declaration = match entry.attr_value(gimli::DW_AT_specification) {
                        Some(gimli::AttributeValue::UnitRef(offset)) => unit.entry(offset).ok(),
                        _ => None,
                    };
                    let name = declaration.as_ref().unwrap_or(entry).attr_value(gimli::DW_AT_name);
                    let name = name.and_then(|name| dwarf.attr_string(&unit, name).ok());
                    if name.is_some_and(|name| {
                        name.slice().split(|&byte| byte == b'<').next() == Some(word.as_bytes())
                    }) {
                        return Some(());
                    }
                }
            }
            None
        };
        let mut headers = dwarf.units();
        std::iter::from_fn(|| headers.next().ok()?).find_map(in_unit).is_some()
    }

    /// Whether the function that starts at `address` is also inlined somewhere in its own unit.
    pub(crate) fn is_also_inlined(&self, address: u64) -> Option<bool> {
        let context = self.context()?;
        let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
        let (mut entries, mut inlined, mut own) = (unit.entries(), Vec::new(), None);
        while let Some(entry) = entries.next_dfs().ok()? {
            let Some(origin) = entry.attr_value(gimli::DW_AT_abstract_origin) else { continue };
            if entry.tag() == gimli::DW_TAG_inlined_subroutine {
                inlined.push(origin);
            } else if entry.tag() == gimli::DW_TAG_subprogram {
                let mut ranges = unit.die_ranges(entry).ok()?;
                let is_it =
                    std::iter::from_fn(|| ranges.next().ok()?).any(|range| range.begin == address);
                own = own.or(is_it.then_some(origin));
            }
        }
        Some(inlined.contains(&own?))
    }
}

/// Shares the names of functions and files among the addresses that have them.
#[derive(Default)]
struct Lookup<'d> {
    functions: Names<'d>,
    files: FxHashMap<String, Arc<str>>,
}

impl<'d> Lookup<'d> {
    /// The innermost function at `address`, and whether it is inlined there.
    fn find(
        &mut self,
        context: &Context<Reader<'d>>,
        address: u64,
        detail: Detail,
    ) -> Option<(Source, bool)> {
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let innermost = frames.next().ok()??;
        let line = innermost.location.filter(|_| detail.lines).and_then(|location| {
            let name = location.file?;
            let file = self.files.get(name).cloned();
            let file = file.unwrap_or_else(|| {
                self.files.entry(name.to_owned()).or_insert(name.into()).clone()
            });
            Some((file, location.line.unwrap_or(0)))
        });
        let function = innermost.function.map(|function| self.functions.get(function.name.slice()));
        Some((Source { function, module: None, line }, matches!(frames.next(), Ok(Some(_)))))
    }
}
