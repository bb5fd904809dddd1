//! The meaning of entries, and what happens to bad ones.

use pmu_events::{Catalog, DEFAULT_CORE};

use super::*;

#[test]
fn the_sample_reads_back() {
    let catalogs = open(&sample_bytes());
    let catalog = catalogs.layers().next().unwrap();
    assert_eq!(dump(catalog).unwrap(), SAMPLE_DUMP);

    let core = catalog.model_named("x86/ACME").unwrap().unwrap().table(DEFAULT_CORE).unwrap();
    let members = |group| core.unwrap().metrics_called(group).unwrap().len();
    assert_eq!((members("hpc"), members("Flop")), (1, 0));
}

#[test]
fn output_does_not_depend_on_the_order_of_files() {
    let reversed = Tree::from_files("sample", SAMPLE.into_iter().rev());
    assert_eq!(build(&reversed, STRICT).unwrap().bytes, sample_bytes());
}

#[test]
fn files_as_people_save_them_give_the_same_catalog() {
    let variants: [fn(&str) -> String; 4] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\n\n{}\n \n", text.replace('\n', "  \n\n")),
        |text| text.replace("EventCode", "eventcode").replace(",v1,", " , \"v1\" , "),
    ];
    for variant in variants {
        let tree = Tree::from_files("sample", SAMPLE.map(|(path, text)| (path, variant(text))));
        assert_eq!(build(&tree, STRICT).unwrap().bytes, sample_bytes());
    }
}

#[test]
fn a_bad_entry_fails_strictly_and_is_skipped_leniently() {
    for (entry, message) in [
        (r#"{"EventName": "fp.A"}"#, "fp.A: default_core already has an event of this name"),
        (r#"{"ArchStdEvent": "X"}"#, r#"X: ArchStdEvent "X" is unknown"#),
        (r#"{"EventName": "X", "UMask": "0xZ"}"#, r#"X: UMask "0xZ" is not a 64-bit number"#),
        (r#"{"EventName": "X", "EventCode": -1}"#, r#"X: EventCode "-1" is not"#),
        (r#"{"EventName": "X", "MSRIndex": "0x5"}"#, "X: MSRIndex 0x5 is not a known register"),
        (r#"{"EventName": "X", "Filter": "a=b"}"#, r#"X: Filter "a=b": the value of a is not"#),
        (r#"{"EventName": "X", "Counter": "0,64"}"#, r#"X: Counter "0,64" is neither"#),
        (r#"{"EventName": "X", "ScaleUnit": "MB"}"#, r#"X: ScaleUnit "MB" does not start"#),
        (r#"{"EventName": "X", "Compat": "("}"#, r#"X: Compat "(" is not a regular expression"#),
        (r#"{"MetricName": "X", "MetricExpr": "a +"}"#, "X: MetricExpr: "),
        (
            r#"{"MetricName": "X", "MetricExpr": "a", "MetricThreshold": "("}"#,
            "X: MetricThreshold: ",
        ),
        (r#"{"MetricName": "X"}"#, "X: no MetricExpr"),
        (r#"{"EventCode": "1"}"#, "no EventName, MetricName or ArchStdEvent"),
        ("7", "not an object"),
    ] {
        let tree = sample_with(&[("x86/acme/other.json", &format!("[\n{entry}]"))]);
        let error = build(&tree, STRICT).unwrap_err().to_string();
        assert!(error.starts_with(&format!("x86/acme/other.json:2: {message}")), "{error}");

        let compiled = build(&tree, Mode::Lenient).unwrap();
        assert_eq!(compiled.skipped.iter().map(ToString::to_string).collect::<Vec<_>>(), [error]);
        assert_eq!(compiled.bytes, sample_bytes());
    }
}

#[test]
fn a_broken_file_fails_even_leniently() {
    for text in ["", "[{]", "{}", &"[".repeat(100_000)] {
        let error = build(&sample_with(&[("x86/acme/bad.json", text)]), Mode::Lenient).unwrap_err();
        assert!(error.to_string().starts_with("x86/acme/bad.json: "), "{error}");
    }
}

#[test]
fn unknown_keys_that_hold_numbers_are_reported() {
    let entry = r#"[{"EventName": "X", "NewMask": "0x2", "Note": "text", "Zero": "0"}]"#;
    let compiled = build(&sample_with(&[("x86/acme/new.json", entry)]), Mode::Lenient).unwrap();
    assert_eq!(Vec::from_iter(compiled.unknown_keys), ["NewMask"]);
}

#[test]
fn older_kernels_spellings_are_understood() {
    let entries = r#"[
        {"EventName": "A", "Counter": "0,", "PEBScounters": "1", "Speculative": "1", "Offcore": "1"},
        {"EventName": "APART", "UMask": "0x1", "UMaskExt": "0x20"},
        {"EventName": "BOTH", "UMask": "0x2001", "UMaskExt": "0x20"},
        {"EventName": "IIO", "UMask": "0x1", "PortMask": "1", "UMaskExt": "0x70010"}]"#;
    let compiled = build(&sample_with(&[("x86/acme/old.json", entries)]), STRICT).unwrap();
    assert!(compiled.unknown_keys.is_empty());
    let catalogs = open(&compiled.bytes);
    let model = catalogs.models_named("acme").unwrap()[0];
    let event = |name| model.table(DEFAULT_CORE).unwrap().unwrap().event(name).unwrap().unwrap();
    assert_eq!(event("a").counters(), Some(pmu_events::Counters::General(1)));
    assert_eq!(
        ["apart", "both", "iio"].map(|name| event(name).encoding().to_string()),
        ["event=0,umask=0x2001", "event=0,umask=0x2001", "event=0,ch_mask=1,umask=1"]
    );
}

#[test]
fn a_row_without_its_folder_does_not_fall_through() {
    let mapfile = "Heading\nAcme-1-7,v1,gone,core\nAcme-(,v1,acme,core\nAcme-1-.{1,2},v1,acme,core";
    let compiled = build(&sample_with(&[("x86/mapfile.csv", mapfile)]), Mode::Lenient).unwrap();
    assert_eq!(Vec::from_iter(compiled.skipped.iter().map(|row| row.line)), [Some(2), Some(3)]);
    let catalogs = open(&compiled.bytes);
    let is_known = |id| catalogs.imported().unwrap().model_for(id).unwrap().is_some();
    assert!(!is_known("Acme-1-7-0") && is_known("Acme-1-8-0"));
}

#[test]
fn a_mapfile_without_a_heading_keeps_its_first_row() {
    let tree = sample_with(&[("x86/mapfile.csv", "Acme-1-[67],v1,acme,core")]);
    assert_eq!(build(&tree, STRICT).unwrap().bytes, sample_bytes());
}

#[test]
fn bundles_keep_their_order_and_claim_models_by_name() {
    let bundle = r#"[
        {"MetricName": "z", "MetricExpr": "1", "Models": ["x86/haswell"], "Unit": "cpu_atom"},
        {"MetricName": "a", "MetricExpr": "2", "Parent": "z"}]"#;
    let own = |bundle: &str| {
        sample_with(&[
            ("x86/haswell/cache.json", "[]"),
            ("common/bundles/tree.json", bundle),
            ("common/bundles/metricgroups.json", r#"{"tree": "A tree"}"#),
        ])
    };
    let build_with = |own| build(&sample_with(&[]), Mode::Strict { bundles: Some(&own) });
    let catalogs = open(&build_with(own(bundle)).unwrap().bytes);
    let tree = catalogs.imported().unwrap().bundles().next().unwrap().unwrap();
    assert_eq!((tree.name(), tree.description()), ("tree", "A tree"));

    let model = |name| Catalog::builtin().model_named(name).unwrap();
    let metrics = tree.metrics().map(Result::unwrap).map(|m| {
        (
            m.name(),
            m.pmu(),
            m.parent(),
            [model("haswell"), model("haswellx"), None].map(|c| m.applies_to(c)),
        )
    });
    let expected =
        [("z", "cpu_atom", None, [true, false, false]), ("a", DEFAULT_CORE, Some("z"), [true; 3])];
    assert_eq!(Vec::from_iter(metrics), expected);

    let error = build_with(own(&bundle.replace("haswell", "nosuch"))).unwrap_err().to_string();
    assert_eq!(error, r#"common/bundles/tree.json:2: z: the model "x86/nosuch" is unknown"#);
    let imported = open(&build(&own(bundle), Mode::Lenient).unwrap().bytes);
    assert_eq!(imported.imported().unwrap().bundles().count(), 0);
}

#[test]
fn inheritance_cannot_multiply_a_source_past_the_limit() {
    let standard = format!(r#"[{{"EventName": "BIG", "Note": "{}"}}]"#, "x".repeat(1 << 20));
    let uses = format!("[{}]", [r#"{"ArchStdEvent": "BIG"}"#; 200].join(","));
    let tree = sample_with(&[("x86/standard.json", &standard), ("x86/acme/uses.json", &uses)]);
    assert!(matches!(build(&tree, Mode::Lenient), Err(Error::TooLarge { .. })));
}
