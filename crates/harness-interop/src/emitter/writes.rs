//! Emits what a log records about the files that a call wrote, or did not write.

use harness_core::text::{LazyText, is_relative_recorded_path, join_recorded_path};
use harness_core::{AGENT_AUTHOR, Event, Role, WORKING_DIRECTORY_KEY, get_written_paths};
use serde_json::Value;

use super::RecordEmitter;

const SKIPPED_CALL_OUTPUT: &str = "(not run, because its reply was interrupted)";

/// The files that a call changed, according to the agent that ran it.
#[derive(Debug, Default)]
pub struct RecordedChanges {
    /// Empty if the log does not record them.
    pub paths: Vec<String>,
    /// A unified diff.
    pub diff: Option<String>,
}

impl RecordEmitter<'_> {
    /// Emits a result. `changes` are ignored if the call failed.
    pub fn emit_result_with_changes<'text>(
        &mut self,
        call_id: &str,
        output: impl Into<LazyText<'text>>,
        has_failed: bool,
        changes: RecordedChanges,
    ) {
        let mut output = output.into();
        if self.window.search.is_none() {
            output = output.into_text().into();
        }
        if !self.accept_result(call_id, &output, has_failed)
            || self.count_or_exclude_text(Role::Tool, &output)
        {
            return;
        }
        let mut event = Event::from_tool_result("", call_id, output.into_string(), !has_failed);
        if let Event::ToolCompleted {
            is_success: true,
            changed_paths,
            diff,
            ..
        } = &mut event
        {
            *changed_paths = changes.paths;
            *diff = changes.diff;
        }
        self.emit_record(AGENT_AUTHOR, event);
    }

    /// Completes a call that the agent never ran.
    pub fn emit_skipped_result(&mut self, call_id: &str) {
        let has_failed = true;
        self.emit_result(call_id, SKIPPED_CALL_OUTPUT, has_failed);
    }

    /// Adds the current directory to the object `args`, if the call writes a relative path and the
    /// directory may differ from that of the session.
    pub(super) fn insert_call_directory(&self, tool_name: &str, mut args: Value) -> Value {
        // A window that skips the start of the log does not know the directory of the session.
        let is_session_directory = self.window.start_offset == 0
            && self.report.metadata.cwd.as_ref() == Some(&self.current_directory);
        if is_session_directory || self.current_directory.is_empty() {
            return args;
        }
        let paths = get_written_paths(tool_name, &args);
        if paths.iter().any(|path| is_relative_recorded_path(path)) {
            let directory = match args[WORKING_DIRECTORY_KEY].as_str() {
                Some(directory) => join_recorded_path(&self.current_directory, directory),
                None => self.current_directory.clone(),
            };
            args[WORKING_DIRECTORY_KEY] = directory.into();
        }
        args
    }
}
