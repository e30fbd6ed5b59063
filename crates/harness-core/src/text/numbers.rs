//! Formats counts and sizes for display.

use std::fmt::Display;

/// Formats `count` with `noun`, which gets an `s` unless the count is 1: `1 file`, `2 files`.
pub fn format_count<N: Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let suffix = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

/// Formats a size in decimal units: `812 B`, `14.2 kB`.
pub fn format_byte_size(byte_count: u64) -> String {
    abbreviate_number(byte_count, [" B", " kB", " MB", " GB"])
}

/// Formats a count with an SI suffix: `812`, `14.2k`.
pub fn format_compact_number(count: u64) -> String {
    abbreviate_number(count, ["", "k", "M", "G"])
}

/// `units` has the suffix for each power of 1000.
fn abbreviate_number(number: u64, units: [&str; 4]) -> String {
    if number < 1000 {
        return format!("{number}{}", units[0]);
    }
    let power = number.ilog(1000).min(3);
    let scaled_number = number as f64 / 1000_u64.pow(power) as f64;
    format!("{scaled_number:.1}{}", units[power as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_of_one_is_singular() {
        let counts = [0_u64, 1, 2].map(|count| format_count(count, "file"));
        assert_eq!(counts, ["0 files", "1 file", "2 files"]);
    }

    #[test]
    fn unit_changes_at_powers_of_1000() {
        let sizes = [0, 999, 1000, 14_200_000].map(format_byte_size);
        assert_eq!(sizes, ["0 B", "999 B", "1.0 kB", "14.2 MB"]);
    }

    #[test]
    fn largest_unit_has_no_upper_bound() {
        assert_eq!(format_compact_number(2_000_000_000_000), "2000.0G");
    }
}
