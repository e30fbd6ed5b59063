//! Deletes hansard sessions by age, and builds the report of any prune.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use harness_session::{Age, Problem, ProblemCode, PrunedSessions, Retention, SessionFile, Store};
use serde::Serialize;

use super::reader::{list_segment_files, read_hansard_directory};
use crate::audit::error::AuditError;
use crate::audit::index::AuditIndex;
use crate::audit::verify::sequence::check_sequence;
use crate::time::{convert_micros_to_ms, format_iso_micros, format_iso_time};

const REPORT_VERSION: u32 = 1;

/// The result of a prune by age. It serializes as hansard's report.
#[derive(Debug, Serialize)]
pub struct PruneReport {
    #[serde(rename = "hansard_prune_version")]
    report_version: u32,
    /// The store, or the directory that contains the hansard sessions.
    #[serde(rename = "target_dir")]
    pub target_directory: String,
    /// The age limit, as the user wrote it.
    pub older_than: String,
    /// The age limit in seconds.
    pub threshold_seconds: f64,
    /// The time that ages are measured from, in ISO 8601.
    #[serde(rename = "now")]
    pub reference_time: String,
    /// Whether deletion was only simulated.
    #[serde(rename = "dry_run")]
    pub is_dry_run: bool,
    /// The sessions that are selected for deletion.
    #[serde(rename = "to_delete")]
    pub expired_sessions: Vec<PruneEntry>,
    /// The sessions that are within the age limit, pinned or running.
    #[serde(rename = "kept")]
    pub retained_sessions: Vec<PruneEntry>,
    /// The names of the directory entries that are not sessions.
    #[serde(rename = "not_sessions")]
    pub ignored_names: Vec<String>,
    /// The sessions that are retained because their age is unknown.
    #[serde(rename = "unreadable")]
    pub unreadable_sessions: Vec<UnreadableSession>,
    #[serde(rename = "ok")]
    is_fully_readable: bool,
    #[serde(skip)]
    reference_time_ms: u64,
}

/// One readable session in a [`PruneReport`].
#[derive(Debug, Serialize)]
pub struct PruneEntry {
    /// The session id, or the name of a hansard directory.
    #[serde(rename = "sid")]
    pub session_id: String,
    /// The session file or directory.
    pub path: String,
    /// The time of the last event, in ISO 8601.
    #[serde(rename = "last_ts")]
    pub last_event_time: String,
    /// The time since the last event.
    pub age_seconds: f64,
    /// Whether the session is selected for deletion.
    #[serde(rename = "eligible")]
    pub is_selected_for_deletion: bool,
    /// Whether it was deleted, which is never the case in a dry run.
    #[serde(rename = "deleted")]
    pub is_deleted: bool,
    /// The reason that it was not deleted, if that is not its age.
    #[serde(rename = "note", skip_serializing_if = "Option::is_none")]
    pub skip_reason: Option<String>,
}

/// A session that could not be read completely.
#[derive(Debug, Serialize)]
pub struct UnreadableSession {
    /// The session id, or the name of a hansard directory.
    pub name: String,
    /// The first problem.
    pub reason: String,
}

enum PruneOutcome {
    WithinRetention,
    Pinned,
    Running,
    /// The session was deleted, or would be if this were not a dry run.
    Deleted,
    Failed(AuditError),
}

impl PruneReport {
    /// Creates an empty report for deleting the sessions in `directory` that are older than `age`.
    pub fn new(directory: &Path, age: &Age, now_ms: u64, is_dry_run: bool) -> Self {
        Self {
            report_version: REPORT_VERSION,
            target_directory: directory.display().to_string(),
            older_than: age.text.clone(),
            threshold_seconds: age.duration.as_secs_f64(),
            // hansard prints microseconds and a numeric offset.
            reference_time: format_iso_time(now_ms).replace('Z', "000+00:00"),
            is_dry_run,
            expired_sessions: Vec::new(),
            retained_sessions: Vec::new(),
            ignored_names: Vec::new(),
            unreadable_sessions: Vec::new(),
            is_fully_readable: true,
            reference_time_ms: now_ms,
        }
    }

    /// Adds the result of pruning a native store.
    pub fn add_store_result(&mut self, store: &Store, pruned_sessions: &PrunedSessions) {
        let groups = [
            (&pruned_sessions.removed, PruneOutcome::Deleted),
            (&pruned_sessions.retained, PruneOutcome::WithinRetention),
            (&pruned_sessions.pinned, PruneOutcome::Pinned),
            (&pruned_sessions.in_use, PruneOutcome::Running),
        ];
        for (sessions, outcome) in groups {
            for session in sessions {
                let id = &session.session_id;
                let last_event_ms = pruned_sessions
                    .last_event_ms_by_id
                    .get(id)
                    .unwrap_or(&session.timestamps.updated_at_ms);
                let last_event_micros = last_event_ms.cast_signed().saturating_mul(1000);
                let path = store.get_session(id).get_path(SessionFile::Document);
                self.add_entry(id.as_str(), &path, last_event_micros, &outcome);
            }
        }
        for corrupt_session in &pruned_sessions.corrupt_sessions {
            self.add_unreadable_session(corrupt_session.id.as_str(), &corrupt_session.reason);
        }
    }

    /// Adds the kept copy `selector` of another agent's session, whose log is at `path`.
    pub fn add_kept_session(
        &mut self,
        selector: &str,
        path: &Path,
        last_event_ms: u64,
        is_expired: bool,
    ) {
        let outcome = if is_expired {
            PruneOutcome::Deleted
        } else {
            PruneOutcome::WithinRetention
        };
        let last_event_micros = last_event_ms.cast_signed().saturating_mul(1000);
        self.add_entry(selector, path, last_event_micros, &outcome);
    }

    /// Whether a session was unreadable or could not be deleted.
    pub fn has_failed(&self) -> bool {
        !self.is_fully_readable
            || self
                .expired_sessions
                .iter()
                .any(|entry| entry.skip_reason.is_some())
    }

    fn add_entry(
        &mut self,
        session_id: &str,
        path: &Path,
        last_event_micros: i64,
        outcome: &PruneOutcome,
    ) {
        let is_selected_for_deletion =
            matches!(outcome, PruneOutcome::Deleted | PruneOutcome::Failed(_));
        let entry = PruneEntry {
            session_id: session_id.to_owned(),
            path: path.display().to_string(),
            last_event_time: format_iso_micros(last_event_micros),
            age_seconds: (self.reference_time_ms as f64 * 1e3 - last_event_micros as f64) / 1e6,
            is_selected_for_deletion,
            is_deleted: matches!(outcome, PruneOutcome::Deleted) && !self.is_dry_run,
            skip_reason: match outcome {
                PruneOutcome::WithinRetention | PruneOutcome::Deleted => None,
                PruneOutcome::Pinned => Some("pinned".to_owned()),
                PruneOutcome::Running => Some("running".to_owned()),
                PruneOutcome::Failed(error) => Some(error.to_string()),
            },
        };
        if is_selected_for_deletion {
            self.expired_sessions.push(entry);
        } else {
            self.retained_sessions.push(entry);
        }
    }

    fn add_unreadable_session(&mut self, name: &str, reason: impl Display) {
        self.unreadable_sessions.push(UnreadableSession {
            name: name.to_owned(),
            reason: reason.to_string(),
        });
        self.is_fully_readable = false;
    }
}

/// Deletes the expired hansard sessions in `directory`, unless `report` is for a dry run.
///
/// It removes only segment files, and a session directory only if that leaves it empty.
pub fn prune_directory(
    directory: &Path,
    retention: Retention,
    report: &mut PruneReport,
) -> Result<(), AuditError> {
    let entries =
        fs::read_dir(directory).map_err(|error| AuditError::from_io_error(directory, error))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    for path in paths {
        prune_session(&path, retention, report);
    }
    Ok(())
}

fn prune_session(path: &Path, retention: Retention, report: &mut PruneReport) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !path.is_dir() || path.is_symlink() {
        return report.ignored_names.push(name.into_owned());
    }
    let index = match read_hansard_directory(path) {
        Ok(index) => index,
        Err(error) => return report.add_unreadable_session(&name, error),
    };
    if index.segments.get_segment_count() == 0 {
        return report.ignored_names.push(name.into_owned());
    }
    if let Some(problem) = find_data_loss_problem(&index) {
        return report.add_unreadable_session(&name, problem);
    }
    let Some(last_event_micros) = index
        .get_events()
        .iter_events()
        .map(|event| event.timestamp_micros)
        .max()
    else {
        return report.add_unreadable_session(&name, "it has no events");
    };
    if let Some(problem) = index.find_table_problem() {
        return report.add_unreadable_session(&name, problem);
    }
    let retained_count = 0;
    let outcome =
        if retention.retains_session(retained_count, || convert_micros_to_ms(last_event_micros)) {
            PruneOutcome::WithinRetention
        } else if index.has_running_writer() {
            PruneOutcome::Running
        } else if !report.is_dry_run
            && let Err(error) = remove_segment_files(path)
        {
            PruneOutcome::Failed(error)
        } else {
            PruneOutcome::Deleted
        };
    report.add_entry(&name, path, last_event_micros, &outcome);
}

/// Returns the first problem that could hide the session's latest event.
fn find_data_loss_problem(index: &AuditIndex) -> Option<Problem> {
    if let Some(problem) = index.read_problems.first() {
        return Some(problem.clone());
    }
    index
        .iter_segment_ranges()
        .flat_map(|range| check_sequence(index, range))
        .find(|problem| problem.code != ProblemCode::SeqOrder)
}

fn remove_segment_files(directory: &Path) -> Result<(), AuditError> {
    for path in list_segment_files(directory)? {
        fs::remove_file(&path).map_err(|error| AuditError::from_io_error(&path, error))?;
    }
    // Ignore the error: a directory that contains other files must remain.
    fs::remove_dir(directory).ok();
    Ok(())
}
