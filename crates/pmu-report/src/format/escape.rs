//! Keeping users' text as text.

/// A JSON string, with its quotes.
pub fn json(text: &str) -> String {
    printable_json(serde_json::Value::from(text).to_string())
}

/// Compact JSON with the controls from 0x7f on spelled out. JSON allows them, but a terminal would obey them.
pub fn printable_json(json: String) -> String {
    let escaped = |letter: char| {
        if letter.is_control() { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
    };
    if json.contains(char::is_control) { json.chars().map(escaped).collect() } else { json }
}

/// Text that Markdown shows as it is, in a table too.
pub fn markdown(text: &str) -> String {
    let mut safe = String::new();
    for letter in printable(text).chars() {
        safe.extend(r"\`*_[]<>|&~$#@!".contains(letter).then_some('\\'));
        safe.push(letter);
    }
    safe
}

/// Text that stays text in HTML, in an element or in a quoted attribute.
pub(crate) fn html(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// A CSV field. The separator can be any string, which rules out the usual CSV writers.
pub fn csv(text: &str, separator: &str) -> String {
    let text = &except(text, &['\t', '\n', '\r']);
    // A spreadsheet would run a field that starts like a formula.
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    if text.contains(['"', '\n', '\r']) || !separator.is_empty() && text.contains(separator) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        [guard, text].concat()
    }
}

/// Text that cannot steer a terminal or start another line.
pub fn printable(text: &str) -> String {
    except(text, &[])
}

/// Text of any number of lines that cannot steer a terminal.
pub fn printable_lines(text: &str) -> String {
    except(text, &['\n'])
}

/// Spells out every control character that is not `allowed`.
fn except(text: &str, allowed: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !allowed.contains(&letter) {
            safe.extend(letter.escape_default())
        } else {
            safe.push(letter)
        }
    }
    safe
}

#[test]
fn awkward_text_stays_one_field() {
    assert_eq!(csv("cpu/a=1,b/", ","), "\"cpu/a=1,b/\"");
    assert_eq!(csv("cpu/a=1,b/", ";"), "cpu/a=1,b/");
    assert_eq!(csv("=\"x\"", ";"), "\"'=\"\"x\"\"\"");
    assert_eq!(json("a\"\n"), r#""a\"\n""#);
    assert_eq!(csv("a\x1b[2J", ","), r"a\u{1b}[2J");
    assert_eq!(json("\u{9b}2J"), r#""\u009b2J""#);
    assert_eq!(markdown("a|b\n"), r"a\|b\\n");
    assert_eq!(printable("a\x1b[2J\n"), r"a\u{1b}[2J\n");
}
