//! A name as a user gives it, which may be a shell pattern.

pub(super) struct Pattern<'p> {
    text: &'p str,
    glob: Option<glob::Pattern>,
}

impl<'p> Pattern<'p> {
    pub(super) fn new(text: &'p str) -> Self {
        Self {
            text,
            glob: text.contains(['*', '?', '[']).then(|| glob::Pattern::new(text).ok()).flatten(),
        }
    }

    /// Whether it is `name` itself, as `operator*` may be.
    pub(super) fn is(&self, name: &str) -> bool {
        self.text == name
    }

    pub(super) fn covers(&self, name: &str) -> bool {
        self.glob.as_ref().is_some_and(|glob| glob.matches(name))
    }

    /// Whether it is `name` without the path before that, or the arguments of a template after it.
    pub(super) fn abbreviates(&self, name: &str) -> bool {
        name.match_indices(self.text).any(|(start, text)| {
            let (before, after) = (&name[..start], &name[start + text.len()..]);
            let is_outside_brackets = before.matches('<').count() == before.matches('>').count();
            let only_arguments = after.trim_start_matches("::").starts_with('<')
                && after.ends_with('>')
                && !after.contains(">::");
            (before.is_empty() || before.ends_with("::"))
                && is_outside_brackets
                && (after.is_empty() || only_arguments)
        })
    }

    /// A word that the symbol of any function of this name has, however it is mangled.
    pub(super) fn word(&self) -> &'p str {
        let last = self
            .text
            .split(['<', '('])
            .next()
            .and_then(|name| name.rsplit("::").next())
            .unwrap_or_default();
        let is_plain = last.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if is_plain
            && self.glob.is_none()
            && !last.starts_with("operator")
            && !self.text.starts_with("std::")
        {
            last
        } else {
            ""
        }
    }
}

#[test]
fn a_name_may_leave_out_its_path_and_its_arguments() {
    let parse = Pattern::new("parse");
    assert!(
        ["demo::parse", "parse<int>", "<T as a::B>::parse", "a::parse::<u8>"]
            .iter()
            .all(|name| parse.abbreviates(name))
    );
    assert!(
        !["reparse", "parse::inner", "f<a::parse>", "parse<int>::inner<int>"]
            .iter()
            .any(|name| parse.abbreviates(name))
    );
}
