//! An ELF file: its segments, its sections and what it says of its debug file.
//!
//! The file is read, and never mapped, so that one which is cut short meanwhile gives an error instead of
//! a signal.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::read::ReadCache;
use object::{
    Architecture, CompressedData, CompressedFileRange, CompressionFormat, Object, ObjectSection,
    ObjectSegment, SectionKind,
};

/// No section is read that is larger than this, before or after it is decompressed.
const LARGEST_SECTION: u64 = 4 << 30;
/// Debug information never compresses by more than this factor.
const BEST_COMPRESSION: u64 = 1000;
const MOST_SECTIONS: usize = 1 << 16;

#[derive(Debug)]
pub(crate) struct Section {
    pub(crate) name: String,
    pub(crate) addresses: Range<u64>,
    pub(crate) is_code: bool,
    stored: Option<CompressedFileRange>,
}

#[derive(Debug)]
pub(crate) struct Binary {
    pub(crate) file: File,
    length: u64,
    /// The address of each loaded segment, and the part of the file that it has.
    segments: Vec<(u64, Range<u64>)>,
    /// By their numbers in the file.
    pub(crate) sections: Vec<Section>,
    pub(crate) architecture: Architecture,
    pub(crate) is_64_bit: bool,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The name and the checksum of its debug file.
    pub(crate) debug_link: Option<(Vec<u8>, u32)>,
    /// The path and the build id of the file that dwz has moved common debug information to.
    pub(crate) supplement: Option<(Vec<u8>, Vec<u8>)>,
}

/// A file that holds what `contents` gives.
pub(crate) fn in_memory(mut contents: impl Read) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("binary", rustix::fs::MemfdFlags::CLOEXEC)?);
    io::copy(&mut contents, &mut file)?;
    file.rewind()?;
    Ok(file)
}

impl Binary {
    pub(crate) fn read(file: File) -> io::Result<Self> {
        let damaged =
            |error: object::Error| io::Error::new(io::ErrorKind::InvalidData, error.to_string());
        let cache = ReadCache::new(file.try_clone()?);
        let elf = object::File::parse(&cache).map_err(damaged)?;
        if !elf.is_little_endian() {
            return Err(io::Error::other("it is big-endian"));
        }
        let span = |start: u64, size: u64| start..start.saturating_add(size);
        let section = |section: object::Section<'_, '_, _>| Section {
            name: section.name().unwrap_or_default().to_owned(),
            addresses: span(section.address(), section.size()),
            // In a debug file, code has no contents, and so another kind.
            is_code: section.kind() == SectionKind::Text
                || section.name().is_ok_and(|name| name.starts_with(".text")),
            stored: section.compressed_file_range().ok(),
        };
        let none = Section { name: String::new(), addresses: 0..0, is_code: false, stored: None };
        let segment = |segment: object::Segment<'_, '_, _>| {
            let (start, size) = segment.file_range();
            (segment.address(), span(start, size))
        };
        Ok(Self {
            length: file.metadata()?.len(),
            segments: elf.segments().map(segment).collect(),
            sections: [none]
                .into_iter()
                .chain(elf.sections().take(MOST_SECTIONS).map(section))
                .collect(),
            architecture: elf.architecture(),
            is_64_bit: elf.is_64(),
            build_id: elf.build_id().ok().flatten().map(Vec::from),
            debug_link: elf.gnu_debuglink().ok().flatten().map(|(name, sum)| (name.into(), sum)),
            supplement: elf
                .gnu_debugaltlink()
                .ok()
                .flatten()
                .map(|(path, id)| (path.into(), id.into())),
            file,
        })
    }

    /// The address that symbols and DWARF have for a position in the file.
    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
        let (address, stored) =
            self.segments.iter().find(|(_, stored)| stored.contains(&offset))?;
        address.checked_add(offset - stored.start)
    }

    pub(crate) fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|(start, stored)| {
            stored
                .start
                .checked_add(address.checked_sub(*start)?)
                .filter(|offset| stored.contains(offset))
        })
    }

    pub(crate) fn bytes(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        offset.checked_add(size).filter(|&end| end <= self.length && size <= LARGEST_SECTION)?;
        let mut bytes = vec![0; size.try_into().ok()?];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        let old_name = name.strip_prefix('.').map(|name| format!(".z{name}"));
        self.sections
            .iter()
            .find(|section| section.name == name || Some(&section.name) == old_name.as_ref())
    }

    /// What a section holds, decompressed.
    pub(crate) fn contents(&self, name: &str) -> Option<Vec<u8>> {
        let CompressedFileRange { format, offset, compressed_size, uncompressed_size } =
            self.section(name)?.stored?;
        let data = self.bytes(offset, compressed_size)?;
        match format {
            CompressionFormat::None => Some(data),
            _ if uncompressed_size > LARGEST_SECTION.min(compressed_size * BEST_COMPRESSION) => {
                None
            }
            _ => Some(
                CompressedData { format, data: &data, uncompressed_size }
                    .decompress()
                    .ok()?
                    .into_owned(),
            ),
        }
    }
}
