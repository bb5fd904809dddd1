//! The cgroup hierarchy that perf events follow.

use std::os::fd::OwnedFd;

use regex_lite::Regex;
use rustix::fs::OFlags;

use crate::Machine;
use crate::dir::Dir;
use crate::error::{Error, ErrorKind, Result};

/// The hierarchy with the `perf_event` controller: a version 1 mount if there is one, else version 2.
#[derive(Debug)]
pub struct Cgroups(Dir);

impl Machine {
    /// Finds the cgroup hierarchy.
    pub fn cgroups(&self) -> Result<Cgroups> {
        match mount_point(&self.proc()?.text("mounts")?) {
            Some(root) => Dir::open(root.into()).map(Cgroups),
            None => Err(Error::new("/sys/fs/cgroup".into(), ErrorKind::NotMounted("cgroup2"))),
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

/// In a basic regular expression these characters are literal, and special after a backslash.
fn from_basic(pattern: &str) -> String {
    let (mut modern, mut letters) = (String::new(), pattern.chars().peekable());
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

impl Cgroups {
    /// The descriptor that `perf_event_open` takes for a cgroup, or `None` if there is no such cgroup.
    pub fn open(&self, name: &str) -> Result<Option<OwnedFd>> {
        self.0.open_at(&format!("./{name}"), OFlags::DIRECTORY)
    }

    /// The cgroups that a list selects, as perf's `--for-each-cgroup` reads it: names separated by
    /// commas or, if it holds any of `{}[]()|*+?^$`, unanchored basic regular expressions.
    pub fn select(&self, list: &str) -> Result<Vec<String>> {
        let items = list.split(',').filter(|item| !item.is_empty());
        let mut names: Vec<String> = Vec::new();
        if list.contains(|c| "{}[]()|*+?^$".contains(c)) {
            let all = self.all()?;
            for item in items {
                let pattern =
                    Regex::new(&from_basic(item)).map_err(|why| self.0.malformed(item, why))?;
                names.extend(all.iter().filter(|name| pattern.is_match(name)).cloned());
            }
        } else {
            names.extend(items.map(str::to_owned));
        }
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }

    /// Every cgroup as it is now, sorted: `/` for the root, and the others without a leading slash.
    pub fn all(&self) -> Result<Vec<String>> {
        let mut names = self.0.folders(".")?;
        let mut next = 0;
        while let Some(parent) = names.get(next).cloned() {
            // A cgroup may go away, or be closed to this user, at any moment.
            let children = self.0.folders(&parent).unwrap_or_default();
            names.extend(children.iter().map(|child| format!("{parent}/{child}")));
            next += 1;
        }
        names.sort_unstable();
        names.insert(0, "/".to_owned());
        Ok(names)
    }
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
    assert_eq!(from_basic(r"^a|b\(c\|d\)\.*"), r"^a\|b(c|d)\.*");
}
