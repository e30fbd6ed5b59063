//! Appends to a session, and acquires its append lock for each write.

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::format_count;
use harness_core::{AGENT_AUTHOR, CancellationToken, Event, Record};
use harness_secrets::SecretKinds;

use super::log_file::open_writable_log;
use super::quarantine::{
    SESSION_FILE_SUFFIX, create_quarantine_event, quarantine_diverged_files, quarantine_file,
};
use super::reconcile::{ReconciledState, reconcile_files};
use super::staging::{StagedFiles, StagingMode};
use super::transaction::{PendingRecords, Transaction};
use super::turn_state::TurnState;
use crate::bounded_read::BoundedRead;
use crate::documents::state::SessionState;
use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::disk::{self, Durability};
use crate::layout::lock::{AppendLock, ReleasedAppendLock};
use crate::layout::names::SessionFile;
use crate::listing::order::record_turn_order;
use crate::log::file::Log;
use crate::time::get_now_ms;

/// Appends to one session without its lease, so that a turn may be running in another process.
#[derive(Debug)]
pub struct Appender {
    session: SessionHandle,
    cancellation_token: Option<CancellationToken>,
    /// `None` before the first write, and while the session has only JSON files.
    log: Option<Log>,
    /// The store was removed, so the next write must restore it even if the log is still linked.
    needs_reopen: bool,
    released_lock: Option<ReleasedAppendLock>,
    turn_index: Option<u64>,
    /// `None` outside a turn, and after the log was replaced.
    turn_state: Option<TurnState>,
    new_records: Vec<Record>,
    notices: Vec<String>,
}

impl Appender {
    /// Creates an appender that opens the log at its first write.
    pub(crate) fn new(
        session: &SessionHandle,
        cancellation_token: Option<&CancellationToken>,
    ) -> Self {
        Self {
            session: session.clone(),
            cancellation_token: cancellation_token.cloned(),
            log: None,
            needs_reopen: false,
            released_lock: None,
            turn_index: None,
            turn_state: None,
            new_records: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Opens the log of `session`, and creates it from the JSON files if necessary. If the store is
    /// removed afterwards, the next write recreates the session from the open file.
    ///
    /// `cancellation_token` ends a long wait for the append lock with [`Error::Cancelled`].
    pub fn open_log(
        session: &SessionHandle,
        cancellation_token: Option<&CancellationToken>,
    ) -> Result<Self> {
        let mut appender = Self::new(session, cancellation_token);
        appender.log = open_writable_log(session)?;
        if appender.log.is_none() {
            appender.commit_transaction(|_| Ok(()))?;
        }
        Ok(appender)
    }

    /// Appends `events` to the log, without syncing it or updating the JSON files.
    pub fn append_events(
        &mut self,
        author: &str,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        self.append_to_log(author, events, Durability::Buffered)
    }

    /// Returns the messages for the user since the last call: masked secrets, quarantined data and
    /// backup failures.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.notices
            .extend(self.session.get_storage().take_backup_warning());
        std::mem::take(&mut self.notices)
    }

    pub(crate) fn get_session(&self) -> &SessionHandle {
        &self.session
    }

    pub(crate) fn get_turn_index(&self) -> Option<u64> {
        self.turn_index
    }

    pub(crate) fn get_last_seq(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.get_head().seq)
    }

    pub(crate) fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.new_records)
    }

    pub(crate) fn get_cancellation_token(&self) -> Option<&CancellationToken> {
        self.cancellation_token.as_ref()
    }

    pub(crate) fn replace_cancellation_token(
        &mut self,
        token: Option<CancellationToken>,
    ) -> Option<CancellationToken> {
        std::mem::replace(&mut self.cancellation_token, token)
    }

    pub(crate) fn get_log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    pub(crate) fn has_open_log(&self) -> bool {
        self.log.is_some()
    }

    pub(crate) fn set_log(&mut self, log: Option<Log>) {
        self.log = log;
        self.turn_state = None;
    }

    /// Retains `state`, which the last write has stored, for [`Self::commit_completion`].
    pub(crate) fn retain_state(&mut self, state: SessionState) {
        self.turn_state = TurnState::new(&self.session, state, self.get_last_seq());
    }

    pub(crate) fn request_reopen(&mut self) {
        self.needs_reopen = true;
    }

    pub(crate) fn report_masked_kinds(&mut self, kinds: &SecretKinds) {
        self.notices
            .extend(harness_secrets::format_masking_notice(kinds));
    }

    pub(crate) fn acquire_append_lock(&mut self) -> Result<AppendLock> {
        let released_lock = self.released_lock.take();
        if let Some(lock) = released_lock.and_then(ReleasedAppendLock::try_acquire_lock) {
            return Ok(lock);
        }
        let store_directory = &self.session.get_storage().directory;
        AppendLock::acquire_lock(
            store_directory,
            self.session.get_id(),
            self.get_cancellation_token(),
        )
    }

    /// Appends `events` to the log. The JSON files are written only if the store was removed.
    pub(crate) fn append_to_log(
        &mut self,
        author: &str,
        events: impl IntoIterator<Item = Event>,
        durability: Durability,
    ) -> Result<()> {
        let append_lock = self.acquire_append_lock()?;
        let recreated_state = self.refresh_log()?;
        let mut pending_records = self.create_pending_records();
        if let Some(event) = self.quarantine_torn_tail()? {
            pending_records.push_event(get_now_ms(), AGENT_AUTHOR, event)?;
        }
        for event in events {
            pending_records.push_event(get_now_ms(), author, event)?;
        }
        if let Some(mut state) = recreated_state {
            for record in &pending_records.records {
                state.apply_record(record);
            }
            return self
                .write_transaction(Transaction {
                    pending_records,
                    state,
                })
                .map(drop);
        }
        self.write_records(&pending_records, durability)?;
        if !pending_records.records.is_empty()
            && let Some(log) = &mut self.log
        {
            log.update_backup(self.session.get_storage());
        }
        self.accept_records(pending_records);
        self.released_lock = append_lock.release_lock();
        Ok(())
    }

    /// Appends the events that `push_events` adds, syncs them, and updates the JSON files.
    pub(crate) fn commit_transaction(
        &mut self,
        push_events: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<SessionState> {
        let append_lock = self.acquire_append_lock()?;
        let reconciled_state = self.read_current_state(&append_lock)?;
        self.commit_onto_state(&append_lock, reconciled_state, push_events)
    }

    /// Commits `event`, which ends the turn.
    pub(crate) fn commit_completion(&mut self, event: Event) -> Result<SessionState> {
        let append_lock = self.acquire_append_lock()?;
        let Some(state) = self.take_turn_state()? else {
            let reconciled_state = self.read_current_state(&append_lock)?;
            return self.commit_onto_state(&append_lock, reconciled_state, |transaction| {
                transaction.push_event(AGENT_AUTHOR, event)
            });
        };
        let prompt_time_ms = state.document.updated_at_ms;
        let mut transaction = self.begin_transaction(ReconciledState::from_folded_state(state))?;
        transaction.push_event(AGENT_AUTHOR, event)?;
        let staged_files = transaction.stage_document(&self.session, prompt_time_ms)?;
        self.write_staged_transaction(transaction, staged_files)
    }

    /// Returns the retained state, unless it must be read from the files again.
    fn take_turn_state(&mut self) -> Result<Option<SessionState>> {
        if !self.read_new_records()? {
            return Ok(None);
        }
        let turn_state = self.turn_state.take();
        Ok(turn_state
            .and_then(|state| state.into_current_state(&self.session, self.get_last_seq())))
    }

    /// The first half of a commit: opens or refreshes the log, and reconciles the files with it.
    pub(crate) fn read_current_state(
        &mut self,
        _append_lock: &AppendLock,
    ) -> Result<ReconciledState> {
        let was_log_open = self.has_open_log();
        if let Some(state) = self.refresh_log()? {
            return Ok(ReconciledState::from_folded_state(state));
        }
        match (reconcile_files(&self.session, self.log.as_ref()), &self.log) {
            // A turn that has started is saved even if its JSON files have become unreadable.
            (Err(Error::Corrupt(_)), Some(log)) if was_log_open => {
                let state = SessionState::from_log(self.session.get_id(), log)?;
                for path in quarantine_diverged_files(&self.session, &state)? {
                    self.notices.push(format!(
                        "an unreadable session file was copied to {}",
                        path.display()
                    ));
                }
                Ok(ReconciledState::from_folded_state(state))
            }
            (result, _) => result,
        }
    }

    /// The second half of a commit: writes `reconciled_state` and the events that `push_events`
    /// adds.
    pub(crate) fn commit_onto_state(
        &mut self,
        _append_lock: &AppendLock,
        reconciled_state: ReconciledState,
        push_events: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<SessionState> {
        let mut transaction = self.begin_transaction(reconciled_state)?;
        push_events(&mut transaction)?;
        self.write_transaction(transaction)
    }

    /// Returns a transaction with the events that make the log agree with `reconciled_state`.
    fn begin_transaction(&mut self, reconciled_state: ReconciledState) -> Result<Transaction> {
        self.turn_state = None;
        self.session.get_storage().ensure_directory()?;
        let lost_seq = reconciled_state.lost_seq;
        let mut transaction =
            Transaction::from_reconciled_state(self.create_pending_records(), reconciled_state)?;
        if let Some(lost_seq) = lost_seq {
            transaction.push_event(AGENT_AUTHOR, self.record_log_truncation(lost_seq)?)?;
        }
        if let Some(event) = self.quarantine_torn_tail()? {
            transaction.push_event(AGENT_AUTHOR, event)?;
        }
        Ok(transaction)
    }

    fn create_pending_records(&self) -> PendingRecords {
        PendingRecords::new(
            self.session.get_storage(),
            self.log.as_ref(),
            self.turn_index,
        )
    }

    /// Moves to the end of the log, and collects the records of other processes. If the log had to
    /// be recreated, returns the state for its JSON files.
    fn refresh_log(&mut self) -> Result<Option<SessionState>> {
        if self.log.is_none() {
            self.log = open_writable_log(&self.session)?;
        } else if !self.read_new_records()? {
            let recreated_state = self.reopen_log(self.get_last_seq())?;
            self.needs_reopen = false;
            return Ok(recreated_state);
        }
        Ok(None)
    }

    /// Collects the records of other processes. Returns false if the log must be opened first.
    fn read_new_records(&mut self) -> Result<bool> {
        let last_seen_seq = self.get_last_seq();
        let Some(log) = &mut self.log else {
            return Ok(false);
        };
        if self.needs_reopen || !log.refresh_linked_head()? {
            return Ok(false);
        }
        let records = read_records_after(log, last_seen_seq)?;
        self.push_records(records);
        Ok(true)
    }

    fn push_records(&mut self, records: Vec<Record>) {
        let turn_state = self.turn_state.take();
        self.turn_state = turn_state.and_then(|state| state.apply_records(&records));
        self.new_records.extend(records);
    }

    /// Follows a log that was replaced or removed, as by `git clean -fdx`. Without a backup, it is
    /// recreated from the open file, and its folded state is returned.
    fn reopen_log(&mut self, last_seen_seq: u64) -> Result<Option<SessionState>> {
        self.turn_state = None;
        let storage = self.session.get_storage();
        let path = self.session.get_path(SessionFile::Log);
        if !disk::path_exists(&path) {
            self.notices
                .push("the session's files were removed, and have been written again".into());
        }
        storage.ensure_directory()?;
        if let Some(replacement_log) = open_writable_log(&self.session)? {
            let log = self.log.insert(replacement_log);
            self.new_records
                .extend(read_records_after(log, last_seen_seq)?);
            return Ok(None);
        }
        let recreated_log = Log::create_file(path, self.log.as_ref())?;
        let log = self.log.insert(recreated_log);
        storage.sync_directory()?;
        SessionState::from_log(self.session.get_id(), log).map(Some)
    }

    /// Copies the log's torn tail, if it has one, and returns the event that records this.
    fn quarantine_torn_tail(&mut self) -> Result<Option<Event>> {
        let torn_tail = match &self.log {
            Some(log) if log.has_torn_tail() => log.read_torn_tail()?,
            _ => return Ok(None),
        };
        let path = quarantine_file(&self.session, "torn-line", &torn_tail)?;
        let size = format_count(torn_tail.len(), "byte");
        let description = format!("a torn last line of the log ({size})");
        self.notices
            .push(format!("{description} was copied to {}", path.display()));
        Ok(Some(create_quarantine_event(&description, &path)))
    }

    /// Quarantines `<id>.json`, whose position is the only evidence that the log had `lost_seq`.
    /// Returns the event that records this.
    fn record_log_truncation(&mut self, lost_seq: u64) -> Result<Event> {
        let document_path = self.session.get_path(SessionFile::Document);
        let content = DOCUMENT_LIMIT
            .read_file(&document_path)
            .with_path(&document_path)?;
        let path = quarantine_file(&self.session, SESSION_FILE_SUFFIX, &content)?;
        self.notices.push(format!(
            "the log was cut or changed at or before seq {lost_seq}; \
             the prompts are kept, but replies may be lost"
        ));
        let description =
            format!("a session file that reflects seq {lost_seq}, which the log no longer holds");
        Ok(create_quarantine_event(&description, &path))
    }

    fn write_transaction(&mut self, transaction: Transaction) -> Result<SessionState> {
        let staged_files = transaction.stage_files(&self.session, StagingMode::Update)?;
        self.write_staged_transaction(transaction, staged_files)
    }

    fn write_staged_transaction(
        &mut self,
        transaction: Transaction,
        staged_files: StagedFiles,
    ) -> Result<SessionState> {
        self.write_records(&transaction.pending_records, Durability::Synced)?;
        staged_files.publish_files()?;
        Ok(self.accept_transaction(transaction))
    }

    fn write_records(
        &mut self,
        pending_records: &PendingRecords,
        durability: Durability,
    ) -> Result<()> {
        let log = match &mut self.log {
            Some(log) => log,
            None => {
                let path = self.session.get_path(SessionFile::Log);
                let log = Log::create_file(path, /* source */ None)?;
                // The log must be durable before unsynced JSON files replace the only copy.
                self.session.get_storage().sync_directory()?;
                self.log.insert(log)
            }
        };
        log.append_batch(&pending_records.batch, durability)
    }

    /// Updates the appender and the store's sort order after `transaction` has been written.
    pub(crate) fn accept_transaction(&mut self, transaction: Transaction) -> SessionState {
        let has_turn_boundary = transaction.pending_records.records.iter().any(|record| {
            matches!(
                record.event,
                Event::PromptReceived { .. } | Event::TurnCompleted { .. }
            )
        });
        let is_subagent = self.session.get_id().get_parent_call_seq().is_some();
        if has_turn_boundary && !is_subagent {
            record_turn_order(&self.session, transaction.state.document.updated_at_ms);
        }
        self.accept_records(transaction.pending_records);
        transaction.state
    }

    fn accept_records(&mut self, pending_records: PendingRecords) {
        self.report_masked_kinds(&pending_records.masked_kinds);
        self.turn_index = pending_records.turn_index;
        self.push_records(pending_records.into_records());
    }
}

/// Reads the records of `log` that follow `last_seen_seq`.
fn read_records_after(log: &Log, last_seen_seq: u64) -> Result<Vec<Record>> {
    if log.get_head().seq <= last_seen_seq {
        return Ok(Vec::new());
    }
    let tail = log.read_tail(|record| record.seq <= last_seen_seq + 1)?;
    Ok(tail.into_iter().map(|line| line.record).collect())
}
