//! Top-down trees as text and JSON, with the words that every layout uses for their conclusions.

mod json;
mod text;
pub(crate) mod words;

/// How trees are shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeView {
    /// Also show the nodes that do not pass their thresholds.
    pub all: bool,
    /// Use ANSI colours.
    pub color: bool,
    /// How the target is named to `pmu-cli topdown` and `pmu-cli profile`, such as `-p 7` or `-- make`,
    /// quoted for a shell.
    pub target: String,
    /// The command that would add the vendor's deeper levels, if there are any to add.
    pub import: Option<String>,
}
