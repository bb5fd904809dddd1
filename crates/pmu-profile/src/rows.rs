//! From the sampled instructions to rows: looking their sources up, and summing by what was asked for.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::sampling::objects::{ObjectId, Problem};
use crate::sampling::{Channel, Spot, Tally, Weight};
use crate::symbols::root::Root;
use crate::symbols::{Detail, Source};
use crate::{By, Location, Options, SourceLine, parallel};

const MOST_LINES: usize = 10;
/// No more than this is read of a file of source, or shown of one of its lines.
const LARGEST_SOURCE: u64 = 64 << 20;
const LONGEST_LINE: usize = 160;

/// The samples of one row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sums {
    pub(crate) location: Location,
    /// By channel.
    pub(crate) weights: Vec<Weight>,
    /// By line, if those are wanted.
    lines: FxHashMap<(Arc<str>, u32, Channel), Weight>,
    root: Root,
}

/// By problem, the names of the objects that have it, and the samples that it concerns.
pub(crate) type Problems = BTreeMap<Problem, BTreeMap<String, u64>>;

impl Sums {
    pub(crate) fn new(location: Location, channels: usize) -> Self {
        Self { location, weights: vec![Weight::default(); channels], ..Self::default() }
    }

    /// Its lines with the most samples of `channels`.
    pub(crate) fn hottest_lines(&self, channels: &[usize]) -> Vec<SourceLine> {
        let mut lines = BTreeMap::<_, Weight>::new();
        for ((file, line, _), weight) in
            self.lines.iter().filter(|((.., channel), _)| channels.contains(&(*channel as usize)))
        {
            lines.entry((file, *line)).or_default().add(*weight);
        }
        let mut lines = Vec::from_iter(lines);
        lines.sort_by(|(_, a), (_, b)| b.sum.total_cmp(&a.sum));
        lines.truncate(MOST_LINES);
        lines.sort_by_key(|&(place, _)| place);
        let whole: f64 = channels.iter().map(|&channel| self.weights[channel].sum).sum();
        let line = |((file, line), weight): ((&Arc<str>, u32), Weight)| SourceLine {
            file: file.clone(),
            line,
            text: self.root.and_own().find_map(|root| text_of(&root, file, line)),
            samples: weight.samples,
            share: weight.sum / whole,
        };
        lines.into_iter().map(line).collect()
    }
}

/// A program can name any file as its source, so only one that everybody may read is shown.
fn text_of(root: &Root, file: &str, line: u32) -> Option<String> {
    let file = root.open(file.as_ref()).ok().filter(|file| {
        file.metadata().is_ok_and(|file| file.mode() & 0o004 != 0 && file.len() > 0)
    })?;
    let bytes = BufReader::new(file.take(LARGEST_SOURCE))
        .split(b'\n')
        .nth((line as usize).checked_sub(1)?)?
        .ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .trim()
            .replace('\t', " ")
            .chars()
            .take(LONGEST_LINE)
            .collect(),
    )
}

/// Whether a function of the kernel only waits. An idle CPU also handles interrupts, which keep their names.
fn waits(function: &str) -> bool {
    ["idle", "halt", "mwait", "cpu_startup_entry"].iter().any(|word| function.contains(word))
}

struct Grouping<'t> {
    tally: &'t Tally,
    options: &'t Options,
    channels: usize,
    positions: FxHashMap<Location, usize>,
    rows: Vec<Sums>,
    problems: Problems,
}

/// The weights of one spot.
type Hits<'w> = &'w [(&'w (Spot, Channel), &'w Weight)];

impl Grouping<'_> {
    fn add(&mut self, location: Location, hits: Hits<'_>) -> &mut Sums {
        let position = *self.positions.entry(location).or_insert_with_key(|location| {
            self.rows.push(Sums::new(location.clone(), self.channels));
            self.rows.len() - 1
        });
        let row = &mut self.rows[position];
        hits.iter().for_each(|((_, channel), weight)| row.weights[*channel as usize].add(**weight));
        row
    }

    fn add_object(
        &mut self,
        id: ObjectId,
        spots: &[Hits<'_>],
        sources: Result<Vec<Source>, Problem>,
    ) {
        let (object, by) = (self.tally.objects.get(id), self.options.by);
        let whole = Location {
            object: Some(object.name.as_str().into()),
            path: object.path.clone().filter(|_| object.is_file()).map(Arc::new),
            ..Location::default()
        };
        let mut unnamed = BTreeMap::<Problem, u64>::new();
        let unknown = Source::default();
        for (position, hits) in spots.iter().enumerate() {
            let source =
                sources.as_ref().ok().and_then(|all| all.get(position)).unwrap_or(&unknown);
            let problem = match &sources {
                _ if by == By::Object => None,
                Err(problem) => Some(problem.clone()),
                Ok(_) if !object.is_file() => None,
                Ok(_) if source.function.is_none() => Some(Problem::Stripped),
                Ok(_) => (by != By::Function && source.line.is_none()).then_some(Problem::NoLines),
            };
            if let Some(problem) = problem {
                *unnamed.entry(problem).or_default() +=
                    hits.iter().map(|(_, weight)| weight.samples).sum::<u64>();
            }
            let line = source.line.as_ref().filter(|_| matches!(by, By::Line | By::File));
            let location =
                match id == ObjectId::IDLE && source.function.as_deref().is_none_or(waits) {
                    true => Location::other("[idle]"),
                    false => Location {
                        function: source
                            .function
                            .clone()
                            .filter(|_| matches!(by, By::Function | By::Line)),
                        file: line.map(|(file, _)| file.clone()),
                        line: line.map(|(_, line)| *line).filter(|_| by == By::Line),
                        object: source.module.clone().or(whole.object.clone()),
                        ..whole.clone()
                    },
                };
            let wants_lines = by == By::Function && self.options.with_lines > 0;
            let row = self.add(location, hits);
            if let Some((file, line)) = source.line.as_ref().filter(|_| wants_lines) {
                row.root = object.root.clone();
                for ((_, channel), weight) in *hits {
                    row.lines.entry((file.clone(), *line, *channel)).or_default().add(**weight);
                }
            }
        }
        for (problem, samples) in unnamed {
            *self.problems.entry(problem).or_default().entry(object.name.clone()).or_default() +=
                samples;
        }
    }
}

/// The rows of `tally`, in no order, and what kept code from being named.
pub(crate) fn group(tally: &Tally, options: &Options, channels: usize) -> (Vec<Sums>, Problems) {
    let mut weights: Vec<_> = tally.weights.iter().collect();
    weights.sort_unstable_by_key(|&(key, _)| *key);
    let mut grouping = Grouping {
        tally,
        options,
        channels,
        positions: FxHashMap::default(),
        rows: Vec::new(),
        problems: Problems::new(),
    };
    let mut objects = BTreeMap::<ObjectId, (Vec<u64>, Vec<Hits<'_>>)>::new();
    for hits in weights.chunk_by(|a, b| a.0.0 == b.0.0) {
        match hits[0].0.0 {
            Spot::Thread(position) => {
                let thread = Some(tally.threads.labels[position].as_str().into());
                grouping.add(Location { thread, ..Location::default() }, hits);
            }
            Spot::Code(object, place) => {
                let (places, spots) = objects.entry(object).or_default();
                places.push(place);
                spots.push(hits);
            }
        }
    }
    let by = options.by;
    let detail = Detail {
        inlines: options.inlines && matches!(by, By::Function | By::Line),
        lines: matches!(by, By::Line | By::File) || options.with_lines > 0,
    };
    let objects = Vec::from_iter(objects);
    let sources = parallel::map(&objects, |(id, (places, _))| match by {
        By::Object if tally.objects.get(*id).is_file() => Ok(Vec::new()),
        _ => tally.objects.locate(*id, places, detail),
    });
    for ((id, (_, spots)), sources) in objects.iter().zip(sources) {
        grouping.add_object(*id, spots, sources);
    }
    (grouping.rows, grouping.problems)
}
