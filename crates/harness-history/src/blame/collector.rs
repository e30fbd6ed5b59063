//! Collects the writes of one file from the records of one session.

use std::path::Path;

use foldhash::HashMap;
use harness_core::text::{normalize_path, truncate_to_line};
use harness_core::{DecisionSource, Event, SessionId, get_written_paths};
use harness_session::{FileEdit, RecordedContent, SourceRecord};
use serde_json::Value;

use super::details::{DetailTracker, WriteDetails};
use super::file_write::FileWrite;
use super::query::WriteQuery;
use crate::origin::{AgentKind, compute_original_call_hash, is_imported_call_id};
use crate::source_session::{CopyOrder, CreationOrder, SourceSession};

const MAX_PROMPT_LENGTH: usize = 300;
/// The tool of a change that is not part of a call.
const HOOK_TOOL_NAME: &str = "hook";

/// A call that has no result yet.
#[derive(Default)]
struct OpenCall {
    tool_name: String,
    /// Whether its write has been added, because its arguments or the undo data name the file.
    has_write: bool,
    details: WriteDetails,
}

pub(super) struct WriteCollector<'a> {
    session: &'a SourceSession<'a>,
    query: WriteQuery<'a>,
    detail_tracker: DetailTracker<'a>,
    /// The edits of all files, by the record at which their work started.
    edits_by_seq: HashMap<u64, Vec<FileEdit>>,
    /// The edits that have been removed from `edits_by_seq`, oldest first.
    past_edits: Vec<FileEdit>,
    session_order: CreationOrder,
    session_cwd: String,
    /// The session that wrote the current record. It differs in the part that a fork copied.
    writing_session_id: String,
    /// The project of the current record, if the store is shared between projects.
    project: Option<String>,
    /// The path that the project had when the current record was written.
    recorded_project_root: Option<String>,
    /// The working directory of the session that imported calls came from.
    import_cwd: Option<String>,
    prompt: String,
    /// Keyed by call id, which some agents reuse.
    open_calls: HashMap<String, OpenCall>,
    /// The result if the records so far were written in this store, whose project may have moved.
    local_writes: Vec<FileWrite>,
    /// The result if they were copied from another store, which only a later record reveals.
    copied_writes: Vec<FileWrite>,
}

impl<'a> WriteCollector<'a> {
    pub fn new(
        session: &'a SourceSession<'a>,
        query: WriteQuery<'a>,
        edits: Vec<FileEdit>,
    ) -> Self {
        let mut edits_by_seq = HashMap::<u64, Vec<FileEdit>>::default();
        for edit in edits {
            edits_by_seq.entry(edit.seq).or_default().push(edit);
        }
        let listed_cwd = session.descriptor.metadata.cwd.clone();
        Self {
            session,
            query,
            detail_tracker: DetailTracker::new(query),
            edits_by_seq,
            past_edits: Vec::new(),
            session_order: session.read_creation_order(),
            session_cwd: listed_cwd
                .or_else(|| session.read_metadata().metadata.cwd)
                .unwrap_or_default(),
            writing_session_id: session.descriptor.id.clone(),
            project: None,
            recorded_project_root: None,
            import_cwd: None,
            prompt: String::new(),
            open_calls: HashMap::default(),
            local_writes: Vec::new(),
            copied_writes: Vec::new(),
        }
    }

    pub fn into_writes(self) -> Vec<FileWrite> {
        // A copy that has had no turn of its own still ends with the id of its original.
        if self.is_in_copied_part() {
            self.copied_writes
        } else {
            self.local_writes
        }
    }

    fn is_in_copied_part(&self) -> bool {
        self.writing_session_id != self.session.descriptor.id
    }

    pub fn add_record(&mut self, source_record: SourceRecord) {
        self.detail_tracker.add_record(&source_record.record);
        if !matches!(source_record.record.event, Event::ToolInvoked { .. }) {
            self.add_write_outside_call(&source_record);
        }
        match source_record.record.event {
            Event::SessionStarted {
                session_id,
                project,
                ..
            } => {
                self.project = project;
                self.writing_session_id = session_id.to_string();
            }
            Event::SessionResumed {
                session_id,
                project,
                ..
            } => {
                self.project = project;
                self.handle_session_transition(&session_id, &session_id);
            }
            Event::SessionForked {
                session_id,
                forked_from,
            } => self.handle_session_transition(&forked_from, &session_id),
            Event::WorkspaceObserved(workspace) => self.recorded_project_root = workspace.root,
            Event::Imported(import) => self.import_cwd = import.cwd,
            Event::PromptReceived { prompt } => {
                self.prompt =
                    truncate_to_line(&self.query.masker.to_masked(prompt), MAX_PROMPT_LENGTH);
            }
            Event::ModelReplied(_) => self.set_missing_models(source_record.record.turn_index),
            _ => self.add_tool_record(&source_record),
        }
    }

    /// Handles a record that assigns the preceding records to `previous_id`. If another
    /// session wrote them, they were copied from another store.
    fn handle_session_transition(&mut self, previous_id: &SessionId, next_id: &SessionId) {
        if previous_id.as_str() != self.writing_session_id {
            self.local_writes.clone_from(&self.copied_writes);
        }
        self.writing_session_id = next_id.to_string();
    }

    fn add_tool_record(&mut self, record: &SourceRecord) {
        match &record.record.event {
            Event::ToolCompleted {
                call_id,
                is_success,
                changed_paths,
                ..
            } if self.is_external_call(call_id) => {
                // The paths that a log records override those in the arguments.
                if *is_success && changed_paths.is_empty() {
                    self.open_calls.remove(call_id);
                } else {
                    let has_written = *is_success && self.contains_target_path(changed_paths);
                    self.complete_external_call(record, call_id, has_written);
                }
            }
            Event::PermissionDenied { call_id, .. } => {
                let has_written = false;
                self.complete_external_call(record, call_id, has_written);
            }
            // A native result has the resolved paths, whatever directory the call ran in.
            Event::ToolCompleted {
                name,
                call_id,
                files,
                diff,
                changed_paths,
                ..
            } => {
                let mut paths: Vec<_> = changed_paths.iter().collect();
                if diff.is_some() {
                    paths.extend(files.iter().map(|file| &file.path));
                }
                self.complete_native_call(record, name, call_id, &paths);
            }
            Event::ToolInvoked {
                name,
                call_id,
                args,
                allowed_by,
            } => {
                let call = if self.is_external_call(call_id) {
                    self.start_external_call(record, name, call_id, args)
                } else {
                    self.start_native_call(record, name, call_id, args, allowed_by)
                };
                self.open_calls.insert(call_id.clone(), call);
            }
            _ => {}
        }
    }

    /// Another agent's log can name the model only after the first calls of a turn.
    fn set_missing_models(&mut self, turn_index: Option<u64>) {
        for writes in [&mut self.local_writes, &mut self.copied_writes] {
            for write in writes.iter_mut().rev() {
                if write.turn_index != turn_index || write.details.model.is_some() {
                    break;
                }
                write.details.model = self.detail_tracker.get_model().cloned();
            }
        }
    }

    fn start_external_call(
        &mut self,
        record: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        args: &Value,
    ) -> OpenCall {
        let is_target_path = |path: &str| self.contains_target_path(&[path.to_owned()]);
        let tracker = &self.detail_tracker;
        let mut details = tracker.create_details(&record.record, /* is_external */ true);
        details.texts = tracker.extract_texts(tool_name, args, is_target_path);
        let has_write = self.contains_target_path(&get_written_paths(tool_name, args));
        if has_write {
            self.add_external_write(record, tool_name, call_id, std::mem::take(&mut details));
        }
        OpenCall {
            tool_name: tool_name.to_owned(),
            has_write,
            details,
        }
    }

    /// Adds the write in the undo data at once, because an interrupted call has no result.
    fn start_native_call(
        &mut self,
        record: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        args: &Value,
        allowed_by: &DecisionSource,
    ) -> OpenCall {
        let mut details = self
            .detail_tracker
            .create_call_details(&record.record, args, allowed_by);
        if !self.session.descriptor.metadata.is_subagent
            && let Ok(session_id) = self.writing_session_id.parse::<SessionId>()
        {
            details.subagent_id = Some(session_id.create_child_id(details.seq).to_string());
        }
        let has_write = self.add_recorded_write(record, tool_name, call_id, &details);
        if !has_write {
            // The directory of the call is unknown, and its result confirms the path.
            let may_be_target_path = |path: &str| {
                let suffix = normalize_path(Path::new(path));
                self.query.paths.iter().any(|path| path.ends_with(&suffix))
            };
            details.texts = self
                .detail_tracker
                .extract_texts(tool_name, args, may_be_target_path);
        }
        OpenCall {
            tool_name: tool_name.to_owned(),
            has_write,
            details,
        }
    }

    /// Adds the write of a call whose `result` names the file in `paths`, or sets its time.
    fn complete_native_call(
        &mut self,
        result: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        paths: &[&String],
    ) {
        let call = self.open_calls.remove(call_id).unwrap_or_default();
        if call.has_write {
            for writes in [&mut self.local_writes, &mut self.copied_writes] {
                let mut newest_first = writes.iter_mut().rev();
                if let Some(write) =
                    newest_first.find(|write| write.details.seq == call.details.seq)
                {
                    write.timestamp_ms = result.record.timestamp_ms;
                    write.recorded_ms = result.get_recorded_ms();
                }
            }
            return;
        }
        self.add_native_write(|collector, root| {
            let has_target_path = paths
                .iter()
                .any(|path| collector.is_target_path(root, path));
            has_target_path
                .then(|| collector.create_write(result, tool_name, call_id, call.details.clone()))
        });
    }

    /// Adds the write of a hook run or a rewind that started at `record`, if there is one.
    fn add_write_outside_call(&mut self, record: &SourceRecord) {
        let seq = record.record.seq;
        if self.edits_by_seq.contains_key(&seq) {
            let mut details = self
                .detail_tracker
                .create_details(&record.record, /* is_external */ false);
            details.is_outside_call = true;
            self.add_recorded_write(record, HOOK_TOOL_NAME, &format!("record-{seq}"), &details);
        }
    }

    /// Adds a write if the undo data has an edit of the file at `record`. Returns whether it has.
    fn add_recorded_write(
        &mut self,
        record: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        details: &WriteDetails,
    ) -> bool {
        let Some(edits) = self.edits_by_seq.remove(&record.record.seq) else {
            return false;
        };
        let start_index = self.past_edits.len();
        self.past_edits.extend(edits);
        self.add_native_write(|collector, root| {
            let mut details = details.clone();
            for edit in &collector.past_edits[start_index..] {
                if collector.is_target_path(root, &edit.path) {
                    if details.copies_file {
                        let source = collector.find_copy_source(edit);
                        details.copy_source =
                            source.map(|path| normalize_path(&Path::new(root).join(path)));
                    }
                    details.edits.push(edit.clone());
                } else if edit.after == RecordedContent::Absent {
                    details.removals.push(FileEdit {
                        path: normalize_path(&Path::new(root).join(&edit.path)),
                        ..edit.clone()
                    });
                }
            }
            let has_edit = !details.edits.is_empty();
            has_edit.then(|| collector.create_write(record, tool_name, call_id, details))
        })
    }

    /// Finds another path that had the content that `copy` wrote: according to its last edit so
    /// far, or else to a later one, such as its removal.
    fn find_copy_source(&self, copy: &FileEdit) -> Option<&Path> {
        copy.after.as_saved()?;
        let mut past_edits = self.past_edits.iter().rev();
        let later_edits = self.edits_by_seq.values().flatten();
        let source_edit = past_edits
            .find(|edit| edit.path != copy.path && edit.after == copy.after)
            .or_else(|| {
                later_edits
                    .filter(|edit| edit.path != copy.path && edit.before == copy.after)
                    .min_by_key(|edit| edit.seq)
            })?;
        Some(&source_edit.path)
    }

    /// Adds the write that `find_write` returns for each possible root of the project. Returns
    /// whether there was one.
    fn add_native_write(&mut self, find_write: impl Fn(&Self, &str) -> Option<FileWrite>) -> bool {
        let local_write = find_write(self, self.project.as_ref().unwrap_or(&self.session_cwd));
        let recorded_root = self.recorded_project_root.as_deref();
        let copied_write = recorded_root.and_then(|root| find_write(self, root));
        let has_write = local_write.is_some() || copied_write.is_some();
        self.local_writes.extend(local_write);
        self.copied_writes.extend(copied_write);
        has_write
    }

    /// Adds or removes the write of the call `call_id`, so that it exists if `has_written`.
    fn complete_external_call(&mut self, result: &SourceRecord, call_id: &str, has_written: bool) {
        let Some(call) = self.open_calls.remove(call_id) else {
            return;
        };
        if has_written && !call.has_write {
            self.add_external_write(result, &call.tool_name, call_id, call.details);
        } else if call.has_write && !has_written {
            for writes in [&mut self.local_writes, &mut self.copied_writes] {
                if let Some(index) = writes.iter().rposition(|write| write.call_id == call_id) {
                    writes.remove(index);
                }
            }
        }
    }

    fn add_external_write(
        &mut self,
        record: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        details: WriteDetails,
    ) {
        let write = self.create_write(record, tool_name, call_id, details);
        self.copied_writes.push(write.clone());
        self.local_writes.push(write);
    }

    /// Whether one of `paths`, from a call of another agent, is the file.
    fn contains_target_path(&self, paths: &[String]) -> bool {
        let root = self.import_cwd.as_ref().unwrap_or(&self.session_cwd);
        paths.iter().any(|path| self.is_target_path(root, path))
    }

    /// Whether another agent made the call, or it was imported. A copy whose id has no hash is
    /// excluded, because it cannot be matched with its original.
    fn is_external_call(&self, call_id: &str) -> bool {
        (self.session.get_agent_kind() == AgentKind::External || is_imported_call_id(call_id))
            && compute_original_call_hash(call_id).is_some()
    }

    fn is_target_path(&self, root: &str, path: impl AsRef<Path>) -> bool {
        self.query
            .paths
            .contains(&normalize_path(&Path::new(root).join(path)))
    }

    fn create_write(
        &self,
        source_record: &SourceRecord,
        tool_name: &str,
        call_id: &str,
        details: WriteDetails,
    ) -> FileWrite {
        FileWrite {
            agent: self.session.source.get_agent(),
            session_id: self.session.descriptor.id.clone(),
            selector: self.session.format_selector(),
            short_selector: self.session.format_short_selector(),
            recorded_ms: source_record.get_recorded_ms(),
            timestamp_ms: source_record.record.timestamp_ms,
            is_inherited: source_record.is_inherited,
            turn_index: source_record.record.turn_index,
            tool: tool_name.to_owned(),
            prompt: self.prompt.clone(),
            call_id: call_id.to_owned(),
            details,
            copy_order: CopyOrder {
                is_known_copy: self.is_in_copied_part(),
                session_order: self.session_order,
            },
        }
    }
}
