//! The largest source that is accepted.
//!
//! The tables are held in memory, and a small archive can unpack to any size, so every dimension is
//! bounded. Linux 7.3 is well inside each limit.

/// The bytes of one JSON file or mapfile.
pub const FILE_BYTES: u64 = 16 << 20;

/// The bytes of all JSON files and mapfiles. A link counts as a copy. The text that entries
/// inherit through `ArchStdEvent` may come to as much again.
pub const TREE_BYTES: u64 = 128 << 20;

/// The entries of all JSON files.
pub const ENTRIES: usize = 500_000;

/// The rows of all mapfiles.
pub const MAPFILE_ROWS: usize = 2_000;

/// The bytes of a mapfile's or `Compat`'s regular expression.
pub const PATTERN_BYTES: usize = 1_000;

/// The bytes of an archive after decompression.
pub const ARCHIVE_BYTES: u64 = 8 << 30;

/// The members of an archive, or the files and folders under a folder.
pub const MEMBERS: usize = 500_000;

/// The memory that an xz stream may ask for. `xz -9` needs 65 MiB.
pub const XZ_MEMORY_BYTES: u32 = 272 << 20;

/// The window that a zstd frame may ask for. `zstd --ultra -22` and `--long` need 128 MiB.
pub const ZSTD_WINDOW_BYTES: u64 = 256 << 20;

/// The time that perf may take to answer. Its listing is held to [`TREE_BYTES`] and [`ENTRIES`].
pub const PERF_SECONDS: u64 = 60;

/// The depth of folders below the architectures', and the length of a chain of links.
pub const DEPTH: usize = 8;

/// Which limit a source is over. It displays as an amount, such as `16 MiB for a file`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// [`FILE_BYTES`].
    #[error("{} MiB for a file", FILE_BYTES >> 20)]
    FileBytes,
    /// [`TREE_BYTES`].
    #[error("{} MiB for all files", TREE_BYTES >> 20)]
    TreeBytes,
    /// [`ENTRIES`].
    #[error("{ENTRIES} entries in all")]
    Entries,
    /// [`MAPFILE_ROWS`].
    #[error("{MAPFILE_ROWS} mapfile rows")]
    MapfileRows,
    /// [`ARCHIVE_BYTES`].
    #[error("{} MiB unpacked", ARCHIVE_BYTES >> 20)]
    ArchiveBytes,
    /// [`MEMBERS`], in an archive.
    #[error("{MEMBERS} members")]
    Members,
    /// [`MEMBERS`], under a folder.
    #[error("{MEMBERS} files")]
    Files,
    /// [`DEPTH`].
    #[error("{DEPTH} nested folders")]
    Depth,
    /// [`PERF_SECONDS`].
    #[error("{PERF_SECONDS} seconds")]
    PerfSeconds,
}
