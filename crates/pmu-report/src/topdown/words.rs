//! What is said about a tree: which nodes are shown, the conclusion, and what to do next.

use pmu_readings::{Conclusion, Doubt, Missing, Place, Share, Tree};

use super::TreeView;
use crate::format::three_digits;

/// A paragraph, and its label. A command is never wrapped, so that it can be copied whole.
pub(crate) struct Remark {
    pub(crate) label: &'static str,
    pub(crate) text: String,
    pub(crate) is_command: bool,
}

fn prose(label: &'static str, text: impl Into<String>) -> Remark {
    Remark { label, text: text.into(), is_command: false }
}

fn command(text: String) -> Remark {
    Remark { label: "", text, is_command: true }
}

/// Whose tree it is, as words to follow a heading.
pub(crate) fn owner(tree: &Tree) -> String {
    let mut words = String::new();
    words.extend(tree.core_type.iter().map(|core| format!(" on {core}")));
    words.extend((tree.place != Place::Everywhere).then(|| format!(" at {}", tree.place)));
    words.extend(tree.cgroup.iter().map(|name| format!(" in {name}")));
    words
}

/// Level 1, the nodes that pass, and their children that might have but cannot be trusted.
pub(crate) fn shown(tree: &Tree, all: bool) -> impl Iterator<Item = &Share> + Clone {
    tree.shares.iter().filter(move |share| {
        let parent =
            tree.shares.iter().find(|other| Some(&other.node.name) == share.node.parent.as_ref());
        let is_unknown = share.doubt.is_some() || share.value.is_err();
        all || share.over_threshold
            || parent.is_none_or(|parent| parent.over_threshold && is_unknown)
    })
}

fn with_cure(why: Missing) -> String {
    why.cure().map_or(format!("{why}."), |cure| format!("{why}. To cure that: {cure}"))
}

/// The conclusion, with the figures that go with it.
pub(crate) fn conclusion(tree: &Tree) -> Vec<Remark> {
    let mut remarks = vec![match tree.conclusion() {
        Conclusion::Bottleneck(_) => {
            let path: Vec<_> = tree.path().iter().map(|share| share.node.name.as_str()).collect();
            prose("Bottleneck:", path.join(" > "))
        }
        Conclusion::Healthy => prose(
            "",
            "No bottleneck: no category passes its threshold. The core is used well, so to go faster, do less work.",
        ),
        Conclusion::Unclear => {
            prose("", "No verdict: some of level 1 has no value that can be trusted.")
        }
        Conclusion::Uncounted(why) => prose("", format!("No values: {}", with_cure(why))),
        Conclusion::NoSlots => prose(
            "",
            "There is no top-down tree here, because this machine has no events that count pipeline slots.",
        ),
    }];
    let counted = shown(tree, false).filter(|share| share.value.is_ok());
    let least = counted.map(|share| share.percent_running).fold(100.0, f64::min);
    if least < 100.0 {
        remarks.push(prose(
            "",
            format!(
                "These are estimates: some events had a counter for only {}% of the time.",
                least.floor()
            ),
        ));
    }
    let figures = tree.relevant_figures();
    let width = figures.iter().map(|figure| figure.name.len()).max().unwrap_or(0);
    remarks.extend(figures.iter().map(|figure| {
        let value = figure.value.map_or_else(|why| why.marker().to_owned(), three_digits);
        command(format!("{:<width$} {value:>9} {}", figure.name, figure.unit).trim_end().to_owned())
    }));
    remarks
}

impl TreeView {
    /// What the bottlenecks mean and what to run next, once for each, and then the doubts.
    pub(crate) fn advice(&self, trees: &[Tree]) -> Vec<Vec<Remark>> {
        let (mut paragraphs, mut seen) = (Vec::new(), Vec::new());
        for tree in trees {
            if let Conclusion::Bottleneck(share) = tree.conclusion()
                && !seen.contains(&(&tree.core_type, &share.node.name))
            {
                seen.push((&tree.core_type, &share.node.name));
                paragraphs.push(self.on_bottleneck(tree, share));
            }
        }
        let counted =
            trees.iter().filter(|tree| !matches!(tree.conclusion(), Conclusion::Uncounted(_)));
        let shown = counted.flat_map(|tree| shown(tree, self.all));
        let mut doubts = Vec::new();
        for share in shown {
            let text = match (share.value, share.doubt) {
                (Err(Missing::NeverScheduled { .. }), _) | (_, Some(Doubt::Brief)) => {
                    "Some events had a counter for too little time, so their nodes are never the bottleneck. Run the program for longer, or use --drilldown.".to_owned()
                }
                (Err(why), _) => format!("Some nodes have no value: {}", with_cure(why)),
                (_, Some(_)) => "A value marked ? cannot be true, and is never the bottleneck. That happens when events are counted at different times in a program with phases, or a formula does not suit the program. --drilldown counts without multiplexing.".to_owned(),
                _ => continue,
            };
            doubts.extend((!doubts.contains(&text)).then_some(text));
        }
        paragraphs.extend(doubts.into_iter().map(|text| vec![prose("Note:", text)]));
        paragraphs
    }

    fn on_bottleneck(&self, tree: &Tree, share: &Share) -> Vec<Remark> {
        let (node, target) = (&share.node, &self.target);
        let core = tree.core_type.as_ref().map(|core| format!(" on {core}")).unwrap_or_default();
        let mut remarks = vec![
            prose("", format!("{}{core}: {}", node.name, node.meaning)),
            prose("Try:", node.cures),
        ];
        let (what, flags) = match (node.sample_with.first(), &tree.core_type) {
            (Some(event), None) => {
                (node.sample_with.join(" or "), format!("-e {event} --sort {event}"))
            }
            (Some(event), Some(core)) => (
                node.sample_with.join(" or "),
                format!("-e {core}/{event}/ --sort {core}/{event}/"),
            ),
            (None, _) => {
                let top = &tree.path().first().unwrap_or(&share).node.name;
                (top.clone(), format!("-M {top}"))
            }
        };
        remarks.push(prose("Find:", format!("sample {what} to see the code:")));
        remarks.push(command(format!("pmu-cli profile {flags} {target}").trim_end().to_owned()));
        let deeper = command(format!("pmu-cli topdown --drilldown {target}").trim_end().to_owned());
        match &self.import {
            _ if tree.children(Some(&node.name)).next().is_some() => {}
            _ if node.has_children => remarks.extend([prose("Next:", "go deeper:"), deeper]),
            Some(import) => remarks.extend([
                prose("Next:", "add the vendor's deeper levels, and go on:"),
                command(import.clone()),
                deeper,
            ]),
            None => {}
        }
        remarks
    }
}
