//! Keeping users' text as text.

/// A JSON string, with its quotes.
pub(crate) fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A CSV field. The separator can be any string, which rules out the usual CSV writers.
pub(crate) fn csv(text: &str, separator: &str) -> String {
    // A spreadsheet would run a field that starts like a formula.
    let guard = if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    if text.contains(['"', '\n', '\r']) || !separator.is_empty() && text.contains(separator) {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        [guard, text].concat()
    }
}

/// Text that cannot steer a terminal or start another line.
pub(crate) fn terminal(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() { safe.extend(letter.escape_default()) } else { safe.push(letter) }
    }
    safe
}

#[test]
fn awkward_text_stays_one_field() {
    assert_eq!(csv("cpu/a=1,b/", ","), "\"cpu/a=1,b/\"");
    assert_eq!(csv("cpu/a=1,b/", ";"), "cpu/a=1,b/");
    assert_eq!(csv("=\"x\"", ";"), "\"'=\"\"x\"\"\"");
    assert_eq!(json("a\"\n"), r#""a\"\n""#);
    assert_eq!(terminal("a\x1b[2J\n"), r"a\u{1b}[2J\n");
}
