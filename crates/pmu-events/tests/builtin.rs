//! Known facts in the built-in catalog.

use pmu_events::{Catalog, Catalogs, Counters, DEFAULT_CORE, Event, PmuTable};

fn table(model: &str, pmu: &str) -> PmuTable<'static> {
    Catalog::builtin().model_named(model).unwrap().unwrap().table(pmu).unwrap().unwrap()
}

fn event(model: &str, name: &str) -> Event<'static> {
    table(model, DEFAULT_CORE).event(name).unwrap().unwrap()
}

#[test]
fn cpu_ids_select_models() {
    for (cpuid, expected) in [
        ("GenuineIntel-6-55-4", Some("skylakex")),
        ("GenuineIntel-6-55-B", Some("cascadelakex")),
        ("GenuineIntel-6-55", None),
        ("GenuineIntel-6-8F", Some("sapphirerapids")),
        ("GenuineIntel-6-8FF-1", None),
        ("AuthenticAMD-23-1-2", Some("amdzen1")),
        ("AuthenticAMD-23-31-0", Some("amdzen2")),
        ("AuthenticAMD-25-21-0", Some("amdzen3")),
        ("AuthenticAMD-25-11-1", Some("amdzen4")),
        ("0x00000000413fd0c1", Some("arm/neoverse-n1")),
        ("0x00000000610f0220", None),
        ("0x004e1202", Some("power9")),
        ("IBM,8561,703,T01,3.6,002f", Some("cf_z15")),
        ("0x5b7-0x0-0x0", Some("thead/c900-legacy")),
        ("", None),
    ] {
        let model = Catalog::builtin().model_for(cpuid).unwrap();
        assert_eq!(model.map(|model| model.name()), expected, "{cpuid}");
    }
}

#[test]
fn every_event_is_found_by_name_in_any_case() {
    let catalog = Catalog::builtin();
    let tables = catalog.models().flat_map(|model| model.unwrap().tables());
    let mut count = 0;
    for table in tables.chain(catalog.sys_tables()).map(Result::unwrap) {
        for name in table.events().map(|event| event.unwrap().name()) {
            assert_eq!(table.event(&name.to_uppercase()).unwrap().unwrap().name(), name);
            count += 1;
        }
        assert!(table.event("no.such_event").unwrap().is_none());
    }
    assert_eq!(count, catalog.info().unwrap().events);
    assert!(count > 55_000);
}

#[test]
fn fixed_counters_have_the_hardware_numbers() {
    for (model, name, number) in [
        ("nehalemep", "inst_retired.any", 0),
        ("bonnell", "cpu_clk_unhalted.ref", 2),
        ("silvermont", "cpu_clk_unhalted.ref_tsc", 2),
        ("jaketown", "cpu_clk_unhalted.thread_any", 1),
        ("sapphirerapids", "topdown.slots", 3),
    ] {
        assert_eq!(event(model, name).counters(), Some(Counters::Fixed(number)), "{model} {name}");
    }
    let any_p = event("skylakex", "inst_retired.any_p");
    assert_eq!(any_p.counters(), Some(Counters::General(0b1111)));
}

#[test]
fn tables_carry_counters_and_latencies() {
    let counters = table("sapphirerapids", DEFAULT_CORE).general_counters();
    assert_eq!(counters, Some(8));
    assert!(table("arrowlake", "cpu_lowpower").events().count() > 200);
    assert!(event("graniterapids", "frontend_retired.l2_miss").retire_latency().is_some());
}

#[test]
fn catalogs_can_be_shared_between_threads() {
    let catalogs = Catalogs::builtin();
    let layers = std::thread::scope(|scope| scope.spawn(|| catalogs.layers().count()).join());
    assert_eq!(layers.unwrap(), 1);
}
