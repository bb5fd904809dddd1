//! A mapped catalog file, and the record of which of its blocks have been checked.
//!
//! A command reads a few pages of a file of many megabytes. So the file is mapped with
//! [mmap(2)](https://man7.org/linux/man-pages/man2/mmap.2.html), and each block's checksum is
//! verified when the block is first read.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use memmap2::{Mmap, MmapMut};
use zerocopy::FromBytes;

use crate::layout::{BLOCK, FORMAT_VERSION, Header, MAGIC};
use crate::{CatalogError, ErrorKind, Result};

#[derive(Debug)]
pub(crate) struct CatalogFile {
    path: PathBuf,
    map: Mmap,
    body_len: usize,
    verified: Box<[AtomicBool]>,
}

impl CatalogFile {
    pub(crate) fn new(path: &Path, map: io::Result<Mmap>) -> Result<Self> {
        let error = |kind| CatalogError::new(Some(path), kind);
        let map = map.map_err(|cause| error(ErrorKind::Io(cause)))?;
        let body_len = body_len(&map).map_err(error)?;
        let verified = (0..body_len.div_ceil(BLOCK)).map(|_| AtomicBool::new(false)).collect();
        let file = Self { path: path.to_owned(), map, body_len, verified };
        file.verify(0..size_of::<Header>())?;
        Ok(file)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.map[..self.body_len]
    }

    /// Checks the blocks under `range`, which lies inside the body.
    #[inline]
    pub(crate) fn verify(&self, range: Range<usize>) -> Result<()> {
        for block in range.start / BLOCK..range.end.div_ceil(BLOCK) {
            if !self.verified[block].load(Relaxed) {
                self.verify_block(block)?;
            }
        }
        Ok(())
    }

    #[cold]
    fn verify_block(&self, block: usize) -> Result<()> {
        let (body, checksums) = self.map.split_at(self.body_len);
        let start = block * BLOCK;
        let actual = crc32fast::hash(&body[start..body.len().min(start + BLOCK)]);
        if checksums.as_chunks().0[block] != actual.to_le_bytes() {
            return Err(CatalogError::new(Some(&self.path), ErrorKind::Checksum(start)));
        }
        self.verified[block].store(true, Relaxed);
        Ok(())
    }
}

#[expect(unsafe_code, reason = "mapping a file")]
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    // Asked before opening, because opening a FIFO would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let file = File::open(path)?;
    // SAFETY: the file must not change while it is mapped. Catalogs are replaced by renaming, which
    // leaves the mapped file as it is, and `Catalogs::with_file` states this contract.
    unsafe { Mmap::map(&file) }
}

pub(crate) fn map_copy(bytes: &[u8]) -> io::Result<Mmap> {
    let mut map = MmapMut::map_anon(bytes.len())?;
    map.copy_from_slice(bytes);
    map.make_read_only()
}

/// The length of the body, if the header is ours and agrees with the length of the file.
fn body_len(bytes: &[u8]) -> Result<usize, ErrorKind> {
    if !bytes.starts_with(&MAGIC) {
        return Err(ErrorKind::NotACatalog);
    }
    let (header, _) =
        Header::ref_from_prefix(bytes).map_err(|_| ErrorKind::Malformed(bytes.len()))?;
    if header.version != FORMAT_VERSION {
        return Err(ErrorKind::UnknownVersion(header.version.get()));
    }
    let body_len = u64::from(header.body_len.get()).max(size_of::<Header>() as u64);
    let expected = body_len + 4 * body_len.div_ceil(BLOCK as u64);
    match bytes.len() as u64 {
        actual if actual == expected => Ok(body_len as usize),
        actual => Err(ErrorKind::WrongLength { expected, actual }),
    }
}
