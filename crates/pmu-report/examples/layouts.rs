//! Counts a region of this program, and prints it as `perf stat` would: as text, CSV and JSON.
//!
//! Usage: `cargo run --example layouts [EVENTS]`

use pmu_counters::Meter;
use pmu_report::{Layout, Notes, Printer, Style, Subject};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let events = std::env::args().nth(1).unwrap_or("task-clock,page-faults,cycles".to_owned());
    let mut meter = Meter::events(&format!("{events},duration_time"))?;
    let (_, counts) = meter.measure(|| std::hint::black_box(vec![1u8; 16 << 20]))?;
    let readings = counts.readings();

    for layout in [Layout::Text, Layout::Csv(",".to_owned()), Layout::Json] {
        let subject = Subject::Command("filling 16 MiB".to_owned());
        println!("{}", Printer::new(Style::new(layout), subject).run(&readings));
    }
    let mut notes = Notes::default();
    notes.observe(&readings);
    eprint!("{notes}");
    Ok(())
}
