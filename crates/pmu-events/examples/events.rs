//! Prints every event of one CPU with its encoding: `events GenuineIntel-6-8F-8`, `events amdzen4`.

use std::error::Error;
use std::io::{self, BufWriter, Write};

use pmu_events::Catalog;

fn main() -> Result<(), Box<dyn Error>> {
    let cpu = std::env::args().nth(1).ok_or("usage: events CPUID|MODEL")?;
    let catalog = Catalog::builtin();
    let model = catalog.model_for(&cpu)?.or(catalog.model_named(&cpu)?).ok_or("unknown CPU")?;
    let mut out = BufWriter::new(io::stdout().lock());
    for table in model.tables() {
        let table = table?;
        for event in table.events() {
            let event = event?;
            writeln!(out, "{}\t{}/{}/", event.name(), table.pmu(), event.encoding())?;
        }
    }
    Ok(out.flush()?)
}
