//! Whole runs, with or without a PMU.

use std::cell::Cell;
use std::time::Duration;

use pmu_bench::{Error, Options, Suite};

fn options(bundle: &str) -> Options {
    let mut options = Options::default();
    options.bundle = bundle.to_owned();
    options.time = Duration::ZERO;
    options
}

#[test]
fn only_selected_functions_run_and_warming_up_is_not_counted() {
    let (calls, mut options) = (Cell::new(0), options("o"));
    options.filters = vec!["ap".to_owned()];
    let nap = || {
        calls.set(calls.get() + 1);
        std::thread::sleep(Duration::from_millis(1));
    };
    let table =
        Suite::new().add("nap", 10, nap).add("other", 1, || panic!()).run(&options).unwrap();
    let [row] = &table.rows[..] else { panic!("{table}") };
    assert_eq!((&*table.bundle, calls.get(), row.operations), ("os", 2 + 5, 50));
    assert_eq!(table.columns[..3], ["ns/op", "CPUs_utilized", "cs_per_second"]);
    assert_eq!(table.units[2], "cs/CPU-second");
    assert!(table.to_string().contains("  page_faults/CPU-second  "));
    assert!(row.values[0].unwrap() >= 1e5);
}

#[test]
fn default_has_its_own_columns_or_gives_way_to_os() {
    let table =
        Suite::new().add("a", 1, || ()).add("b", 1, || ()).run(&options("default")).unwrap();
    let mentions =
        table.notes().iter().filter(|note| note.contains("no hardware counters")).count();
    match table.instead_of {
        Some((asked, _)) => assert_eq!((&*asked, &*table.bundle, mentions), ("default", "os", 1)),
        None => assert_eq!(table.columns[1..4], ["IPC", "clocks/op", "instructions/op"]),
    }
}

#[test]
fn mistakes_are_errors() {
    assert!(matches!(
        Suite::new().add("a", 0, || ()).run(&options("os")),
        Err(Error::NoOperations(_))
    ));
    assert!(matches!(Suite::new().run(&options("de")), Err(Error::AmbiguousBundle { .. })));
}
