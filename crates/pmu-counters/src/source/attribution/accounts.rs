//! What each thread, process, name or cgroup has counted.
//!
//! An account stays open for as long as a task uses it, and takes that task's latest name. When it is
//! closed it is kept only if it is still to be reported, so memory follows the rows and not the tasks.

use pmu_readings::{Place, Remainder, Sample};
use rustc_hash::FxHashMap;

use crate::Aggregation;
use crate::source::Window;

/// A task's name, padded with zeros as the kernel keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name([u8; 16]);

impl Name {
    pub(super) const UNKNOWN: Self = Self(*b"unknown\0\0\0\0\0\0\0\0\0");

    pub(super) fn new(bytes: &[u8]) -> Self {
        let mut name = [0; 16];
        name.iter_mut().zip(bytes.iter().take(15)).for_each(|(to, from)| *to = *from);
        Self(name)
    }

    fn text(self) -> String {
        let bytes = self.0.split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(bytes).into_owned()
    }
}

/// Whose counts an account has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    /// A thread or a process.
    Task {
        id: u32,
        name: Name,
    },
    /// Processes of this name that have ended.
    Name(Name),
    Cgroup {
        id: u64,
        cpu: Option<u32>,
    },
    Other {
        kind: Remainder,
        cpu: Option<u32>,
    },
}

impl Owner {
    pub(super) fn place(self, aggregation: Aggregation) -> Option<Place> {
        Some(match self {
            Self::Task { id, name } if aggregation == Aggregation::Thread => {
                Place::Thread { tid: id, name: name.text() }
            }
            Self::Task { id, name } => Place::Process { pid: id, name: name.text() },
            Self::Name(name) => Place::Name(name.text()),
            Self::Other { kind, .. } => Place::Other(kind),
            Self::Cgroup { .. } => return None,
        })
    }
}

/// An owner's counts in one window. There is one for each event, and then one whose enabled time is the
/// owner's time on any CPU.
pub(super) type Row = (Owner, Vec<Sample>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AccountId(usize);

#[derive(Clone)]
struct Account {
    owner: Owner,
    /// How many threads add to it.
    users: u32,
    /// It has a row even when it has counted nothing.
    is_listed: bool,
    /// The interval that is open, and those before it. Each is empty if nothing was counted in it.
    open: Vec<Sample>,
    ended: Vec<Sample>,
}

#[derive(Clone)]
pub(super) struct Accounts {
    slots: Vec<Option<Account>>,
    free: Vec<AccountId>,
    /// The accounts that belong to no one task.
    shared: FxHashMap<Owner, AccountId>,
    width: usize,
    is_by_name: bool,
    keeps_totals: bool,
}

pub(super) fn add(sum: &mut Vec<Sample>, more: &[Sample]) {
    sum.resize(sum.len().max(more.len()), Sample::default());
    sum.iter_mut().zip(more).for_each(|(sum, more)| sum.add(*more));
}

impl Accounts {
    /// Each account has `width` counts.
    pub(super) fn new(width: usize, aggregation: Aggregation, keeps_totals: bool) -> Self {
        let is_by_name = aggregation == Aggregation::Name;
        Self {
            slots: Vec::new(),
            free: Vec::new(),
            shared: FxHashMap::default(),
            width,
            is_by_name,
            keeps_totals,
        }
    }

    /// A new account, which nobody uses yet.
    pub(super) fn open(&mut self, owner: Owner) -> AccountId {
        let id = self.free.pop().unwrap_or(AccountId(self.slots.len()));
        self.slots.resize(self.slots.len().max(id.0 + 1), None);
        self.slots[id.0] = Some(Account {
            owner,
            users: 0,
            is_listed: false,
            open: Vec::new(),
            ended: Vec::new(),
        });
        id
    }

    /// The one account of an owner that is no task. Its id is good until the interval ends.
    pub(super) fn shared(&mut self, owner: Owner) -> AccountId {
        if let Some(&id) = self.shared.get(&owner) {
            return id;
        }
        let id = self.open(owner);
        self.shared.insert(owner, id);
        id
    }

    fn get(&mut self, id: AccountId) -> &mut Account {
        self.slots[id.0].as_mut().expect("an account is kept for as long as it is used")
    }

    pub(super) fn join(&mut self, id: AccountId, is_listed: bool) {
        let account = self.get(id);
        account.users += 1;
        account.is_listed |= is_listed;
    }

    pub(super) fn rename(&mut self, id: AccountId, new: Name) {
        if let Owner::Task { name, .. } = &mut self.get(id).owner {
            *name = new;
        }
    }

    /// Says that a task has exited, so that it has no row in intervals in which it counts nothing.
    pub(super) fn unlist(&mut self, id: AccountId) {
        self.get(id).is_listed = false;
    }

    pub(super) fn leave(&mut self, id: AccountId) {
        let is_by_name = self.is_by_name;
        let account = self.get(id);
        account.users -= 1;
        let is_empty = account.open.is_empty() && account.ended.is_empty();
        if account.users > 0 || !is_empty && !is_by_name {
            return;
        }
        self.free.push(id);
        if let Some(Account { owner: Owner::Task { name, .. }, open, ended, .. }) =
            self.slots[id.0].take().filter(|_| !is_empty)
        {
            let heir = self.shared(Owner::Name(name));
            add(&mut self.get(heir).open, &open);
            add(&mut self.get(heir).ended, &ended);
        }
    }

    /// An account's counts in the open interval, to be added to.
    #[inline]
    pub(super) fn counts(&mut self, id: AccountId) -> &mut [Sample] {
        let width = self.width;
        let open = &mut self.get(id).open;
        if open.is_empty() {
            open.resize(width, Sample::default());
        }
        open
    }

    /// The rows of a window. Asking for those of the interval ends it.
    pub(super) fn rows(&mut self, window: Window) -> Vec<Row> {
        let (mut rows, mut names): (Vec<Row>, _) = (Vec::new(), FxHashMap::default());
        for account in self.slots.iter().flatten() {
            let counts = if window == Window::Run { &account.ended } else { &account.open };
            if counts.is_empty() && !account.is_listed {
                continue;
            }
            let mut new_row = |owner| {
                rows.push((owner, vec![Sample::default(); self.width]));
                rows.len() - 1
            };
            let row = match account.owner {
                Owner::Task { name, .. } | Owner::Name(name) if self.is_by_name => {
                    *names.entry(name).or_insert_with(|| new_row(Owner::Name(name)))
                }
                owner => new_row(owner),
            };
            add(&mut rows[row].1, counts);
        }
        if window == Window::Interval {
            self.end_interval();
        }
        rows
    }

    fn end_interval(&mut self) {
        for account in self.slots.iter_mut().flatten() {
            if self.keeps_totals {
                add(&mut account.ended, &account.open);
            }
            account.open.clear();
        }
        self.free_unused();
    }

    /// Forgets all counts, for another run.
    pub(super) fn clear(&mut self) {
        for account in self.slots.iter_mut().flatten() {
            account.open.clear();
            account.ended.clear();
        }
        self.free_unused();
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    fn free_unused(&mut self) {
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if let Some(account) =
                slot.take_if(|account| account.users == 0 && account.ended.is_empty())
            {
                self.shared.remove(&account.owner);
                self.free.push(AccountId(index));
            }
        }
    }
}
