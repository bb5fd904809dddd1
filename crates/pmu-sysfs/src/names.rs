//! How the names of PMUs are numbered and ordered.
//!
//! An uncore PMU often has many instances, such as `uncore_imc_0` to `uncore_imc_7`.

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
