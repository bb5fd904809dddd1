//! Compiles a kernel tree or archive into a catalog: `import SOURCE OUTPUT`.

use std::error::Error;
use std::path::PathBuf;

use pmu_events::Catalogs;
use pmu_jevents::{Mode, Tree, compile, write_atomically};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [source, output] = &paths[..] else { return Err("usage: import SOURCE OUTPUT".into()) };
    let compiled = compile(&Tree::open(source, &mut |_| {})?, Mode::Lenient, &mut |_| {})?;
    for problem in &compiled.skipped {
        eprintln!("skipped {problem}");
    }
    write_atomically(output, &compiled.bytes)?;
    if let Some(catalog) = Catalogs::with_file(output)?.imported() {
        let info = catalog.info()?;
        println!("{} events and {} metrics for {} CPUs", info.events, info.metrics, info.models);
    }
    Ok(())
}
