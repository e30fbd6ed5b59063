//! Fixtures for the unit tests of this crate.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use harness_core::{Api, Block, CancellationToken, Event, Record, Reply, SessionId, ToolCall};
use harness_session::{TurnRequest, TurnTarget};
use serde_json::json;
use tempfile::TempDir;

pub use self::settings_fixture::create_definition;
use crate::agent_state::AgentState;
use crate::event::{EventKind, RuntimeEvent};
use crate::event_sink::EventSink;
use crate::frontend::{ApprovalDecision, ApprovalRequest, Frontend};
use crate::hooks::environment::HookEnvironment;
use crate::settings::Settings;
use crate::turn::log::TurnLog;

#[path = "../tests/sessions/settings.rs"]
mod settings_fixture;

/// Records events, and responds to approval requests from a script.
#[derive(Default)]
pub struct FakeFrontend {
    event_types: Mutex<Vec<String>>,
    diagnostics: Mutex<Vec<String>>,
    decisions: Mutex<VecDeque<ApprovalDecision>>,
}

impl FakeFrontend {
    /// Adds the response to one request. Without one, there is no approver.
    pub fn add_decision(&self, decision: ApprovalDecision) {
        self.decisions.lock().unwrap().push_back(decision);
    }

    /// Returns the stored `type` of each appended record.
    pub fn get_event_types(&self) -> Vec<String> {
        self.event_types.lock().unwrap().clone()
    }

    pub fn get_diagnostics(&self) -> Vec<String> {
        self.diagnostics.lock().unwrap().clone()
    }
}

impl Frontend for FakeFrontend {
    fn handle_event(&self, event: &RuntimeEvent<'_>) {
        match event.kind {
            EventKind::RecordAppended(record) => {
                let stored_record: serde_json::Value =
                    serde_json::from_slice(&record.to_json().unwrap()).unwrap();
                let event_type = stored_record["type"].as_str().unwrap();
                self.event_types.lock().unwrap().push(event_type.into());
            }
            EventKind::Diagnostic(diagnostic) => self
                .diagnostics
                .lock()
                .unwrap()
                .push(diagnostic.to_string()),
            _ => {}
        }
    }

    fn request_approval(
        &self,
        _: &ApprovalRequest<'_>,
        _: &CancellationToken,
    ) -> Option<ApprovalDecision> {
        self.decisions.lock().unwrap().pop_front()
    }
}

/// An agent in `Mode::Ask`, with a temporary project and store.
pub struct TestAgent {
    pub state: AgentState,
    pub frontend: Arc<FakeFrontend>,
    pub cancellation: CancellationToken,
    _temp_directory: TempDir,
}

impl TestAgent {
    pub fn new() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let settings: Settings = settings_fixture::create_settings(temp_directory.path());
        let frontend = Arc::new(FakeFrontend::default());
        let session_id = SessionId::generate_id();
        let events = EventSink::new(frontend.clone(), session_id.clone());
        Self {
            state: AgentState::new(session_id, settings, events),
            frontend,
            cancellation: CancellationToken::default(),
            _temp_directory: temp_directory,
        }
    }

    /// Stores the session with `prompt` as its first turn. No event is emitted for that.
    pub fn open_log(&self, prompt: &str) -> TurnLog {
        let store = &self.state.settings.store;
        let request = TurnRequest {
            target: &TurnTarget::New,
            new_id: &self.state.session_id,
            label: None,
            author: &self.state.settings.user,
            prompt: prompt.into(),
            cancellation_token: None,
        };
        let writer = store.open_turn(request).unwrap();
        let mut log = TurnLog::new(
            writer,
            self.state.events.clone(),
            store.get_masker().clone(),
        );
        log.restore_conversation(store).unwrap();
        log
    }

    pub fn add_hook(&mut self, event_name: &str, command: &str) {
        let hooks = &mut self.state.settings.hooks;
        hooks.add_claude_group(event_name, &json!({"command": command}), None);
    }

    pub fn create_hook_environment(&self) -> HookEnvironment {
        self.state
            .create_hook_environment(&self.state.session_id, &self.cancellation)
    }

    pub fn write_file(&self, name: &str, content: &str) {
        std::fs::write(self.state.settings.project.root.join(name), content).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.state.settings.project.root.join(name)).unwrap()
    }
}

pub fn create_prompt_event(prompt: &str) -> Event {
    Event::PromptReceived {
        prompt: prompt.into(),
    }
}

pub fn create_reply(text: &str, calls: impl IntoIterator<Item = ToolCall>) -> Reply {
    let mut reply = Reply::new("model", Api::Chat);
    reply.blocks.push(Block::from_text(text));
    reply.blocks.extend(calls.into_iter().map(Block::Call));
    reply
}

/// Numbers `events` from 1.
pub fn create_records(events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    let create_record = |(event, seq)| Record {
        seq,
        timestamp_ms: 0,
        turn_index: None,
        author: "ada".into(),
        event,
    };
    events.into_iter().zip(1..).map(create_record).collect()
}
