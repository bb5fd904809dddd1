//! The ledger against made-up schedules, whose true counts are known.

use std::collections::BTreeMap;

use perf_event_open_sys::bindings as abi;
use pmu_readings::{Place, Remainder};

use super::accounts::{Owner, Row};
use super::ledger::{Ledger, Reading};
use super::replay::{CPUS, PROBE, fuzz_rings, ledger, replay};
use super::tasks::Family;
use crate::Aggregation;
use crate::ring::record::Task;

/// Writes the records that a kernel would, for two CPUs with a timeline and a multiplexed group each.
#[derive(Default)]
struct Kernel {
    rings: [Vec<u64>; CPUS],
    time: u64,
    /// By CPU and group: enabled, running and the value.
    groups: [[[u64; 3]; 2]; CPUS],
    is_off: [bool; CPUS],
    /// The cgroup that samples name, if they name one.
    cgroup: Option<u64>,
}

fn pair(first: u32, second: u32) -> u64 {
    zerocopy::transmute!([first, second])
}

fn process(pid: u32) -> Task {
    Task { pid, tid: pid }
}

impl Kernel {
    fn write(&mut self, cpu: usize, kind: u32, misc: u32, body: &[u64]) {
        let size: u32 = zerocopy::transmute!([misc as u16, 8 + 8 * body.len() as u16]);
        self.rings[cpu].extend([pair(kind, size)].iter().chain(body));
        self.time += 1;
    }

    fn fork(&mut self, cpu: usize, task: Task, parent: u32) {
        self.write(
            cpu,
            abi::PERF_RECORD_FORK,
            0,
            &[pair(task.pid, 0), pair(task.tid, parent), 0, 0, self.time, 0],
        );
    }

    fn exit(&mut self, cpu: usize, task: Task) {
        self.write(
            cpu,
            abi::PERF_RECORD_EXIT,
            0,
            &[pair(task.pid, 0), pair(task.tid, 0), 0, 0, self.time, 0],
        );
    }

    fn exec(&mut self, cpu: usize, task: Task, name: &str) {
        let mut bytes = [0; 8];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        let body = [pair(task.pid, task.tid), u64::from_ne_bytes(bytes), 0, self.time, 0];
        self.write(cpu, abi::PERF_RECORD_COMM, abi::PERF_RECORD_MISC_COMM_EXEC, &body);
    }

    /// The running task counts `rate` of each event in each of so many nanoseconds.
    fn run(&mut self, cpu: usize, nanoseconds: u64, rate: u64) {
        for (group, [enabled, running, value]) in self.groups[cpu].iter_mut().enumerate() {
            let on = if group == 1 && self.is_off[cpu] { 0 } else { nanoseconds };
            *enabled += nanoseconds;
            *running += on;
            *value += on * rate;
        }
    }

    fn sample(&mut self, cpu: usize, id: u64, task: Task) {
        let group = usize::from((4..=6).contains(&id));
        let [enabled, running, value] = self.groups[cpu][group];
        let body = [id, pair(task.pid, task.tid), self.time, 1, enabled, running, value];
        if group == 0 || !self.is_off[cpu] {
            self.write(cpu, abi::PERF_RECORD_SAMPLE, 0, &[&body, self.cgroup.as_slice()].concat());
        }
    }

    /// The task runs, and leaves the CPU.
    fn slice(&mut self, cpu: usize, task: Task, nanoseconds: u64, rate: u64) {
        self.run(cpu, nanoseconds, rate);
        // The kernel's order depends on which group went onto the CPU last.
        for id in if self.time.is_multiple_of(2) { [1, 4] } else { [4, 1] } {
            self.sample(cpu, id, task);
        }
    }

    fn rows(&mut self, ledger: &mut Ledger) -> Vec<Row> {
        replay(ledger, std::mem::take(&mut self.rings))
    }

    /// Each row's name and count of the timeline's event, sorted.
    fn counts(&mut self, ledger: &mut Ledger, aggregation: Aggregation) -> Vec<String> {
        let line = |(owner, counts): Row| match (owner, owner.place(aggregation)) {
            (Owner::Cgroup { id, .. }, _) => format!("cgroup {id} {}", counts[0].value),
            (_, place) => format!("{} {}", place.unwrap(), counts[0].value),
        };
        let mut lines: Vec<_> = self.rows(ledger).into_iter().map(line).collect();
        lines.sort();
        lines
    }
}

/// Numbers below a bound, the same in every run.
fn random(mut state: u64) -> impl FnMut(u64) -> u64 {
    move |bound| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) % bound
    }
}

#[test]
fn processes_that_move_rename_and_share_ids_get_exactly_their_own_counts() {
    for seed in 0..20 {
        let (mut next, mut kernel) = (random(seed), Kernel::default());
        let (mut alive, mut truth) =
            (BTreeMap::<u32, (String, u64)>::new(), BTreeMap::<String, u64>::new());
        for _ in 0..20_000 {
            // Half of the seeds use each id again at once, and half after the ledger has forgotten it.
            let (cpu, pid) =
                (next(2) as usize, 2 + next(if seed % 2 == 0 { 20 } else { 4000 }) as u32);
            let (name, count) = alive.entry(pid).or_insert_with(|| {
                kernel.fork(1 - cpu, process(pid), 1);
                ("unknown".to_owned(), 0)
            });
            let nanoseconds = 1 + next(50);
            *count += 3 * nanoseconds;
            let mut sampled = process(pid);
            if next(3) == 0 {
                *name = format!("name{}", next(9));
                kernel.exec(cpu, sampled, name);
            }
            if next(2) == 0 {
                kernel.exit(cpu, sampled);
                let (name, count) = alive.remove(&pid).unwrap();
                *truth.entry(name).or_default() += count;
                sampled = if next(2) == 0 { process(Task::RELEASED) } else { sampled };
            }
            kernel.slice(cpu, sampled, nanoseconds, 3);
        }
        alive.into_values().for_each(|(name, count)| *truth.entry(name).or_default() += count);
        let expected: Vec<_> =
            truth.iter().map(|(name, count)| format!("{name} {count}")).collect();
        assert_eq!(
            kernel.counts(&mut ledger(Family::Everyone, Aggregation::Name), Aggregation::Name),
            expected
        );
    }
}

#[test]
fn multiplexing_never_gives_one_task_the_counts_of_another() {
    let (mut next, mut kernel) = (random(1), Kernel::default());
    let mut times = [0; 4];
    (1..4).for_each(|pid| kernel.fork(0, process(pid), 0));
    let mut pid = 1;
    for _ in 0..20_000 {
        let nanoseconds = 1 + next(9);
        times[pid as usize] += nanoseconds;
        match next(3) {
            0 => {
                kernel.slice(0, process(pid), nanoseconds, u64::from(pid));
                pid = 1 + (pid + next(2) as u32) % 3;
                continue;
            }
            choice => {
                kernel.run(0, nanoseconds, u64::from(pid));
                match choice {
                    1 => kernel.is_off[0] ^= true,
                    _ => kernel.sample(0, 5, process(pid)),
                }
            }
        }
    }
    kernel.slice(0, process(pid), 0, 0);
    let rows = kernel.rows(&mut ledger(Family::Everyone, Aggregation::Process));
    assert_eq!(rows.len(), 3);
    for (owner, counts) in rows {
        let Owner::Task { id, .. } = owner else { panic!("{owner:?}") };
        assert_eq!(counts[1].scaled(), times[id as usize] * u64::from(id));
        assert!(counts[1].running > counts[1].enabled / 4, "{counts:?}");
    }
}

#[test]
fn a_process_has_its_threads_counts_and_the_name_of_its_first() {
    for (aggregation, expected) in [
        (Aggregation::Process, &["a-5 3", "c-5 4"][..]),
        (Aggregation::Thread, &["a-5 1", "b-6 2", "c-5 4"]),
    ] {
        let (mut kernel, second) = (Kernel::default(), Task { pid: 5, tid: 6 });
        kernel.fork(0, process(5), 1);
        kernel.exec(0, process(5), "a");
        kernel.fork(0, second, 5);
        kernel.exit(0, process(5));
        kernel.slice(0, process(5), 1, 1);
        kernel.exec(1, second, "b");
        kernel.exit(1, second);
        kernel.slice(1, process(Task::RELEASED), 2, 1);
        kernel.fork(0, process(5), 1);
        kernel.exec(0, process(5), "c");
        kernel.slice(1, process(5), 4, 1);
        assert_eq!(
            kernel.counts(&mut ledger(Family::Everyone, aggregation), aggregation),
            expected
        );
    }
}

#[test]
fn what_is_nobodys_has_a_row_of_its_own() {
    let (mut kernel, mut ledger) =
        (Kernel::default(), ledger(Family::Everyone, Aggregation::Process));
    kernel.fork(0, process(5), 1);
    kernel.slice(0, process(Task::IDLE), 1, 1);
    kernel.slice(0, process(Task::RELEASED), 2, 1);
    kernel.run(0, 100, 1);
    kernel.write(0, abi::PERF_RECORD_LOST, 0, &[1, 9, 0, kernel.time, 0]);
    kernel.slice(0, process(5), 4, 1);
    kernel.slice(0, process(5), 8, 1);
    assert_eq!(
        kernel.counts(&mut ledger, Aggregation::Process),
        ["[idle] 1", "[lost] 104", "[unknown] 2", "unknown-5 8"]
    );
    assert!(ledger.is_stale);
    assert_ne!(Place::Name("[idle]".into()).to_string(), Place::Other(Remainder::Idle).to_string());
}

#[test]
fn a_task_that_never_leaves_gets_each_intervals_read() {
    let (mut kernel, mut ledger) =
        (Kernel::default(), ledger(Family::Everyone, Aggregation::Process));
    kernel.fork(0, process(5), 1);
    kernel.run(0, 10, 1);
    ledger.cpus[0].tracks[0].unclaimed =
        Some(Reading { enabled: 10, running: 10, values: vec![10] });
    kernel.run(0, 1, 1);
    kernel.sample(0, PROBE, process(5));
    assert_eq!(kernel.counts(&mut ledger, Aggregation::Process), ["unknown-5 10"]);
    kernel.slice(0, process(5), 2, 1);
    assert_eq!(kernel.counts(&mut ledger, Aggregation::Process), ["unknown-5 3"]);
}

#[test]
fn a_command_is_counted_from_its_exec_with_its_children_alone() {
    let mut kernel = Kernel::default();
    kernel.slice(0, process(5), 100, 1);
    kernel.run(0, 100, 1);
    kernel.exec(0, process(5), "make");
    kernel.sample(0, 2, process(5));
    kernel.fork(0, process(6), 5);
    kernel.slice(0, process(5), 1, 1);
    kernel.fork(1, process(7), 1);
    for (pid, nanoseconds) in [(7, 100), (Task::IDLE, 100), (6, 2)] {
        kernel.slice(1, process(pid), nanoseconds, 1);
    }
    kernel.exit(1, process(6));
    kernel.fork(0, process(6), 7);
    kernel.slice(0, process(6), 100, 1);
    let mut ledger = ledger(Family::Command(5), Aggregation::Process);
    assert_eq!(kernel.counts(&mut ledger, Aggregation::Process), ["make-5 1", "make-6 2"]);
}

#[test]
fn a_task_that_moves_itself_leaves_its_earlier_counts_behind() {
    let mut kernel = Kernel { cgroup: Some(10), ..Kernel::default() };
    kernel.fork(0, process(6), 5);
    kernel.slice(0, process(5), 1, 1);
    for (cgroup, nanoseconds) in [(11, 2), (12, 4)] {
        kernel.run(0, nanoseconds, 1);
        kernel.cgroup = Some(cgroup);
        kernel.sample(0, 3, process(6));
    }
    kernel.slice(0, process(6), 8, 1);
    let counts =
        kernel.counts(&mut ledger(Family::Everyone, Aggregation::Cgroup), Aggregation::Cgroup);
    assert_eq!(counts, ["cgroup 10 3", "cgroup 11 4", "cgroup 12 8"]);
}

#[test]
fn memory_stays_flat_over_many_short_processes() {
    let (mut kernel, mut ledger) = (Kernel::default(), ledger(Family::Everyone, Aggregation::Name));
    for pid in 1..=50_000 {
        kernel.fork(0, process(pid), 0);
        kernel.exit(0, process(pid));
        kernel.slice(0, process(pid), 1, 1);
    }
    assert_eq!(kernel.counts(&mut ledger, Aggregation::Name), ["unknown 50000"]);
    assert!(ledger.owners.tasks.accounts.len() < 3000);
}

#[test]
fn damaged_rings_lose_no_count_between_intervals_and_totals() {
    let (mut next, mut kernel) = (random(2), Kernel::default());
    for pid in 1..5 {
        kernel.fork(0, process(pid), pid - 1);
        kernel.exec(0, process(pid), "a");
        kernel.slice(0, process(pid), 5, 1);
        kernel.exit(0, process(pid));
    }
    let clean = [
        &[0][..],
        &(u64::MAX - 1).to_ne_bytes(),
        zerocopy::IntoBytes::as_bytes(&kernel.rings[0][..]),
    ]
    .concat();
    for _ in 0..2000 {
        let mut bytes = clean[..1 + next(clean.len() as u64) as usize].to_vec();
        for _ in 0..next(6) {
            let position = next(bytes.len() as u64) as usize;
            bytes[position] = next(256) as u8;
        }
        fuzz_rings(&bytes);
    }
}
