//! Deletes sessions by age or by count.

use std::path::Path;

use harness_core::SessionId;
use harness_history::audit::{PruneReport, prune_directory};
use harness_session::operations::prune_sessions;
use harness_session::{Age, CorruptSession, PruneMode, Retention, Store, get_now_ms};
use serde::Serialize;

use super::import::SessionPaths;
use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};

/// The result of [`prune_by_count`].
#[derive(Debug, Serialize)]
pub struct CountPruneReport {
    /// The number of unpinned sessions that remain.
    pub kept_count: usize,
    /// The length of `removed`.
    pub pruned_count: usize,
    /// The length of `pinned_preserved`.
    pub pinned_preserved_count: usize,
    /// The sessions that were deleted, or in a dry run would be.
    pub removed: Vec<RemovedSession>,
    /// The pinned sessions.
    pub pinned_preserved: Vec<SessionId>,
    /// The sessions that were skipped because they cannot be read.
    #[serde(skip)]
    pub corrupt_sessions: Vec<CorruptSession>,
}

/// A session that was pruned.
#[derive(Debug, Serialize)]
pub struct RemovedSession {
    /// Its id.
    pub session_id: SessionId,
    /// Where its files were.
    #[serde(flatten)]
    pub paths: SessionPaths,
}

/// Deletes all sessions in this store except the pinned ones and the newest `retained_count`.
pub fn prune_by_count(
    app: &App,
    retained_count: usize,
    mode: PruneMode,
    diagnostics: &dyn DiagnosticSink,
) -> Result<CountPruneReport> {
    let prune_result = prune_sessions(
        &app.store,
        Retention::Newest(retained_count),
        &app.author,
        mode,
    )?;
    for summary in &prune_result.in_use {
        diagnostics.report_diagnostic(Diagnostic::SessionInUse(summary.session_id.clone()));
    }
    let removed_sessions = prune_result.removed.iter().map(|summary| RemovedSession {
        session_id: summary.session_id.clone(),
        paths: SessionPaths::new(app, &summary.session_id),
    });
    Ok(CountPruneReport {
        kept_count: prune_result.retained.len() + prune_result.in_use.len(),
        pruned_count: prune_result.removed.len(),
        pinned_preserved_count: prune_result.pinned.len(),
        removed: removed_sessions.collect(),
        pinned_preserved: prune_result
            .pinned
            .into_iter()
            .map(|summary| summary.session_id)
            .collect(),
        corrupt_sessions: prune_result.corrupt_sessions,
    })
}

/// Deletes the unpinned sessions that have been idle for longer than `max_age`.
///
/// `directory` is a store, or contains hansard sessions. Without it, this prunes the project's
/// store and the backups of removed projects.
pub fn prune_by_age(
    app: &App,
    directory: Option<&Path>,
    max_age: &Age,
    mode: PruneMode,
    diagnostics: &dyn DiagnosticSink,
) -> Result<PruneReport> {
    let now_ms = get_now_ms();
    let retention = Retention::Since(max_age.compute_cutoff_ms(now_ms));
    let create_report =
        |directory: &Path| PruneReport::new(directory, max_age, now_ms, mode == PruneMode::DryRun);
    let prune_store = |store: &Store| prune_sessions(store, retention, &app.author, mode);

    if let Some(directory) = directory {
        let directory = app.get_environment().resolve_path(directory);
        if !directory.is_dir() {
            return Err(Error::InvalidPruneDirectory(directory));
        }
        let mut report = create_report(&directory);
        if Store::is_store_directory(&directory) {
            let store = app
                .store
                .clone_with_directory(directory)
                .with_existing_backup();
            report.add_store_result(&store, &prune_store(&store)?);
        } else {
            prune_directory(&directory, retention, &mut report)?;
        }
        return Ok(report);
    }

    let mut report = create_report(app.store.get_directory());
    report.add_store_result(&app.store, &prune_store(&app.store)?);
    let stores = app.find_all_stores();
    for orphaned_store in stores.iter_stores().filter(|store| store.is_orphaned) {
        let prune_result = prune_store(&orphaned_store.store)?;
        if !prune_result.removed.is_empty() {
            diagnostics.report_diagnostic(Diagnostic::PrunedOrphanedSessions {
                project: orphaned_store.project_root.clone(),
                session_count: prune_result.removed.len(),
            });
        }
        report.add_store_result(&orphaned_store.store, &prune_result);
        if mode == PruneMode::Delete {
            orphaned_store.remove_if_empty_orphan()?;
        }
    }
    Ok(report)
}
