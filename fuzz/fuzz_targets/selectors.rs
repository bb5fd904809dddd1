//! Lines of `-e`, `-M` and `--expr`, planned on snapshots. The first byte holds the options.
#![no_main]

use pmu_events::Catalogs;
use pmu_plan::{Merge, Planner, Request, Scope};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((options, text)) = data.split_first() else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let is_set = |bit: u8| options >> bit & 1 == 1;
    let mut request = Request::default();
    for line in text.lines() {
        match line.split_at_checked(2) {
            Some(("M ", metric)) => request.metrics.push(metric.to_owned()),
            Some(("X ", expression)) => request.expressions.push(expression.to_owned()),
            _ => request.events.push(line.into()),
        }
    }
    (request.batch_software, request.no_multiplex) = (is_set(1), is_set(2));
    request.scope = if is_set(3) { Scope::Machine(None) } else { Scope::Tasks };
    request.merge = if is_set(4) { Merge::CoreTypes } else { Merge::Nothing };
    pmu_fuzz::MACHINES.with(|machines| {
        let machine = &machines[usize::from(is_set(0))];
        pmu_fuzz::plan(&Planner::new(machine, &Catalogs::builtin()), &request);
    });
});
