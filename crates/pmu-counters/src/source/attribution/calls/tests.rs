//! The ledger, fed with samples in the orders that a kernel can write them in.

use zerocopy::IntoBytes;

use super::super::Trigger;
use super::ledger::{GroupSet, Ledger};
use crate::ring::record::{Mode, Record, Task};
use crate::source::Window;

const TIMELINE: usize = 0;
const HARDWARE: usize = 1;
const TRIGGERS: [Trigger; 3] = [Trigger::Probe(0), Trigger::Switch, Trigger::Timer(1)];

#[derive(Clone, Copy)]
enum What {
    Enter,
    Leave,
    Switch,
    Timer,
}

/// One CPU with two groups, each of one event, and one function.
struct Cpu {
    ledger: Ledger,
    time: u64,
}

impl Cpu {
    fn new() -> Self {
        let mut ledger = Ledger::new(0..1, 2, true);
        let samplers = (0..6).map(|id| (id as u64, id / 3, TRIGGERS[id % 3])).collect();
        ledger.connect(0, vec![GroupSet { events: vec![vec![Some(0)], vec![Some(1)]], samplers }]);
        ledger.want(Some(vec![true; 2]), 0);
        Self { ledger, time: 0 }
    }

    /// One group's sample, when it has counted `count` in as many nanoseconds on the counters.
    fn sample(&mut self, group: usize, tid: u32, what: What, count: u64) {
        let (trigger, tag) = match what {
            What::Enter => (0, 0),
            What::Leave => (0, 1),
            What::Switch => (1, 0),
            What::Timer => (2, 0),
        };
        let mut words = [1, count, count, count, 0, 0, 0, 0, 0];
        words[4..].as_mut_bytes()[20..36].copy_from_slice([tag, 4096u64].as_bytes());
        self.time += 1;
        let (lead, task) = ((3 * group + trigger) as u64, Task { pid: tid, tid });
        self.ledger.take(
            0,
            Record::Sample { lead, task, time: self.time, mode: Mode::User, rest: &words },
        );
    }

    fn both(&mut self, tid: u32, what: What, count: u64) {
        let first = count as usize / 10 % 2;
        [first, 1 - first].into_iter().for_each(|group| self.sample(group, tid, what, count));
    }

    /// The calls, and for each event its count and running time.
    fn result(&mut self) -> Option<(u64, [[u64; 2]; 2])> {
        let account = self.ledger.accounts(Window::Interval, self.time)?.remove(0);
        assert_eq!(account.abandoned, 0);
        Some((
            account.calls,
            [0, 1].map(|event| [account.counts[event].value, account.counts[event].running]),
        ))
    }
}

#[test]
fn another_threads_work_is_left_out_whichever_group_samples_first() {
    let mut cpu = Cpu::new();
    for (tid, what, count) in [
        (1, What::Enter, 100),
        (1, What::Switch, 130),
        (2, What::Switch, 900),
        (1, What::Leave, 950),
        (1, What::Switch, 2000),
    ] {
        cpu.both(tid, what, count);
    }
    assert_eq!(cpu.result(), Some((1, [[80; 2]; 2])));
    assert_eq!(cpu.ledger.is_multiplexed, [false; 2]);
}

#[test]
fn a_timer_between_the_samples_of_one_hit_changes_nothing() {
    let mut cpu = Cpu::new();
    cpu.sample(TIMELINE, 1, What::Enter, 100);
    cpu.both(1, What::Timer, 100);
    cpu.sample(HARDWARE, 1, What::Enter, 100);
    cpu.both(1, What::Leave, 170);
    assert_eq!(cpu.result(), Some((1, [[70; 2]; 2])));
}

#[test]
fn a_group_that_missed_a_hit_counts_only_from_its_next_sample() {
    let mut cpu = Cpu::new();
    cpu.sample(TIMELINE, 1, What::Enter, 100);
    cpu.time += 1_000_000;
    cpu.sample(HARDWARE, 1, What::Timer, 90);
    cpu.sample(HARDWARE, 1, What::Leave, 120);
    cpu.sample(TIMELINE, 1, What::Leave, 200);
    assert_eq!(cpu.result(), Some((1, [[100; 2], [30; 2]])));
    assert_eq!(cpu.ledger.is_multiplexed, [false, true]);
}

#[test]
fn lost_records_spoil_their_interval_and_the_run() {
    let mut cpu = Cpu::new();
    cpu.ledger.take(0, Record::Lost { records: 1 });
    assert_eq!(cpu.result(), None);
    assert_eq!(cpu.result(), Some((0, [[0; 2]; 2])));
    assert!(cpu.ledger.accounts(Window::Run, 0).is_none());
}
