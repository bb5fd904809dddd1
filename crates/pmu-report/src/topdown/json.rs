//! Trees for programs: one JSON object a line, with every node that was counted.

use std::time::Duration;

use pmu_readings::{Conclusion, Place, Tree};
use serde_json::{Value, json};

use super::TreeView;
use crate::format::printable_json;

impl TreeView {
    /// An object for each tree. `interval` is when its interval ended, if it is of one.
    pub fn json(&self, trees: &[Tree], interval: Option<Duration>) -> String {
        trees.iter().map(|tree| printable_json(object(tree, interval).to_string()) + "\n").collect()
    }
}

fn object(tree: &Tree, interval: Option<Duration>) -> Value {
    let nodes = tree.shares.iter().map(|share| {
        json!({
            "name": share.node.name,
            "parent": share.node.parent,
            "level": share.node.level,
            "value": share.value.ok(),
            "over_threshold": share.over_threshold,
            "percent_running": share.percent_running,
            "doubt": share.doubt.map(|doubt| doubt.to_string()),
            "missing": share.value.err().map(|why| why.to_string()),
        })
    });
    let figures = tree.figures.iter().map(|figure| {
        let missing = figure.value.err().map(|why| why.to_string());
        json!({ "name": figure.name, "value": figure.value.ok(), "unit": figure.unit, "missing": missing })
    });
    let (verdict, bottleneck) = match tree.conclusion() {
        Conclusion::Bottleneck(share) => ("bottleneck", Some(&share.node)),
        Conclusion::Healthy => ("healthy", None),
        Conclusion::Unclear => ("unclear", None),
        Conclusion::Uncounted(_) => ("uncounted", None),
        Conclusion::NoSlots => ("no_slots", None),
    };
    let mut object = json!({
        "core_type": tree.core_type,
        "nodes": nodes.collect::<Value>(),
        "verdict": verdict,
        "bottleneck": bottleneck.map(|node| &node.name),
        "sample_with": bottleneck.map_or(&[][..], |node| &node.sample_with),
        "figures": figures.collect::<Value>(),
    });
    if let Some(time) = interval {
        object["interval"] = time.as_secs_f64().into();
    }
    if tree.place != Place::Everywhere {
        object[tree.place.kind()] = tree.place.to_string().into();
    }
    if let Some(cgroup) = &tree.cgroup {
        object["cgroup"] = (**cgroup).into();
    }
    object
}
