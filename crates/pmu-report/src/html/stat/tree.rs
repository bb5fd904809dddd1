//! Top-down trees as tables with bars, each child's bar under its own part of its parent's.

use pmu_readings::{Conclusion, Share, Tree};

use super::left_out;
use super::series::LEVEL_ONE;
use crate::TreeView;
use crate::html::{Cell, Page, Scale, Svg};
use crate::topdown::words::{self, Remark};

const MOST_TREES: usize = 64;
const BAR: f64 = 520.0;

pub(super) fn draw(page: &mut Page, view: &TreeView, trees: &[Tree]) {
    let shown = &trees[..trees.len().min(MOST_TREES)];
    for tree in shown {
        page.section(&format!("Where the pipeline's slots went{}", words::owner(tree)), "");
        if !matches!(tree.conclusion(), Conclusion::Uncounted(_)) {
            let headings =
                [Cell::text("category"), Cell::number("share"), Cell::text(""), Cell::text("")];
            page.table(&headings, rows(tree, view.all));
        }
        page.list(lines(words::conclusion(tree)));
    }
    let advice = view.advice(shown);
    if !advice.is_empty() || shown.len() < trees.len() {
        page.section("What to do", &left_out(shown.len(), trees.len(), "trees"));
        advice.into_iter().for_each(|remarks| page.list(lines(remarks)));
    }
}

fn lines(remarks: Vec<Remark>) -> impl Iterator<Item = (&'static str, String)> {
    remarks.into_iter().map(|Remark { label, text, is_command }| {
        (if is_command { "code" } else { "" }, format!("{label} {text}").trim_start().to_owned())
    })
}

fn rows(tree: &Tree, all: bool) -> Vec<Vec<Cell>> {
    let x = Scale::new([0.0, 100.0], [0.0, BAR]);
    // By level, where the next bar starts.
    let (mut starts, mut color) = (vec![0.0; usize::from(u8::MAX) + 2], Svg::COLORS[0]);
    let row = |share: &Share| {
        let (name, level) = (&share.node.name, usize::from(share.node.level.max(1)));
        color = LEVEL_ONE.iter().find(|(top, _)| top == name).map_or(color, |&(_, own)| own);
        let length = share.value.unwrap_or_default().clamp(0.0, 100.0);
        // Shares can add up to more than the whole, and each bar must keep its length.
        let start = f64::min(starts[level], 100.0 - length);
        starts[level] = start + length;
        starts[level + 1] = start;
        let mut bar = Svg::new(BAR, 16.0, &format!("share of {name}"));
        bar.boxes("track", [([0.0, BAR], [7.5, 8.5])]);
        let height = if level == 1 { [1.0, 15.0] } else { [5.0, 11.0] };
        bar.boxes(&format!("solid {color}"), [([x.at(start), x.at(start + length)], height)]);
        let estimate = if share.percent_running < 100.0 { "≈" } else { "" };
        let value = share
            .value
            .map_or_else(|why| why.marker().to_owned(), |value| format!("{estimate}{value:.1}%"));
        let (remark, class) = match (share.value, share.doubt) {
            (Err(why), _) => (why.to_string(), "soft"),
            (_, Some(doubt)) => (format!("not to be trusted: {doubt}"), "warn"),
            _ if tree.conclusion() == Conclusion::Bottleneck(share) => {
                ("the bottleneck".to_owned(), "bad")
            }
            _ if share.over_threshold => ("past its threshold".to_owned(), "soft"),
            _ => (String::new(), "soft"),
        };
        vec![
            Cell::code(&("\u{a0}".repeat(3 * (level - 1)) + name)),
            Cell::number(&value).class(if share.over_threshold { "bad" } else { "" }),
            Cell::plot(bar),
            Cell::text(&remark).class(class).class("rest"),
        ]
    };
    words::shown(tree, all).map(row).collect()
}
