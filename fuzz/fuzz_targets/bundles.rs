//! A user's bundle file, with each of its bundles planned.
#![no_main]

use pmu_events::Catalogs;
use pmu_plan::{Planner, Request, UserBundles};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(bundles) = UserBundles::parse(text, "bundles.toml".as_ref()) else { return };
    pmu_fuzz::MACHINES.with(|[_, hybrid]| {
        let catalogs = Catalogs::builtin();
        let planner = Planner::new(hybrid, &catalogs).with_bundles(&bundles);
        bundles.names().for_each(|name| pmu_fuzz::plan(&planner, &Request::bundle(name)));
    });
});
