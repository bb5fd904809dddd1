//! Tables as Prometheus's text format, version 0.0.4.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::table::{Labels, Series, Table};
use crate::tally::{Amounts, Tally};
use crate::unit::Unit;

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Debug)]
struct Tables(Vec<Arc<Table>>);

pub(crate) fn write(out: &mut String, tables: Vec<Arc<Table>>) {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Tables(tables)));
    // Writing to a string cannot fail.
    let _ = text::encode_registry(out, &registry);
}

/// Writes a family, unless it has no sample.
///
/// The encoder's counters are OpenMetrics', whose `# TYPE` line lacks the `_total` that promtool
/// and node_exporter need there. So `name` is given whole, and every sample is written as a gauge's.
fn family<'t>(
    encoder: &mut DescriptorEncoder<'_>,
    (name, kind, help): (&str, MetricType, &str),
    samples: impl Iterator<Item = (&'t Labels, f64)>,
) -> fmt::Result {
    let mut samples = samples.peekable();
    if samples.peek().is_none() {
        return Ok(());
    }
    let mut encoder = encoder.encode_descriptor(name, help, None, kind)?;
    samples.try_for_each(|(labels, value)| {
        let mut sample = encoder.encode_family(labels)?;
        match value as i64 {
            whole if whole as f64 == value => sample.encode_gauge(&whole),
            _ => sample.encode_gauge(&value),
        }
    })
}

impl Tables {
    fn gauges(
        &self,
        part: fn(&Table) -> &[Series<Option<f64>>],
        unit: Unit,
    ) -> impl Iterator<Item = (&Labels, f64)> {
        let all = self.0.iter().flat_map(move |table| part(table));
        all.filter(move |series| series.unit == unit)
            .filter_map(|series| Some((&series.labels, series.state? * series.factor)))
    }

    fn seconds(&self, time: fn(Amounts) -> u64) -> impl Iterator<Item = (&Labels, f64)> {
        let all = self.0.iter().flat_map(|table| &table.counters);
        all.filter_map(move |series| {
            Some((&series.labels, time(series.state.shown()?) as f64 / 1e9))
        })
    }

    fn totals(&self, unit: Unit) -> impl Iterator<Item = (&Labels, f64)> {
        let all = self.0.iter().flat_map(|table| table.counters.iter().chain(&table.times));
        all.filter(move |series| series.unit == unit).filter_map(|series: &Series<Tally>| {
            Some((&series.labels, series.state.shown()?.value * series.factor))
        })
    }
}

impl Collector for Tables {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        use MetricType::{Counter, Gauge};
        let out = &mut encoder;
        for (unit, suffix) in Unit::SUFFIXES {
            let help = "What an event has counted, scaled for multiplexing.";
            family(
                out,
                (&["pmu_event", suffix, "_total"].concat(), Counter, help),
                self.totals(unit),
            )?;
            let help = "An event whose value is a state, not a count.";
            let levels = self.gauges(|table| &table.levels, unit);
            family(out, (&["pmu_level", suffix].concat(), Gauge, help), levels)?;
            let help = "A metric over the last whole window.";
            let metrics = self.gauges(|table| &table.metrics, unit);
            family(out, (&["pmu_metric", suffix].concat(), Gauge, help), metrics)?;
        }
        let help = "For how long an event could have counted, summed over its counters.";
        let enabled = self.seconds(|amounts| amounts.enabled);
        family(out, ("pmu_event_enabled_seconds_total", Counter, help), enabled)?;
        let help = "For how long an event was on its counters, summed over them.";
        let running = self.seconds(|amounts| amounts.running);
        family(out, ("pmu_event_running_seconds_total", Counter, help), running)
    }
}
