//! The cgroup hierarchy that perf events follow.

use std::os::fd::OwnedFd;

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

impl Cgroups {
    /// The descriptor that `perf_event_open` takes for a cgroup, or `None` if there is no such cgroup.
    pub fn open(&self, name: &str) -> Result<Option<OwnedFd>> {
        self.0.open_at(&format!("./{name}"), OFlags::DIRECTORY)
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
