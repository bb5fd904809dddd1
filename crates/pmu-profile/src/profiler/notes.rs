//! What a reader of a profile needs to know: missing values, lost samples, skid and code without names.

use std::fmt::Write;

use pmu_counters::{Caveat, Missing, Readings, Sampled};
use pmu_report::format::printable;

use super::Profiler;
use crate::Profile;
use crate::rows::Problems;
use crate::sampling::Tally;
use crate::sampling::objects::Problem;

const MOST_NAMES: usize = 4;
/// Code without names gets a note if it has at least this part of the samples.
const NOTABLE: f64 = 0.01;

#[derive(Default)]
struct Notes(String);

impl Notes {
    fn add(&mut self, names: &[&str], text: &str, cure: Option<&str>) {
        let more = if names.len() > MOST_NAMES { " and others" } else { "" };
        let listed = printable(&names[..names.len().min(MOST_NAMES)].join(", "));
        let subject = if names.is_empty() { String::new() } else { format!("{listed}{more}: ") };
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "note: {subject}{}", printable(text));
        cure.map(|cure| writeln!(self.0, "  cure: {cure}"));
    }

    fn add_missing(&mut self, profile: &Profile) {
        let mut causes: Vec<(Missing, Vec<&str>)> = Vec::new();
        let is_unknown = |position: usize| {
            profile
                .rows
                .first()
                .is_some_and(|first| first.values[position] == Err(Missing::TooFewSamples))
        };
        for (position, column) in
            profile.columns.iter().enumerate().filter(|(_, column)| column.is_asked)
        {
            let Some(why) = profile.total.values[position]
                .err()
                .or(is_unknown(position).then_some(Missing::TooFewSamples))
            else {
                continue;
            };
            match causes.iter_mut().find(|(known, _)| *known == why) {
                Some((_, names)) => names.push(&column.name),
                None => causes.push((why, vec![&column.name])),
            }
        }
        causes
            .iter()
            .for_each(|(why, names)| self.add(names, &why.to_string(), why.cure().as_deref()));
    }

    fn add_problems(&mut self, problems: &Problems, samples: u64) {
        for (problem, objects) in problems {
            let mut objects: Vec<_> = objects.iter().collect();
            objects.sort_by_key(|&(_, samples)| std::cmp::Reverse(samples));
            let names: Vec<_> = objects.iter().map(|(name, _)| name.as_str()).collect();
            let (text, cure) = match problem {
                _ if (objects.iter().map(|(_, own)| **own).sum::<u64>() as f64)
                    < NOTABLE * samples as f64 =>
                {
                    continue;
                }
                Problem::Stripped => (
                    "some code has no symbols, so its row is the whole object".to_owned(),
                    Some(
                        "install its debug package (-dbgsym, -debuginfo), or build it with -g and do not strip it",
                    ),
                ),
                Problem::NoLines => (
                    "some code has no debug information, so its lines are not known".to_owned(),
                    Some(
                        "install its debug package, or build it with -g (Cargo: debug = \"line-tables-only\")",
                    ),
                ),
                Problem::HiddenKernel => (
                    "this user may not see the addresses of the kernel's functions".to_owned(),
                    Some(
                        "run as root, or: sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1",
                    ),
                ),
                Problem::NoJitList => (
                    "code that was compiled at run time has no /tmp/perf-PID.map to name it"
                        .to_owned(),
                    Some(
                        "run node with --perf-basic-prof, java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or python with -X perf",
                    ),
                ),
                Problem::Replaced => (
                    "the file was changed or removed before its symbols could be read".to_owned(),
                    None,
                ),
                Problem::Unreadable(why) => (format!("its symbols cannot be read: {why}"), None),
            };
            self.add(&names, &text, cure);
        }
    }
}

/// `watched` are the readings of the session that ran the target.
pub(super) fn all(
    profiler: &Profiler<'_>,
    profile: &Profile,
    sampled: &Sampled<Tally>,
    problems: &Problems,
    watched: &Readings,
) -> String {
    let mut notes = Notes::default();
    notes.add_missing(profile);
    if watched.counts().iter().any(|count| count.value == Err(Missing::DroppedAtExec)) {
        notes.add(
            &[],
            &Missing::DroppedAtExec.to_string(),
            Missing::DroppedAtExec.cure().as_deref(),
        );
    }
    for (caveat, _) in watched.caveats() {
        notes.add(&[], &caveat.to_string(), caveat.cure().as_deref());
    }
    let events = || {
        profiler
            .plan
            .events()
            .iter()
            .zip(&sampled.events)
            .filter_map(|(event, own)| Some((event, own.ok()?)))
    };
    if events().any(|(_, own)| own.is_user_only) {
        let caveat = Caveat::UserOnly {
            level: profiler.machine.kernel_setting("perf_event_paranoid").unwrap_or(2),
        };
        notes.add(
            &[],
            &format!("{caveat}; time in the kernel is under [unsampled]"),
            caveat.cure().as_deref(),
        );
    }
    let in_hardware = || events().filter(|(event, _)| !event.pmu.is_software()).map(|(_, own)| own);
    if in_hardware().any(|own| own.precise == 0) {
        notes.add(&[], "some hardware events have no precise samples here; they land some instructions late, so single lines and short functions may get their neighbours' counts", None);
    }
    let running = in_hardware()
        .filter(|own| own.total.running > 0)
        .map(|own| 100 * u128::from(own.total.running) / u128::from(own.total.enabled.max(1)));
    if let Some(percent) = running.min().filter(|&percent| percent < 98) {
        notes.add(&[], &format!("events took turns on the counters, some for only {percent}% of the time, and are scaled up"), None);
    }
    if sampled.lost_samples > 0 {
        let text = format!(
            "{} samples were lost from a full ring buffer; their counts are under [unsampled]",
            sampled.lost_samples
        );
        notes.add(&[], &text, Some("sample less often with -F, or fewer events"));
    }
    if sampled.has_gaps {
        notes.add(&[], "records of processes were lost from a full ring buffer, so some samples may be under [unknown] or misnamed", None);
    }
    if sampled.was_throttled {
        notes.add(
            &[],
            "the kernel throttled an event for sampling too often, so its counts are too low",
            Some("sample less often with -F, or raise kernel.perf_event_max_sample_rate"),
        );
    }
    notes.add_problems(problems, profile.total.samples);
    notes.0
}
