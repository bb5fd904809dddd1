//! Putting tasks in order of an event or metric, and cutting the list short.

use pmu_plan::{MetricId, Plan, RowId, Visibility};

use crate::{Place, Readings, Remainder};

/// An order of places, largest first, and how many of them to keep.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranking {
    /// On a hybrid CPU a name stands for several rows or metrics. With none, the first event decides.
    rows: Vec<RowId>,
    metrics: Vec<MetricId>,
    most: Option<usize>,
}

/// A plan has no event or metric of some name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{name}' is not counted; there are: {}", known.join(", "))]
pub struct UnknownColumn {
    name: String,
    known: Vec<String>,
}

fn all_rows(plan: &Plan) -> impl Iterator<Item = RowId> + use<> {
    (0..plan.rows().len()).map(RowId)
}

impl Ranking {
    /// By the event or metric called `name`, in any letter case, or else by the first event that has
    /// a value. Beyond the first `most`, places are summed into one for the rest.
    ///
    /// # Errors
    /// If `plan` has nothing of that name.
    pub fn new(
        plan: &Plan,
        name: Option<&str>,
        most: Option<usize>,
    ) -> Result<Self, UnknownColumn> {
        let Some(name) = name.map(str::trim) else { return Ok(Self { most, ..Self::default() }) };
        let is_it = |own: &str| own.eq_ignore_ascii_case(name);
        let is_named = |&row: &RowId| is_it(&plan[row].name) || is_it(&plan[row].spec);
        let first = all_rows(plan)
            .find(is_named)
            .or_else(|| all_rows(plan).find(|&row| plan.first_event(row).is_called(name)));
        let rows = match first {
            Some(first) if is_it(&plan[first].name) && !is_it(&plan[first].spec) => vec![first],
            first => first.map(|first| relatives(plan, first)).unwrap_or_default(),
        };
        let metrics = (0..plan.metrics().len()).map(MetricId);
        let metrics: Vec<_> =
            metrics.filter(|&id| rows.is_empty() && is_it(&plan[id].name)).collect();
        if rows.is_empty() && metrics.is_empty() {
            let shown = plan.rows().iter().filter(|row| row.visibility != Visibility::Hidden);
            let mut known: Vec<_> = shown
                .map(|row| row.spec.to_string())
                .chain(plan.metrics().iter().map(|metric| metric.name.clone()))
                .collect();
            known.sort_unstable();
            known.dedup();
            return Err(UnknownColumn { name: name.to_owned(), known });
        }
        Ok(Self { rows, metrics, most })
    }

    /// The same, but by CPU time if nothing was named and `plan` counts that.
    #[must_use]
    pub fn or_by_time(mut self, plan: &Plan) -> Self {
        if self.rows.is_empty() && self.metrics.is_empty() {
            self.rows.extend(
                all_rows(plan)
                    .find(|&row| plan.first_event(row).attr().is_some_and(|attr| attr.is_clock())),
            );
        }
        self
    }

    /// By place, what it is ranked by, if that has a value there.
    pub fn sizes(&self, readings: &Readings) -> Vec<Option<f64>> {
        let (plan, counts) = (readings.plan(), readings.counts());
        let mut sizes = vec![None; readings.places().len()];
        let of_row = |row: RowId| &counts[readings.positions(row)];
        let is_counted = |&row: &RowId| {
            let of_task =
                |place: usize| readings.places()[place] != Place::Other(Remainder::Machine);
            !readings.table.layout.is_everywhere(row)
                && of_row(row).iter().any(|count| count.value.is_ok() && of_task(count.place))
        };
        let rows = match self.rows.is_empty() && self.metrics.is_empty() {
            true => {
                all_rows(plan).find(is_counted).map(|row| relatives(plan, row)).unwrap_or_default()
            }
            false => self.rows.clone(),
        };
        for count in rows.into_iter().flat_map(of_row) {
            if let Ok(value) = count.value {
                *sizes[count.place].get_or_insert(0.0) += value;
            }
        }
        for metric in readings.metrics().iter().filter(|value| self.metrics.contains(&value.metric))
        {
            if let Ok(value) = metric.value {
                let size = &mut sizes[counts[metric.count].place];
                *size = Some(size.map_or(value, |size| value.max(size)));
            }
        }
        sizes
    }

    /// `readings` with their places in order. Idle time and its like come last, and are never cut.
    pub fn apply(&self, readings: &Readings) -> Readings {
        let (places, sizes) = (readings.places(), self.sizes(readings));
        let rest = Place::Other(Remainder::Rest);
        let (mut order, mut others): (Vec<_>, Vec<_>) =
            (0..places.len()).partition(|&place| !matches!(places[place], Place::Other(_)));
        let size = |place: usize| sizes[place].unwrap_or(f64::NEG_INFINITY);
        order.sort_by(|&a, &b| size(b).total_cmp(&size(a)).then_with(|| places[a].cmp(&places[b])));
        order.truncate(self.most.unwrap_or(usize::MAX));
        others.retain(|&place| places[place] != rest);
        others.sort_by_key(|&place| &places[place]);

        let mut place_of = vec![order.len(); places.len()];
        let mut ranked = Vec::new();
        let has_rest = order.len() + others.len() < places.len();
        for old in order
            .into_iter()
            .map(Some)
            .chain(has_rest.then_some(None))
            .chain(others.into_iter().map(Some))
        {
            old.inspect(|&old| place_of[old] = ranked.len());
            ranked.push(old.map_or(&rest, |old| &places[old]).clone());
        }
        readings.regroup(ranked, |old| Some(place_of[old]))
    }
}

/// The rows that the same typed event became.
fn relatives(plan: &Plan, row: RowId) -> Vec<RowId> {
    all_rows(plan).filter(|&other| plan[other].origin == plan[row].origin).collect()
}
