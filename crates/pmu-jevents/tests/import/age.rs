//! Whether an imported table or the built-in one comes first.

use std::collections::BTreeSet;

use super::*;

const ZEN_3: &str = "AuthenticAMD-25-21-0";
const ZEN_4: &str = "AuthenticAMD-25-11-1";
const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F-8";

/// The mapfile that the built-in tables were made from.
fn builtin_mapfile(arch: &str) -> String {
    let path = format!("{}/../../pmu-events-json/{arch}/mapfile.csv", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// `mapfile` with `replacement` for each row that leads to `folder`.
fn with_row(mapfile: &str, folder: &str, replacement: &str) -> String {
    let is_it = |row: &str| row.split(',').nth(2) == Some(folder);
    assert!(mapfile.lines().any(is_it), "{folder}");
    mapfile.lines().flat_map(|row| [if is_it(row) { replacement } else { row }, "\n"]).collect()
}

/// The catalog of a source called `name`, with one event for each folder in `mapfile`.
fn bytes(name: &str, arch: &str, mapfile: &str) -> Vec<u8> {
    let rows = mapfile.lines().filter(|row| !row.starts_with("Family"));
    let folders: BTreeSet<_> = rows.filter_map(|row| row.split(',').nth(2)).collect();
    let tables = (folders.iter())
        .map(|folder| (format!("{arch}/{folder}/a.json"), r#"[{"EventName": "A"}]"#));
    let tree = Tree::from_files(name, tables.chain([(format!("{arch}/mapfile.csv"), mapfile)]));
    build(&tree, STRICT).unwrap().bytes
}

/// The imported model of a CPU, and its place beside the built-in one.
fn place(catalogs: &Catalogs, cpuid: &str) -> String {
    let models = catalogs.models_for(cpuid).unwrap();
    match models.iter().position(|model| model.is_imported()) {
        Some(0) => format!("{} first", models[0].name()),
        Some(at) => format!("{} last", models[at].name()),
        None => "unused".to_owned(),
    }
}

fn x86(mapfile: &str) -> Catalogs {
    open(&bytes("tables", "x86", mapfile))
}

#[test]
fn a_tree_of_the_same_age_comes_first() {
    assert_eq!(place(&x86(&builtin_mapfile("x86")), ZEN_4), "amdzen4 first");
}

#[test]
fn a_tree_with_lower_versions_comes_last_even_where_it_has_a_higher_one() {
    let mut mapfile = builtin_mapfile("x86");
    for (folder, row) in [
        ("haswellx", "GenuineIntel-6-3F,v2,haswellx,core"),
        ("icelakex", "GenuineIntel-6-6[AC],v1.9,icelakex,core"),
        ("broadwellde", "GenuineIntel-6-56,v999,broadwellde,core"),
    ] {
        mapfile = with_row(&mapfile, folder, row);
    }
    assert_eq!(place(&x86(&mapfile), ZEN_4), "amdzen4 last");
    assert_eq!(place(&x86(&mapfile), "GenuineIntel-6-56-3"), "broadwellde last");
}

#[test]
fn a_tree_that_lacks_cpus_comes_last_and_its_guesses_are_unused() {
    let mapfile = with_row(&builtin_mapfile("x86"), "amdzen4", "");
    let mapfile = with_row(&mapfile, "amdzen3", "AuthenticAMD-25-[[:xdigit:]]+,v1,amdzen3,core");
    let mapfile = with_row(&mapfile, "meteorlake", "GenuineIntel-6-AA,v1.00,meteorlake,core");
    let catalogs = x86(&mapfile);
    assert_eq!(place(&catalogs, ZEN_3), "amdzen3 last");
    assert_eq!(place(&catalogs, ZEN_4), "unused");
    assert_eq!(place(&catalogs, "GenuineIntel-6-AC-0"), "meteorlake last");
}

#[test]
fn an_older_tree_may_have_another_name_for_a_table() {
    let row = "0x00000000410fd490,v1,arm/neoverse-n2,core";
    let mapfile = with_row(&builtin_mapfile("arm64"), "arm/neoverse-n2-v2", row);
    let catalogs = open(&bytes("tables", "arm64", &with_row(&mapfile, "arm/neoverse-v3", "")));
    assert_eq!(place(&catalogs, "0x00000000410fd490"), "arm/neoverse-n2 last");
}

#[test]
fn a_catalog_without_versions_is_judged_by_its_cpus() {
    let unversioned = |mapfile: &str| x86(&mapfile.replace(",v", ",unknown"));
    let mapfile = builtin_mapfile("x86");
    assert_eq!(place(&unversioned(&mapfile), ZEN_4), "amdzen4 first");
    assert_eq!(place(&unversioned(&with_row(&mapfile, "arrowlake", "")), ZEN_4), "amdzen4 last");
}

#[test]
fn a_newer_tree_adds_cpus_and_moves_them_between_tables() {
    let rows = "AuthenticAMD-25-11,v1,amdzen3,core\nAuthenticAMD-25-12,v1,amdzen4c,core
        AuthenticAMD-99-1,v1,amdzen99,core\nAuthenticAMD-25-[[:xdigit:]]+,v1,amdzen4,core";
    // The name of an old release does not outweigh the contents.
    let mapfile = with_row(&builtin_mapfile("x86"), "amdzen4", rows);
    let catalogs = open(&bytes("linux-5.14", "x86", &mapfile));
    assert_eq!(place(&catalogs, ZEN_4), "amdzen3 first");
    assert_eq!(place(&catalogs, "AuthenticAMD-25-12-0"), "amdzen4c first");
    assert_eq!(place(&catalogs, "AuthenticAMD-99-1-0"), "amdzen99 first");
}

#[test]
fn a_few_tables_are_judged_one_by_one() {
    let catalogs = x86("GenuineIntel-6-8F,v1.06,sapphirerapids,core
        GenuineIntel-6-6A,V99,icelakex,core\nAuthenticAMD-25-11,v1,amdzen4,core");
    assert_eq!(place(&catalogs, SAPPHIRE_RAPIDS), "sapphirerapids last");
    assert_eq!(place(&catalogs, "GenuineIntel-6-6A-6"), "icelakex first");
    assert_eq!(place(&catalogs, ZEN_4), "amdzen4 first");
}

#[test]
fn only_a_whole_tree_is_older_for_lacking_a_cpu() {
    let is_older = |new: &str, old: &str| {
        x86(new).imported().unwrap().is_older_than(x86(old).imported().unwrap()).unwrap()
    };
    let (whole, few) = (builtin_mapfile("x86"), "Acme-1,v1,one,core\nAcme-2,v1,two,core");
    assert!(is_older(&with_row(&whole, "amdzen4", ""), &whole));
    assert!(!is_older(&with_row(few, "two", ""), few));
}

#[test]
fn the_sources_name_decides_when_nothing_else_does() {
    for (name, expected) in [("/usr/src/linux-source-6.1.tar.xz", "last"), ("linux-99.1", "first")]
    {
        let catalogs = open(&bytes(name, "x86", &builtin_mapfile("x86")));
        assert_eq!(place(&catalogs, ZEN_4), format!("amdzen4 {expected}"));
    }
}

#[test]
fn an_older_sources_devices_come_last() {
    for (name, is_older) in [("linux-4.1", true), ("tables", false)] {
        let catalogs = open(&build(&sample_with(&[]).named(name), STRICT).unwrap().bytes);
        let tables = catalogs.tables_with_devices(&[]).unwrap();
        let own = if is_older { tables[tables.len() - 1] } else { tables[0] };
        assert!(own.event("ddr.read").unwrap().is_some());
        assert_eq!(own.is_outdated(), is_older);
    }
}
