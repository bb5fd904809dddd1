//! The cgroup hierarchy that perf events follow.
//!
//! To count in a cgroup, the kernel takes a descriptor of its folder. This module finds the mount,
//! lists and opens cgroups, and reads perf's lists of names and patterns. Cgroups come and go, so
//! nothing is cached. See [cgroups(7)](https://man7.org/linux/man-pages/man7/cgroups.7.html).

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use rustix::fs::{FileType, OFlags};
use rustix::io::Errno;

use crate::Machine;
use crate::dir::Dir;
use crate::error::{Error, ErrorKind, Result};

/// The hierarchy with the `perf_event` controller: a version 1 mount if there is one, else version 2.
#[derive(Debug)]
pub struct Cgroups(Dir);

impl Machine {
    /// Finds the cgroup hierarchy.
    ///
    /// # Errors
    ///
    /// If /proc/mounts cannot be read, or no hierarchy is mounted or it cannot be opened.
    pub fn cgroups(&self) -> Result<Cgroups> {
        match mount_point(&self.proc()?.text("mounts")?) {
            Some(root) => Dir::open(root.into()).map(Cgroups),
            None => Err(Error::new("/sys/fs/cgroup".into(), ErrorKind::NoCgroups)),
        }
    }
}

fn mount_point(mounts: &str) -> Option<String> {
    let find = |wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, path, kind, options, ..] if wanted(kind, options) => {
                Some(path.replace("\\040", " "))
            }
            _ => None,
        })
    };
    find(|kind, options| kind == "cgroup" && options.split(',').any(|name| name == "perf_event"))
        .or_else(|| find(|kind, _| kind == "cgroup2"))
}

/// Rewrites a POSIX basic regular expression, in which `|+?(){}` are literal unless they follow a
/// backslash, for an engine in which it is the other way round.
fn from_posix_basic(pattern: &str) -> String {
    let mut modern = String::new();
    let mut letters = pattern.chars().peekable();
    let is_swapped = |letter: &char| "|+?(){}".contains(*letter);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' if letters.peek().is_some_and(is_swapped) => modern.extend(letters.next()),
            '\\' => modern.extend([Some(letter), letters.next()].into_iter().flatten()),
            _ if is_swapped(&letter) => modern.extend(['\\', letter]),
            _ => modern.push(letter),
        }
    }
    modern
}

/// A cgroup's name as text. A byte that is not UTF-8 is written as `\xff`, so that names stay distinct.
fn escape_name(path: &Path) -> String {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// The path that [`escape_name`] gives `name` for. systemd's own escapes, such as `\x2d`, are left alone.
fn unescape_name(name: &str) -> PathBuf {
    let mut parts = name.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].into_iter().chain(part[2..].bytes())),
            _ => bytes.extend(b"\\x".iter().copied().chain(part.bytes())),
        }
    }
    OsString::from_vec(bytes).into()
}

fn is_pattern(text: &str) -> bool {
    text.contains(|letter| "{}[]()|*+?^$".contains(letter))
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n', '\r']).filter(|item| !item.is_empty())
}

impl Cgroups {
    /// The descriptor that `perf_event_open` takes for a cgroup, or `None` if there is no such cgroup.
    /// See `PERF_FLAG_PID_CGROUP` in
    /// [perf_event_open(2)](https://man7.org/linux/man-pages/man2/perf_event_open.2.html).
    ///
    /// # Errors
    ///
    /// If the cgroup exists but cannot be opened, as when this user may not read it.
    pub fn open(&self, name: &str) -> Result<Option<OwnedFd>> {
        let name = format!("./{name}");
        match self.0.open_at(&name, OFlags::DIRECTORY) {
            Ok(None) => self.0.open_at(unescape_name(&name), OFlags::DIRECTORY),
            // The cgroup is being removed.
            Err(error) if error.is_errno(Errno::NODEV) => Ok(None),
            opened => opened,
        }
    }

    /// The cgroups that a list selects, as perf's `--for-each-cgroup` reads it: names separated by
    /// commas or line breaks or, if it holds any of `{}[]()|*+?^$`, unanchored basic regular expressions.
    ///
    /// A cgroup's exact name always selects it. A plain name that selects nothing is kept, so that
    /// the caller can say that it does not exist.
    ///
    /// # Errors
    ///
    /// If a pattern is invalid, or the hierarchy has to be listed and cannot be.
    pub fn select(&self, list: &str) -> Result<Vec<String>> {
        let all = if is_pattern(list) { self.all()? } else { Vec::new() };
        let mut names: Vec<String> = Vec::new();
        for item in items(list) {
            let exists = |name: &str| matches!(self.open(name), Ok(Some(_)));
            if is_pattern(item) && exists(item) {
                names.push(item.to_owned());
                continue;
            }
            let before = names.len();
            if is_pattern(list) {
                let pattern = self.compile(item)?;
                names.extend(all.iter().filter(|name| pattern.is_match(name)).cloned());
            }
            if names.len() == before && !is_pattern(item) {
                names.push(
                    if item.trim() == item || exists(item) { item } else { item.trim() }.to_owned(),
                );
            }
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| !name.is_empty() && seen.insert(name.clone()));
        Ok(names)
    }

    /// Those of `names` that the patterns in a list select. A list of plain names has none.
    ///
    /// # Errors
    ///
    /// If a pattern is invalid.
    pub fn matching(&self, list: &str, names: &[String]) -> Result<Vec<String>> {
        let patterns =
            items(list).filter(|_| is_pattern(list)).map(|item| Ok((item, self.compile(item)?)));
        let patterns = patterns.collect::<Result<Vec<_>>>()?;
        let matches = |name: &&String| {
            patterns.iter().any(|(item, pattern)| item == name || pattern.is_match(name))
        };
        Ok(names.iter().filter(matches).cloned().collect())
    }

    fn compile(&self, item: &str) -> Result<Regex> {
        Regex::new(&from_posix_basic(item)).map_err(|why| self.0.malformed(item, why))
    }

    /// The id that samples give for a cgroup, if it exists. A later one of the same name has another.
    pub fn id(&self, name: &str) -> Option<u64> {
        let name = format!("./{name}");
        self.0.inode(&name).or_else(|| self.0.inode(unescape_name(&name)))
    }

    /// The name of the cgroup that has this path in the kernel's records. It cannot be told if only a part
    /// of the hierarchy is mounted, as in a container.
    pub fn name_of(&self, path: &[u8]) -> Option<String> {
        const ROOT_ID: u64 = 1;
        let relative = path.strip_prefix(b"/").filter(|_| self.id("") == Some(ROOT_ID))?;
        Some(escape_name(std::ffi::OsStr::from_bytes(relative).as_ref()))
    }

    /// Every cgroup as it is now, sorted: `/` for the root, and the others without a leading slash.
    ///
    /// # Errors
    ///
    /// If the hierarchy cannot be listed.
    pub fn all(&self) -> Result<Vec<String>> {
        let mut paths = vec![PathBuf::new()];
        let mut next = 0;
        while let Some(parent) = paths.get(next).cloned() {
            let listed = self.0.visit(&Path::new(".").join(&parent), &mut |child, kind| {
                paths.extend((kind == FileType::Directory).then(|| parent.join(child)));
            });
            // A cgroup may go away at any moment, so only the root must be readable. One that this user
            // may not read stays in the list, and fails when it is opened.
            listed.or_else(|error| {
                if next > 0 && !error.is_out_of_descriptors() { Ok(()) } else { Err(error) }
            })?;
            next += 1;
        }
        let mut names: Vec<_> = paths[1..].iter().map(|path| escape_name(path)).collect();
        names.sort_unstable();
        names.insert(0, "/".to_owned());
        Ok(names)
    }
}

#[test]
fn odd_names_can_be_selected_and_opened() {
    let root = tempfile::tempdir().unwrap();
    for name in [&b"a\xff"[..], b"a\xfe", b"b[1]", b"c\\x2dd"] {
        std::fs::create_dir(root.path().join(std::ffi::OsStr::from_bytes(name))).unwrap();
    }
    let cgroups = Cgroups(Dir::open(root.path().to_owned()).unwrap());
    let names = cgroups.select("^a,b[1]\n^c,absent\n").unwrap();
    assert_eq!(names, [r"a\xfe", r"a\xff", "b[1]", r"c\x2dd", "absent"]);
    assert!(
        names
            .iter()
            .map(|name| cgroups.open(name).unwrap().is_some())
            .eq([true, true, true, true, false])
    );
}

#[test]
fn version_1_wins_only_with_the_controller() {
    let mixed = "cgroup /c/cpu cgroup rw,cpu 0 0\ncgroup2 /c/unified cgroup2 rw 0 0\n";
    assert_eq!(mount_point(mixed).unwrap(), "/c/unified");
    let with_controller = format!("{mixed}cgroup /c/a\\040b cgroup rw,perf_event 0 0\n");
    assert_eq!(mount_point(&with_controller).unwrap(), "/c/a b");
}

#[test]
fn basic_expressions() {
    assert_eq!(from_posix_basic(r"^a|b\(c\|d\)\.*"), r"^a\|b(c|d)\.*");
}
