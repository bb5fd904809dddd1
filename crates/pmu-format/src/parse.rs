//! The entries to the three parsers.
//!
//! lalrpop generates them from the `.lalrpop` files, which build the types of the other modules.

use crate::event_grammar::{SelectorsParser, TermsParser};
use crate::format_grammar::FormatParser;
use crate::lexer::{EventToken, FormatToken, tokens};
use crate::{Format, ParseError, Selector, Term};

/// Parses a list of events and groups.
///
/// ```
/// use pmu_format::{Modifier, Selector, parse_selectors};
///
/// let list = parse_selectors("cs,{cycles,cpu/event=0xc0,inv/}:u")?;
/// let Selector::Group { members, modifiers } = &list[1] else { unreachable!() };
/// assert_eq!(members[1].text, "cpu/event=0xc0,inv/");
/// assert!(modifiers.has(Modifier::User));
/// # Ok::<(), pmu_format::ParseError>(())
/// ```
///
/// # Errors
///
/// If the text breaks the syntax. Names are not looked up, so an unknown one is no error.
pub fn parse_selectors(text: &str) -> Result<Vec<Selector<'_>>, ParseError> {
    SelectorsParser::new()
        .parse(text, tokens::<EventToken>(text))
        .map_err(|error| ParseError::from_parser(error, text))
}

/// Parses a term list, such as the content of a file in a PMU's `events` folder.
///
/// ```
/// use pmu_format::{Value, parse_terms};
///
/// let terms = parse_terms("event=0xcd,core=?,inv\n")?;
/// let values: Vec<_> = terms.iter().map(|term| term.value).collect();
/// assert_eq!(values, [Some(Value::Number(0xcd)), Some(Value::Parameter), None]);
/// # Ok::<(), pmu_format::ParseError>(())
/// ```
///
/// # Errors
///
/// If the text breaks the syntax, or a number does not fit in 64 bits.
pub fn parse_terms(text: &str) -> Result<Vec<Term<'_>>, ParseError> {
    TermsParser::new()
        .parse(text, tokens::<EventToken>(text))
        .map_err(|error| ParseError::from_parser(error, text))
}

impl Format {
    /// Parses the content of a file in a PMU's `format` folder.
    ///
    /// # Errors
    ///
    /// If the text is not a config word, a colon and ranges of bits from 0 to 63.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        FormatParser::new()
            .parse(tokens::<FormatToken>(text))
            .map_err(|error| ParseError::from_parser(error, text))
    }
}
