//! Writing a catalog.
//!
//! The compilers fill in a [`CatalogSpec`], which becomes the records that pmu-events reads.

mod pool;
mod spec;

use pmu_events::{Counters, RetireLatency};
use rustc_hash::FxHashMap;
use zerocopy::little_endian::{U16, U32};

use self::pool::{Pool, TooLarge};

pub(crate) use self::spec::*;

use pmu_events::layout::*;

impl CatalogSpec<'_> {
    /// The bytes of the catalog. They depend on nothing but `self`.
    ///
    /// Descriptions come first, then each table's entries, then the directory of models and
    /// tables, so that a lookup touches few pages and none of them holds a description.
    ///
    /// # Errors
    ///
    /// If the catalog or a table's term names are too large for the format.
    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>, TooLarge> {
        let mut body = Pool::new();
        let pool = &mut body;
        let tables = || {
            let models = self.models.iter().chain(&self.common);
            models.flat_map(|model| &model.tables).chain(&self.sys_tables)
        };

        let described: Vec<_> = tables().map(|table| table_descriptions(pool, table)).collect();
        let groups = map(&self.groups, |(name, description)| GroupRecord {
            name: pool.text(name),
            description: pool.text(description),
        });
        let groups = pool.list(&groups);

        let mut records = Vec::new();
        for (table, descriptions) in tables().zip(&described) {
            records.push(table_entries(pool, table, descriptions)?);
        }
        let bundles = map(&self.bundles, |spec| bundle(pool, spec));

        let mut records = records.into_iter().zip(tables());
        let mut next_tables = |pool: &mut Pool, count| {
            let named =
                map(records.by_ref().take(count), |((record, term_names), table)| TableRecord {
                    pmu: pool.text(&table.pmu),
                    term_names: pool.text(&term_names),
                    ..record
                });
            pool.list(&named)
        };
        let models = map(self.models.iter().chain(&self.common), |model| ModelRecord {
            arch: pool.text(model.arch),
            name: pool.text(model.name),
            tables: next_tables(pool, model.tables.len()),
        });
        let (models, common) = models.split_at(self.models.len());
        let rows = map(&self.rows, |row| Row {
            rule: row.rule as u8,
            model: row.model.map_or(NO_MODEL, |position| position as u32).into(),
            midr: row.midr.into(),
            edges: pool.list(&row.pattern.edges),
            start_len: row.pattern.start_len.into(),
        });
        let total = |count: fn(&TableSpec<'_>) -> usize| tables().map(count).sum::<usize>() as u32;
        let header = Header {
            magic: MAGIC,
            version: FORMAT_VERSION.into(),
            body_len: U32::ZERO,
            source: pool.text(self.source),
            event_count: total(|table| table.events.len()).into(),
            metric_count: total(|table| table.metrics.len()).into(),
            rows: pool.list(&rows),
            models: pool.list(models),
            common: pool.list(common),
            sys_tables: next_tables(pool, self.sys_tables.len()),
            groups,
            bundles: pool.list(&bundles),
        };
        let versions: Vec<MapfileVersion> = map(&self.models, |model| model.version.map(U16::new));
        let extension = Extension { magic: EXTENSION_MAGIC, versions: pool.list(&versions) };
        body.finish(header, extension)
    }
}

fn map<T, U>(items: impl IntoIterator<Item = T>, convert: impl FnMut(T) -> U) -> Vec<U> {
    items.into_iter().map(convert).collect()
}

fn descriptions(pool: &mut Pool, brief: &str, long: &str) -> U32 {
    if brief.is_empty() && long.is_empty() {
        return U32::ZERO;
    }
    let record = Descriptions { brief: pool.text(brief), long: pool.text(long) };
    pool.list(&[record]).offset
}

/// The descriptions of a table's events, then those of its metrics.
fn table_descriptions(pool: &mut Pool, table: &TableSpec<'_>) -> Vec<U32> {
    let events = table.events.values().map(|event| (&event.brief, &event.long));
    let metrics = table.metrics.values().map(|metric| (&metric.brief, &metric.long));
    map(events.chain(metrics), |(brief, long)| descriptions(pool, brief, long))
}

/// Stores a table's events and metrics. Gives its record, less the strings, and its term names.
fn table_entries(
    pool: &mut Pool,
    table: &TableSpec<'_>,
    descriptions: &[U32],
) -> Result<(TableRecord, String), TooLarge> {
    let (of_events, of_metrics) = descriptions.split_at(table.events.len());
    let mut names = TermNames::default();
    let mut events = Vec::new();
    for ((name, event), &descriptions) in table.events.iter().zip(of_events) {
        let terms: Vec<_> =
            event.terms.iter().map(|t| names.record(t)).collect::<Result<_, _>>()?;
        let common = event_common(pool, event);
        events.push(EventRecord {
            name: pool.text(name),
            terms: pool.list(&terms),
            common: pool.list(&[common]).offset,
            descriptions,
        });
    }
    // Side by side, so that finding the members of a group reads no formula's page.
    for spec in table.metrics.values() {
        pool.text(&spec.groups);
    }
    let metrics = map(table.metrics.values().zip(of_metrics), |(spec, &at)| metric(pool, spec, at));
    let record = TableRecord {
        has_counters: table.counters.is_some().into(),
        general_counters: table.counters.map_or(0, |[general, _]| general),
        fixed_counters: table.counters.map_or(0, |[_, fixed]| fixed),
        events: pool.list(&events),
        event_index: index(pool, table.events.keys()),
        metrics: pool.list(&metrics),
        metric_index: index(pool, table.metrics.keys()),
        ..TableRecord::default()
    };
    Ok((record, names.joined))
}

fn index<'a>(pool: &mut Pool, names: impl Iterator<Item = &'a String>) -> Span {
    let mut slots = map(names.zip(0u32..), |(name, position)| Slot {
        hash: name_hash(name).into(),
        position: position.into(),
    });
    slots.sort_by_key(|slot| slot.hash.get());
    pool.list(&slots)
}

#[derive(Default)]
struct TermNames<'a> {
    joined: String,
    starts: FxHashMap<&'a str, usize>,
}

impl<'a> TermNames<'a> {
    fn record(&mut self, term: &'a TermSpec<'_>) -> Result<TermRecord, TooLarge> {
        let start = *self.starts.entry(&term.name).or_insert_with(|| {
            self.joined.push_str(&term.name);
            self.joined.len() - term.name.len()
        });
        Ok(TermRecord {
            value: term.value.into(),
            name_start: start.try_into().map_err(|_| TooLarge::TermNames)?,
            name_len: term.name.len().try_into().map_err(|_| TooLarge::TermName)?,
            spelling: term.hex_digits.min(!UPPER_CASE)
                | if term.upper_case { UPPER_CASE } else { 0 },
        })
    }
}

fn event_common(pool: &mut Pool, event: &EventSpec<'_>) -> EventCommon {
    let (fixed_counter, general_counters) = match event.counters {
        Some(Counters::Fixed(number)) => (number.saturating_add(1), 0),
        Some(Counters::General(mask)) => (0, mask),
        None => (0, 0),
    };
    let latency = event.retire_latency.map(|RetireLatency { mean, min, max }| [mean, min, max]);
    EventCommon {
        scale: event.scale.unwrap_or(1.0).into(),
        unit: pool.text(event.unit),
        topic: pool.text(event.topic),
        compat: pool.text(event.compat),
        per_pkg: event.per_pkg.into(),
        deprecated: event.deprecated.into(),
        fixed_counter,
        general_counters: general_counters.into(),
        has_latency: latency.is_some().into(),
        latency: latency.unwrap_or_default().map(Into::into),
    }
}

fn metric(pool: &mut Pool, metric: &MetricSpec<'_>, descriptions: U32) -> MetricRecord {
    MetricRecord {
        name: pool.text(metric.name),
        pmu: pool.text(&metric.pmu),
        expr: pool.text(metric.expr),
        threshold: pool.text(metric.threshold),
        groups: pool.text(&metric.groups),
        no_group_in: pool.text(metric.no_group_in),
        default_group: pool.text(metric.default_group),
        compat: pool.text(metric.compat),
        unit: pool.text(metric.unit),
        scale: metric.scale.unwrap_or(1.0).into(),
        has_scale: metric.scale.is_some().into(),
        constraint: metric.constraint as u8,
        aggregation: metric.aggregation.map_or(0, |mode| mode as u8),
        default_show_events: metric.default_show_events.into(),
        descriptions,
    }
}

fn bundle(pool: &mut Pool, bundle: &BundleSpec<'_>) -> BundleRecord {
    let metrics = map(&bundle.metrics, |entry| {
        let descriptions = descriptions(pool, &entry.metric.brief, &entry.metric.long);
        BundleMetricRecord {
            metric: metric(pool, &entry.metric, descriptions),
            parent: pool.text(entry.parent),
            models: pool.text(&entry.models.join(";")),
        }
    });
    BundleRecord {
        name: pool.text(bundle.name),
        description: pool.text(&bundle.description),
        metrics: pool.list(&metrics),
    }
}
