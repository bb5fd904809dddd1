//! The largest source that is accepted.
//!
//! The tables are held in memory, and a small archive can unpack to any size, so every dimension is
//! bounded. Linux 7.3 is well inside each limit.
//!
//! [`Limit`] has most of them. Besides, a regular expression may have 1,000 bytes, an xz stream may
//! ask for 272 MiB of memory, and a zstd frame for a window of 256 MiB.

/// The bytes of one JSON file or mapfile.
pub(crate) const FILE_BYTES: u64 = 16 << 20;

/// The bytes of all JSON files and mapfiles. A link counts as a copy. The text that entries
/// inherit through `ArchStdEvent` may come to as much again.
pub(crate) const TREE_BYTES: u64 = 128 << 20;

/// The entries of all JSON files.
pub(crate) const ENTRIES: usize = 500_000;

/// The rows of all mapfiles.
pub(crate) const MAPFILE_ROWS: usize = 2_000;

/// The bytes of a mapfile's or `Compat`'s regular expression.
pub(crate) const PATTERN_BYTES: usize = 1_000;

/// The bytes of an archive after decompression.
pub(crate) const ARCHIVE_BYTES: u64 = 8 << 30;

/// The members of an archive, or the files and folders under a folder.
pub(crate) const MEMBERS: usize = 500_000;

/// The memory that an xz stream may ask for. `xz -9` needs 65 MiB.
pub(crate) const XZ_MEMORY_BYTES: u32 = 272 << 20;

/// The window that a zstd frame may ask for. `zstd --ultra -22` and `--long` need 128 MiB.
pub(crate) const ZSTD_WINDOW_BYTES: u64 = 256 << 20;

/// The time that perf may take to answer. Its listing is held to [`TREE_BYTES`] and [`ENTRIES`].
pub(crate) const PERF_SECONDS: u64 = 60;

/// The depth of folders below the architectures', and the length of a chain of links.
pub(crate) const DEPTH: usize = 8;

/// Which limit a source is over. It displays as an amount, such as `16 MiB for a file`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// 16 MiB for one JSON file or mapfile.
    #[error("{} MiB for a file", FILE_BYTES >> 20)]
    FileBytes,
    /// 128 MiB for all of them, or for perf's listing.
    #[error("{} MiB for all files", TREE_BYTES >> 20)]
    TreeBytes,
    /// 500,000 entries in all JSON files.
    #[error("{ENTRIES} entries in all")]
    Entries,
    /// 2,000 rows in all mapfiles.
    #[error("{MAPFILE_ROWS} mapfile rows")]
    MapfileRows,
    /// 8 GiB for an archive after decompression.
    #[error("{} MiB unpacked", ARCHIVE_BYTES >> 20)]
    ArchiveBytes,
    /// 500,000 members, in an archive.
    #[error("{MEMBERS} members")]
    Members,
    /// 500,000 files and folders, under a folder.
    #[error("{MEMBERS} files")]
    Files,
    /// 8 levels of folders below the architectures'.
    #[error("{DEPTH} nested folders")]
    Depth,
    /// 60 seconds for perf to answer.
    #[error("{PERF_SECONDS} seconds")]
    PerfSeconds,
}
