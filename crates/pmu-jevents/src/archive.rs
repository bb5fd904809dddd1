//! Reading a source that is a tar archive.
//!
//! A kernel's archive is large and few of its files matter, so it is streamed and only JSON files
//! and mapfiles are kept. Nothing is written to disk, so its paths and links are only names.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use tar::EntryType;

use crate::limits::{ARCHIVE_BYTES, DEPTH, MEMBERS, XZ_MEMORY_BYTES};
use crate::source::{ByteBudget, MAPFILE, is_table_file};
use crate::zstd::{ZstdReader, is_zstd};
use crate::{Error, Limit, Progress};

/// The room for a member's headers, which the tar reader holds in memory, and for final padding.
const HEADER_BYTES: u64 = 4 << 20;

enum Member {
    File(Vec<u8>),
    Link(String),
}

pub(crate) fn read(
    source: impl Read,
    name: &str,
    total: Option<u64>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<(String, Vec<u8>)>, Error> {
    let mut bytes = 0;
    let source = CountingReader(source, |count| {
        bytes += count;
        progress(Progress::Reading { bytes, total });
        Ok(())
    });
    let mut budget = ByteBudget::default();
    let mut members =
        read_members(decompress(source).map_err(Error::io(name))?, name, &mut budget)?;
    let root = find_root(&members, name)?;

    let mut files = Vec::new();
    for (path, member) in &members {
        if let (Some(below), Member::Link(_)) = (path.strip_prefix(&root), member) {
            let content = follow(&members, path)
                .ok_or_else(|| Error::broken(below, "a link to a file that the archive lacks"))?;
            budget.add(path, content.len() as u64)?;
            files.push((below.to_owned(), content.to_vec()));
        }
    }
    while let Some((path, member)) = members.pop_first() {
        if let (Some(below), Member::File(content)) = (path.strip_prefix(&root), member) {
            files.push((below.to_owned(), content));
        }
    }
    Ok(files)
}

fn decompress<'a>(mut source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.by_ref().take(512).read_to_end(&mut start)?;
    let whole = BufReader::with_capacity(64 << 10, io::Cursor::new(start.clone()).chain(source));
    Ok(if start.starts_with(b"\xfd7zXZ\0") {
        Box::new(XzReader::new_mem_limit(whole, true, XZ_MEMORY_BYTES >> 10))
    } else if start.starts_with(b"\x1f\x8b") {
        Box::new(MultiGzDecoder::new(whole))
    } else if start.get(257..262) == Some(b"ustar") {
        Box::new(whole)
    } else if start.starts_with(b"BZh") {
        Box::new(MultiBzDecoder::new(whole))
    } else if is_zstd(&start) {
        Box::new(ZstdReader::new(whole))
    } else {
        return Err(io::Error::other("not a tar archive (plain, gzip, xz, bzip2 or zstd)"));
    })
}

/// The JSON files and mapfiles of an archive, wherever they are in it.
fn read_members(
    stream: impl Read,
    name: &str,
    budget: &mut ByteBudget,
) -> Result<BTreeMap<String, Member>, Error> {
    let damaged = |cause: io::Error| {
        let message = format!("cannot read the archive: {}", cause.to_string().escape_debug());
        Error::io(name)(io::Error::new(cause.kind(), message))
    };
    let position = Cell::new(0);
    let allowed = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(CountingReader(stream, |count| {
        position.set(position.get() + count);
        if position.get() > allowed.get() {
            let limit = HEADER_BYTES >> 20;
            return Err(io::Error::other(format!("a header or padding is over {limit} MiB")));
        }
        Ok(())
    }));
    let mut members = BTreeMap::new();
    for (count, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        let end = position.get().saturating_add(entry.size());
        if end > ARCHIVE_BYTES {
            return Err(Error::too_large(name, Limit::ArchiveBytes));
        }
        if count >= MEMBERS {
            return Err(Error::too_large(name, Limit::Members));
        }
        allowed.set(end + HEADER_BYTES);
        let path = normalize(&String::from_utf8_lossy(&entry.path_bytes()));
        if !path.rsplit('/').next().is_some_and(is_table_file) {
            continue;
        }
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        budget.add(&path, entry.size().saturating_add(target.len() as u64))?;
        let member = match entry.header().entry_type() {
            EntryType::Link => Member::Link(normalize(&target)),
            EntryType::Symlink => Member::Link(normalize(&format!("{path}/../{target}"))),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut content = Vec::with_capacity(entry.size() as usize);
                entry.read_to_end(&mut content).map_err(damaged)?;
                Member::File(content)
            }
            _ => continue,
        };
        members.insert(path, member);
    }
    // The compressor's checksum comes after the last member. So does the second of the two blocks
    // that end an archive, without which it was cut between members.
    if io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)? == 0 {
        return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(members)
}

/// The prefix of the paths under the folder that holds the architectures.
fn find_root(members: &BTreeMap<String, Member>, name: &str) -> Result<String, Error> {
    let mut roots: BTreeSet<&str> = (members.keys())
        .filter_map(|path| path.strip_suffix(MAPFILE)?.strip_suffix('/'))
        .map(|arch| arch.trim_end_matches(|c| c != '/'))
        .collect();
    if roots.iter().any(|root| root.ends_with("pmu-events/arch/")) {
        roots.retain(|root| root.ends_with("pmu-events/arch/"));
    }
    match (roots.pop_first(), roots.pop_first()) {
        (Some(root), None) => Ok(root.to_owned()),
        (Some(one), Some(other)) => {
            Err(Error::broken(name, format_args!("holds tables in both {one:?} and {other:?}")))
        }
        // The archive was made inside one architecture's folder.
        (None, _) if members.contains_key(MAPFILE) => Ok(String::new()),
        (None, _) => Err(Error::NoTables(name.to_owned())),
    }
}

fn follow<'a>(members: &'a BTreeMap<String, Member>, mut path: &'a str) -> Option<&'a [u8]> {
    for _ in 0..=DEPTH {
        match members.get(path)? {
            Member::File(content) => return Some(content),
            Member::Link(target) => path = target,
        }
    }
    None
}

fn normalize(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// A reader that tells a callback the size of each read.
struct CountingReader<R, F>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for CountingReader<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64).map(|()| count)
    }
}
