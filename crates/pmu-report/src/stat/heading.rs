//! What the text layout has above and below its columns.

use std::time::Duration;

use pmu_readings::{Readings, Repeats};

use super::Subject;
use crate::format::columns::right;
use crate::format::{Numerals, escape};

const LONGEST_BAR: usize = 100;

pub(super) fn title(out: &mut String, subject: &Subject, runs: Option<u64>) {
    let (before, text) = match subject {
        Subject::Command(line) => ("'", line.as_str()),
        Subject::Processes(ids) => ("process id '", ids.as_str()),
        Subject::Threads(ids) => ("thread id '", ids.as_str()),
        Subject::Cpus(list) => ("'CPU(s) ", list.as_str()),
        Subject::Machine => ("'", "system wide"),
    };
    let runs = runs.map(|runs| format!(" ({runs} runs)")).unwrap_or_default();
    out.extend([
        "\n Performance counter stats for ",
        before,
        &escape::printable(text),
        "'",
        &runs,
        ":\n\n",
    ]);
}

pub(super) fn noise(out: &mut String, numerals: &Numerals, percent: f64) {
    out.push_str("  ( +-");
    right(out, 6, |out| numerals.push(out, percent, 2));
    out.push_str("% )");
}

pub(super) fn times(
    out: &mut String,
    readings: &Readings,
    repeats: Option<(&Repeats, &[Duration])>,
    numerals: &Numerals,
) {
    let numerals = Numerals { decimal: numerals.decimal.clone(), ..Numerals::default() };
    let seconds =
        |out: &mut String, seconds: f64| right(out, 18, |out| numerals.push(out, seconds, 9));
    let Some((repeats, table)) = repeats else {
        seconds(out, readings.elapsed().as_secs_f64());
        out.push_str(" seconds time elapsed\n\n");
        if let Some(usage) = readings.usage() {
            for (time, words) in
                [(usage.user, " seconds user\n"), (usage.system, " seconds sys\n\n\n")]
            {
                seconds(out, time.as_secs_f64());
                out.push_str(words);
            }
        }
        return;
    };
    let elapsed = repeats.elapsed();
    if !table.is_empty() {
        out.push_str("       # Table of individual measurements:\n");
        for time in table.iter().map(Duration::as_secs_f64) {
            let difference = time - elapsed.mean();
            seconds(out, time);
            out.push_str(if difference < 0.0 { " (-" } else { " (+" });
            numerals.push(out, difference.abs(), 9);
            // One mark, and one more for each 5% of the run's own time.
            out.extend([
                ") ",
                &"#".repeat(1 + ((20.0 * difference.abs() / time) as usize).min(LONGEST_BAR)),
                "\n",
            ]);
        }
        out.push_str("\n       # Final result:\n");
    }
    seconds(out, elapsed.mean());
    out.push_str(" +- ");
    numerals.push(out, elapsed.standard_error(), 9);
    out.push_str(" seconds time elapsed");
    noise(out, &numerals, elapsed.noise());
    out.push_str("\n\n");
}
