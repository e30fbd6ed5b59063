//! Checks everything that a turn depends on, and says how to fix each problem.

mod git;
mod model;
mod servers;
mod settings;
mod stores;

use harness_tools::SandboxBackend;
use serde::Serialize;

use crate::app::App;
use crate::config::layer::ConfigLayer;
use crate::config::loader::create_base_policy;

/// What a check examines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Subject {
    /// The configuration files and definitions.
    Settings,
    /// The model's server.
    Provider,
    /// The provider's credential.
    Key,
    /// The sandbox for shell commands.
    Sandbox,
    /// The `git` program and the project's repository.
    Git,
    /// The MCP servers.
    Mcp,
    /// The session stores of all known projects.
    Store,
}

/// The outcome of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckStatus {
    /// Nothing is wrong.
    Ok,
    /// An earlier error prevents the check.
    Skipped,
    /// Turns run, but without some feature or setting.
    Warning,
    /// Turns, or some of their tools, fail.
    Error,
}

/// The result of one check.
#[derive(Debug, Serialize)]
pub struct Check {
    /// What was checked.
    pub subject: Subject,
    /// The outcome.
    pub status: CheckStatus,
    /// What was found, with secrets masked.
    pub message: String,
    /// What to do about a warning or an error. Commands are in backticks.
    pub fix: Option<String>,
}

impl Check {
    fn new(subject: Subject, status: CheckStatus, message: impl ToString) -> Self {
        Self {
            subject,
            status,
            message: message.to_string(),
            fix: None,
        }
    }

    fn from_success(subject: Subject, message: impl ToString) -> Self {
        Self::new(subject, CheckStatus::Ok, message)
    }

    fn from_warning(subject: Subject, message: impl ToString, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..Self::new(subject, CheckStatus::Warning, message)
        }
    }

    fn from_error(subject: Subject, message: impl ToString, fix: impl Into<String>) -> Self {
        Self {
            fix: Some(fix.into()),
            ..Self::new(subject, CheckStatus::Error, message)
        }
    }
}

/// The result of [`run_checks`].
#[derive(Debug, Serialize)]
pub struct DoctorReport {
    /// Whether no check has the status [`CheckStatus::Error`].
    #[serde(rename = "ok")]
    pub is_healthy: bool,
    /// At least one for each subject.
    pub checks: Vec<Check>,
}

/// Runs all checks. It sends one short request to the model and starts each MCP server, and
/// writes to no store.
pub fn run_checks(app: &App, overrides: ConfigLayer) -> DoctorReport {
    let (settings, mut checks) = settings::check_settings(app, overrides);
    let skip_check =
        |subject| Check::new(subject, CheckStatus::Skipped, "the settings are invalid");
    match &settings {
        Some(settings) => checks.extend(model::check_model(settings)),
        None => checks.extend([Subject::Provider, Subject::Key].map(skip_check)),
    }
    checks.push(check_sandbox(app));
    checks.push(git::check_git(app.get_project()));
    match &settings {
        Some(settings) => checks.extend(servers::check_servers(app, settings)),
        None => checks.push(skip_check(Subject::Mcp)),
    }
    checks.extend(stores::check_stores(app));

    for check in &mut checks {
        for text in [&mut check.message].into_iter().chain(&mut check.fix) {
            app.get_masker().mask_text(text);
        }
    }
    DoctorReport {
        is_healthy: checks
            .iter()
            .all(|check| check.status != CheckStatus::Error),
        checks,
    }
}

fn check_sandbox(app: &App) -> Check {
    let policy = create_base_policy(&app.context, &app.store);
    match policy.get_sandbox_unavailable_reason() {
        None => {
            let backend = SandboxBackend::NATIVE;
            let message = format!("{backend} blocked a write, a connection and a hidden file");
            Check::from_success(Subject::Sandbox, message)
        }
        Some(reason) => Check::from_warning(
            Subject::Sandbox,
            format!("{reason}, so auto mode asks before each command"),
            reason.get_hint(),
        ),
    }
}
