//! How the names of PMUs are numbered, ordered and matched.
//!
//! An uncore PMU often has many instances, such as `uncore_imc_0` to `uncore_imc_7`. Users and
//! event tables name the whole family, in several shortened forms. The rules for those are all
//! here.

/// A PMU's name without its instance number: `uncore_imc` for `uncore_imc_3`.
///
/// The number is decimal, or at least three hex digits, so `amd_df` has none.
pub fn family(name: &str) -> &str {
    split_instance(name).0
}

fn split_instance(name: &str) -> (&str, &str) {
    match name.rsplit_once('_') {
        Some((family, digits)) if is_instance(digits) => (family, digits),
        _ => (name, ""),
    }
}

fn is_instance(digits: &str) -> bool {
    let all = |test: fn(&u8) -> bool| digits.as_bytes().iter().all(test);
    !digits.is_empty()
        && (all(u8::is_ascii_digit) || digits.len() > 2 && all(u8::is_ascii_hexdigit))
}

/// Sorts by family, then by instance as a number.
pub(crate) fn sort_key(name: &str) -> (&str, usize, &str) {
    let (family, digits) = split_instance(name);
    (family, digits.len(), digits)
}

/// A shell pattern, or a plain name if it holds none of `*?[`.
#[derive(Clone, Debug)]
pub struct NamePattern<'a> {
    text: &'a str,
    glob: Option<glob::Pattern>,
}

impl<'a> NamePattern<'a> {
    /// Compiles `text`. Text with an unclosed bracket is a plain name.
    pub fn new(text: &'a str) -> Self {
        let glob = text.contains(['*', '?', '[']).then(|| {
            // To the glob crate, `**` is about folders.
            let mut letters: Vec<char> = text.chars().collect();
            letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
            glob::Pattern::new(&String::from_iter(letters)).ok()
        });
        Self { text, glob: glob.flatten() }
    }

    /// Whether the pattern can match more than one name.
    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether the pattern covers all of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.glob.as_ref().map_or(self.text == name, |glob| glob.matches(name))
    }

    /// Whether the pattern selects the PMU called `name`.
    ///
    /// `uncore_` may be left off, and so may the instance number: `imc` selects `uncore_imc_0`, but
    /// not `uncore_imc_free_running_0`. A number that is given is exact, so `imc_1` does not select
    /// `uncore_imc_10`. In the event tables' comma form, `hisi_sccl,ddrc` selects `hisi_sccl3_ddrc1`.
    pub fn selects_pmu(&self, name: &str) -> bool {
        let short = name.strip_prefix("uncore_").unwrap_or(name);
        if self.is_glob() {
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
            rest.is_empty() || !continues_number && is_instance(&rest.replacen('_', "", 1))
        })
    }
}
