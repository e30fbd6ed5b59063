//! What a blame of lines needs to know about a write, and the turn state from which it is taken.

use std::path::PathBuf;

use foldhash::HashSet;
use harness_core::{DecisionSource, Event, Record, get_primary_argument, is_writing_tool};
use harness_session::FileEdit;
use serde_json::Value;

use super::copying_commands::{copies_to_path, restores_file_from_git};
use super::query::WriteQuery;
use super::recorded_text::{RecordedText, extract_recorded_texts, iter_displayed_lines};
use crate::origin::Author;

/// The model of a reply whose log names none.
const UNKNOWN_MODEL: &str = "unknown";

/// All text is masked, except `texts`, which is never printed.
#[derive(Clone, Debug, Default)]
pub struct WriteDetails {
    /// The record at which the work started.
    pub seq: u64,
    pub started_ms: u64,
    /// True for a hook run or a rewind.
    pub is_outside_call: bool,
    pub user: Option<String>,
    pub model: Option<String>,
    pub approval: Option<String>,
    /// Whether the call takes file contents from git.
    pub restores_files: bool,
    /// Whether the call has a `cp` whose destination may be the file.
    pub copies_file: bool,
    /// If so, the absolute path of another file that had the same content at that time.
    pub copy_source: Option<PathBuf>,
    /// The id that a subagent has if this call started one.
    pub subagent_id: Option<String>,
    /// The changes to the file in the undo data, oldest first.
    pub edits: Vec<FileEdit>,
    /// The other files that the work removed, with absolute paths.
    pub removals: Vec<FileEdit>,
    /// The text in the call's arguments, if there are no `edits`.
    pub texts: Vec<RecordedText>,
}

/// Follows the records of one session.
pub struct DetailTracker<'a> {
    query: WriteQuery<'a>,
    user: Option<String>,
    model: Option<String>,
    /// The calls that may print the file, and have no result yet.
    reading_call_ids: HashSet<String>,
    /// The lines that such calls printed.
    displayed_lines: HashSet<String>,
}

impl<'a> DetailTracker<'a> {
    pub fn new(query: WriteQuery<'a>) -> Self {
        Self {
            query,
            user: None,
            model: None,
            reading_call_ids: HashSet::default(),
            displayed_lines: HashSet::default(),
        }
    }

    /// Returns the model of the current turn's last reply.
    pub fn get_model(&self) -> Option<&String> {
        self.model.as_ref()
    }

    pub fn add_record(&mut self, record: &Record) {
        let masker = self.query.masker;
        match &record.event {
            Event::PromptReceived { .. } => {
                self.model = None;
                self.user = match Author::from_name(&record.author) {
                    Author::User(name) => Some(masker.to_masked(name)),
                    Author::Agent | Author::Unknown => None,
                };
            }
            Event::ModelReplied(reply) if reply.model != UNKNOWN_MODEL => {
                self.model = Some(masker.to_masked(&reply.model));
            }
            Event::ToolInvoked {
                name,
                call_id,
                args,
                ..
            } if self.query.includes_texts && !is_writing_tool(name) => {
                let argument = get_primary_argument(args).unwrap_or_default();
                if argument.contains(&*self.query.get_file_name()) {
                    self.reading_call_ids.insert(call_id.clone());
                }
            }
            Event::ToolCompleted {
                call_id, output, ..
            } if self.reading_call_ids.contains(call_id) => {
                self.reading_call_ids.remove(call_id);
                self.displayed_lines
                    .extend(iter_displayed_lines(output).map(String::from));
            }
            _ => {}
        }
    }

    /// Describes the work that starts at `record`. The log of another agent has no user.
    pub fn create_details(&self, record: &Record, is_external: bool) -> WriteDetails {
        WriteDetails {
            seq: record.seq,
            started_ms: record.timestamp_ms,
            user: if is_external { None } else { self.user.clone() },
            model: self.model.clone(),
            ..WriteDetails::default()
        }
    }

    /// Describes the native call that starts at `record`.
    pub fn create_call_details(
        &self,
        record: &Record,
        args: &Value,
        allowed_by: &DecisionSource,
    ) -> WriteDetails {
        let command_line = args["command"].as_str().unwrap_or_default();
        let paths = self.query.paths;
        WriteDetails {
            approval: Some(self.query.masker.to_masked(allowed_by.to_string())),
            restores_files: paths
                .iter()
                .any(|path| restores_file_from_git(command_line, path)),
            copies_file: paths.iter().any(|path| copies_to_path(command_line, path)),
            ..self.create_details(record, /* is_external */ false)
        }
    }

    /// Returns the texts that a call writes to the paths for which `is_target_path` returns true.
    pub fn extract_texts(
        &self,
        tool_name: &str,
        args: &Value,
        is_target_path: impl Fn(&str) -> bool,
    ) -> Vec<RecordedText> {
        if !self.query.includes_texts {
            return Vec::new();
        }
        let mut texts = extract_recorded_texts(tool_name, args, is_target_path);
        for text in texts.iter_mut().filter(|text| text.is_whole_file) {
            text.exclude_lines(|line| self.displayed_lines.contains(line));
        }
        texts
    }
}
