//! The descendants of a command whose parents have exited.
//!
//! They usually become children of `init`, and are lost from sight. A process that adopts them can end
//! them with the command, add what they used, and know whether any outlives the command.

use pmu_sysfs::Machine;

use crate::Usage;
use crate::sys::process::{Children, children, reap};

pub(super) struct Orphans {
    /// Children that this process had before the command, such as servers that a hook started.
    strangers: Vec<u32>,
}

fn own_children() -> Vec<u32> {
    if matches!(children(), Children::None) {
        return Vec::new();
    }
    let machine = Machine::host();
    machine
        .all_processes()
        .filter(|status| status.parent == std::process::id())
        .map(|status| status.id)
        .collect()
}

impl Orphans {
    /// To be called before the command is started.
    pub(super) fn new() -> Self {
        Self { strangers: own_children() }
    }

    /// Waits for one that has exited, if there is one. The `command` is left to its owner.
    pub(super) fn reap(&mut self, command: u32) -> Option<(u32, Usage)> {
        loop {
            let Children::Exited(pid) = children() else { return None };
            let (_, usage) = (pid != command).then(|| reap(pid, false).ok()?)??;
            match self.strangers.iter().position(|&stranger| stranger == pid) {
                Some(position) => _ = self.strangers.swap_remove(position),
                None => return Some((pid, usage)),
            }
        }
    }

    /// Those that have not been reaped.
    pub(super) fn remaining(&self, command: u32) -> Vec<u32> {
        own_children()
            .into_iter()
            .filter(|pid| *pid != command && !self.strangers.contains(pid))
            .collect()
    }
}
