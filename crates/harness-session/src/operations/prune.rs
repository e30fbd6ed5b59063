//! Deletes the sessions that a retention rule does not keep.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use harness_core::SessionId;

use super::delete::{delete_session_if, release_shared_data, remove_pending_sessions};
use super::retention::Retention;
use crate::documents::summary::SessionSummary;
use crate::error::{CorruptSession, Error, Result};
use crate::handle::SessionHandle;
use crate::source::interface::Scope;
use crate::source::records::read_session_records;
use crate::store::Store;

/// Whether a prune changes the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneMode {
    /// Delete the sessions.
    Delete,
    /// Only report which sessions would be deleted.
    DryRun,
}

/// The outcome of a prune for each session. The lists of summaries are newest first.
#[derive(Debug, Default)]
pub struct PrunedSessions {
    /// Kept by the retention rule.
    pub retained: Vec<SessionSummary>,
    /// Skipped because they are pinned.
    pub pinned: Vec<SessionSummary>,
    /// Deleted, or to be deleted after a dry run.
    pub removed: Vec<SessionSummary>,
    /// Skipped because a turn is running, or has run since the store was listed.
    pub in_use: Vec<SessionSummary>,
    /// Skipped because their age or pin is unknown.
    pub corrupt_sessions: Vec<CorruptSession>,
    /// For [`Retention::Since`], the time of the last event of each unpinned session.
    pub last_event_ms_by_id: HashMap<SessionId, u64>,
}

/// Deletes the sessions of `store` that are neither pinned nor kept by `retention`.
pub fn prune_sessions(
    store: &Store,
    retention: Retention,
    lease_owner_name: &str,
    mode: PruneMode,
) -> Result<PrunedSessions> {
    let listing = store.list_sessions()?;
    let mut pruner = Pruner {
        retention,
        lease_owner_name,
        mode,
        active_ids: store
            .list_active_turns()
            .into_iter()
            .map(|turn| turn.session_id)
            .collect(),
        report: PrunedSessions {
            corrupt_sessions: listing.corrupt_sessions,
            ..PrunedSessions::default()
        },
    };
    let prune_result = listing.sessions.into_iter().try_for_each(|summary| {
        pruner.prune_session(&store.get_session(&summary.session_id), summary)
    });
    let report = pruner.report;
    if mode == PruneMode::Delete {
        // This runs after an error too, for the sessions that were deleted before it.
        let deleted_ids: Vec<_> = report
            .removed
            .iter()
            .map(|summary| &summary.session_id)
            .collect();
        remove_pending_sessions(store.get_storage(), lease_owner_name);
        let release_result = release_shared_data(store.get_storage(), &deleted_ids);
        prune_result.and(release_result)?;
    }
    Ok(report)
}

struct Pruner<'a> {
    retention: Retention,
    lease_owner_name: &'a str,
    mode: PruneMode,
    active_ids: HashSet<SessionId>,
    report: PrunedSessions,
}

impl Pruner<'_> {
    fn prune_session(&mut self, session: &SessionHandle, summary: SessionSummary) -> Result<()> {
        if summary.pinned {
            self.report.pinned.push(summary);
        } else if self.evaluate_retention(session, &summary) {
            self.report.retained.push(summary);
        } else if self.active_ids.contains(session.get_id()) {
            self.report.in_use.push(summary);
        } else if let Some(corrupt_session) = self.find_log_corruption(session) {
            self.report.corrupt_sessions.push(corrupt_session);
        } else if self.mode == PruneMode::DryRun {
            self.report.removed.push(summary);
        } else {
            self.delete_if_unchanged(session, summary)?;
        }
        Ok(())
    }

    /// Returns whether the retention rule keeps `session`.
    fn evaluate_retention(&mut self, session: &SessionHandle, summary: &SessionSummary) -> bool {
        self.retention
            .retains_session(self.report.retained.len(), || {
                let last_event_ms = session
                    .read_last_event_ms()
                    .unwrap_or(summary.timestamps.updated_at_ms);
                self.report
                    .last_event_ms_by_id
                    .insert(session.get_id().clone(), last_event_ms);
                last_event_ms
            })
    }

    /// Returns the first problem in the session's log, if it prevents a prune. When pruning by age,
    /// an unreadable line may be an event within the retention period.
    fn find_log_corruption(&self, session: &SessionHandle) -> Option<CorruptSession> {
        let Retention::Since(_) = self.retention else {
            return None;
        };
        let report = read_session_records(session, Scope::Full, &mut drop);
        let problem = report.problems.into_iter().next()?;
        Some(CorruptSession {
            id: session.get_id().clone(),
            path: problem.file.into(),
            reason: problem.message,
        })
    }

    fn delete_if_unchanged(
        &mut self,
        session: &SessionHandle,
        summary: SessionSummary,
    ) -> Result<()> {
        let is_unchanged = || {
            session.read_summary().is_ok_and(|current_summary| {
                !current_summary.pinned && current_summary.message_count == summary.message_count
            })
        };
        match delete_session_if(session, self.lease_owner_name, Duration::ZERO, is_unchanged) {
            Ok(Some(_)) => self.report.removed.push(summary),
            // Another process has deleted it.
            Ok(None) if !session.is_stored() => {}
            Ok(None) | Err(Error::Busy { .. }) => self.report.in_use.push(summary),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
