//! The tables of sessions that listings display.

use std::path::Path;

use harness_app::App;
use harness_app::operations::listing::read_session_details;
use harness_core::text::{format_byte_size, truncate_to_line};
use harness_history::{IndexEntry, SessionHeader};
use harness_session::SearchHit;

use super::table::render_table;
use super::text::truncate_to_width;
use super::time::format_age;

const MAX_LABEL_LENGTH: usize = 24;
const MAX_PROMPT_LENGTH: usize = 200;
const MAX_PROJECT_NAME_WIDTH: usize = 16;

/// Renders a header, and a row for each of `hits`. Without a `terminal_width`, each is one line.
pub fn render_session_table(
    app: &App,
    hits: &[SearchHit],
    terminal_width: Option<usize>,
) -> String {
    let has_matches = hits.iter().any(|hit| !hit.matches.is_empty());
    let prompt_title = if has_matches {
        "FIRST MATCH"
    } else {
        "FIRST PROMPT"
    };
    let header = [
        "ID",
        "LABEL",
        "PIN",
        "AGE",
        "TURNS",
        "SIZE",
        "FORK OF",
        prompt_title,
    ];
    render_table(
        header,
        hits.iter().map(|hit| format_cells(app, hit)),
        terminal_width,
    )
}

fn format_cells(app: &App, hit: &SearchHit) -> [String; 8] {
    let summary = &hit.summary;
    let details = read_session_details(app, &summary.session_id);
    let prompt = match hit.matches.first() {
        Some(entry) => &*entry.prompt,
        None => details.first_prompt.as_deref().unwrap_or_default(),
    };
    [
        summary.session_id.get_short_id().to_owned(),
        truncate_to_line(
            summary.label.as_deref().unwrap_or_default(),
            MAX_LABEL_LENGTH,
        ),
        String::from(if summary.pinned { "yes" } else { "" }),
        format_age(summary.timestamps.updated_at_ms),
        summary.message_count.to_string(),
        format_byte_size(details.size_bytes),
        details
            .forked_from
            .as_ref()
            .map_or_default(|id| id.get_short_id().to_owned()),
        truncate_to_line(prompt, MAX_PROMPT_LENGTH),
    ]
}

/// Renders a header, and one line for each of `entries`.
pub fn render_entry_table(entries: &[IndexEntry], terminal_width: Option<usize>) -> String {
    let rows = entries.iter().map(|entry| {
        [
            entry.short_selector.clone(),
            format_age(entry.header.updated_ms),
            format_other_project(entry).unwrap_or_default(),
            format_title(&entry.header),
        ]
    });
    render_table(
        ["SESSION", "AGE", "OTHER PROJECT", "TITLE"],
        rows,
        terminal_width,
    )
}

/// Returns the title of `header`, with a marker if the session exists only as a kept copy.
pub fn format_title(header: &SessionHeader) -> String {
    let marker = if header.is_kept { "(kept) " } else { "" };
    format!("{marker}{}", header.title)
}

/// Returns the name of the project of `entry`, or `None` if that is the current project.
pub fn format_other_project(entry: &IndexEntry) -> Option<String> {
    if entry.is_in_project {
        return None;
    }
    let name = format_project_name(entry.header.cwd.as_deref());
    Some(if name.is_empty() {
        "(unknown)".into()
    } else {
        name
    })
}

/// Returns the last component of a session's `working_directory`, to display as its project.
pub fn format_project_name(working_directory: Option<&str>) -> String {
    working_directory
        .and_then(|directory| Path::new(directory).file_name())
        .map_or_default(|name| truncate_to_width(&name.to_string_lossy(), MAX_PROJECT_NAME_WIDTH))
}
