//! Numbers for people to read at a glance.

/// About four digits of `value`, with k, M, G or T for large ones: `1.234 M`, `0.5120`, `87`.
///
/// ```
/// assert_eq!(pmu_report::format::compact(1_234_567.0), "1.235 M");
/// assert_eq!(pmu_report::format::compact(999_990.0), "1.000 M");
/// assert_eq!(pmu_report::format::compact(-87.0), "-87");
/// ```
pub fn compact(value: f64) -> String {
    let prefixes = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e4, " k")];
    match prefixes.into_iter().find(|(least, _)| value.abs() >= least * 0.99995) {
        Some((_, " k")) => four_digits(value / 1e3) + " k",
        Some((factor, prefix)) => four_digits(value / factor) + prefix,
        None if value.fract() == 0.0 => format!("{}", value + 0.0),
        None => four_digits(value),
    }
}

/// `value` with four significant digits, or all that are before the point.
pub fn four_digits(value: f64) -> String {
    let magnitude = if value == 0.0 { 3.0 } else { (value.abs() * 1.00005).log10().floor() };
    match magnitude {
        -4.0..9.0 => format!("{value:.*}", (3.0 - magnitude).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}

/// A number and its unit without the zeros that end its decimals, as for the label of a tick.
///
/// ```
/// assert_eq!(["20.00 ms", "100", "+0.50%"].map(pmu_report::format::trim_zeros), ["20 ms", "100", "+0.5%"]);
/// ```
pub fn trim_zeros(text: &str) -> String {
    let (digits, unit) = text.split_at(text.find([' ', 'e', '%']).unwrap_or(text.len()));
    match digits.contains('.') {
        true => [digits.trim_end_matches('0').trim_end_matches('.'), unit].concat(),
        false => text.to_owned(),
    }
}

/// `value` with at least three significant digits, so that nothing small looks like 0.
pub fn three_digits(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0.0 } else { (2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) };
    format!("{value:.*}", decimals as usize)
}
