//! Sorts numbers on four threads, and reports what each step counted.
//!
//! Usage: `cargo run --release --example regions [EVENTS]`

use std::hash::{BuildHasher, RandomState};

use pmu_counters::{MeterError, Regions};

fn sort_some(regions: &Regions) -> Result<(), MeterError> {
    let random = RandomState::new();
    let generate = || (0..1_000_000u64).map(|n| random.hash_one(n)).collect::<Vec<_>>();
    let mut numbers = regions.measure("generate", generate)?;
    regions.measure("sort", || numbers.sort())?;
    regions.measure("sort again", || numbers.sort())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let events = std::env::args().nth(1);
    let regions =
        Regions::events(events.as_deref().unwrap_or("task-clock,page-faults,instructions:u"))?;
    std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| sort_some(&regions)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("sorting does not panic"))
    })?;
    println!("{}", regions.report());
    Ok(())
}
