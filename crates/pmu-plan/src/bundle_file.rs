//! Bundles that users write, in TOML.
//!
//! The syntax of every event and formula is checked when the file is read, so that a mistake is
//! reported with the file's name. Whether the events exist is found out when a bundle is planned.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::Error;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    #[serde(default)]
    bundles: BTreeMap<String, Bundle>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bundle {
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) events: Vec<String>,
    #[serde(default)]
    pub(crate) metrics: Vec<Metric>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Metric {
    pub(crate) name: String,
    pub(crate) formula: String,
    pub(crate) threshold: Option<String>,
    pub(crate) unit: Option<String>,
    pub(crate) scale: Option<f64>,
}

/// A user's own bundles.
///
/// ```
/// let bundles = pmu_plan::UserBundles::parse(r#"
///     [bundles.paging]
///     description = "How often a fault needs the disk"
///     events = ["minor-faults"]
///
///     [[bundles.paging.metrics]]
///     name = "major_share"
///     formula = 'major\-faults / page\-faults'
///     scale = 100
///     unit = "%"
/// "#, "example.toml".as_ref())?;
/// assert!(bundles.names().eq(["paging"]));
/// # Ok::<(), pmu_plan::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct UserBundles(BTreeMap<String, Bundle>);

impl UserBundles {
    pub(crate) fn none() -> &'static Self {
        static NONE: UserBundles = UserBundles(BTreeMap::new());
        &NONE
    }

    /// `pmu-cli/bundles.toml` under `$XDG_CONFIG_HOME`, or else under `~/.config`.
    pub fn default_path() -> Option<PathBuf> {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let config = folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")))?;
        Some(config.join("pmu-cli/bundles.toml"))
    }

    /// Reads a file of at most 1 MiB.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is too large, and as for [`parse`](Self::parse).
    pub fn read(path: &Path) -> Result<Self, Error> {
        let failed = |cause: String| Error::BundleFile { path: path.to_owned(), cause };
        let mut text = String::new();
        let size = fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
        if size.map_err(|error| failed(error.to_string()))? as u64 > MAX_BYTES {
            return Err(failed("the file is larger than 1 MiB".to_owned()));
        }
        Self::parse(&text, path)
    }

    /// Parses the text of a file. `path` is only for errors.
    ///
    /// # Errors
    ///
    /// If the text is not a bundle file of this version, a name is repeated, or an event or formula
    /// breaks its syntax.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let failed = |cause: String| Error::BundleFile { path: path.to_owned(), cause };
        let file: File = toml::from_str(text)
            .map_err(|error| failed(error.to_string().trim_end().to_owned()))?;
        if let Some(version) = file.version.filter(|&version| version != VERSION) {
            return Err(failed(format!(
                "it has version {version}, and this release reads version {VERSION}"
            )));
        }
        let mut bundles = BTreeMap::new();
        for (name, bundle) in file.bundles {
            let bundle =
                bundle.checked().map_err(|cause| failed(format!("bundle '{name}': {cause}")))?;
            if bundles.insert(name.to_lowercase(), bundle).is_some() {
                return Err(failed(format!(
                    "two bundles are called '{name}', apart from letter case"
                )));
            }
        }
        Ok(Self(bundles))
    }

    /// The bundles' names, in lower case and sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// A bundle, with its name as it is listed.
    pub(crate) fn get(&self, name: &str) -> Option<(&String, &Bundle)> {
        self.0.get_key_value(&name.to_lowercase())
    }

    /// What the user says that a bundle shows.
    pub fn description(&self, name: &str) -> Option<&str> {
        self.get(name).map(|(_, bundle)| bundle.description.as_str())
    }

    /// A bundle's events, in perf's syntax.
    pub fn events(&self, name: &str) -> &[String] {
        self.get(name).map_or(&[], |(_, bundle)| &bundle.events)
    }
}

impl Bundle {
    fn checked(self) -> Result<Self, String> {
        if self.events.is_empty() && self.metrics.is_empty() {
            return Err("it has neither events nor metrics".to_owned());
        }
        for event in &self.events {
            pmu_format::parse_selectors(event)
                .map_err(|error| format!("{error}\n{}", error.span.underline(event)))?;
        }
        let mut names = rustc_hash::FxHashSet::default();
        for Metric { name, formula, threshold, scale, .. } in &self.metrics {
            if name.is_empty() || !names.insert(name) {
                return Err(format!("each metric needs a name of its own, and '{name}' is not"));
            }
            if scale.is_some_and(|scale| !scale.is_finite()) {
                return Err(format!("metric '{name}': the scale is not a number"));
            }
            for text in std::iter::once(formula).chain(threshold) {
                let place = |span| pmu_format::Span::from(span).underline(text);
                pmu_expr::parse(text).map_err(|error| {
                    format!("metric '{name}': {error}\n{}", place(error.span.clone()))
                })?;
            }
        }
        Ok(self)
    }
}
