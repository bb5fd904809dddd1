//! What to run and how, and the command line that says so.

use std::num::NonZeroU32;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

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

fn command() -> Command {
    let Options { bundle, repeat, time, .. } = Options::default();
    let option =
        |name: &'static str, value: &'static str| Arg::new(name).long(name).value_name(value);
    let formats =
        PossibleValuesParser::new(["text", "markdown", "json"]).map(|name| match &*name {
            "markdown" => Format::Markdown,
            "json" => Format::Json,
            _ => Format::Text,
        });
    Command::new("pmu-bench").about("Counts each function's work per operation").args([
        option("bundle", "NAME")
            .help(format!("The bundle to count, or the start of its name [default: {bundle}]")),
        option("filter", "TEXT")
            .action(ArgAction::Append)
            .help("Run only functions whose names contain TEXT"),
        Arg::new("FILTER").action(ArgAction::Append).help("The same as --filter"),
        option("repeat", "N")
            .value_parser(value_parser!(NonZeroU32))
            .help(format!("Measure each function N times [default: {repeat}]")),
        option("time", "MS").value_parser(value_parser!(u32)).help(format!(
            "Call it for at least this long each time [default: {}]",
            time.as_millis()
        )),
        option("format", "FORMAT")
            .value_parser(formats)
            .default_value("text")
            .help("How to write the table"),
        // `cargo bench` passes this.
        Arg::new("bench").long("bench").action(ArgAction::SetTrue).hide(true),
    ])
}

fn from_matches(mut matches: ArgMatches) -> (Options, Format) {
    let default = Options::default();
    let filters = ["filter", "FILTER"].map(|name| matches.remove_many(name));
    let milliseconds = matches.remove_one::<u32>("time");
    let options = Options {
        bundle: matches.remove_one("bundle").unwrap_or(default.bundle),
        filters: filters.into_iter().flatten().flatten().collect(),
        repeat: matches.remove_one("repeat").unwrap_or(default.repeat),
        time: milliseconds.map_or(default.time, |time| Duration::from_millis(time.into())),
    };
    (options, matches.remove_one("format").unwrap_or_default())
}

/// Exits after `--help` or a mistake.
pub(crate) fn from_command_line() -> (Options, Format) {
    from_matches(command().get_matches())
}

#[test]
fn command_lines() {
    let parse = |line: &str| command().try_get_matches_from(line.split(' ')).map(from_matches).ok();
    assert_eq!(parse("x --bench"), Some((Options::default(), Format::Text)));
    let (options, format) =
        parse("x --bundle ca --filter a b --repeat 2 --time 7 --format json").unwrap();
    assert_eq!((&*options.bundle, options.repeat.get(), options.time.as_millis()), ("ca", 2, 7));
    assert_eq!((options.filters, format), (vec!["a".to_owned(), "b".to_owned()], Format::Json));
    assert_eq!(parse("x --repeat 0"), None);
}
