//! Records the file changes of tool calls in the session's journal.
//!
//! Invariant: a change is recorded only if it was made while a call of this session was running.
//! The tracker is refreshed when a call starts, and what it finds then is discarded.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_core::SessionId;

use super::additional_directory::AdditionalDirectory;
use super::baseline::ProjectBaseline;
use super::file_state::{FileChange, FileState};
use super::ignored_groups::group_ignored_changes;
use super::journal::{Journal, Span, SpanStatus};
use super::running_span::RunningSpan;
use super::scan::list_excluded_directories;
use super::tracker::{ChangeTracker, RefreshKind};
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::storage::Storage;

/// How the changes of a call are found.
#[derive(Clone, Debug)]
pub enum RecordingScope {
    /// The call reports each file to [`crate::Recording::record_write`].
    ReportedWrites,
    /// The call can change anything in the project, which is scanned before and after it.
    Project {
        /// The absolute paths that the call names. They are compared even if no scan covers them.
        named_paths: Vec<PathBuf>,
    },
}

/// The files that a call changed.
#[derive(Debug, Default)]
pub struct RecordedChanges {
    /// The changed files that git does not ignore, relative to the project's root if inside it.
    pub paths: Vec<String>,
    /// Why some changes may be missing from the journal.
    pub warning: Option<String>,
}

/// The state behind a [`crate::ChangeRecorder`].
#[derive(Debug)]
pub struct RecorderState {
    storage: Arc<Storage>,
    root: PathBuf,
    /// `root` contains the home directory, so a scan would copy the user's credentials and caches.
    contains_home: bool,
    /// `None` before the first turn.
    session: Option<SessionHandle>,
    turn_index: Option<u64>,
    journal: Option<Journal>,
    /// Created by the first call that needs it, and kept between turns.
    tracker: Option<ChangeTracker>,
    /// Why the project cannot be scanned. The next turn tries again.
    tracker_error: Option<String>,
    additional_directories: Vec<AdditionalDirectory>,
    /// In the order in which they started.
    running_spans: Vec<RunningSpan>,
}

impl RecorderState {
    pub fn new(storage: Arc<Storage>, root: PathBuf, home_directory: Option<&Path>) -> Self {
        Self {
            storage,
            contains_home: home_directory.is_some_and(|directory| directory.starts_with(&root)),
            root,
            session: None,
            turn_index: None,
            journal: None,
            tracker: None,
            tracker_error: None,
            additional_directories: Vec::new(),
            running_spans: Vec::new(),
        }
    }

    pub fn add_directory(&mut self, path: PathBuf, home_directory: Option<&Path>) {
        let directory = AdditionalDirectory::new(path, home_directory);
        self.additional_directories.push(directory);
    }

    pub fn begin_turn(&mut self, id: &SessionId, turn_index: Option<u64>) {
        self.session = Some(SessionHandle::new(&self.storage, id));
        self.turn_index = turn_index;
        self.journal = None;
        self.tracker_error = None;
    }

    pub fn has_recorded_call(&self) -> bool {
        self.journal.is_some()
    }

    /// Whether a running call needs scans of the project.
    pub fn is_command_running(&self) -> bool {
        self.running_spans.iter().any(RunningSpan::covers_project)
    }

    pub fn finish_turn(&mut self) -> Result<()> {
        for tracker in self.iter_trackers_mut() {
            // Ignore errors: without the index, the next process reads every file again.
            drop(tracker.baseline.save_index());
        }
        match self.journal.take() {
            Some(mut journal) => journal.sync_changes(),
            None => Ok(()),
        }
    }

    /// Records the changes of the running calls so far. Returns whether there were any.
    pub fn record_checkpoint(&mut self) -> bool {
        let has_changes = self.record_project_changes(RefreshKind::Checkpoint);
        if !has_changes {
            self.record_checkpoint_time();
        }
        has_changes
    }

    /// Starts to record the call that was logged at `seq`, and returns the id of its span.
    pub fn begin_span(&mut self, seq: u64, scope: RecordingScope) -> Result<u64> {
        let mut running_span = RunningSpan::new(Span::new(seq, self.turn_index));
        if self.journal.is_none()
            && let Some(session) = &self.session
        {
            self.journal = Some(Journal::open_journal(session)?);
        }
        if let RecordingScope::Project { named_paths } = scope {
            self.open_tracker();
            self.record_root_changes(RefreshKind::Complete);
            running_span.start_ns = Some(
                self.tracker
                    .as_ref()
                    .map_or(0, |tracker| tracker.refresh_time_ns),
            );
            let directory_error = self.prepare_additional_directories();
            let save_error = self.save_named_files(&named_paths).err();
            running_span.error_message = (self.tracker_error.clone())
                .or(directory_error)
                .or(save_error.map(|error| error.to_string()));
            let untracked_paths: BTreeSet<_> = named_paths
                .into_iter()
                .filter(|path| self.is_untracked(path))
                .collect();
            running_span.observe_paths(untracked_paths);
            running_span.append_status(self.journal.as_mut(), SpanStatus::Running)?;
        }
        Ok(self.running_spans.push_mut(running_span).span.id)
    }

    fn save_named_files(&mut self, named_paths: &[PathBuf]) -> io::Result<()> {
        self.iter_trackers_mut()
            .try_for_each(|tracker| tracker.save_named_files(named_paths))
    }

    fn iter_trackers(&self) -> impl Iterator<Item = &ChangeTracker> {
        let directories = self.additional_directories.iter();
        let additional_trackers = directories.flat_map(|directory| &directory.tracker);
        self.tracker.iter().chain(additional_trackers)
    }

    fn iter_trackers_mut(&mut self) -> impl Iterator<Item = &mut ChangeTracker> {
        let directories = self.additional_directories.iter_mut();
        let additional_trackers = directories.flat_map(|directory| &mut directory.tracker);
        self.tracker.iter_mut().chain(additional_trackers)
    }

    /// Whether the absolute `path` is a real file that a scan of the project does not cover.
    fn is_untracked(&self, path: &Path) -> bool {
        let is_virtual = ["/dev", "/proc", "/sys"]
            .iter()
            .any(|directory| path.starts_with(directory));
        !is_virtual
            && !self
                .iter_trackers()
                .any(|tracker| tracker.covers_path(path))
    }

    /// Updates the baselines of the additional directories before a call. Returns the message of
    /// an error that prevents tracking one.
    fn prepare_additional_directories(&mut self) -> Option<String> {
        let mut error_message = None;
        // A tracker that started during a call would report every file as created by that call.
        if !self.is_command_running() {
            for directory in &mut self.additional_directories {
                directory.created_paths.clear();
                let result = directory
                    .open_tracker(&self.storage, &self.root)
                    .and_then(|()| directory.refresh_baseline(None, RefreshKind::Complete));
                if let Err(error) = result {
                    error_message = Some(directory.format_error(&error));
                }
            }
            return error_message;
        }
        self.record_additional_changes(RefreshKind::Complete);
        let mut directories = self.additional_directories.iter();
        let directory = directories.find(|directory| directory.tracker.is_none())?;
        Some(format!("{} is not tracked", directory.path.display()))
    }

    /// Like [`Self::record_root_changes`], for the additional directories. A call must be running.
    fn record_additional_changes(&mut self, kind: RefreshKind) -> bool {
        let mut has_changes = false;
        for directory in &mut self.additional_directories {
            let spans = &mut self.running_spans;
            let Some(span_index) = spans.iter().position(RunningSpan::covers_project) else {
                break;
            };
            let mut changes = match directory.refresh_baseline(spans[span_index].start_ns, kind) {
                Ok(changes) => changes,
                Err(error) => {
                    set_span_errors(spans, &directory.format_error(&error));
                    continue;
                }
            };
            changes.retain(|change| !is_observed(spans, &change.path));
            if let Some(tracker) = &directory.tracker
                && !changes.is_empty()
            {
                has_changes = true;
                append_scanned_changes(
                    &mut spans[span_index],
                    self.journal.as_mut(),
                    changes,
                    tracker,
                );
            }
        }
        has_changes
    }

    /// Records the changes in all of the project's directories. Returns whether there were any.
    fn record_project_changes(&mut self, kind: RefreshKind) -> bool {
        let has_root_changes = self.record_root_changes(kind);
        self.record_additional_changes(kind) || has_root_changes
    }

    fn open_tracker(&mut self) {
        if self.tracker.is_some() || self.tracker_error.is_some() {
            return;
        }
        match self.create_tracker() {
            Ok(tracker) => self.tracker = Some(tracker),
            Err(error) => self.tracker_error = Some(error.to_string()),
        }
    }

    fn create_tracker(&self) -> io::Result<ChangeTracker> {
        if self.contains_home {
            return Err(io::Error::other("the project contains the home directory"));
        }
        let baseline = ProjectBaseline::open_cache(&self.storage, &self.root)?;
        Ok(ChangeTracker::new(
            &self.root,
            list_excluded_directories(&self.storage),
            baseline,
        ))
    }

    /// Refreshes the tracker, and attributes its changes to the oldest running span that covers
    /// the project, if there is one. Returns whether anything was recorded.
    fn record_root_changes(&mut self, kind: RefreshKind) -> bool {
        let changes = self.refresh_tracker(kind);
        if changes.is_empty() {
            return false;
        }
        let Some(tracker) = &mut self.tracker else {
            return false;
        };
        let Some(span) = self
            .running_spans
            .iter_mut()
            .find(|span| span.covers_project())
        else {
            return false;
        };
        let changes =
            group_ignored_changes(changes, &mut tracker.ignore_rules, &mut span.created_paths);
        append_scanned_changes(span, self.journal.as_mut(), changes, tracker);
        true
    }

    /// Returns the changes that no span has recorded yet. After an error the tracker is discarded.
    fn refresh_tracker(&mut self, kind: RefreshKind) -> Vec<FileChange> {
        let Some(tracker) = &mut self.tracker else {
            return Vec::new();
        };
        let call_start_ns = self.running_spans.iter().find_map(|span| span.start_ns);
        match tracker.refresh_baseline(call_start_ns, kind) {
            Ok(mut changes) => {
                // The file tool of a concurrent subagent records its own write.
                changes.retain(|change| {
                    !is_observed(&self.running_spans, &self.root.join(&change.path))
                });
                changes
            }
            Err(error) => {
                self.tracker = None;
                self.tracker_error = Some(error.to_string());
                set_span_errors(&mut self.running_spans, &error.to_string());
                Vec::new()
            }
        }
    }

    /// Records, once after each change, that the journal is complete so far. After a kill, this
    /// lets a rewind verify that no change is missing.
    fn record_checkpoint_time(&mut self) {
        let status = match &self.tracker {
            // A rewind looks for later changes only in the root.
            Some(tracker)
                if tracker.is_last_refresh_stable && self.additional_directories.is_empty() =>
            {
                SpanStatus::RecordedUntilNs(tracker.refresh_time_ns)
            }
            _ => return,
        };
        for span in &mut self.running_spans {
            if span.status == SpanStatus::Running
                && span.error_message.is_none()
                && span.observed_states.is_empty()
            {
                // Ignore errors: without this entry, a rewind reports the span as incomplete.
                drop(span.append_status(self.journal.as_mut(), status));
            }
        }
    }

    /// Records the changes of running commands, so that they precede the next journal entry.
    fn flush_project_changes(&mut self) {
        if self.is_command_running() {
            self.record_project_changes(RefreshKind::Complete);
        }
    }

    fn find_span_index(&self, span_id: u64) -> Option<usize> {
        self.running_spans
            .iter()
            .position(|running_span| running_span.span.id == span_id)
    }

    /// Records that the span `span_id` is about to write `content` to the absolute `path`, or
    /// to delete that file if `content` is `None`. `unsaved_content` overrides its old content.
    pub fn record_write(
        &mut self,
        span_id: u64,
        path: &Path,
        content: Option<&[u8]>,
        unsaved_content: Option<&[u8]>,
    ) -> Result<()> {
        self.flush_project_changes();
        let Some(index) = self.find_span_index(span_id) else {
            return Ok(());
        };
        let span = &mut self.running_spans[index];
        let change = span.observe_write(
            self.journal.as_mut(),
            &self.root,
            path,
            content,
            unsaved_content,
        )?;
        let overwrites_file = change.before != FileState::Absent;
        // The entry precedes the write, so it is complete even if the process is then killed.
        span.append_changes(
            self.journal.as_mut(),
            SpanStatus::Complete,
            vec![change],
            /* baseline_blobs */ None,
        )?;
        match &mut self.journal {
            Some(journal) if overwrites_file => journal.sync_changes(),
            _ => Ok(()),
        }
    }

    /// Records the remaining changes of the span `span_id`, and returns all that it made.
    pub fn finish_span(&mut self, span_id: u64) -> RecordedChanges {
        self.flush_project_changes();
        let Some(index) = self.find_span_index(span_id) else {
            return RecordedChanges::default();
        };
        let mut span = self.running_spans.remove(index);
        let changes = span.compare_observed_paths(&self.root);
        let status = match span.error_message {
            Some(_) => SpanStatus::Untracked,
            None => SpanStatus::Complete,
        };
        if (span.covers_project() || !changes.is_empty())
            && let Err(error) = span.append_changes(
                self.journal.as_mut(),
                status,
                changes,
                /* baseline_blobs */ None,
            )
        {
            span.error_message = Some(error.to_string());
        }
        RecordedChanges {
            paths: span.list_changed_files(),
            warning: span
                .error_message
                .map(|message| format!("undo cannot record what commands change: {message}")),
        }
    }
}

fn is_observed(spans: &[RunningSpan], absolute_path: &Path) -> bool {
    spans
        .iter()
        .any(|span| span.observed_states.contains_key(absolute_path))
}

/// Marks each of `spans` that depends on scans as incomplete.
fn set_span_errors(spans: &mut [RunningSpan], message: &str) {
    for span in spans.iter_mut().filter(|span| span.covers_project()) {
        span.error_message = Some(message.to_owned());
    }
}

/// Appends `changes`, which `tracker` has found, on behalf of `span`.
fn append_scanned_changes(
    span: &mut RunningSpan,
    journal: Option<&mut Journal>,
    changes: Vec<FileChange>,
    tracker: &ChangeTracker,
) {
    let blobs = Some(&tracker.baseline.blobs);
    if let Err(error) = span.append_changes(journal, SpanStatus::Running, changes, blobs) {
        span.error_message = Some(error.to_string());
    }
}
