//! Base units, which Prometheus wants values in and names to end in.

/// The unit that a family's name ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A plain number, or one whose unit is in a label.
    None,
    Seconds,
    Bytes,
    Joules,
    Ratio,
    BytesPerSecond,
    Hertz,
    Watts,
    Celsius,
}

const MIB: f64 = (1 << 20) as f64;

impl Unit {
    /// Each unit, and how a family's name spells it.
    pub(crate) const SUFFIXES: [(Self, &str); 9] = [
        (Self::None, ""),
        (Self::Seconds, "_seconds"),
        (Self::Bytes, "_bytes"),
        (Self::Joules, "_joules"),
        (Self::Ratio, "_ratio"),
        (Self::BytesPerSecond, "_bytes_per_second"),
        (Self::Hertz, "_hertz"),
        (Self::Watts, "_watts"),
        (Self::Celsius, "_celsius"),
    ];

    /// The base of a unit as tables and drivers spell it, and how many of the base make one.
    pub(crate) fn base_of(unit: &str) -> (Self, f64) {
        match unit.trim() {
            "s" | "sec" | "seconds" => (Self::Seconds, 1.0),
            "ms" | "msec" => (Self::Seconds, 1e-3),
            "us" | "usec" => (Self::Seconds, 1e-6),
            "ns" | "nsec" => (Self::Seconds, 1e-9),
            "B" | "Bytes" | "bytes" => (Self::Bytes, 1.0),
            "KiB" => (Self::Bytes, 1024.0),
            "MiB" => (Self::Bytes, MIB),
            "J" | "Joules" => (Self::Joules, 1.0),
            "MB/s" => (Self::BytesPerSecond, 1e6),
            "GB/s" => (Self::BytesPerSecond, 1e9),
            "MiB/s" | "MiB/sec" => (Self::BytesPerSecond, MIB),
            "MHz" => (Self::Hertz, 1e6),
            "GHz" => (Self::Hertz, 1e9),
            "W" | "Watts" => (Self::Watts, 1.0),
            "C" => (Self::Celsius, 1.0),
            percent if percent.starts_with('%') || percent.starts_with("percent") => {
                (Self::Ratio, 0.01)
            }
            // Among these are KB and MB, which the tables use for powers of both 2 and 10.
            _ => (Self::None, 1.0),
        }
    }
}

#[test]
fn units_become_base_units() {
    assert_eq!(Unit::base_of("MiB"), (Unit::Bytes, 1_048_576.0));
    assert_eq!(Unit::base_of("percent of slots"), (Unit::Ratio, 0.01));
    assert_eq!(Unit::base_of("KB"), (Unit::None, 1.0));
}
