//! Converts the `changes` of a file-change event, which is an object keyed by absolute path.

use harness_core::PatchHeader;
use harness_core::text::LazyValue;

use crate::emitter::RecordedChanges;

const NO_FILE_PATH: &str = "/dev/null";
const HUNK_MARKER: &str = "@@";

struct FileChange<'a> {
    header: PatchHeader,
    path: &'a str,
    move_path: Option<&'a str>,
    /// The content of an added or deleted file, or the hunks of an updated one.
    text: &'a str,
}

impl<'a> FileChange<'a> {
    fn from_entry(path: &'a str, change: &'a LazyValue<'_>) -> Self {
        let (header, text_key) = match change["type"].get_text() {
            "add" => (PatchHeader::AddFile, "content"),
            "delete" => (PatchHeader::DeleteFile, "content"),
            _ => (PatchHeader::UpdateFile, "unified_diff"),
        };
        Self {
            header,
            path,
            move_path: change["move_path"].as_str(),
            text: change[text_key].get_text(),
        }
    }

    /// Returns the lines of the unified diff that follow its file header.
    fn list_hunk_lines(&self) -> Vec<String> {
        let lines = self.text.lines();
        let line_count = lines.clone().count();
        let (range_line, sign) = match self.header {
            PatchHeader::AddFile => (format!("@@ -0,0 +1,{line_count} @@"), '+'),
            PatchHeader::DeleteFile => (format!("@@ -1,{line_count} +0,0 @@"), '-'),
            PatchHeader::UpdateFile | PatchHeader::MoveTo => {
                return lines
                    .skip_while(|line| !line.starts_with(HUNK_MARKER))
                    .filter(|line| line.starts_with(['@', ' ', '+', '-']))
                    .map(String::from)
                    .collect();
            }
        };
        let mut hunk_lines = vec![range_line];
        hunk_lines.extend(lines.map(|line| format!("{sign}{line}")));
        hunk_lines
    }
}

fn iter_changes<'a>(changes: &'a LazyValue<'_>) -> impl Iterator<Item = FileChange<'a>> {
    let entries = changes.iter_members();
    entries.map(|(path, change)| FileChange::from_entry(path, change))
}

/// Returns the paths and the unified diff of `changes`. A move changes two paths.
pub fn parse_changes(changes: &LazyValue<'_>) -> RecordedChanges {
    let mut paths = Vec::new();
    let mut lines = Vec::new();
    for change in iter_changes(changes) {
        paths.push(change.path.to_owned());
        paths.extend(change.move_path.map(String::from));
        let (old_path, new_path) = match change.header {
            PatchHeader::AddFile => (NO_FILE_PATH, change.path),
            PatchHeader::DeleteFile => (change.path, NO_FILE_PATH),
            _ => (change.path, change.move_path.unwrap_or(change.path)),
        };
        lines.push(format!("--- {old_path}"));
        lines.push(format!("+++ {new_path}"));
        lines.extend(change.list_hunk_lines());
    }
    let diff = (!lines.is_empty()).then(|| lines.join("\n") + "\n");
    RecordedChanges { paths, diff }
}

/// Returns the input of an `apply_patch` call that makes `changes`.
pub fn format_patch(changes: &LazyValue<'_>) -> String {
    let mut lines = vec![PatchHeader::BEGIN_MARKER.to_owned()];
    for change in iter_changes(changes) {
        lines.push(format!("{} {}", change.header.get_prefix(), change.path));
        if let Some(move_path) = change.move_path {
            lines.push(format!("{} {move_path}", PatchHeader::MoveTo.get_prefix()));
        }
        if change.header == PatchHeader::DeleteFile {
            continue;
        }
        for line in change.list_hunk_lines() {
            if !line.starts_with(HUNK_MARKER) {
                lines.push(line);
            } else if change.header == PatchHeader::UpdateFile {
                // The hunks of this format have no line numbers.
                lines.push(HUNK_MARKER.to_owned());
            }
        }
    }
    lines.push(PatchHeader::END_MARKER.to_owned());
    lines.join("\n")
}
