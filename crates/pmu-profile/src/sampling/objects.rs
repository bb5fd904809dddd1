//! The programs, libraries and other code that processes have mapped.
//!
//! A file is opened as soon as it is mapped, since its path may later lead to another build or nowhere.
//! Its symbols are read only at the end, and only if it was sampled.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use pmu_sysfs::{Machine, Mapping};
use rustc_hash::FxHashMap;

use crate::symbols::binary::{Binary, in_memory};
use crate::symbols::root::{Root, open_regular};
use crate::symbols::table::Table;
use crate::symbols::{self, Detail, Source, listed};

/// `cp` overwrites a file in place, so a sampled one up to this size is copied.
const LARGEST_COPY: u64 = 32 << 20;
/// What the kernel adds to the path of a file that has been removed.
const DELETED: &str = " (deleted)";
/// Files below these are replaced by renaming, which leaves an open one as it is.
const PACKAGED: [&str; 5] = ["/usr/bin", "/usr/lib", "/usr/sbin", "/usr/lib64", "/nix"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectId(u32);

impl ObjectId {
    pub(crate) const KERNEL: Self = Self(0);
    /// The kernel, on a CPU that has no task to run.
    pub(crate) const IDLE: Self = Self(1);
    pub(crate) const UNKNOWN: Self = Self(2);
    pub(crate) const GUEST: Self = Self(3);
}

/// Why the functions of an object are not known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Problem {
    Stripped,
    NoLines,
    HiddenKernel,
    NoJitList,
    Replaced,
    Unreadable(String),
}

struct Opened {
    file: File,
    /// When it had last been changed when it was opened.
    modified: Option<SystemTime>,
    copy: Option<File>,
}

impl Opened {
    fn is_unchanged(&self) -> bool {
        self.file.metadata().is_ok_and(|now| now.modified().ok() == self.modified)
    }
}

enum Code {
    File(Result<Opened, Problem>),
    Vdso,
    /// Made at run time. The object's path is that of its list of symbols.
    Jit,
    Kernel,
    Nameless,
}

pub(crate) struct Object {
    pub(crate) name: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) root: Root,
    code: Code,
    is_sampled: bool,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    File([u32; 2], u64),
    Jit(u32),
    Name(PathBuf),
}

pub(crate) struct Objects {
    all: Vec<Object>,
    latest: FxHashMap<Key, ObjectId>,
    roots: FxHashMap<Option<[u64; 3]>, Root>,
    kernel: OnceLock<Table>,
}

/// The time of day at a time of `CLOCK_MONOTONIC`.
fn time_of_day(time: Duration) -> Option<SystemTime> {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    SystemTime::now().checked_sub(Duration::try_from(now).ok()?.saturating_sub(time))
}

/// Whether a file has been written since `mapped`. A time in the future says nothing.
fn is_newer(file: &Metadata, mapped: Option<SystemTime>) -> bool {
    file.modified()
        .ok()
        .zip(mapped)
        .is_some_and(|(modified, mapped)| modified > mapped && modified.elapsed().is_ok())
}

/// The id that a process has in its own pid namespace.
fn own_id(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find(|line| line.starts_with("NSpid:"))?
        .split_whitespace()
        .next_back()?
        .parse()
        .ok()
}

impl Objects {
    pub(super) fn new() -> Self {
        let roots = [(Root::identity("self"), Root::default()), (None, Root::default())]
            .into_iter()
            .collect();
        let mut objects =
            Self { all: Vec::new(), latest: FxHashMap::default(), roots, kernel: OnceLock::new() };
        let fixed = [
            ("[kernel]", Code::Kernel),
            ("[kernel]", Code::Kernel),
            ("[unknown]", Code::Nameless),
            ("[guest]", Code::Nameless),
        ];
        for (name, code) in fixed {
            objects.add(Key::Name(name.into()), name, None, Root::default(), code);
        }
        objects
    }

    fn add(
        &mut self,
        key: Key,
        name: &str,
        path: Option<PathBuf>,
        root: Root,
        code: Code,
    ) -> ObjectId {
        let id = ObjectId(self.all.len() as u32);
        self.all.push(Object { name: name.to_owned(), path, root, code, is_sampled: false });
        self.latest.insert(key, id);
        id
    }

    pub(crate) fn get(&self, id: ObjectId) -> &Object {
        &self.all[id.0 as usize]
    }

    fn root_of(&mut self, pid: u32) -> Root {
        self.roots
            .entry(Root::identity(&pid.to_string()))
            .or_insert_with(|| Root::of(pid).unwrap_or_default())
            .clone()
    }

    /// The object of a mapping that was made at `time`, and whether places in it are offsets in a file.
    pub(super) fn of(
        &mut self,
        pid: u32,
        mapping: &Mapping,
        time: Option<Duration>,
    ) -> (ObjectId, bool) {
        let name = mapping.path.to_string_lossy();
        if name == "[vdso]" || name == "[vsyscall]" || name.starts_with("[uprobes") {
            // A 32-bit process has another vdso than this one.
            let is_ours = name == "[vdso]" && mapping.addresses.start > u32::MAX.into();
            let key = Key::Name(if is_ours { "vdso".into() } else { mapping.path.clone() });
            let code = if is_ours { Code::Vdso } else { Code::Nameless };
            return (
                self.latest
                    .get(&key)
                    .copied()
                    .unwrap_or_else(|| self.add(key, &name, None, Root::default(), code)),
                true,
            );
        }
        let is_anonymous = mapping.inode == 0
            || ["/dev/zero", "/anon_hugepage", "/SYSV"].iter().any(|start| name.starts_with(start));
        if !is_anonymous {
            let id = self.file(pid, mapping, time.and_then(time_of_day));
            let mut magic = [0; 4];
            let is_elf = |opened: &Opened| {
                opened.file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF"
            };
            if !name.starts_with("/memfd:")
                || matches!(&self.get(id).code, Code::File(opened) if opened.as_ref().is_ok_and(is_elf))
            {
                return (id, true);
            }
        }
        let known = self.latest.get(&Key::Jit(pid)).copied();
        let id = known.unwrap_or_else(|| {
            let (list, root) =
                (format!("/tmp/perf-{}.map", own_id(pid).unwrap_or(pid)), self.root_of(pid));
            self.add(Key::Jit(pid), "[jit]", Some(list.into()), root, Code::Jit)
        });
        (id, false)
    }

    fn file(&mut self, pid: u32, mapping: &Mapping, mapped: Option<SystemTime>) -> ObjectId {
        let key = Key::File(mapping.device, mapping.inode);
        let known = self.latest.get(&key).copied();
        let is_current = |opened: &Opened| {
            opened.is_unchanged() || opened.file.metadata().is_ok_and(|now| is_newer(&now, mapped))
        };
        if let Some(id) = known.filter(
            |&id| matches!(&self.get(id).code, Code::File(Ok(opened)) if is_current(opened)),
        ) {
            return id;
        }
        let bytes = mapping.path.as_os_str().as_bytes();
        let path = OsStr::from_bytes(bytes.strip_suffix(DELETED.as_bytes()).unwrap_or(bytes));
        let (path, root) = (Path::new(path), self.root_of(pid));
        let opened = self.open(pid, mapping, (&root, path), mapped);
        if let Some(id) =
            known.filter(|&id| opened.is_err() && matches!(self.get(id).code, Code::File(Err(_))))
        {
            return id;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.add(key, &name, Some(path.to_owned()), root, Code::File(opened))
    }

    fn open(
        &self,
        pid: u32,
        mapping: &Mapping,
        (root, path): (&Root, &Path),
        mapped: Option<SystemTime>,
    ) -> Result<Opened, Problem> {
        let (start, end) = (mapping.addresses.start, mapping.addresses.end);
        let links =
            [format!("/proc/{pid}/map_files/{start:x}-{end:x}"), format!("/proc/{pid}/exe")];
        let is_in_place = !mapping.path.to_string_lossy().ends_with(DELETED)
            && Root::identity(&pid.to_string()).is_some();
        let fitting = |file: io::Result<File>, is_own_path: bool| {
            let (file, found) = file
                .and_then(|file| file.metadata().map(|found| (file, found)))
                .map_err(|error| match error.kind() {
                    io::ErrorKind::NotFound => Problem::Replaced,
                    _ => Problem::Unreadable(error.to_string()),
                })?;
            // An overlay changes the device and the upper bits of the inode, and before Linux 6.8 at times all of it.
            let changed = SystemTime::UNIX_EPOCH
                + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
            let is_untouched = is_own_path && mapped.is_none_or(|mapped| changed <= mapped);
            let is_it = (found.ino() as u32 == mapping.inode as u32 || is_untouched)
                && !is_newer(&found, mapped);
            is_it
                .then(|| Opened { file, modified: found.modified().ok(), copy: None })
                .ok_or(Problem::Replaced)
        };
        fitting(root.open(path), is_in_place).or_else(|problem| {
            // The process may be gone by now, but not the others of its container.
            let elsewhere = self.roots.values().map(|root| root.open(path));
            let linked = links.iter().map(|link| open_regular(link.as_ref()));
            linked.chain(elsewhere).find_map(|file| fitting(file, false).ok()).ok_or(problem)
        })
    }

    #[inline]
    pub(super) fn was_sampled(&mut self, id: ObjectId) {
        let object = &mut self.all[id.0 as usize];
        if !std::mem::replace(&mut object.is_sampled, true)
            && let (Code::File(Ok(opened)), Some(path)) = (&mut object.code, &object.path)
            && !PACKAGED.iter().any(|folder| path.starts_with(folder))
            && opened.file.metadata().is_ok_and(|file| file.len() <= LARGEST_COPY)
        {
            opened.copy = in_memory(&opened.file).ok().filter(|_| opened.is_unchanged());
        }
    }

    /// The source of each of `places` in an object.
    pub(crate) fn locate(
        &self,
        id: ObjectId,
        places: &[u64],
        detail: Detail,
    ) -> Result<Vec<Source>, Problem> {
        let Object { path, root, code, .. } = self.get(id);
        let path = path.as_deref().unwrap_or(Path::new(""));
        let in_file = |file: io::Result<File>| {
            let binary = file
                .and_then(Binary::read)
                .map_err(|error| Problem::Unreadable(error.to_string()))?;
            Ok(symbols::locate(&binary, root, path, places, detail))
        };
        match code {
            Code::File(Err(problem)) => Err(problem.clone()),
            Code::File(Ok(Opened { copy: Some(copy), .. })) => in_file(copy.try_clone()),
            Code::File(Ok(opened)) => {
                let sources = in_file(opened.file.try_clone());
                if opened.is_unchanged() { sources } else { Err(Problem::Replaced) }
            }
            Code::Vdso => in_file(own_vdso()).or(Ok(Vec::new())),
            Code::Jit => {
                Ok(listed::in_jit(root.open(path).map_err(|_| Problem::NoJitList)?, places))
            }
            Code::Kernel => match self.kernel.get_or_init(listed::kernel) {
                table if table.symbols.last().is_none_or(|last| last.address == 0) => {
                    Err(Problem::HiddenKernel)
                }
                table => Ok(listed::in_kernel(table, places)),
            },
            Code::Nameless => Ok(Vec::new()),
        }
    }
}

impl Object {
    pub(crate) fn is_file(&self) -> bool {
        matches!(self.code, Code::File(_))
    }
}

fn own_vdso() -> io::Result<File> {
    let mappings = Machine::host().mappings(std::process::id());
    let vdso = mappings
        .into_iter()
        .find(|mapping| mapping.path.as_os_str() == "[vdso]")
        .ok_or(io::ErrorKind::NotFound)?;
    let mut memory = File::open("/proc/self/mem")?;
    memory.seek(io::SeekFrom::Start(vdso.addresses.start))?;
    in_memory(memory.take(vdso.addresses.end - vdso.addresses.start))
}
