//! Checked reads of records and strings.
//!
//! Every byte cast of the reader is here. Each read checks its bounds and, in a file, the checksums
//! of the blocks under it. So a damaged catalog gives an error, and the other modules need no
//! checks of their own.

use std::cmp::Ordering;
use std::fmt;
use std::path::Path;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, KnownLayout};

use crate::file::CatalogFile;
use crate::layout::{Descriptions, Header, Slot, Span, name_hash};
use crate::{CatalogError, ErrorKind, Result};

pub(crate) trait Record: FromBytes + Immutable + KnownLayout + 'static {}
impl<T: FromBytes + Immutable + KnownLayout + 'static> Record for T {}

static BUILTIN: &[u8] = include_bytes!("builtin.catalog");

#[derive(Clone, Copy)]
pub(crate) enum Reader<'a> {
    Builtin,
    File(&'a CatalogFile),
}

impl<'a> Reader<'a> {
    pub(crate) fn path(self) -> Option<&'a Path> {
        match self {
            Self::Builtin => None,
            Self::File(file) => Some(file.path()),
        }
    }

    pub(crate) fn malformed(self, offset: U32) -> CatalogError {
        CatalogError::new(self.path(), ErrorKind::Malformed(offset.get() as usize))
    }

    #[inline]
    pub(crate) fn list<T: Record>(self, span: Span) -> Result<&'a [T]> {
        let body = match self {
            Self::Builtin => BUILTIN,
            Self::File(file) => file.body(),
        };
        let start = span.offset.get() as usize;
        let (list, _) = body
            .get(start..)
            .and_then(|rest| <[T]>::ref_from_prefix_with_elems(rest, span.len.get() as usize).ok())
            .ok_or_else(|| self.malformed(span.offset))?;
        if let Self::File(file) = self {
            file.verify(start..start + size_of_val(list))?;
        }
        Ok(list)
    }

    #[inline]
    pub(crate) fn record<T: Record>(self, offset: U32) -> Result<&'a T> {
        Ok(&self.list(Span { offset, len: 1.into() })?[0])
    }

    pub(crate) fn header(self) -> Result<&'a Header> {
        self.record(0.into())
    }

    /// One record of a list, read without touching the others.
    #[inline]
    pub(crate) fn nth<T: Record>(self, list: Span, position: U32) -> Result<&'a T> {
        let offset = (position.get().checked_mul(size_of::<T>() as u32))
            .and_then(|skipped| skipped.checked_add(list.offset.get()))
            .filter(|_| position < list.len);
        self.record(offset.ok_or_else(|| self.malformed(list.offset))?.into())
    }

    #[inline]
    pub(crate) fn text(self, span: Span) -> Result<&'a str> {
        if span.len == 0 {
            return Ok("");
        }
        str::from_utf8(self.list(span)?).map_err(|_| self.malformed(span.offset))
    }

    /// The descriptions at `offset`, which is 0 if there are none.
    pub(crate) fn descriptions(self, offset: U32) -> Result<Descriptions> {
        if offset == 0 { Ok(Descriptions::default()) } else { self.record(offset).copied() }
    }

    /// The positions in `index` of the names that may equal `name`, without regard to case.
    #[inline]
    pub(crate) fn candidates(
        self,
        index: Span,
        name: &str,
    ) -> Result<impl Iterator<Item = U32> + use<'a>> {
        let slots: &[Slot] = self.list(index)?;
        let hash = name_hash(name);
        let rest = &slots[slots.partition_point(|slot| slot.hash.get() < hash)..];
        Ok(rest.iter().take_while(move |slot| slot.hash == hash).map(|slot| slot.position))
    }

    /// The position and record, in a sorted list, for which `order` gives `Equal`.
    pub(crate) fn search<T: Record>(
        self,
        list: Span,
        order: impl Fn(&'a T) -> Result<Ordering>,
    ) -> Result<Option<(usize, &'a T)>> {
        let records: &[T] = self.list(list)?;
        let mut failure = Ok(());
        let found = records.binary_search_by(|record| {
            order(record).unwrap_or_else(|error| {
                failure = Err(error);
                Ordering::Equal
            })
        });
        failure.map(|()| found.ok().map(|position| (position, &records[position])))
    }

    /// Loads each record of a list. A list that cannot be found or read yields one error.
    pub(crate) fn each<T: Record, U, F: Fn(Self, &'a T) -> Result<U>>(
        self,
        span: Result<Span>,
        load: F,
    ) -> impl Iterator<Item = Result<U>> + use<'a, T, U, F> {
        let (records, error) = match span.and_then(|span| self.list(span)) {
            Ok(records) => (records, None),
            Err(error) => (&[][..], Some(Err(error))),
        };
        error.into_iter().chain(records.iter().map(move |record| load(self, record)))
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().unwrap_or(Path::new("built-in")).fmt(f)
    }
}

pub(crate) fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// The items of a list such as `MetricGroup`.
pub(crate) fn split_list(list: &str) -> impl Iterator<Item = &str> + Clone {
    list.split(';').filter(|item| !item.is_empty())
}
