//! Formats the cells and rows of the result tables.

use std::fmt::Display;

use itertools::Itertools;

pub fn format_row(title: &str, cells: impl IntoIterator<Item = impl Display>) -> String {
    format!("| {title} | {} |", cells.into_iter().join(" | "))
}

/// Formats `number` with one decimal if it is below 20, and otherwise with none.
pub fn format_rounded(number: f64) -> String {
    let precision = if number < 20.0 { 1 } else { 0 };
    format!("{number:.precision$}")
}

/// Formats `ratio` with three decimals if it is below 0.1, and otherwise with two.
pub fn format_ratio(ratio: f64) -> String {
    let precision = if ratio < 0.1 { 3 } else { 2 };
    format!("{ratio:.precision$}")
}

/// Formats `max_ratio` and whether `ratio` meets it, or nothing if there is no goal.
pub fn format_goal(ratio: f64, max_ratio: Option<f64>) -> String {
    match max_ratio {
        Some(max_ratio) if ratio <= max_ratio => format!("{max_ratio} met"),
        Some(max_ratio) => format!("{max_ratio} **missed**"),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goal_is_inclusive() {
        assert_eq!(format_goal(0.5, Some(0.5)), "0.5 met");
        assert_eq!(format_goal(0.6, Some(0.5)), "0.5 **missed**");
    }
}
