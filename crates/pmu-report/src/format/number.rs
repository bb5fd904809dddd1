//! Writing numbers quickly, and as a locale spells them.
//!
//! An interval may print thousands of numbers, so these append to a buffer and allocate nothing.

use std::fmt::Write;

/// How the text layout spells numbers. CSV and JSON never follow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numerals {
    /// What goes between groups of digits.
    pub thousands: String,
    /// The sizes of the groups from the right, as `localeconv` gives them. The last is repeated.
    pub grouping: Vec<u8>,
    /// The decimal mark.
    pub decimal: String,
}

impl Default for Numerals {
    fn default() -> Self {
        Self { thousands: String::new(), grouping: vec![3], decimal: ".".to_owned() }
    }
}

impl Numerals {
    /// Appends `value` with this many decimals.
    pub fn push(&self, out: &mut String, value: f64, decimals: usize) {
        let start = out.len();
        push_fixed(out, value, decimals);
        let point = if decimals == 0 { out.len() } else { out.len() - decimals - 1 };
        if decimals > 0 && self.decimal != "." {
            out.replace_range(point..=point, &self.decimal);
        }
        let first_digit = start + usize::from(out[start..].starts_with('-'));
        let sizes = self.grouping.iter().chain(self.grouping.last().into_iter().cycle());
        let mut at = point;
        for size in sizes.map(|&size| usize::from(size)) {
            if size == 0 || at <= first_digit + size {
                break;
            }
            at -= size;
            out.insert_str(at, &self.thousands);
        }
    }
}

pub(crate) fn push_integer(out: &mut String, value: u64) {
    out.push_str(itoa::Buffer::new().format(value));
}

/// Appends what `{:.decimals$}` gives. Most values are whole, and those take a tenth of the time.
pub(crate) fn push_fixed(out: &mut String, value: f64, decimals: usize) {
    if value as u64 as f64 == value && value < 1e19 {
        push_integer(out, value as u64);
        if decimals > 0 {
            out.push('.');
            out.extend(std::iter::repeat_n('0', decimals));
        }
    } else {
        // Writing to a string cannot fail.
        let _ = write!(out, "{value:.decimals$}");
    }
}

/// `usual` decimals, or as many as two digits need if the value would otherwise look like zero.
pub fn decimals_to_show(value: f64, usual: usize) -> usize {
    let size = value.abs();
    if size == 0.0 || size >= 0.5 / 10f64.powi(usual as i32) {
        return usual;
    }
    (usual..9).find(|&decimals| size * 10f64.powi(decimals as i32) >= 10.0).unwrap_or(9)
}

#[test]
fn spelling() {
    let german = Numerals { thousands: ".".into(), decimal: ",".into(), grouping: vec![3] };
    let (indian, mut crore) = (
        Numerals { thousands: ",".into(), decimal: ".".into(), grouping: vec![3, 2] },
        String::new(),
    );
    indian.push(&mut crore, 123456789.0, 0);
    assert_eq!(crore, "12,34,56,789");
    let spell = |value, decimals| {
        let mut out = String::from("x");
        german.push(&mut out, value, decimals);
        out
    };
    assert_eq!(
        [spell(1234567.891, 2), spell(-123456.0, 0), spell(999.0, 1), spell(1000.0, 0)],
        ["x1.234.567,89", "x-123.456", "x999,0", "x1.000"]
    );
    assert_eq!([0.0, 0.31, 0.031, -0.00042].map(|value| decimals_to_show(value, 1)), [1, 1, 3, 5]);
}
