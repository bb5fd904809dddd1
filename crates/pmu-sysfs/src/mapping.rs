//! The code that a process has mapped, from
//! [proc_pid_maps(5)](https://man7.org/linux/man-pages/man5/proc_pid_maps.5.html).

use std::ffi::OsStr;
use std::io::Read;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::OFlags;

use crate::Machine;

/// Executable memory of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// The position in the file of its first byte.
    pub offset: u64,
    /// The major and minor number of the file's device.
    pub device: [u32; 2],
    /// The file's inode, or 0 if there is no file.
    pub inode: u64,
    /// The file as the kernel names it, or a name such as `[vdso]`.
    pub path: PathBuf,
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = word()?.split_once('-')?;
        word().filter(|access| access.contains('x'))?;
        let offset = hex(word()?)?;
        let (major, minor) = word()?.split_once(':')?;
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            offset,
            device: [hex(major)? as u32, hex(minor)? as u32],
            inode: word()?.parse().ok()?,
            path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
        })
    }
}

impl Machine {
    /// The executable mappings of a process, if it exists and this user may see them.
    pub fn mappings(&self, pid: u32) -> Vec<Mapping> {
        let of_thread = |tid: u32| {
            let file = self.proc().ok()?.open_at(format!("{tid}/maps"), OFlags::empty()).ok()??;
            let mut text = Vec::new();
            std::fs::File::from(file).read_to_end(&mut text).ok().filter(|&length| length > 0)?;
            Some(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
        };
        // A process whose first thread has exited shows them only under the others.
        let of_others = || self.threads(pid).ok()?.into_iter().find_map(of_thread);
        of_thread(pid).or_else(of_others).unwrap_or_default()
    }
}

#[test]
fn only_code_is_kept_and_a_path_may_have_blanks() {
    let code = Mapping::parse(b"1000-3000 r-xp 00002000 fe:01 77      /a b (deleted)").unwrap();
    assert_eq!((code.addresses, code.offset, code.inode), (0x1000..0x3000, 0x2000, 77));
    assert_eq!(code.path, PathBuf::from("/a b (deleted)"));
    assert_eq!(Mapping::parse(b"1000-3000 rw-p 00000000 00:00 0 "), None);
}
