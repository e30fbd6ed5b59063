//! Warnings and notes, which a use case reports besides its result.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use harness_core::SessionId;
use harness_core::text::{format_count, format_truncated_list, quote_path};
use harness_history::ReadDiagnostics;
use harness_interop::kept::KeptError;
use harness_session::{CorruptSession, Problem, ProblemCode};
use itertools::Itertools;

use crate::config::error::ConfigWarning;
use crate::config::layer::ConfigSource;
use crate::error::{Error, Result};

/// The number of read problems that are reported individually. Further ones are only counted.
pub(crate) const MAX_LISTED_PROBLEM_COUNT: usize = 5;
/// The number of paths that one diagnostic lists. Further ones are only counted.
const MAX_LISTED_PATH_COUNT: usize = 10;

/// How a front end labels a [`Diagnostic`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Information about what was done.
    Note,
    /// The result may be incomplete, or differ from what the user intended.
    Warning,
}

/// Receives diagnostics as they occur, so that none is lost if the use case then fails.
pub trait DiagnosticSink: Sync {
    /// Handles one diagnostic.
    fn report_diagnostic(&self, diagnostic: Diagnostic);
}

/// A sink that collects diagnostics.
#[derive(Debug, Default)]
pub struct DiagnosticList(Mutex<Vec<Diagnostic>>);

impl DiagnosticList {
    /// Returns the diagnostics in the order in which they were reported.
    pub fn into_vec(self) -> Vec<Diagnostic> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DiagnosticSink for DiagnosticList {
    fn report_diagnostic(&self, diagnostic: Diagnostic) {
        let mut diagnostics = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        diagnostics.push(diagnostic);
    }
}

/// A message for the user. Its text is neither masked nor escaped.
#[derive(Debug)]
pub enum Diagnostic {
    /// A configuration entry was skipped, or applied more broadly than it was written.
    Config(ConfigWarning),
    /// A command, skill or subagent definition was skipped.
    Definition(String),
    /// Some of the project's settings are not applied for lack of trust.
    UntrustedSettings {
        /// Whether an earlier version of them was trusted.
        was_trusted: bool,
    },
    /// A settings file forbids an MCP server.
    ServerNotPermitted {
        /// The settings file.
        config_source: ConfigSource,
        /// The server's name.
        server_name: String,
    },
    /// The tokens of an MCP server were deleted but not revoked, for this reason.
    TokensNotRevoked(String),

    /// Sessions in the store were skipped because they cannot be read.
    CorruptSessions(Vec<CorruptSession>),
    /// A file or line was skipped.
    ReadProblem(Problem),
    /// The totals of everything that a read skipped.
    SkippedInput {
        /// Files that yielded nothing.
        file_count: usize,
        /// Lines that cannot be parsed.
        line_count: usize,
        /// Records of an unknown type.
        record_count: usize,
    },
    /// The store repaired or restored something while it wrote.
    Store(String),
    /// A new label is already in use.
    DuplicateLabel {
        /// The label.
        label: String,
        /// The session that already has it.
        id: SessionId,
    },
    /// A session was not pruned because a turn is running in it.
    SessionInUse(SessionId),
    /// Pruning includes the backup of a removed project.
    PrunedOrphanedSessions {
        /// The project's former root.
        project: PathBuf,
        /// The number of its sessions that are pruned.
        session_count: usize,
    },
    /// A session was changed in the backup of a project that has moved and has its own copy.
    MovedProjectHasCopy {
        /// The project's former root.
        project: PathBuf,
        /// The session.
        id: SessionId,
    },

    /// A session was moved from the backup of a removed project into this store.
    MovedSession {
        /// The project's former root.
        project: PathBuf,
        /// The session.
        id: SessionId,
    },
    /// A session was copied into this store.
    CopiedSession {
        /// The selector of the original.
        origin: String,
        /// The copy.
        id: SessionId,
        /// Descriptions of the content that was not copied.
        omitted_content: Vec<String>,
    },
    /// An earlier copy of a session is continued.
    ContinuedCopy {
        /// The selector of the original.
        origin: String,
        /// The copy.
        id: SessionId,
        /// The number of turns that were appended, or `None` if the copy was up to date.
        new_turn_count: Option<usize>,
    },
    /// A copied session ran in this directory, which is outside the project.
    ForeignWorkingDirectory(String),
    /// A session was written for another agent.
    WroteHandoff {
        /// The file.
        path: PathBuf,
        /// Descriptions of the content that was not written.
        omitted_content: Vec<String>,
    },
    /// The token usage of a hand-off could not be saved.
    UsageNotSaved(std::io::Error),

    /// A file or directory of another agent could not be kept.
    FileNotKept(KeptError),
    /// A session has lost text, so its previous kept copy was retained.
    RetainedEarlierVersion {
        /// The session.
        selector: String,
        /// The log of the previous copy.
        path: PathBuf,
    },
    /// The files of a kept session were copied back, with its log at this path.
    RestoredKeptSession(PathBuf),
    /// The kept copy of the session with this selector was deleted, but its original exists.
    OriginalRemains(String),

    /// A diff omits work whose changes were not recorded, with its description.
    DiffOmitsUnrecordedChanges(String),
    /// A copy of the project may differ from a recorded state, for this reason.
    InexactState(String),
    /// Each run of a bisection ended with a shell's status for a program that did not start.
    ProgramNotStarted,
    /// A diff omits paths whose content was not saved.
    DiffOmitsPaths(Vec<PathBuf>),
    /// The patch of this file contains a placeholder for a secret.
    MaskedPatch(PathBuf),
}

impl Diagnostic {
    /// Returns how a front end labels this diagnostic.
    pub fn get_severity(&self) -> Severity {
        match self {
            Self::Store(_)
            | Self::PrunedOrphanedSessions { .. }
            | Self::MovedSession { .. }
            | Self::CopiedSession { .. }
            | Self::ContinuedCopy { .. }
            | Self::ForeignWorkingDirectory(_)
            | Self::RetainedEarlierVersion { .. }
            | Self::RestoredKeptSession(_)
            | Self::OriginalRemains(_)
            | Self::WroteHandoff { .. } => Severity::Note,
            _ => Severity::Warning,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = match self {
            Self::Config(warning) => format!("{}: {}", warning.location, warning.message),
            Self::Definition(message) | Self::InexactState(message) | Self::Store(message) => {
                message.clone()
            }
            Self::ProgramNotStarted => {
                "every run exited with 126 or 127, so a program is missing or not executable".into()
            }
            Self::UntrustedSettings { was_trusted } => describe_missing_trust(*was_trusted),
            Self::ServerNotPermitted {
                config_source,
                server_name,
            } => {
                format!("{config_source} does not permit the MCP server {server_name}")
            }
            Self::TokensNotRevoked(reason) => {
                format!("the deleted tokens may stay valid until they expire: {reason}")
            }
            Self::CorruptSessions(sessions) => sessions.iter().join("\n"),
            Self::ReadProblem(problem) => problem.to_string(),
            Self::SkippedInput {
                file_count,
                line_count,
                record_count,
            } => describe_skipped_input(*file_count, *line_count, *record_count),
            Self::DuplicateLabel { label, id } => {
                let id = id.get_short_id();
                format!("session {id} is named {label} too, so `-r {label}` will be ambiguous")
            }
            Self::SessionInUse(id) => format!("session {id} is in use, and was kept"),
            Self::PrunedOrphanedSessions {
                project,
                session_count,
            } => {
                let sessions = format_count(*session_count, "session");
                format!(
                    "this includes {sessions} of {}, which no longer exists",
                    quote_path(project)
                )
            }
            Self::MovedProjectHasCopy { project, id } => {
                let project = quote_path(project);
                format!(
                    "{project} has been moved and still has session {id}; run this command there too"
                )
            }
            Self::MovedSession { project, id } => {
                let project = quote_path(project);
                format!("moved session {id} here from {project}, which no longer exists")
            }
            Self::CopiedSession {
                origin,
                id,
                omitted_content,
            } => {
                let omissions = describe_omissions(omitted_content);
                format!("copied {origin} into session {id}{omissions}")
            }
            Self::ContinuedCopy {
                origin,
                id,
                new_turn_count,
            } => {
                let additions = new_turn_count.map_or_default(describe_new_turns);
                format!("continuing session {id}, the copy of {origin}{additions}")
            }
            Self::ForeignWorkingDirectory(directory) => {
                let directory = quote_path(directory);
                format!("it ran in {directory}, so its paths may not be this project's")
            }
            Self::WroteHandoff {
                path,
                omitted_content,
            } => {
                let omissions = describe_omissions(omitted_content);
                format!("wrote {}{omissions}", path.display())
            }
            Self::UsageNotSaved(error) => {
                format!("`usage` will count these turns only while their origin exists: {error}")
            }
            Self::FileNotKept(error) => format!("cannot keep {error}"),
            Self::RetainedEarlierVersion { selector, path } => {
                describe_earlier_version(selector, path)
            }
            Self::RestoredKeptSession(path) => format!("restored {}", quote_path(path)),
            Self::OriginalRemains(selector) => describe_remaining_original(selector),
            Self::DiffOmitsUnrecordedChanges(description) => {
                format!("the diff omits {description}")
            }
            Self::DiffOmitsPaths(paths) => {
                let paths =
                    format_truncated_list(paths.iter().map(quote_path), MAX_LISTED_PATH_COUNT);
                format!("the diff omits ignored, external or unsaved paths: {paths}")
            }
            Self::MaskedPatch(path) => {
                let path = quote_path(path);
                format!("a secret is masked in {path}, so do not apply this as a patch")
            }
        };
        formatter.write_str(&message)
    }
}

fn describe_earlier_version(selector: &str, path: &Path) -> String {
    let path = quote_path(path);
    format!("{selector} has lost messages; its previous version is kept in {path}")
}

fn describe_remaining_original(selector: &str) -> String {
    format!("the original of {selector} still exists, so `harness backup` will keep it again")
}

fn describe_missing_trust(was_trusted: bool) -> String {
    let problem = if was_trusted {
        "this project's settings, or a script that they run, have changed and are not trusted"
    } else {
        "this project's settings are not trusted"
    };
    format!(
        "{problem}, so only their deny and ask rules apply; `harness trust --dry-run` lists the rest"
    )
}

fn describe_skipped_input(file_count: usize, line_count: usize, record_count: usize) -> String {
    let counts = [
        (file_count, "unreadable file"),
        (line_count, "corrupt line"),
        (record_count, "unknown record"),
    ];
    let counts = counts
        .into_iter()
        .filter(|&(count, _)| count > 0)
        .map(|(count, noun)| format_count(count, noun))
        .join(", ");
    format!("skipped {counts}")
}

fn describe_omissions(omitted_content: &[String]) -> String {
    if omitted_content.is_empty() {
        return String::new();
    }
    format!("; omitted {}", omitted_content.join(", "))
}

fn describe_new_turns(turn_count: usize) -> String {
    match turn_count {
        0 => ", with the rest of its last turn".to_owned(),
        _ => format!(", with {}", format_count(turn_count, "new turn")),
    }
}

/// Reports the first problems of a read, and the totals of what it skipped.
pub(crate) fn report_read_problems(
    read_diagnostics: ReadDiagnostics,
    diagnostics: &dyn DiagnosticSink,
) {
    let problems = read_diagnostics.problems;
    let record_count = read_diagnostics.unknown_line_count;
    if problems.is_empty() && record_count == 0 {
        return;
    }
    let file_count = problems
        .iter()
        .filter(|problem| is_unreadable_file(problem))
        .count();
    let line_count = problems.len() - file_count;
    for problem in problems.into_iter().take(MAX_LISTED_PROBLEM_COUNT) {
        diagnostics.report_diagnostic(Diagnostic::ReadProblem(problem));
    }
    diagnostics.report_diagnostic(Diagnostic::SkippedInput {
        file_count,
        line_count,
        record_count,
    });
}

/// Like [`report_read_problems`], for a single session, where an unreadable file is an error.
pub(crate) fn require_readable_session(
    read_diagnostics: ReadDiagnostics,
    diagnostics: &dyn DiagnosticSink,
) -> Result<()> {
    let mut problems = read_diagnostics.problems.iter();
    if let Some(problem) = problems.find(|problem| is_unreadable_file(problem)) {
        return Err(Error::UnreadableSession(Box::new(problem.clone())));
    }
    report_read_problems(read_diagnostics, diagnostics);
    Ok(())
}

/// Reports `sessions`, if there are any.
pub(crate) fn report_corrupt_sessions(
    sessions: Vec<CorruptSession>,
    diagnostics: &dyn DiagnosticSink,
) {
    if !sessions.is_empty() {
        diagnostics.report_diagnostic(Diagnostic::CorruptSessions(sessions));
    }
}

fn is_unreadable_file(problem: &Problem) -> bool {
    problem.code == ProblemCode::UnreadableFile
}
