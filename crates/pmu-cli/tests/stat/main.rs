//! `pmu-cli stat` on the running kernel.

#[path = "../common/mod.rs"]
mod common;

mod cgroups;
mod command;
mod counts;
mod drop_in;
mod habits;
mod incomplete;
mod layouts;
mod safety;
mod targets;
mod tasks;
mod time;

/// A command that makes exactly this many `write` calls.
fn writes(count: u32) -> String {
    format!("dd if=/dev/zero of=/dev/null bs=1 count={count} status=none")
}

/// The event that counts them.
const WRITES: &str = "-e syscalls:sys_enter_write";
