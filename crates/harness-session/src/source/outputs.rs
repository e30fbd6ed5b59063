//! Adds complete tool outputs, from a session's directory, to records with truncated outputs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::{Event, Record};

use crate::bounded_read::BoundedRead;
use crate::handle::SessionHandle;
use crate::layout::names::OUTPUT_FILE_PREFIX;

/// The paths of the outputs that have not been added to a record yet.
#[derive(Default)]
pub struct StoredOutputs {
    paths_by_call_seq: HashMap<u64, PathBuf>,
    /// A path moves here when its `ToolInvoked` record is seen.
    paths_by_call_id: HashMap<String, PathBuf>,
}

impl StoredOutputs {
    /// Finds the outputs of `session` whose content `is_selected` accepts.
    pub fn find_outputs(session: &SessionHandle, is_selected: impl Fn(&[u8]) -> bool) -> Self {
        let mut outputs = Self::default();
        for path in session.list_auxiliary_files().unwrap_or_default() {
            // The comparison excludes the outputs of subagents.
            if let Some(call_seq) = parse_call_seq(&path)
                && path
                    == session
                        .get_storage()
                        .find_stored_path(&session.get_output_path(call_seq))
                && DOCUMENT_LIMIT
                    .read_file(&path)
                    .is_ok_and(|content| is_selected(&content))
            {
                outputs.paths_by_call_seq.insert(call_seq, path);
            }
        }
        outputs
    }

    pub fn is_empty(&self) -> bool {
        self.paths_by_call_seq.is_empty()
    }

    /// Appends the stored output to a tool result. It must be called for every record, in order.
    pub fn restore_output(&mut self, record: &mut Record) {
        match &mut record.event {
            Event::ToolInvoked { call_id, .. } => {
                if let Some(path) = self.paths_by_call_seq.remove(&record.seq) {
                    self.paths_by_call_id.insert(call_id.clone(), path);
                }
            }
            Event::ToolCompleted {
                call_id, output, ..
            } => {
                // The logged text is kept, because the file lacks the end of a very long output.
                if let Some(path) = self.paths_by_call_id.remove(call_id)
                    && let Ok(full_text) = DOCUMENT_LIMIT.read_file_text(&path)
                {
                    output.push('\n');
                    output.push_str(&full_text);
                }
            }
            _ => {}
        }
    }
}

fn parse_call_seq(path: &Path) -> Option<u64> {
    path.file_stem()?
        .to_str()?
        .strip_prefix(OUTPUT_FILE_PREFIX)?
        .parse()
        .ok()
}
