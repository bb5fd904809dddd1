//! The body of a catalog as it grows.
//!
//! Related CPUs repeat most of their names, encodings and descriptions, so every string and list is
//! stored once and shared by offset.

use rustc_hash::FxHashMap;
use zerocopy::{Immutable, IntoBytes};

use pmu_events::layout::{BLOCK, Extension, Header, Span};

/// A part of a catalog that the format has no room for.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TooLarge {
    #[error("the catalog is too large for the catalog format")]
    Catalog,

    #[error("a term's name is too large for the catalog format")]
    TermName,
    #[error("a table's set of term names is too large for the catalog format")]
    TermNames,
}

pub(super) struct Pool {
    body: Vec<u8>,
    offsets: FxHashMap<Box<[u8]>, usize>,
}

impl Pool {
    pub(super) fn new() -> Self {
        let body = vec![0; size_of::<Header>() + size_of::<Extension>()];
        Self { body, offsets: FxHashMap::default() }
    }

    /// An offset that overflows here makes [`finish`](Self::finish) fail.
    pub(super) fn list<T: IntoBytes + Immutable>(&mut self, records: &[T]) -> Span {
        let bytes = records.as_bytes();
        let offset = match self.offsets.get(bytes) {
            _ if bytes.is_empty() => 0,
            Some(&offset) => offset,
            None => {
                let offset = self.body.len();
                self.body.extend_from_slice(bytes);
                self.offsets.insert(bytes.into(), offset);
                offset
            }
        };
        Span { offset: (offset as u32).into(), len: (records.len() as u32).into() }
    }

    pub(super) fn text(&mut self, text: &str) -> Span {
        self.list(text.as_bytes())
    }

    /// Fills in the header and its extension, and appends the checksums.
    pub(super) fn finish(
        self,
        mut header: Header,
        extension: Extension,
    ) -> Result<Vec<u8>, TooLarge> {
        let mut bytes = self.body;
        header.body_len = u32::try_from(bytes.len()).map_err(|_| TooLarge::Catalog)?.into();
        let start = [header.as_bytes(), extension.as_bytes()].concat();
        bytes[..start.len()].copy_from_slice(&start);
        let checksums: Vec<u8> =
            bytes.chunks(BLOCK).flat_map(|block| crc32fast::hash(block).to_le_bytes()).collect();
        bytes.extend(checksums);
        Ok(bytes)
    }
}
