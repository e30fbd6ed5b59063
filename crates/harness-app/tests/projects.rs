//! Use cases on projects whose directories and variables differ from those of the test process.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::assert_matches;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_app::operations::listing::{SessionFilter, list_sessions};
use harness_app::operations::offline::{OfflineAgent, RoutedTurnReport};
use harness_app::operations::trust::{TrustAction, update_trust};
use harness_app::operations::{import, read, turn};
use harness_app::{App, AppOptions, ConfigLayer, Diagnostic, DiagnosticList, Environment, Error};
use harness_core::Variables;
use harness_runtime::{Frontend, RuntimeEvent};
use harness_session::ListLimit;
use harness_tools::Mode;
use tempfile::TempDir;

struct SilentFrontend;

impl Frontend for SilentFrontend {
    fn handle_event(&self, _: &RuntimeEvent<'_>) {}
}

/// A home directory that contains projects.
struct TestHome(TempDir);

impl TestHome {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn get_path(&self, relative_path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(relative_path)
    }

    fn write_file(&self, relative_path: &str, content: &str) {
        let path = self.get_path(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Opens the project `name`, for a user with the same name.
    fn open_project(&self, name: &str) -> App {
        let directory = self.get_path(name);
        fs::create_dir_all(&directory).unwrap();
        let variables = Variables::from_iter([("HOME", self.get_path("")), ("USER", name.into())]);
        App::open_project(
            Environment::new(directory, variables),
            AppOptions::default(),
        )
        .unwrap()
    }
}

fn start_session(app: &App, prompt: &str) -> RoutedTurnReport {
    let diagnostics = DiagnosticList::default();
    let agent = OfflineAgent::new(
        app,
        ConfigLayer::default(),
        Arc::new(SilentFrontend),
        &diagnostics,
    );
    agent.unwrap().start_session(prompt).unwrap()
}

fn count_sessions(app: &App) -> usize {
    list_sessions(app, SessionFilter::All, ListLimit::All)
        .unwrap()
        .sessions
        .len()
}

#[test]
fn each_project_has_its_own_store() {
    let home = TestHome::new();
    let first_app = home.open_project("first");
    let second_app = home.open_project("second");
    let report = start_session(&first_app, "hello");
    assert_eq!(
        report.persisted_path.parent(),
        Some(&*home.get_path("first/.sessions"))
    );
    assert_eq!(count_sessions(&first_app), 1);
    assert_eq!(count_sessions(&second_app), 0);
}

#[test]
fn session_of_another_project_is_named_in_the_error() {
    let home = TestHome::new();
    let id = start_session(&home.open_project("first"), "hello")
        .session
        .session_id;
    let result = read::export_session(
        &home.open_project("second"),
        id.as_str(),
        &DiagnosticList::default(),
    );
    assert_matches!(
        result,
        Err(Error::SessionInOtherProject { project, .. }) if project == home.get_path("first")
    );
}

#[test]
fn relative_import_path_is_resolved_in_the_project_directory() {
    let home = TestHome::new();
    let diagnostics = DiagnosticList::default();
    let first_app = home.open_project("first");
    let id = start_session(&first_app, "hello").session.session_id;
    let bundle = read::export_session(&first_app, "latest", &diagnostics).unwrap();
    home.write_file(
        "second/bundle.json",
        &serde_json::to_string(&bundle).unwrap(),
    );
    let report = import::import_session(
        &home.open_project("second"),
        Path::new("bundle.json"),
        &diagnostics,
    );
    assert_eq!(report.unwrap().imported_session_id, id);
}

#[test]
fn project_mode_applies_only_while_it_is_trusted() {
    let home = TestHome::new();
    home.write_file("first/.harness/config.toml", r#"mode = "edit""#);
    let app = home.open_project("first");
    let diagnostics = DiagnosticList::default();
    let load_mode = || {
        let settings = turn::prepare_settings(&app, ConfigLayer::default(), &diagnostics);
        settings.unwrap().policy.mode
    };
    assert_eq!(load_mode(), Mode::Ask);
    update_trust(&app, TrustAction::Grant).unwrap();
    assert_eq!(load_mode(), Mode::Edit);
    home.write_file("first/.harness/config.toml", r#"mode = "full""#);
    assert_eq!(load_mode(), Mode::Ask);
    assert_matches!(
        diagnostics.into_vec()[..],
        [
            Diagnostic::UntrustedSettings { was_trusted: false },
            Diagnostic::UntrustedSettings { was_trusted: true }
        ]
    );
}

#[test]
fn overrides_take_precedence_over_the_user_configuration() {
    let home = TestHome::new();
    home.write_file(
        ".config/harness/config.toml",
        "mode = \"edit\"\nmax_steps = 7",
    );
    let overrides = ConfigLayer {
        mode: Some(Mode::Plan),
        ..ConfigLayer::default()
    };
    let settings = turn::prepare_settings(
        &home.open_project("first"),
        overrides,
        &DiagnosticList::default(),
    )
    .unwrap();
    assert_eq!(settings.policy.mode, Mode::Plan);
    assert_eq!(settings.max_steps, Some(7));
}

#[test]
fn change_to_a_hook_script_above_the_input_limit_ends_trust() {
    let home = TestHome::new();
    let hooks = r#"{"hooks": {"Stop": [{"type": "command", "command": "sh hook.sh"}]}}"#;
    home.write_file("first/.claude/settings.json", hooks);
    let write_large_script = |first_line: &str| {
        // The padding keeps the zeros that extend the file from marking it as binary.
        home.write_file("first/hook.sh", &format!("{first_line:<1000}"));
        let script = fs::File::options()
            .write(true)
            .open(home.get_path("first/hook.sh"));
        script
            .unwrap()
            .set_len(harness_core::input::DOCUMENT_LIMIT.max_bytes + 1)
            .unwrap();
    };
    write_large_script("true\n");
    let app = home.open_project("first");
    assert!(update_trust(&app, TrustAction::Grant).unwrap().is_trusted);
    write_large_script("false\n");
    assert!(!update_trust(&app, TrustAction::Inspect).unwrap().is_trusted);
}
