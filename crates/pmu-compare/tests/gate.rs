//! Limits and baselines.

use pmu_compare::{Better, Comparison, Error, Host, Limit, Record, Samples, Series};

/// Never change this file: it is what users have stored.
const VERSION_1: &str = include_str!("data/version-1.json");

fn record(commands: &[(&str, &str, f64)]) -> Record {
    let samples = |&(command, name, value): &(&str, &str, f64)| {
        Samples::new(command, vec![Series::new(name, "", vec![value; 3])])
    };
    Record::new(Host::default(), commands.iter().map(samples).collect())
}

fn passes(record: &Record, baseline: Option<&Record>, limit: &str) -> Result<bool, String> {
    let judge = || {
        let mut results = Comparison::new(record, baseline)?;
        results.apply(&[limit.parse()?]).map(|()| results.is_within_limits())
    };
    judge().map_err(|error| error.to_string())
}

fn first_row(results: &Comparison<'_>, entry: usize) -> serde_json::Value {
    let json: serde_json::Value = results.to_json().parse().unwrap();
    json["results"][entry]["rows"].as_array().unwrap()[0].clone()
}

#[test]
fn exact_counts_are_judged_exactly() {
    let cases = [
        (1000.0, 1010.0, "1%", true),
        (1000.0, 1011.0, "1%", false),
        (1000.0, 1007.0, "0.7%", true),
        (1e12, 1e12 + 1.0, "0%", false),
        (1000.0, 1.0, "0%", true),
        (0.0, 0.0, "0%", true),
        (0.0, 1.0, "500%", false),
        (1000.0, 989.0, "-1%", false),
        (1000.0, 999.0, "-0%", false),
        (1000.0, 5000.0, "-1%", true),
        (-100.0, -98.0, "1%", false),
        (-100.0, -102.0, "1%", true),
    ];
    for (first, later, limit, expected) in cases {
        let record = record(&[("a", "cpu/event=1/", first), ("b", "cpu/event=1/", later)]);
        let outcome = passes(&record, None, &format!("cpu/event=1/={limit}"));
        assert_eq!(outcome, Ok(expected), "{first} to {later} under {limit}");
    }
}

#[test]
fn a_limit_is_a_name_and_a_percentage() {
    for bad in ["x", "x=2", "=2%", "x=%", "x=NaN%", "x=inf%", "x=2,5%", "x=--2%"] {
        assert!(bad.parse::<Limit>().is_err(), "{bad}");
    }
    assert_eq!(" x = 2 % ".parse::<Limit>().unwrap(), "x=2%".parse().unwrap());
}

#[test]
fn what_cannot_be_judged_never_passes() {
    let stored = Record::from_json(VERSION_1).unwrap();
    let refusal = |current: &Record, limit| passes(current, Some(&stored), limit).unwrap_err();
    assert!(refusal(&stored, "branches=1%").contains("it was not counted; the rows are"));
    assert!(refusal(&stored, "cycles=1%").contains("no such event"));
    assert!(refusal(&record(&[("a", "cycles", 1.0)]), "cycles=1%").contains("for the reference"));
    assert!(refusal(&stored, "own=1%").contains("say which way is worse"));
    // Counts of user mode alone say nothing of counts that include the kernel.
    let with_kernel = record(&[("a", "instructions", 1.0)]);
    assert!(refusal(&with_kernel, "instructions=1%").contains("the baseline has no instructions"));
    assert!(passes(&with_kernel, None, "instructions=1%").unwrap_err().contains("second command"));
}

#[test]
fn a_count_that_some_runs_lack_is_neither_averaged_nor_better() {
    let mut record = record(&[("a", "x", 1000.0), ("b", "x", 10.0)]);
    record.commands[1].runs = 5;
    record.commands[1].series[0].missing = Some("the counters were dropped".to_owned());
    let results = Comparison::new(&record, None).unwrap();
    let text = results.to_text(false);
    let row = first_row(&results, 1);
    assert!(row["summary"].is_null() && row["change"].is_null());
    assert!(text.contains("in only 3 of 5 runs") && !text.contains("better"), "{text}");
    assert!(passes(&record, None, "x=1%").is_err());
}

#[test]
fn no_layout_has_a_control_character_of_a_name() {
    let name = "x\x1b[2J\u{9b}\x7f\r";
    let mut record = record(&[(name, name, 1.0), (name, name, 2.0)]);
    record.machine.description = name.to_owned();
    let results = Comparison::new(&record, None).unwrap();
    let error = Record::read(name.as_ref()).unwrap_err().to_string();
    let json = results.to_json();
    assert_eq!(Record::from_json(&json).unwrap(), record);
    for text in [results.to_text(false), results.to_markdown(), results.to_html(), json, error] {
        assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "{text:?}");
    }
}

#[test]
fn a_yield_is_worse_when_it_falls() {
    let stored = Record::from_json(VERSION_1).unwrap();
    for (factor, expected) in [(0.9, false), (1.1, true)] {
        let mut current = stored.clone();
        current.commands[0].series[3].values.iter_mut().for_each(|value| *value *= factor);
        assert_eq!(passes(&current, Some(&stored), "INSN_PER_CYCLE=2%"), Ok(expected));
    }
}

#[test]
fn each_command_meets_its_own_stored_samples() {
    let stored = record(&[("a", "x", 10.0), ("b", "x", 20.0)]);
    let against = |current| passes(&record(current), Some(&stored), "x=0%");
    assert_eq!(against(&[("b", "x", 20.0), ("a", "x", 10.0)]), Ok(true));
    assert_eq!(against(&[("b", "x", 20.0), ("a", "x", 11.0)]), Ok(false));
    assert!(against(&[("c", "x", 1.0)]).unwrap_err().contains("'c' is none of them: 'a', 'b'"));
}

#[test]
fn version_1_opens_and_is_what_is_written() {
    let stored = Record::from_json(VERSION_1).unwrap();
    let series = &stored.commands[0].series;
    assert_eq!((series[3].better, series[3].values[0]), (Some(Better::Higher), 2.7013513513513514));
    assert_eq!(stored.to_json().unwrap(), VERSION_1);
    assert_eq!(passes(&stored, Some(&stored), "instructions=0%"), Ok(true));
    let text = Comparison::new(&stored, None).unwrap().to_text(false);
    assert!(text.contains("instructions:u ~") && text.contains("as little as 62.5% of a run"));

    let edited = format!("\u{feff}{}", VERSION_1.replace(",\"", ",\r\n\""));
    assert_eq!(Record::from_json(&edited).unwrap(), stored);
    let exported = Comparison::new(&stored, None).unwrap().to_json();
    assert_eq!(Record::from_json(&exported).unwrap(), stored);
}

#[test]
fn an_old_baseline_is_shown_whole_and_compared_by_the_runs_that_were_started_alike() {
    let times = |values| Samples::new("a", vec![Series::new("duration_time", "ns", values)]);
    let stored = Record::new(Host::default(), vec![times([[1000.0; 30], [800.0; 30]].concat())]);
    let json = Record::new(Host::default(), vec![times(vec![1000.0; 60])]).to_json().unwrap();
    let defined = json.replace(r#""unit""#, r#""definition":{"encoding":"duration_time"},"unit""#);
    let current = Record::from_json(&defined).unwrap();
    assert_eq!(passes(&current, Some(&stored), "duration_time=1%"), Ok(true));
    let results = Comparison::new(&current, Some(&stored)).unwrap();
    assert_eq!(first_row(&results, 0)["summary"]["count"], 60);
    assert!(results.to_text(false).contains("from the first 30 runs of baseline"));
}

#[test]
fn other_files_are_refused() {
    let later = r#"{"format":"pmu-cli compare","version":2,"commands":7}"#;
    assert!(matches!(Record::from_json(later), Err(Error::NewerBaseline(2))));
    let huge = VERSION_1.replace("990.0", "1e300");
    for bad in ["", "{}", &VERSION_1[..300], &huge, &"[".repeat(100_000)] {
        assert!(matches!(Record::from_json(bad), Err(Error::NotABaseline(_))));
    }
    assert!(Record::read("/dev/zero".as_ref()).unwrap_err().to_string().contains("at most 64 MB"));
}
