//! Shell patterns, and the shortened forms in which users and event tables name PMUs.

use pmu_sysfs::{Tracefs, family};

/// `text` as a shell pattern, unless it has none of `*?[` or has an unclosed bracket.
pub(crate) fn glob(text: &str) -> Option<glob::Pattern> {
    if !text.contains(['*', '?', '[']) {
        return None;
    }
    // To the glob crate, `**` is about folders.
    let mut letters: Vec<char> = text.chars().collect();
    letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    glob::Pattern::new(&String::from_iter(letters)).ok()
}

/// A shell pattern, or a plain name if it holds none of `*?[`.
#[derive(Clone, Debug)]
pub(crate) struct NamePattern<'a> {
    text: &'a str,
    glob: Option<glob::Pattern>,
}

impl<'a> NamePattern<'a> {
    /// Compiles `text`. Text with an unclosed bracket is a plain name.
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, glob: glob(text) }
    }

    /// Whether the pattern covers all of `name`.
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or(self.text == name, |glob| glob.matches(name))
    }

    /// Whether the pattern selects the PMU called `name`.
    ///
    /// `uncore_` may be left off, and so may the instance number: `imc` selects `uncore_imc_0`, but
    /// not `uncore_imc_free_running_0`. A number that is given is exact, so `imc_1` does not select
    /// `uncore_imc_10`. In the event tables' comma form, `hisi_sccl,ddrc` selects `hisi_sccl3_ddrc1`.
    pub(crate) fn selects_pmu(&self, name: &str) -> bool {
        let short = name.strip_prefix("uncore_").unwrap_or(name);
        if self.glob.is_some() {
            return self.matches(name) || self.matches(short);
        }
        let mut parts = self.text.strip_prefix("uncore_").unwrap_or(self.text).split(',');
        let mut rest = parts.next().and_then(|first| short.strip_prefix(first));
        for part in parts {
            let numbering = |c: char| c.is_ascii_digit() || c == '_';
            rest = rest.and_then(|rest| rest.trim_start_matches(numbering).strip_prefix(part));
        }
        rest.is_some_and(|rest| {
            let continues_number = self.text.ends_with(|c: char| c.is_ascii_digit())
                && rest.starts_with(|c: char| c.is_ascii_hexdigit());
            // All that is left must be an instance's number, which `family` takes off.
            let is_instance = || family(&format!("_{}", rest.replacen('_', "", 1))).is_empty();
            rest.is_empty() || !continues_number && is_instance()
        })
    }
}

/// The tracepoints that two patterns select, as `system:event`, in the folders' order. A plain name
/// is taken on trust: [`Tracefs::id`] says whether it exists.
pub(crate) fn tracepoints_matching(
    tracefs: &Tracefs,
    system: &str,
    event: &str,
) -> Result<Vec<String>, pmu_sysfs::Error> {
    let select = |system: Option<&str>, pattern: &NamePattern<'_>| {
        let is_glob = pattern.glob.is_some();
        let mut names =
            if is_glob { tracefs.names(system)? } else { vec![pattern.text.to_owned()] };
        names.retain(|name| pattern.text == "*" || pattern.matches(name));
        Ok::<_, pmu_sysfs::Error>(names)
    };
    let event = NamePattern::new(event);
    let mut found = Vec::new();
    for system in select(None, &NamePattern::new(system))? {
        found.extend(
            select(Some(&system), &event)?.iter().map(|event| [&system, ":", event].concat()),
        );
    }
    Ok(found)
}

#[test]
fn shortened_names_select_their_own_instances() {
    let selects = |pattern, name| NamePattern::new(pattern).selects_pmu(name);
    assert!(selects("cha_1", "uncore_cha_1") && !selects("cha_1", "uncore_cha_10"));
    assert!(selects("cha_[129]", "uncore_cha_9") && !selects("cha_[129]", "uncore_cha_12"));
    assert!(selects("cha", "uncore_cha_10"));
    let free_running = "uncore_imc_free_running_0";
    assert!(!selects("imc", free_running) && selects("imc*", free_running));
    assert!(selects("hisi_sccl,ddrc", "hisi_sccl3_ddrc1_0"));
    assert!(!selects("cpu", "cpu_core"));
}
