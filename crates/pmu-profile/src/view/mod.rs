//! A profile as text, CSV, JSON and HTML.

mod data;
mod html;
mod text;

use pmu_counters::Missing;
use pmu_report::format::{Numerals, decimals_to_show};

pub use self::text::TextStyle;
use crate::{By, Column, Estimate, Location, Profile};

const LONGEST_WHOLE_NAME: usize = 70;

/// A long name without the arguments of its templates, which in C++ can fill a screen.
fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_WHOLE_NAME {
        return name.to_owned();
    }
    let (mut short, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        let follows_name = short
            .ends_with(|last: char| last.is_alphanumeric() || "_)]".contains(last))
            && !short.ends_with("operator");
        match letter {
            '<' if depth > 0 => depth += 1,
            '>' if depth > 0 => depth -= 1,
            '<' if follows_name => {
                short.push_str("<..>");
                depth = 1;
            }
            _ => short.extend((depth == 0).then_some(letter)),
        }
    }
    short
}

/// A value for people. `?` follows one that rests on too few samples, or stands in its place.
fn cell(column: &Column, value: Result<Estimate, Missing>, numerals: &Numerals) -> String {
    let estimate = match value {
        Ok(estimate) => estimate,
        Err(Missing::TooFewSamples) => return "?".to_owned(),
        Err(why) if why.is_quiet() || why == Missing::Undefined => return "-".to_owned(),
        Err(why) => return why.marker().to_owned(),
    };
    let decimals = match estimate.value {
        _ if column.is_count() => {
            if column.unit.is_empty() {
                0
            } else {
                2
            }
        }
        _ if column.unit.starts_with('%') => 1,
        value => decimals_to_show(value, if value.abs() >= 100.0 { 1 } else { 2 }).min(4),
    };
    let mut text = String::new();
    numerals.push(&mut text, estimate.value, decimals);
    text.extend(column.is_rough(&estimate).then_some('?'));
    text
}

impl Profile {
    /// The columns that people are shown, with their positions.
    fn asked_columns(&self) -> impl Iterator<Item = (usize, &Column)> + Clone {
        self.columns.iter().enumerate().filter(|(_, column)| column.is_asked)
    }

    /// The headings of the columns that say what a row is. The last is its label.
    fn headings(&self) -> Vec<&'static str> {
        let context: &[_] = match self.by {
            By::Function | By::File => &["object"],
            By::Line => &["object", "function"],
            By::Object | By::Thread => &[],
        };
        [context, &[self.by.name()]].concat()
    }

    /// What stands under those.
    fn names(&self, location: &Location) -> Vec<String> {
        let context = [
            location.object.as_deref().unwrap_or_default().to_owned(),
            location.label(By::Function),
        ];
        let context = context
            .into_iter()
            .map(|name| if location.other.is_some() { String::new() } else { name });
        context.take(self.headings().len() - 1).chain([location.label(self.by)]).collect()
    }
}

#[test]
fn only_a_long_name_loses_its_templates_arguments() {
    let long = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::operator<<";
    assert_eq!(
        [long, "twin<int>"].map(shortened),
        ["std::basic_string<..>::operator<<", "twin<int>"]
    );
}
