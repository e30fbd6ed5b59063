//! The colours and text attributes of all output.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use super::text::escape_control_characters;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ERROR: Style = AnsiColor::Red.on_default();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// Escapes the control characters in `text`, and wraps it in the ANSI codes of `style`.
pub fn apply_style(style: Style, text: impl Display) -> String {
    let text = text.to_string();
    format!("{style}{}{style:#}", escape_control_characters(&text))
}

/// Removes all ANSI codes from `text`.
pub fn strip_styles(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}
