//! Describes a [`ChangeSet`]: as a diff for the user, and as a result for the model.

use std::borrow::Cow;
use std::io::{self, Write};

use harness_core::FileVersion;
use harness_core::text::TruncatedText;
use itertools::Itertools;

use super::file_change::{ChangeSet, FileChange};
use crate::files::diff::LineDiff;
use crate::files::encoding::decode_content;
use crate::files::syntax::find_introduced_error;
use crate::files::version_tracker::compute_digest;
use crate::tool::ToolOutput;

const MAX_LOGGED_DIFF_BYTES: usize = 40_000;
const ABSENT_FILE_NAME: &str = "/dev/null";

/// The change of one file, where a move is one change.
struct FileDiff<'a> {
    change: &'a FileChange,
    /// Relative to the working directory, or `None` if the file is created.
    old_path: Option<String>,
    /// Relative to the working directory, or `None` if the file is deleted.
    new_path: Option<String>,
    old_text: Cow<'a, str>,
    new_text: Cow<'a, str>,
    /// `None` if a binary file is deleted.
    line_diff: Option<LineDiff>,
}

impl FileDiff<'_> {
    fn format_summary(&self) -> String {
        let action = match (&self.old_path, &self.new_path) {
            (Some(old_path), Some(new_path)) if old_path != new_path => {
                format!("Moved {old_path} to {new_path}")
            }
            (Some(_), Some(path)) => format!("Updated {path}"),
            (None, Some(path)) => format!("Created {path}"),
            (path, None) => return format!("Deleted {}", path.as_deref().unwrap_or_default()),
        };
        let added_count = self
            .line_diff
            .as_ref()
            .map_or(0, LineDiff::count_added_lines);
        let removed_count = self
            .line_diff
            .as_ref()
            .map_or(0, LineDiff::count_removed_lines);
        format!("{action} (+{added_count} -{removed_count})")
    }
}

/// Returns the masked unified diff of all files.
pub fn compute_diff(change_set: &ChangeSet<'_>) -> String {
    let mut diff = String::new();
    write_diffs(&list_file_diffs(change_set), change_set, &mut |text| {
        diff.push_str(text)
    });
    diff
}

/// Writes the text of the result to `output`, and returns the rest of it.
pub fn write_report(change_set: &ChangeSet<'_>, output: &mut dyn Write) -> io::Result<ToolOutput> {
    let project = change_set.context.project;
    let diffs = list_file_diffs(change_set);
    let mut lines = Vec::new();
    for diff in &diffs {
        lines.push(diff.format_summary());
        let notes = diff.change.notes.iter().unique();
        lines.extend(notes.map(|note| format!("[{note}]")));
        if diff.new_text != diff.old_text
            && let Some(error) =
                find_introduced_error(&diff.change.path, &diff.old_text, &diff.new_text, project)
        {
            lines.push(format!("[this change introduced a {error}]"));
        }
    }
    write!(output, "{}", lines.join("\n"))?;
    let files = change_set.changes.iter().map(|change| FileVersion {
        path: project.format_root_relative_path(&change.path),
        digest: change.get_new_content().map(compute_digest),
        is_unread: change.is_unread,
    });
    let mut diff = TruncatedText::new(MAX_LOGGED_DIFF_BYTES);
    write_diffs(&diffs, change_set, &mut |text| diff.push_text(text));
    Ok(ToolOutput {
        files: files.collect(),
        diff: Some(diff.into_text()),
        ..ToolOutput::default()
    })
}

fn list_file_diffs<'a>(change_set: &'a ChangeSet<'_>) -> Vec<FileDiff<'a>> {
    let changes = &change_set.changes;
    // If the source is added again or the destination existed, each path is reported separately.
    let find_move_source = |change: &FileChange| {
        let index = change.source_index?;
        (change.get_old_content().is_none() && changes[index].get_new_content().is_none())
            .then_some(index)
    };
    let source_indexes: Vec<_> = changes.iter().filter_map(find_move_source).collect();
    let mut diffs = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        let source = find_move_source(change).map_or(change, |index| &changes[index]);
        let has_content = source.get_old_content().is_some() || change.get_new_content().is_some();
        if has_content && !source_indexes.contains(&index) {
            diffs.push(create_file_diff(source, change, change_set));
        }
    }
    diffs
}

fn create_file_diff<'a>(
    source: &'a FileChange,
    change: &'a FileChange,
    change_set: &ChangeSet<'_>,
) -> FileDiff<'a> {
    let context = change_set.context;
    let old_content = source.get_old_content();
    let new_content = change.get_new_content();
    let old_text = decode_content(old_content.unwrap_or_default()).text;
    let new_text = decode_content(new_content.unwrap_or_default()).text;
    let deletes_binary_file = new_content.is_none() && old_text.contains('\0');
    let line_diff = (!deletes_binary_file).then(|| LineDiff::new(&old_text, &new_text));
    FileDiff {
        change,
        old_path: old_content.map(|_| context.project.format_cwd_relative_path(&source.path)),
        new_path: new_content.map(|_| context.project.format_cwd_relative_path(&change.path)),
        old_text,
        new_text,
        line_diff,
    }
}

fn write_diffs(diffs: &[FileDiff<'_>], change_set: &ChangeSet<'_>, output: &mut dyn FnMut(&str)) {
    for diff in diffs {
        if change_set.has_diff_headers {
            let old_name = diff.old_path.as_deref().unwrap_or(ABSENT_FILE_NAME);
            let new_name = diff.new_path.as_deref().unwrap_or(ABSENT_FILE_NAME);
            output(&format!("--- {old_name}\n+++ {new_name}\n"));
        }
        if let Some(line_diff) = &diff.line_diff {
            let masker = change_set.context.masker;
            line_diff.write_hunks(&diff.old_text, &diff.new_text, masker, output);
        }
    }
}
