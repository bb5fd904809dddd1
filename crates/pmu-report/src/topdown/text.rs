//! Trees with bars, for a terminal of 80 columns.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use pmu_readings::{Conclusion, Missing, Share, Tree};

use super::TreeView;
use super::words::{self, Remark};
use crate::format::printable;

const WIDTH: usize = 79;
const NAME: usize = 29;
const BAR: usize = 20;

impl TreeView {
    /// Each tree with its conclusion. One on whose cores the task never ran takes a line.
    pub fn trees(&self, trees: &[Tree]) -> String {
        let mut out = String::new();
        for tree in trees {
            let owner = printable(&words::owner(tree));
            match tree.conclusion() {
                Conclusion::Uncounted(why) if why.is_quiet() || why == Missing::TargetGone => {
                    let _ = writeln!(out, "\n No slots{owner}: {why}.");
                    continue;
                }
                Conclusion::Uncounted(_) | Conclusion::NoSlots if owner.is_empty() => {}
                Conclusion::Uncounted(_) | Conclusion::NoSlots => {
                    _ = writeln!(out, "\n Figures{owner}:")
                }
                conclusion => {
                    let _ = writeln!(out, "\n Where the pipeline's slots went{owner}:\n");
                    words::shown(tree, self.all).for_each(|share| {
                        self.line(&mut out, share, conclusion == Conclusion::Bottleneck(share))
                    });
                }
            }
            paragraph(&mut out, &words::conclusion(tree));
        }
        out
    }

    /// What the bottlenecks mean, how to find their code, and what to run next.
    pub fn advice_text(&self, trees: &[Tree]) -> String {
        let mut out = String::new();
        self.advice(trees).iter().for_each(|remarks| paragraph(&mut out, remarks));
        out
    }

    fn line(&self, out: &mut String, share: &Share, is_bottleneck: bool) {
        let name = "  ".repeat(usize::from(share.node.level.saturating_sub(1)))
            + &printable(&share.node.name);
        let Ok(value) = share.value else {
            let _ =
                writeln!(out, "   {name:<NAME$} {}", share.value.err().map_or("", Missing::marker));
            return;
        };
        let (style, mark) = match share.doubt {
            Some(doubt) => (AnsiColor::Yellow.on_default(), format!(" ? {doubt}")),
            None if is_bottleneck => {
                (AnsiColor::Red.on_default().bold(), " <- bottleneck".to_owned())
            }
            None if share.over_threshold => (AnsiColor::Red.on_default(), String::new()),
            None => (Style::new(), String::new()),
        };
        let style = if self.color { style } else { Style::new() };
        let filled = (value.clamp(0.0, 100.0) * BAR as f64 / 100.0).round() as usize;
        let (bar, rest) = ("█".repeat(filled), "·".repeat(BAR - filled));
        let _ = writeln!(out, "   {name:<NAME$}{style}{value:>6.1}% {bar}{style:#}{rest}{mark}");
    }
}

/// Writes remarks after a blank line, folding each between words under its label.
fn paragraph(out: &mut String, remarks: &[Remark]) {
    out.push('\n');
    for Remark { label, text, is_command } in remarks {
        let text = printable(text);
        if *is_command {
            let _ = writeln!(out, "   {text}");
            continue;
        }
        let start = if label.is_empty() { String::new() } else { format!(" {label:<5}") };
        crate::format::columns::fold(out, &start, &text, WIDTH);
    }
}
