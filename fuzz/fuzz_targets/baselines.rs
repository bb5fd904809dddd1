//! A baseline, compared with a sound one both ways and shown in every layout.
#![no_main]

use std::hint::black_box;

use pmu_compare::{Comparison, Record};

const SOUND: &str = include_str!("../../crates/pmu-compare/tests/data/version-1.json");

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(record) = Record::from_json(text) else { return };
    assert_eq!(Record::from_json(&record.to_json().unwrap()).unwrap(), record);
    let sound = Record::from_json(SOUND).unwrap();
    for (new, old) in [(&sound, Some(&record)), (&record, Some(&sound)), (&record, None)] {
        let Ok(mut results) = Comparison::new(new, old) else { continue };
        let limit = sound.commands[0].series[0].name.clone() + "=1%";
        results.apply(&[limit.parse().unwrap()]).ok();
        black_box([results.to_text(true), results.to_markdown()]);
        black_box([results.to_json(), results.to_html()]);
    }
});
