//! A temporary project with its own model server, and a front end that records events.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use harness_core::{Api, Event, SessionId};
use harness_model::ModelSelection;
use harness_runtime::{AgentSession, EventKind, Frontend, Prompt, Runtime, RuntimeEvent, Settings};
use harness_session::TurnTarget;
use harness_testkit::{Server, Step};
use harness_tools::Mode;
use serde_json::json;
use tempfile::TempDir;

use crate::settings::create_settings;

const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// An owned copy of a [`RuntimeEvent`].
#[derive(Clone, Debug)]
pub struct RecordedEvent {
    pub session_id: SessionId,
    pub parent_call_id: Option<String>,
    pub kind: RecordedEventKind,
}

#[derive(Clone, Debug)]
pub enum RecordedEventKind {
    TurnStarted,
    Record(Box<Event>),
    ToolOutput {
        call_id: Option<String>,
        text: String,
    },
    TurnFinished,
    Other,
}

/// A front end without an approver.
#[derive(Default)]
pub struct RecordingFrontend(Mutex<Vec<RecordedEvent>>);

impl Frontend for RecordingFrontend {
    fn handle_event(&self, event: &RuntimeEvent<'_>) {
        let kind = match event.kind {
            EventKind::TurnStarted { .. } => RecordedEventKind::TurnStarted,
            EventKind::RecordAppended(record) => {
                RecordedEventKind::Record(record.event.clone().into())
            }
            EventKind::ToolOutput { call_id, text } => RecordedEventKind::ToolOutput {
                call_id: call_id.map(String::from),
                text: text.into(),
            },
            EventKind::TurnFinished(_) => RecordedEventKind::TurnFinished,
            _ => RecordedEventKind::Other,
        };
        self.0.lock().unwrap().push(RecordedEvent {
            session_id: event.session_id.clone(),
            parent_call_id: event.parent_call_id.map(String::from),
            kind,
        });
    }

    fn shows_live_output(&self) -> bool {
        true
    }
}

/// A project in `Mode::Full`, whose model follows a script.
pub struct TestProject {
    pub settings: Settings,
    pub model_server: Server,
    frontend: Arc<RecordingFrontend>,
    _temp_directory: TempDir,
}

impl TestProject {
    pub fn new(script: impl IntoIterator<Item = Step>) -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        let model_server = Server::start_server(script).unwrap();
        let mut settings = create_settings(temp_directory.path());
        settings.policy.mode = Mode::Full;
        settings.model_selection = ModelSelection {
            model: Some("model".into()),
            api: Some(Api::Chat),
            base_url: Some(model_server.get_url()),
            context_window: Some(100_000),
            ..ModelSelection::default()
        };
        Self {
            settings,
            model_server,
            frontend: Arc::default(),
            _temp_directory: temp_directory,
        }
    }

    /// Configures the MCP server that [`create_mcp_call_step`] calls.
    pub fn with_mcp_server(mut self) -> Self {
        let config = json!({"command": "sh", "args": ["-c", include_str!("mcp_server.sh")]});
        let config = serde_json::from_value(config).unwrap();
        self.settings.mcp_servers.insert("fixture".into(), config);
        self
    }

    pub fn open_session(&self, runtime: &Runtime, target: TurnTarget) -> AgentSession {
        runtime.open_session(self.settings.clone(), target.into(), self.frontend.clone())
    }

    pub fn get_events(&self) -> Vec<RecordedEvent> {
        self.frontend.0.lock().unwrap().clone()
    }

    /// Returns the logged events of the project's sessions and their subagents.
    pub fn get_logged_events(&self) -> Vec<Event> {
        let get_logged_event = |event: RecordedEvent| match event.kind {
            RecordedEventKind::Record(logged_event) => Some(*logged_event),
            _ => None,
        };
        self.get_events()
            .into_iter()
            .filter_map(get_logged_event)
            .collect()
    }

    /// Returns the trimmed result of each call of the tool `tool_name`.
    pub fn get_tool_results(&self, tool_name: &str) -> Vec<String> {
        let get_result = |event| match event {
            Event::ToolCompleted { name, output, .. } if name == tool_name => {
                Some(output.trim().to_owned())
            }
            _ => None,
        };
        self.get_logged_events()
            .into_iter()
            .filter_map(get_result)
            .collect()
    }

    /// Returns the process id that each [`create_mcp_call_step`] step has received.
    pub fn get_mcp_server_pids(&self) -> Vec<String> {
        self.get_tool_results(MCP_TOOL_NAME)
    }

    pub fn wait_for_requests(&self, request_count: usize) {
        wait_until(|| self.model_server.get_requests().len() >= request_count);
    }
}

pub const MCP_TOOL_NAME: &str = "mcp__fixture__get_pid";

pub fn create_mcp_call_step() -> Step {
    Step::from_call(MCP_TOOL_NAME, json!({}))
}

pub fn create_prompt() -> Prompt {
    Prompt {
        text: "prompt".into(),
        ..Prompt::default()
    }
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "the condition timed out"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Returns whether the process `pid` exists and is not a zombie.
pub fn is_process_running(pid: &str) -> bool {
    let output = Command::new("ps")
        .args(["-o", "stat=", "-p", pid])
        .output()
        .unwrap();
    output.status.success() && !output.stdout.trim_ascii().starts_with(b"Z")
}
