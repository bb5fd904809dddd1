//! What to run and how, and the command line that says so.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::Parser;

/// How a [`Table`](crate::Table) is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns.
    #[default]
    Text,
    /// A Markdown table.
    Markdown,
    /// One JSON object.
    Json,
}

/// What [`Suite::run`](crate::Suite::run) measures.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// A bundle's name, or a prefix of only one.
    pub bundle: String,
    /// Only functions whose names contain one of these are run. With none, all are.
    pub filters: Vec<String>,
    /// How many times each function is measured.
    pub repeat: NonZeroU32,
    /// For how long, at least, a function is called in each of those.
    pub time: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bundle: "default".to_owned(),
            filters: Vec::new(),
            repeat: const { NonZeroU32::new(5).unwrap() },
            time: Duration::from_millis(50),
        }
    }
}

/// Counts each function's work per operation
#[derive(Parser)]
#[command(name = "pmu-bench")]
struct Flags {
    /// The bundle to count, or the start of its name
    #[arg(long, value_name = "NAME", default_value_t = Options::default().bundle)]
    bundle: String,
    /// Run only functions whose names contain TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// The same as --filter
    #[arg(value_name = "FILTER")]
    words: Vec<String>,
    /// Measure each function N times
    #[arg(long, value_name = "N", default_value_t = Options::default().repeat)]
    repeat: NonZeroU32,
    /// Call it for at least this long each time
    #[arg(long, value_name = "MS", default_value_t = Options::default().time.as_millis() as u32)]
    time: u32,
    /// How to write the table
    #[arg(long, value_parser = ["text", "markdown", "json"], default_value = "text")]
    format: String,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn from_flags(flags: Flags) -> (Options, Format) {
    let format = match flags.format.as_str() {
        "markdown" => Format::Markdown,
        "json" => Format::Json,
        _ => Format::Text,
    };
    let filters = [flags.filter, flags.words].concat();
    let time = Duration::from_millis(flags.time.into());
    (Options { bundle: flags.bundle, filters, repeat: flags.repeat, time }, format)
}

/// Exits after `--help` or a mistake.
pub(crate) fn from_command_line() -> (Options, Format) {
    from_flags(Flags::parse())
}

#[test]
fn command_lines() {
    let parse = |line: &str| Flags::try_parse_from(line.split(' ')).map(from_flags).ok();
    assert_eq!(parse("x --bench"), Some((Options::default(), Format::Text)));
    let (options, format) =
        parse("x --bundle ca --filter a b --repeat 2 --time 7 --format json").unwrap();
    assert_eq!((&*options.bundle, options.repeat.get(), options.time.as_millis()), ("ca", 2, 7));
    assert_eq!((options.filters, format), (vec!["a".to_owned(), "b".to_owned()], Format::Json));
    assert_eq!(parse("x --repeat 0"), None);
}
