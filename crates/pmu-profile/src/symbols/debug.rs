//! Finding a file's separate debug information, in the places that
//! [GDB](https://sourceware.org/gdb/current/onlinedocs/gdb.html/Separate-Debug-Files.html) looks in.
//!
//! A file that belongs to another build is never used, since it would name the wrong functions.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::binary::Binary;
use super::root::Root;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
}

fn checksum(binary: &Binary) -> Option<u32> {
    let (mut sum, mut block, mut offset) = (crc32fast::Hasher::new(), vec![0; 1 << 16], 0);
    loop {
        match binary.file.read_at(&mut block, offset).ok()? {
            0 => return Some(sum.finalize()),
            length => {
                sum.update(&block[..length]);
                offset += length as u64;
            }
        }
    }
}

fn first_that_fits(
    root: &Root,
    paths: &[PathBuf],
    fits: impl Fn(&Binary) -> bool,
) -> Option<Binary> {
    let files =
        root.and_own().flat_map(|root| paths.iter().filter_map(move |path| root.open(path).ok()));
    files.filter_map(|file| Binary::read(file).ok()).find(fits)
}

/// The debug file of `binary`, which is at `path`, unless it has its own debug information.
pub(crate) fn find(binary: &Binary, root: &Root, path: &Path) -> Option<Binary> {
    let has_info = |binary: &Binary| binary.section(".debug_info").is_some();
    if has_info(binary) {
        return None;
    }
    let mut paths = Vec::from_iter(binary.build_id.as_deref().and_then(by_build_id));
    if let Some(((name, _), folder)) = binary.debug_link.as_ref().zip(path.parent()) {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirror];
        paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    first_that_fits(root, &paths, |found| {
        let is_same_build = match &binary.build_id {
            Some(id) => found.build_id.as_ref() == Some(id),
            None => binary.debug_link.as_ref().map(|(_, sum)| *sum) == checksum(found),
        };
        is_same_build && (has_info(found) || found.section(".symtab").is_some())
    })
}

/// The file that has the parts of `binary`'s debug information which it shares with others.
pub(crate) fn supplement(binary: &Binary, root: &Root) -> Option<Binary> {
    let (path, id) = binary.supplement.as_ref()?;
    let paths: Vec<_> =
        [OsStr::from_bytes(path).into()].into_iter().chain(by_build_id(id)).collect();
    first_that_fits(root, &paths, |found| found.build_id.as_ref() == Some(id))
}
