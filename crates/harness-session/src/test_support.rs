//! Fixtures for the unit tests of this crate.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use harness_core::{Event, Record, SessionId, StopReason, TranscriptEntry, Usage};
use tempfile::TempDir;

use crate::backup::origin::BackedUpLocation;
use crate::handle::SessionHandle;
use crate::layout::names::{STORE_DIRECTORY_NAME, SessionFile};
use crate::operations::verify::check_integrity;
use crate::problem::ProblemCode;
use crate::store::Store;
use crate::write::exclusive_writer::ExclusiveWriter;
use crate::write::turn::{TurnRequest, TurnTarget};

pub const AUTHOR: &str = "ada";

/// A store in a temporary project.
pub struct TestStore {
    pub store: Store,
    pub project_root: PathBuf,
    pub temp_dir: TempDir,
}

impl TestStore {
    pub fn new() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let project_root = temp_dir.path().canonicalize().unwrap().join("project");
        fs::create_dir(&project_root).unwrap();
        let store = Store::new(project_root.join(STORE_DIRECTORY_NAME))
            .with_state_directory(Some(temp_dir.path().join("state")));
        Self {
            store,
            project_root,
            temp_dir,
        }
    }

    /// Also makes the project a git work tree, where the backup's id survives the store's removal.
    pub fn with_backup(mut self) -> Self {
        fs::create_dir(self.project_root.join(".git")).unwrap();
        let location = BackedUpLocation {
            store: self.store.get_directory().to_owned(),
            project: self.project_root.clone(),
            work_tree: Some(self.project_root.clone()),
        };
        self.store = self.store.with_backup(location, /* is_enabled */ true);
        self
    }

    /// Creates the session `id` with one completed turn for each of `prompts`.
    pub fn create_session(&self, id: &str, prompts: &[&str]) -> SessionHandle {
        let id = parse_id(id);
        let mut target = TurnTarget::New;
        for prompt in prompts {
            complete_turn(open_turn(&self.store, &target, &id, prompt));
            target = TurnTarget::Existing(id.clone());
        }
        self.store.get_session(&id)
    }

    /// Creates the session `id` as a user would: with one prompt, and no transcript or log.
    pub fn write_document_only_session(&self, id: &str, updated_at_ms: u64) -> SessionHandle {
        let session = self.store.get_session(&parse_id(id));
        let document = serde_json::json!({
            "session_id": id,
            "created_at_ms": 1,
            "updated_at_ms": updated_at_ms,
            "messages": ["written manually"],
        });
        fs::create_dir_all(self.store.get_directory()).unwrap();
        fs::write(
            session.get_path(SessionFile::Document),
            document.to_string(),
        )
        .unwrap();
        session
    }

    /// Lists the ids of the readable sessions, newest first.
    pub fn list_ids(&self) -> Vec<String> {
        let summaries = self.store.list_sessions().unwrap().sessions;
        summaries
            .iter()
            .map(|summary| summary.session_id.to_string())
            .collect()
    }
}

pub fn parse_id(id: &str) -> SessionId {
    id.parse().unwrap()
}

pub fn open_turn(
    store: &Store,
    target: &TurnTarget,
    new_id: &SessionId,
    prompt: &str,
) -> ExclusiveWriter {
    let request = TurnRequest {
        target,
        new_id,
        label: None,
        author: AUTHOR,
        prompt: prompt.into(),
        cancellation_token: None,
    };
    store.open_turn(request).unwrap()
}

/// Opens a turn in the existing `session`.
pub fn resume_session(session: &SessionHandle, prompt: &str) -> ExclusiveWriter {
    let id = session.get_id();
    open_turn(
        &Store::from_session(session),
        &TurnTarget::Existing(id.clone()),
        id,
        prompt,
    )
}

pub fn fork_session(source: &SessionHandle, new_id: &str, prompt: &str) -> SessionHandle {
    let store = Store::from_session(source);
    let new_id = parse_id(new_id);
    complete_turn(open_turn(
        &store,
        &TurnTarget::Fork(source.get_id().clone()),
        &new_id,
        prompt,
    ));
    store.get_session(&new_id)
}

pub fn complete_turn(mut writer: ExclusiveWriter) {
    writer.finish_turn(create_completion_event()).unwrap();
}

pub fn create_completion_event() -> Event {
    Event::TurnCompleted {
        stop_reason: StopReason::Completed,
        estimated_usage: Usage::default(),
        error: None,
    }
}

pub fn create_message_event(text: &str) -> Event {
    Event::MessageReceived {
        text: text.to_owned(),
    }
}

/// Creates a record whose time is `seq` seconds.
pub fn create_record(seq: u64, turn_index: Option<u64>, event: Event) -> Record {
    Record {
        seq,
        timestamp_ms: seq * 1000,
        turn_index,
        author: AUTHOR.to_owned(),
        event,
    }
}

pub fn create_prompt_record(seq: u64, turn_index: u64, prompt: &str) -> Record {
    create_record(
        seq,
        Some(turn_index),
        Event::PromptReceived {
            prompt: prompt.to_owned(),
        },
    )
}

pub fn create_entry(turn_index: u64, prompt: &str) -> TranscriptEntry {
    TranscriptEntry {
        turn_index,
        prompt: prompt.into(),
    }
}

pub fn read_prompts(session: &SessionHandle) -> Vec<String> {
    let messages = session.read_document().unwrap().messages;
    messages.into_iter().map(String::from).collect()
}

pub fn read_text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Replaces every `old_text` in `file`, which must contain it.
pub fn edit_file(session: &SessionHandle, file: SessionFile, old_text: &str, new_text: &str) {
    let path = session.get_path(file);
    let content = read_text(&path);
    assert!(content.contains(old_text), "{content}");
    fs::write(path, content.replace(old_text, new_text)).unwrap();
}

/// Replaces the lines of the log with the result of applying `edit` to them.
pub fn edit_log_lines(session: &SessionHandle, edit: impl FnOnce(&mut Vec<String>)) {
    let path = session.get_path(SessionFile::Log);
    let mut lines = read_text(&path).lines().map(String::from).collect();
    edit(&mut lines);
    fs::write(path, lines.join("\n") + "\n").unwrap();
}

pub fn append_text(path: impl AsRef<Path>, text: &str) {
    let mut file = fs::OpenOptions::new().append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

pub fn list_problem_codes(session: &SessionHandle) -> Vec<ProblemCode> {
    let problems = check_integrity(session, /* expected_head_hash */ None)
        .unwrap()
        .problems;
    problems.iter().map(|problem| problem.code).collect()
}

#[track_caller]
pub fn assert_intact(session: &SessionHandle) {
    assert_eq!(
        check_integrity(session, /* expected_head_hash */ None)
            .unwrap()
            .problems,
        []
    );
}
