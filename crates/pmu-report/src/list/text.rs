//! The list for people.

use std::fmt::Write;
use std::io;

use anstyle::{AnsiColor, Style};
use pmu_plan::{Listing, OfferedBundle, OfferedEvent, OfferedMetric};

use super::{Descriptions, FEW_TERMS, ListView, MetricLayout, event_type, pattern};
use crate::format::escape;

const HEADING: Style = Style::new().bold();
const NAME: Style = AnsiColor::Cyan.on_default();
const ABSENT: Style = Style::new().dimmed();
/// As wide as the column of names.
const PADDING: &str = "                                                   ";
/// How much text is gathered for each write.
const CHUNK: usize = 32 << 10;
const INDENT: &str = "        ";

struct Page<'v> {
    out: String,
    view: &'v ListView,
}

impl ListView {
    /// Writes the listing in perf's text layout.
    ///
    /// # Errors
    /// If `out` cannot be written.
    pub fn text(&self, listing: &Listing<'_>, mut out: impl io::Write) -> io::Result<()> {
        let mut page = Page { out: String::new(), view: self };
        for events in listing.events.chunk_by(|a, b| a.topic == b.topic) {
            if !events[0].topic.is_empty() {
                page.heading(events[0].topic, "\n");
            }
            for event in events {
                page.event(event);
                if page.out.len() >= CHUNK {
                    out.write_all(page.out.as_bytes())?;
                    page.out.clear();
                }
            }
        }
        if !listing.syntax.is_empty() {
            page.out.push('\n');
        }
        let most = if self.descriptions == Descriptions::Long { usize::MAX } else { FEW_TERMS };
        for (pattern, kind) in listing.syntax.iter().map(|syntax| pattern(syntax, most)) {
            page.entry(&pattern, NAME, Some(kind));
        }
        if !listing.metrics.is_empty() {
            page.metrics(&listing.metrics);
        }
        if !listing.bundles.is_empty() {
            page.heading("Bundles", "\n\n");
            listing.bundles.iter().for_each(|bundle| page.bundle(bundle));
        }
        out.write_all(page.out.as_bytes())
    }
}

impl Page<'_> {
    fn plain(&mut self, text: &str) {
        // Without `any`'s early exit this is checked many bytes at a time.
        if text.bytes().fold(0, |most, byte| byte.wrapping_sub(b' ').max(most)) <= b'~' - b' ' {
            self.out.push_str(text);
        } else {
            self.out.push_str(&escape::printable(text));
        }
    }

    fn styled(&mut self, text: &str, style: Style) {
        if self.view.color {
            let _ = write!(self.out, "{style}{}{style:#}", escape::printable(text));
        } else {
            self.plain(text);
        }
    }

    fn heading(&mut self, text: &str, end: &str) {
        self.out.push('\n');
        self.styled(text, HEADING);
        self.out.extend([":", end]);
    }

    fn entry(&mut self, name: &str, style: Style, kind: Option<&str>) {
        self.out.push_str("  ");
        self.styled(name, style);
        if let Some(kind) = kind {
            self.out.push_str(&PADDING[name.len().min(PADDING.len() - 1)..]);
            self.out.push('[');
            self.plain(kind);
            self.out.push(']');
        }
        self.out.push('\n');
    }

    /// Writes `text` in brackets, wrapped at spaces.
    fn paragraph(&mut self, text: &str) {
        self.out.extend([&INDENT[1..], "["]);
        let room = self.view.width.saturating_sub(INDENT.len() + 1);
        let flat = text.contains('\n').then(|| text.replace('\n', " "));
        let mut rest = flat.as_deref().unwrap_or(text).trim();
        while let Some((fits, over)) = rest.as_bytes().split_at_checked(room + 1) {
            let is_space = |&byte: &u8| byte == b' ';
            let later = || Some(fits.len() + over.iter().position(is_space)?);
            let Some(end) = fits.iter().rposition(is_space).or_else(later) else { break };
            self.plain(rest[..end].trim_end());
            self.out.extend(["\n", INDENT]);
            rest = rest[end..].trim_start();
        }
        self.plain(rest);
        self.out.push_str("]\n");
    }

    fn line(&mut self, text: &str) {
        self.out.push_str(INDENT);
        self.plain(text);
        self.out.push('\n');
    }

    fn description<'t>(&self, brief: Option<&'t str>, long: Option<&'t str>) -> Option<&'t str> {
        match self.view.descriptions {
            Descriptions::None => None,
            Descriptions::Brief => brief,
            Descriptions::Long => long.or(brief),
        }
    }

    fn event(&mut self, event: &OfferedEvent<'_>) {
        let description = self.description(event.brief.as_deref(), event.long.as_deref());
        let both = event.alias.as_ref().map(|alias| format!("{} OR {alias}", event.name));
        let name = both.as_deref().unwrap_or(&event.name);
        match description {
            _ if event.topic.is_empty() => {
                self.entry(name, NAME, Some(event_type(event.category)));
                let fields = description.into_iter().flat_map(str::lines).map(str::trim);
                fields
                    .filter_map(|line| line.strip_prefix("field:")?.split(';').next())
                    .for_each(|field| self.line(field));
            }
            Some(text) => {
                self.entry(name, NAME, None);
                self.paragraph(
                    &[text.trim_end_matches(['.', ' ']), ". Unit: ", event.pmu].concat(),
                );
            }
            None if self.view.descriptions == Descriptions::None => self.entry(name, NAME, None),
            None => self.entry(name, NAME, Some(&["Unit: ", event.pmu].concat())),
        }
        event.encoding.iter().for_each(|encoding| self.line(encoding));
    }

    fn metrics(&mut self, metrics: &[OfferedMetric<'_>]) {
        if self.view.metrics == MetricLayout::Flat {
            self.heading("Metrics", "\n\n");
            let mut sorted: Vec<_> = metrics.iter().collect();
            sorted.sort_by_key(|metric| (metric.name, metric.pmu));
            sorted.dedup_by_key(|metric| (metric.name, metric.pmu));
            return sorted.into_iter().for_each(|metric| self.metric(metric));
        }
        let has_members = self.view.metrics == MetricLayout::Grouped;
        self.heading("Metric Groups", if has_members { "\n" } else { "\n\n" });
        for members in metrics.chunk_by(|a, b| a.group == b.group) {
            if has_members {
                self.heading(members[0].group, "");
            } else {
                self.styled(members[0].group, NAME);
            }
            if let Some(description) = self.description(members[0].group_description, None) {
                self.plain(&format!(" [{description}]"));
            }
            self.out.push('\n');
            members.iter().filter(|_| has_members).for_each(|metric| self.metric(metric));
        }
    }

    fn metric(&mut self, metric: &OfferedMetric<'_>) {
        self.entry(metric.name, NAME, None);
        match self.description(metric.brief, metric.long) {
            // A hybrid CPU has a metric of the same name for each type of core.
            Some(text) if metric.pmu.starts_with("cpu_") => {
                self.paragraph(&[text.trim_end_matches('.'), ". Unit: ", metric.pmu].concat());
            }
            text => text.into_iter().for_each(|text| self.paragraph(text)),
        }
        if self.view.formulas {
            [metric.formula]
                .into_iter()
                .chain(metric.threshold)
                .for_each(|text| self.paragraph(text));
        }
    }

    fn bundle(&mut self, bundle: &OfferedBundle<'_>) {
        let origin = if bundle.is_own { "User bundle" } else { "Bundle" };
        match bundle.is_available {
            true => self.entry(bundle.name, NAME, Some(origin)),
            false => {
                self.entry(bundle.name, ABSENT, Some(&format!("{origin}, not available here")))
            }
        }
        if self.view.descriptions != Descriptions::None {
            if !bundle.description.is_empty() {
                self.paragraph(bundle.description);
            }
            if bundle.is_available {
                self.paragraph(&format!("Shows: {}", bundle.members.join(", ")));
            }
        }
    }
}
