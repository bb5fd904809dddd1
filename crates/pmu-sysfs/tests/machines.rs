//! Reading snapshots of real machines, whole and damaged.

use std::fs;

use pmu_sysfs::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

fn expand(text: &str) -> (Machine, TempDir) {
    let root = TempDir::new().unwrap();
    (text.parse::<Snapshot>().unwrap().expand(root.path()).unwrap(), root)
}

fn machine(name: &str) -> (Machine, TempDir) {
    expand(&fs::read_to_string(format!("tests/machines/{name}.machine")).unwrap())
}

fn names<'a>(pmus: impl IntoIterator<Item = &'a Pmu>) -> String {
    pmus.into_iter().map(Pmu::name).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_server_with_many_uncore_pmus() {
    let (machine, _root) = machine("sapphirerapids");
    assert_eq!(machine.pmus().unwrap().len(), 184);
    assert_eq!(machine.pmus().unwrap().iter().flat_map(Pmu::validate).collect::<Vec<_>>(), []);

    let imc = machine.pmu("uncore_imc_0").unwrap().unwrap();
    assert_eq!(imc.alias(), Ok(Some("uncore_type_6_0")));
    assert_eq!((imc.kind(), imc.type_id()), (Ok(PmuKind::Uncore), Ok(159)));
    assert_eq!(imc.cpus().unwrap().unwrap().to_string(), "0,8");
    let read = imc.event("CAS_COUNT_READ").unwrap().unwrap();
    assert_eq!((read.scale, read.unit.as_str()), (6.103515625e-5, "MiB"));
    assert!(
        machine.pmu("msr").unwrap().unwrap().event("cpu_thermal_margin").unwrap().unwrap().snapshot
    );

    let count = |level| machine.cpu_sets(level).unwrap().len();
    assert_eq!((count(Level::Package), count(Level::Core)), (2, 16));
    assert_eq!(machine.cache(8, None).unwrap().unwrap().cpus.to_string(), "8-15,24-31");
}

#[test]
fn core_pmus_of_hybrid_and_arm_machines() {
    assert_eq!(names(machine("alderlake").0.core_pmus().unwrap()), "cpu_atom cpu_core");
    let (arm, _root) = machine("neoverse-n2");
    assert_eq!(names(arm.core_pmus().unwrap()), "armv8_pmuv3_0");
    assert_eq!(arm.pmu("arm_spe_0").unwrap().unwrap().kind(), Ok(PmuKind::Other));
}

#[test]
fn a_bad_file_spoils_only_what_needs_it() {
    let files = [
        "type\t9",
        "format/good\tconfig:0-7",
        "format/bad\tconfig:9-1",
        "events/ok\tgood=1",
        "events/torn\tgood=",
        "events/odd\tgood=2",
        "events/odd.scale\tx",
    ];
    let text: String = files.map(|file| format!("bus/event_source/devices/p/{file}\r\n")).concat();
    let (machine, _root) = expand(&format!("\u{feff}#cpuid: x\r\n\r\n{text}"));
    let pmu = machine.pmu("p").unwrap().unwrap();
    assert_eq!(pmu.format("good").unwrap().unwrap().max(), 255);
    assert_eq!(pmu.event("ok").unwrap().unwrap().encoding, "good=1");
    let spoilt: Vec<_> =
        pmu.validate().iter().map(|e| e.path().file_name().unwrap().to_owned()).collect();
    assert_eq!(spoilt, ["bad", "odd.scale", "torn"]);
}

#[test]
fn a_file_is_read_when_first_used_and_once() {
    let (machine, root) = expand("#cpuid: x\nbus/event_source/devices/p/format/f\tconfig:0");
    let pmu = machine.pmu("p").unwrap().unwrap();
    assert_eq!(pmu.format_names().unwrap().len(), 1);
    for content in ["config:0-3", "config:0-7"] {
        fs::write(root.path().join("bus/event_source/devices/p/format/f"), content).unwrap();
        assert_eq!(pmu.format("f").unwrap().unwrap().max(), 15);
    }
}

#[test]
fn a_snapshot_replays_and_holds_no_serial_number() {
    let (machine, root) = machine("alderlake");
    fs::write(root.path().join("devices/system/cpu/cpu0/topology/ppin"), "0x5ec2e7").unwrap();
    let text = Snapshot::capture(&machine).unwrap().to_string();
    assert!(text.contains("cpu_atom/cpus\t16-23\n") && !text.contains("0x5ec2e7"));
    assert_eq!(Snapshot::capture(&expand(&text).0).unwrap().to_string(), text);
    assert_eq!("#cpuid: x\n../up\t1".parse::<Snapshot>(), Err(SnapshotError::BadLine(2)));
}

#[test]
fn instance_numbers() {
    assert_eq!(
        ["amd_df", "smmuv3_pmcg_10a020", "uncore_cha_12"].map(family),
        ["amd_df", "smmuv3_pmcg", "uncore_cha"]
    );

    assert!("0-4294967295".parse::<CpuSet>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_cpu_list_is_the_union_of_its_ranges(ranges in prop::collection::vec((0..40u32, 0..9u32), 0..6)) {
        let text: Vec<_> = ranges.iter().map(|(low, more)| format!("{low}-{}", low + more)).collect();
        let set: CpuSet = ranges.iter().flat_map(|&(low, more)| low..=low + more).collect();
        prop_assert_eq!(text.join(",").parse(), Ok(set.clone()));
        prop_assert_eq!(set.to_string().parse(), Ok(set));
    }
}
