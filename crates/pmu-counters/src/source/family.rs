//! The CPU time of some processes and their descendants, as it is used.
//!
//! The kernel adds a child's whole time to its parent's at the moment that the parent waits for it.
//! To put time into the right interval, each descendant is followed on its own, and what has been seen
//! of it is taken off what its parent gains. Times are nanoseconds in user mode and in the kernel.

use pmu_sysfs::{Machine, TaskStatus};

use crate::Usage;

pub(super) type CpuTime = [u64; 2];

fn sum(a: CpuTime, b: CpuTime) -> CpuTime {
    [a[0] + b[0], a[1] + b[1]]
}

pub(super) fn excess(a: CpuTime, b: CpuTime) -> CpuTime {
    [a[0].saturating_sub(b[0]), a[1].saturating_sub(b[1])]
}

pub(super) fn from_ticks(ticks: [u64; 2]) -> CpuTime {
    ticks.map(|ticks| ticks * (1_000_000_000 / rustix::param::clock_ticks_per_second()))
}

#[derive(Clone, Default)]
struct Member {
    id: u32,
    parent: u32,
    /// Unknown for a command until it is first looked at.
    started: Option<u64>,
    /// A child that was already running is not counted, but its parent will gain its time too.
    is_counted: bool,
    own: CpuTime,
    children: CpuTime,
    /// Time of children that have gone, which has been seen and is still to appear in `children`.
    expected: CpuTime,
}

impl Member {
    /// Takes a new status, and returns the time that is new in it.
    fn update(&mut self, status: &TaskStatus, with_children: bool) -> CpuTime {
        let (own, children) = (from_ticks(status.own_ticks), from_ticks(status.child_ticks));
        let gained = if with_children { excess(children, self.children) } else { [0; 2] };
        let new = sum(excess(own, self.own), excess(gained, self.expected));
        self.expected = excess(self.expected, gained);
        self.own = own;
        self.children = children;
        self.parent = status.parent;
        self.started = Some(status.started);
        if self.is_counted { new } else { [0; 2] }
    }

    fn seen(&self) -> CpuTime {
        sum(sum(self.own, self.children), self.expected)
    }
}

#[derive(Clone, Default)]
pub(super) struct Family {
    /// Parents come before their children.
    members: Vec<Member>,
    with_children: bool,
    /// Orphans become children of this process.
    adopts: bool,
    pub(super) total: CpuTime,
}

impl Family {
    /// A command that has not started yet.
    pub(super) fn of_command(id: u32) -> Self {
        let command = Member { id, is_counted: true, ..Member::default() };
        Self { members: vec![command], with_children: true, ..Self::default() }
    }

    /// Running processes and, `with_children`, those that they start from now on.
    pub(super) fn of_processes(machine: &Machine, ids: &[u32], with_children: bool) -> Self {
        let all =
            if with_children { machine.descendants(ids.iter().copied()) } else { ids.to_vec() };
        let member = |status: TaskStatus| {
            let mut member =
                Member { id: status.id, is_counted: ids.contains(&status.id), ..Member::default() };
            member.update(&status, with_children);
            member
        };
        let mut members: Vec<_> =
            all.into_iter().filter_map(|id| machine.process_status(id)).map(member).collect();
        members.sort_by_key(|member| (member.started, member.id));
        members.dedup_by_key(|member| member.id);
        Self { members, with_children, ..Self::default() }
    }

    pub(super) fn adopt_orphans(&mut self) {
        self.adopts = true;
    }

    /// Looks at the known members. `reaped` is one that this process has just waited for.
    pub(super) fn refresh(&mut self, machine: &Machine, reaped: Option<(u32, Usage)>) {
        let status_of = |member: &Member| {
            let status = reaped
                .is_none_or(|(id, _)| id != member.id)
                .then(|| machine.process_status(member.id))??;
            member.started.is_none_or(|started| started == status.started).then_some(status)
        };
        let statuses: Vec<_> = self.members.iter().map(status_of).collect();
        let mut reaped_time =
            reaped.map(|(_, usage)| [usage.user, usage.system].map(|time| time.as_nanos() as u64));
        for (position, status) in statuses.iter().enumerate().rev() {
            if let Some(status) = status {
                self.total =
                    sum(self.total, self.members[position].update(status, self.with_children));
                continue;
            }
            let gone = self.members.remove(position);
            if reaped.is_some_and(|(id, _)| id == gone.id) {
                reaped_time = reaped_time.map(|time| excess(time, gone.seen()));
            } else if let Some(parent) =
                self.members.iter_mut().find(|member| member.id == gone.parent)
            {
                parent.expected = sum(parent.expected, gone.seen());
            }
        }
        self.total = sum(self.total, reaped_time.unwrap_or_default());
    }

    /// Looks through all processes for new members.
    pub(super) fn discover(&mut self, machine: &Machine) {
        let Some(eldest) = self.members.first().filter(|_| self.with_children) else { return };
        let is_orphan_since = self.adopts.then_some(eldest.started).flatten();
        let mut others: Vec<_> = machine.all_processes().collect();
        others.sort_by_key(|status| (status.started, status.id));
        let mut known: rustc_hash::FxHashMap<u32, bool> =
            self.members.iter().map(|member| (member.id, member.is_counted)).collect();
        for status in others {
            let is_orphan = status.parent == std::process::id()
                && is_orphan_since.is_some_and(|since| status.started >= since);
            let kinship = known.get(&status.parent).copied().or(is_orphan.then_some(true));
            if let Some(is_counted) = kinship.filter(|_| !known.contains_key(&status.id)) {
                let mut member = Member { id: status.id, is_counted, ..Member::default() };
                self.total = sum(self.total, member.update(&status, true));
                known.insert(status.id, is_counted);
                self.members.push(member);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A made-up /proc with these processes: id, parent, own user ticks, and its children's.
    fn set(root: &std::path::Path, processes: &[[u64; 4]]) {
        std::fs::read_dir(root)
            .unwrap()
            .for_each(|entry| std::fs::remove_dir_all(entry.unwrap().path()).unwrap());
        for [id, parent, own, children] in processes {
            std::fs::create_dir(root.join(id.to_string())).unwrap();
            let stat = format!(
                "{id} (a) b) S {parent} 0 0 0 0 0 0 0 0 0 {own} 0 {children} 0 0 0 0 0 {id}"
            );
            std::fs::write(root.join(format!("{id}/stat")), stat).unwrap();
        }
    }

    #[test]
    fn a_childs_time_is_counted_once_and_when_it_is_used() {
        let root = tempfile::tempdir().unwrap();
        let machine = Machine::host().with_procfs(root.path());
        // 11 was running before, and 12 is a target as well as a child.
        set(root.path(), &[[10, 1, 5, 0], [11, 10, 100, 0], [12, 10, 50, 0]]);
        let mut family = Family::of_processes(&machine, &[12, 10], true);
        let mut total_at = |processes: &[[u64; 4]]| {
            set(root.path(), processes);
            family.refresh(&machine, None);
            family.discover(&machine);
            family.total
        };
        assert_eq!(
            total_at(&[[10, 1, 6, 0], [11, 10, 200, 0], [12, 10, 52, 0], [13, 10, 20, 0]]),
            from_ticks([23, 0])
        );
        assert_eq!(total_at(&[[10, 1, 6, 252], [13, 10, 30, 0]]), from_ticks([33, 0]));
        // A child that came and went between two looks used 7.
        assert_eq!(total_at(&[[10, 1, 6, 289]]), from_ticks([40, 0]));
    }
}
