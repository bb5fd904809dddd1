//! Symbols that are listed as text: the kernel's, and those that a JIT compiler writes for perf.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use super::Source;
use super::demangle::Names;
use super::table::Table;
use crate::range_map::RangeMap;

/// No more than this is read of a JIT compiler's list.
const LARGEST_LIST: u64 = 1 << 30;

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// The kernel's functions, each as `name` or `name\t[module]`. Their addresses are 0 unless this user may see them.
pub(crate) fn kernel() -> Table {
    let mut table = Table::default();
    for line in std::fs::read_to_string("/proc/kallsyms").unwrap_or_default().lines() {
        let Some((address, rest)) = line.split_once(' ') else { continue };
        // The padding before a function has a symbol of its own.
        let name = rest
            .strip_prefix(['t', 'T', 'w', 'W'])
            .map(str::trim_start)
            .filter(|name| !name.starts_with("__pfx_"));
        if let Some((name, address)) = name.zip(hex(address)) {
            table.push(name.as_bytes(), address, None);
        }
    }
    table.sorted()
}

pub(crate) fn in_kernel(table: &Table, addresses: &[u64]) -> Vec<Source> {
    let mut names = Names::default();
    let source = |&address: &u64| {
        let symbol =
            table.at(address).filter(|symbol| symbol.address > 0).map(|symbol| table.name(symbol));
        let mut parts = symbol
            .into_iter()
            .flat_map(|name| name.split(|&byte| byte == b'\t'))
            .map(|part| names.get(part));
        Source { function: parts.next(), module: parts.next(), line: None }
    };
    addresses.iter().map(source).collect()
}

/// `list` has lines of `START SIZE NAME`. Where code has been replaced, the last name stands.
pub(crate) fn in_jit(list: File, addresses: &[u64]) -> Vec<Source> {
    let (mut ranges, mut names) = (RangeMap::<usize>::default(), Vec::<std::sync::Arc<str>>::new());
    for line in BufReader::new(list.take(LARGEST_LIST)).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.trim().splitn(3, ' ');
        let (Some(start), Some(size), Some(name)) =
            (fields.next().and_then(hex), fields.next().and_then(hex), fields.next())
        else {
            continue;
        };
        ranges.insert(start..start.saturating_add(size), names.len());
        names.push(name.trim().into());
    }
    let source = |&address: &u64| Source {
        function: ranges.get(address).map(|name| names[name].clone()),
        ..Source::default()
    };
    addresses.iter().map(source).collect()
}
