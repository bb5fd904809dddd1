//! From sources to catalogs and back through the reader.

mod age;
mod damage;
mod entries;
mod sources;

use std::fmt::Write;

use pmu_events::{Catalog, CatalogError, Catalogs, Metric, PmuTable};
use pmu_jevents::{Compiled, Error, Mode, Tree, compile, write_atomically};

const STRICT: Mode<'_> = Mode::Strict { bundles: None };

/// A small tree with one of everything.
const SAMPLE: [(&str, &str); 9] = [
    (
        "arm64/acme/soc/sys/ddr.json",
        r#"[
        {"EventName": "ddr.read", "ConfigCode": "0x2a", "Unit": "imx9_ddr", "Compat": "acme[12]"}]"#,
    ),
    (
        "arm64/acme/one/core.json",
        r#"[
        {"ArchStdEvent": "cpu_cycles", "EventCode": "0x99", "PublicDescription": "Own"}]"#,
    ),
    ("arm64/mapfile.csv", "# MIDR\n0x00000000411fd002,v1,acme/one,core\n"),
    (
        "arm64/standard.json",
        r#"[
        {"EventName": "CPU_CYCLES", "EventCode": "0x11", "BriefDescription": "Cycle", "Unit": "X"}]"#,
    ),
    (
        "common/common/metrics.json",
        r#"[
        {"EventName": "cs", "Unit": "software", "ConfigCode": "3"},
        {"MetricName": "cpus", "MetricExpr": "1", "DefaultShowEvents": "1"}]"#,
    ),
    (
        "x86/acme/floating-point.json",
        r#"[
        {"EventName": "FP.A", "EventCode": "0XB7, 0xBB", "UMask": "0x01", "CounterMask": "10",
         "Invert": "0", "Filter": "config1=0x4C,nc", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x003F",
         "Counter": "0,2", "PEBS": "1", "BriefDescription": "Same.", "PublicDescription": "Same"},
        {"EventName": "UNC.B", "Unit": "CBO", "PerPkg": "1", "ScaleUnit": "6.4e1events"},
        {"Unit": "core", "CountersNumFixed": 3, "CountersNumGeneric": "4"},
        {"MetricName": "Rate", "MetricExpr": "FP.A / 2", "MetricGroup": "Flops;HPC",
         "ScaleUnit": "100%", "MetricThreshold": "Rate > 1", "MetricConstraint": "NO_NMI_WATCHDOG"},
        {"MetricName": "Rate", "MetricExpr": "3"}]"#,
    ),
    ("x86/acme/metricgroups.json", r#"{"Flops": "Arithmetic", "HPC": "Big", "Bad": "Waste"}"#),
    ("x86/mapfile.csv", "Family-model,Version,Filename,EventType\nAcme-1-[67],v1,acme,core\n"),
    ("test/broken/ignored.json", "not JSON"),
];

/// What [`dump`] gives for [`SAMPLE`].
const SAMPLE_DUMP: &str = "\
Acme-1-7-0: acme
0x00000000411fd001: none
0x00000000412fd000: acme/one
Flops: Arithmetic
default_core None
  cpu_cycles event=0x11 1 [core] false None None Some(\"Cycle\") Some(\"Own\")
default_core Some(4)
  fp.a event=0xb7,cmask=10,umask=1,config1=0x4C,nc=1,offcore_rsp=0x003F 1 [floating point] false \
Some(General(5)) None Some(\"Same (Precise event)\") None
  Rate = FP.A / 2 Some(\"Rate > 1\") [\"Flops\", \"HPC\"] Some(100.0)% NoGroupWithNmi
uncore_cbox None
  unc.b event=0 64events [floating point] true None None None None
default_core None
  cpus = 1 None [] None None
imx9_ddr None
  ddr.read config=0x2a 1 [ddr] false None Some(\"acme[12]\") None None
";

/// [`SAMPLE`] with more files.
fn sample_with(files: &[(&str, &str)]) -> Tree {
    Tree::from_files("sample", SAMPLE.iter().chain(files).copied())
}

fn build(tree: &Tree, mode: Mode<'_>) -> Result<Compiled, Error> {
    compile(tree, mode, &mut |_| {})
}

fn sample_bytes() -> Vec<u8> {
    build(&sample_with(&[]), STRICT).unwrap().bytes
}

fn open(bytes: &[u8]) -> Catalogs {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/catalog");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    write_atomically(&path, bytes).unwrap();
    Catalogs::with_file(path).unwrap()
}

fn dump(catalog: Catalog<'_>) -> Result<String, CatalogError> {
    let mut out = String::new();
    for id in ["Acme-1-7-0", "0x00000000411fd001", "0x00000000412fd000"] {
        writeln!(out, "{id}: {}", catalog.model_for(id)?.map_or("none", |m| m.name())).unwrap();
    }
    writeln!(out, "Flops: {}", catalog.group_description("FLOPS")?.unwrap_or("none")).unwrap();
    for model in catalog.models().chain(catalog.common().transpose()) {
        model?.tables().try_for_each(|table| dump_table(table?, &mut out))?;
    }
    catalog.sys_tables().try_for_each(|table| dump_table(table?, &mut out))?;
    Ok(out)
}

fn dump_table(table: PmuTable<'_>, out: &mut String) -> Result<(), CatalogError> {
    *out += &format!("{} {:?}\n", table.pmu(), table.general_counters());
    for listed in table.events() {
        let e = table.event(listed?.name())?.expect("a listed event is in the index");
        *out +=
            &format!("  {} {} {}{} [{}] ", e.name(), e.encoding(), e.scale(), e.unit(), e.topic());
        *out += &format!("{} {:?} {:?} ", e.per_pkg(), e.counters(), e.compat());
        *out += &format!("{:?} {:?}\n", e.brief()?, e.long()?);
    }
    for listed in table.metrics() {
        let m: Metric<'_> = table.metric(&listed?.name().to_uppercase())?.expect("in the index");
        let groups: Vec<_> = m.groups().collect();
        *out += &format!("  {} = {} {:?} {groups:?} ", m.name(), m.expr(), m.threshold());
        *out += &format!("{:?}{} {:?}\n", m.scale(), m.unit(), m.constraint());
    }
    Ok(())
}
