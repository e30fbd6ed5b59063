//! Compares the store with a reference model, and resumes a log that is truncated at any byte.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::fs;

use harness_core::{Event, SessionId, StopReason, TranscriptEntry, Usage};
use harness_session::{
    Bundle, ExclusiveWriter, PruneMode, Retention, RewindTarget, SessionFile, SessionHandle, Store,
    TurnRequest, TurnTarget, operations,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const AUTHOR: &str = "ada";
const REDACTED_TEXT: &str = "hidden";

fn open_turn(store: &Store, target: &TurnTarget, prompt: &str) -> ExclusiveWriter {
    let request = TurnRequest {
        target,
        new_id: &SessionId::generate_id(),
        label: None,
        author: AUTHOR,
        prompt: prompt.into(),
        cancellation_token: None,
    };
    store.open_turn(request).unwrap()
}

fn run_turn(store: &Store, target: &TurnTarget, prompt: &str) -> SessionHandle {
    let mut writer = open_turn(store, target, prompt);
    let event = Event::TurnCompleted {
        stop_reason: StopReason::Completed,
        estimated_usage: Usage::from_word_count(prompt),
        error: None,
    };
    writer.finish_turn(event).unwrap();
    writer.get_session().clone()
}

/// The part of a session that the model predicts.
#[derive(Clone, Debug, Default, PartialEq)]
struct VisibleState {
    entries: Vec<TranscriptEntry>,
    label: Option<String>,
    pinned: bool,
}

/// Also checks that the files of `session` agree with each other and with its log.
fn read_visible_state(session: &SessionHandle) -> VisibleState {
    let document = session.read_document().unwrap();
    let entries = session.read_transcript().unwrap().entries;
    assert!(
        entries
            .iter()
            .map(|entry| &entry.prompt)
            .eq(&document.messages)
    );
    assert_eq!(
        operations::check_integrity(session, /* expected_head_hash */ None)
            .unwrap()
            .problems,
        []
    );
    VisibleState {
        entries,
        label: document.label,
        pinned: document.pinned,
    }
}

#[derive(Clone, Debug)]
enum Step {
    Start(String),
    Resume(String),
    /// A turn whose process is killed after its prompt is stored.
    KillAfterPrompt(String),
    Fork(String),
    Rename(String),
    Unlabel,
    Pin(bool),
    Rewind(u64),
    Redact,
    Repair,
    /// Exports the session, deletes it, and imports it again.
    Reimport,
    Delete,
    Prune,
}

fn generate_step() -> impl Strategy<Value = Step> {
    let prompt_pattern = "(hidden|[a\"\\\\é😀\n ]){1,4}";
    let parameterless_steps = vec![
        Step::Unlabel,
        Step::Redact,
        Step::Repair,
        Step::Reimport,
        Step::Delete,
        Step::Prune,
    ];
    prop_oneof![
        1 => prompt_pattern.prop_map(Step::Start),
        4 => prompt_pattern.prop_map(Step::Resume),
        2 => prompt_pattern.prop_map(Step::KillAfterPrompt),
        2 => prompt_pattern.prop_map(Step::Fork),
        2 => "[ab]".prop_map(Step::Rename),
        2 => any::<bool>().prop_map(Step::Pin),
        2 => (0..3_u64).prop_map(Step::Rewind),
        8 => prop::sample::select(parameterless_steps),
    ]
}

struct ModelSession {
    session: SessionHandle,
    expected: VisibleState,
    next_turn_index: u64,
}

impl ModelSession {
    fn add_turn(&mut self, prompt: String) {
        self.expected.entries.push(TranscriptEntry {
            turn_index: self.next_turn_index,
            prompt: prompt.into(),
        });
        self.next_turn_index += 1;
    }

    fn create_fork(&self, store: &Store, prompt: String) -> Self {
        let mut fork = Self {
            session: run_turn(
                store,
                &TurnTarget::Fork(self.session.get_id().clone()),
                &prompt,
            ),
            expected: VisibleState {
                entries: self.expected.entries.clone(),
                ..VisibleState::default()
            },
            next_turn_index: self.next_turn_index,
        };
        fork.add_turn(prompt);
        fork
    }

    fn rewind_if_present(&mut self, turn_index: u64) {
        let entries = &mut self.expected.entries;
        if entries.iter().any(|entry| entry.turn_index == turn_index) {
            operations::rewind_session(
                &self.session,
                AUTHOR,
                RewindTarget::Turn(turn_index),
                /* project_root */ None,
            )
            .unwrap();
            entries.retain(|entry| entry.turn_index <= turn_index);
        }
    }

    fn redact_prompts(&mut self) {
        operations::redact_session(&self.session, AUTHOR, REDACTED_TEXT).unwrap();
        for entry in &mut self.expected.entries {
            entry.prompt = entry
                .prompt
                .replace(REDACTED_TEXT, "[REDACTED:by_hand]")
                .into();
        }
    }

    fn reimport_bundle(&self, store: &Store) {
        let bundle = operations::export_session(&self.session).unwrap();
        let path = store.get_directory().with_extension("bundle");
        let json = serde_json::to_string(&bundle).unwrap();
        fs::write(&path, &json).unwrap();
        operations::delete_session(&self.session, AUTHOR).unwrap();
        store
            .import_bundle(Bundle::read_bundle(Some(&path)).unwrap(), AUTHOR)
            .unwrap();
        let new_bundle = operations::export_session(&self.session).unwrap();
        assert_eq!(serde_json::to_string(&new_bundle).unwrap(), json);
    }
}

/// A store, and the expected state of each of its sessions.
struct ReferenceModel {
    store: Store,
    sessions: Vec<ModelSession>,
}

impl ReferenceModel {
    fn start_session(&mut self, prompt: String) {
        let session = run_turn(&self.store, &TurnTarget::New, &prompt);
        let model_session = ModelSession {
            session,
            expected: VisibleState::default(),
            next_turn_index: 0,
        };
        self.sessions.push_mut(model_session).add_turn(prompt);
    }

    /// Applies `step` to the session at `index`, modulo their number. An empty store gets one.
    fn apply_step(&mut self, step: Step, index: usize) {
        let Some(index) = index.checked_rem(self.sessions.len()) else {
            return self.start_session("first".to_owned());
        };
        let store = &self.store;
        let model_session = &mut self.sessions[index];
        let session = &model_session.session;
        let target = TurnTarget::Existing(session.get_id().clone());
        match step {
            Step::Start(prompt) => self.start_session(prompt),
            Step::Resume(prompt) => {
                run_turn(store, &target, &prompt);
                model_session.add_turn(prompt);
            }
            Step::KillAfterPrompt(prompt) => {
                open_turn(store, &target, &prompt);
                model_session.add_turn(prompt);
            }
            Step::Fork(prompt) => {
                let fork = model_session.create_fork(store, prompt);
                self.sessions.push(fork);
            }
            Step::Rename(label) => {
                operations::rename_session(session, AUTHOR, &label).unwrap();
                model_session.expected.label = Some(label);
            }
            Step::Unlabel => {
                let removed_label = operations::remove_label(session, AUTHOR).ok();
                assert_eq!(removed_label, model_session.expected.label.take());
            }
            Step::Pin(pinned) => {
                let result = operations::set_pinned(session, AUTHOR, pinned);
                assert_eq!(result.is_ok(), model_session.expected.pinned != pinned);
                model_session.expected.pinned = pinned;
            }
            Step::Rewind(turn_index) => model_session.rewind_if_present(turn_index),
            Step::Redact => model_session.redact_prompts(),
            Step::Repair => assert!(
                !operations::repair_session(session, AUTHOR)
                    .unwrap()
                    .repaired
            ),
            Step::Reimport => model_session.reimport_bundle(store),
            Step::Delete => {
                operations::delete_session(session, AUTHOR).unwrap();
                self.sessions.remove(index);
            }
            Step::Prune => {
                operations::prune_sessions(store, Retention::Newest(0), AUTHOR, PruneMode::Delete)
                    .unwrap();
                self.sessions
                    .retain(|model_session| model_session.expected.pinned);
            }
        }
    }

    fn assert_store_matches(&self) {
        let listing = self.store.list_sessions().unwrap();
        assert_eq!(listing.sessions.len(), self.sessions.len());
        assert_eq!(listing.corrupt_sessions.len(), 0);
        for model_session in &self.sessions {
            assert_eq!(
                read_visible_state(&model_session.session),
                model_session.expected
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 48,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn operation_sequences_match_reference_model(
        steps in prop::collection::vec((generate_step(), 0..3_usize), 1..30),
    ) {
        let temp_dir = tempfile::tempdir().unwrap();
        let store = Store::new(temp_dir.path().join("store"));
        let mut reference_model = ReferenceModel { store, sessions: Vec::new() };
        for (step, index) in steps {
            reference_model.apply_step(step, index);
            reference_model.assert_store_matches();
        }
    }
}

#[test]
fn log_truncated_at_any_byte_is_resumed() {
    let temp_dir = tempfile::tempdir().unwrap();
    let store = Store::new(temp_dir.path());
    let session = run_turn(&store, &TurnTarget::New, "one");
    let target = TurnTarget::Existing(session.get_id().clone());
    let log_path = session.get_path(SessionFile::Log);
    let json_paths =
        [SessionFile::Document, SessionFile::Transcript].map(|file| session.get_path(file));
    let read_json_files = || json_paths.each_ref().map(|path| fs::read(path).unwrap());
    let stale_contents = read_json_files();
    run_turn(&store, &target, "two é");
    let current_contents = read_json_files();
    let log = fs::read(&log_path).unwrap();
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', &log).collect();
    let [resume_line_end, prompt_line_end, _] = *line_ends.last_chunk().unwrap();

    // A crash leaves stale JSON files. An incomplete copy leaves files that are newer than the log.
    for (contents, files_have_prompt) in [(stale_contents, false), (current_contents, true)] {
        for log_size in resume_line_end..log.len() {
            for (path, content) in json_paths.iter().zip(&contents) {
                fs::write(path, content).unwrap();
            }
            fs::write(&log_path, &log[..log_size]).unwrap();
            run_turn(&store, &target, "three");
            let entries = read_visible_state(&session).entries;
            let prompts: Vec<_> = entries.into_iter().map(|entry| entry.prompt).collect();
            let expected: &[&str] = if files_have_prompt || log_size >= prompt_line_end {
                &["one", "two é", "three"]
            } else {
                &["one", "three"]
            };
            assert_eq!(prompts, expected, "truncated to {log_size} bytes");
        }
    }
}
