//! Writes a turn, or any other change that must not overlap with one.

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::{AGENT_AUTHOR, CancellationToken, Event, Import, Record, SessionId};

use super::appender::Appender;
use super::reconcile::ReconciledState;
use super::spool::Spool;
use super::transaction::Transaction;
use crate::bounded_read::BoundedRead;
use crate::documents::state::SessionState;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::layout::disk::Durability;
use crate::layout::lock::{AppendLock, LOCK_TIMEOUT, Lease};
use crate::log::context::ContextReader;
use crate::log::file::Log;

/// Writes to one session, and owns its lease until it is dropped.
///
/// Other processes can still append single events, which [`Self::take_records`] reports.
#[derive(Debug)]
pub struct ExclusiveWriter {
    appender: Appender,
    lease: Lease,
    author: String,
}

impl ExclusiveWriter {
    /// Acquires the lease of `session` on behalf of `author`, without opening a turn.
    ///
    /// `cancellation_token` ends this and later waits for a lock with [`crate::Error::Cancelled`].
    /// It never fails a write whose locks are free.
    pub fn acquire_lease(
        session: &SessionHandle,
        author: &str,
        cancellation_token: Option<&CancellationToken>,
    ) -> Result<Self> {
        let appender = Appender::new(session, cancellation_token);
        let lease = wait_for_lease(&appender, author)?;
        Ok(Self {
            appender,
            lease,
            author: author.to_owned(),
        })
    }

    /// Replaces the token that later waits for a lock check.
    pub fn set_cancellation_token(&mut self, cancellation_token: Option<&CancellationToken>) {
        self.appender
            .replace_cancellation_token(cancellation_token.cloned());
    }

    /// Returns the session that is being written.
    pub fn get_session(&self) -> &SessionHandle {
        self.appender.get_session()
    }

    /// Returns the id of the session that is being written.
    pub fn get_id(&self) -> &SessionId {
        self.get_session().get_id()
    }

    /// Returns the index of the turn that this writer has opened, if any.
    pub fn get_turn_index(&self) -> Option<u64> {
        self.appender.get_turn_index()
    }

    /// Returns the sequence number of the log's last line, as of the last write.
    pub fn get_last_seq(&self) -> u64 {
        self.appender.get_last_seq()
    }

    /// Returns the records that were appended since the last call, by any process.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.appender.take_records()
    }

    /// Like [`SessionHandle::open_context`], for the records before the last one that this writer
    /// has appended. That record's line is not read.
    pub fn open_earlier_context(&self) -> Result<ContextReader> {
        match self.appender.get_log() {
            Some(log) => ContextReader::from_log(log.clone_before_last_append()?, u64::MAX),
            None => Ok(ContextReader::default()),
        }
    }

    /// Whether the records of this writer's last write directly follow those of `context`.
    pub fn continues_context(&self, context: &ContextReader) -> bool {
        let logs = self.appender.get_log().zip(context.get_log());
        logs.is_some_and(|(log, earlier_log)| log.is_continuation_of(earlier_log))
    }

    /// See [`Appender::take_notices`].
    pub fn take_notices(&mut self) -> Vec<String> {
        self.appender.take_notices()
    }

    /// Appends `events` to the log, without syncing it or updating the JSON files.
    pub fn append_events(
        &mut self,
        author: &str,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        self.renew_lease()?;
        self.appender
            .append_to_log(author, events, Durability::Buffered)
    }

    /// Appends `events` to the log and syncs it, without updating the JSON files.
    pub fn append_events_synced(
        &mut self,
        author: &str,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        self.renew_lease()?;
        self.appender
            .append_to_log(author, events, Durability::Synced)
    }

    /// Appends the turn's last `event`, syncs it, and updates the JSON files. It ignores the
    /// cancellation token, so that the end of a cancelled turn is recorded.
    pub fn finish_turn(&mut self, event: Event) -> Result<SessionState> {
        let cancellation_token = self.appender.replace_cancellation_token(None);
        let result = self
            .renew_lease()
            .and_then(|()| self.appender.commit_completion(event));
        self.appender.replace_cancellation_token(cancellation_token);
        result
    }

    /// Reconciles the JSON files with the log, and writes both.
    pub fn sync_json_files(&mut self) -> Result<SessionState> {
        self.commit_transaction(|_| Ok(()))
    }

    /// Appends `import`, and then `records` of another session with their authors and times. Each
    /// prompt opens a new turn; records before the first prompt belong to no turn.
    pub fn append_imported_records(&mut self, import: Import, records: Vec<Record>) -> Result<()> {
        self.commit_transaction(|transaction| {
            transaction.push_event(AGENT_AUTHOR, Event::Imported(Box::new(import)))?;
            for record in records {
                match record.event {
                    Event::PromptReceived { .. } => {
                        transaction.advance_turn()?;
                    }
                    Event::TurnCompleted { .. }
                        if transaction.pending_records.turn_index.is_none() =>
                    {
                        continue;
                    }
                    _ => {}
                }
                transaction.push_event_at(record.timestamp_ms, &record.author, record.event)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Creates a spool for the output of the tool call that was logged at `call_seq`. The model
    /// receives at most `max_inline_bytes` of it.
    pub fn create_spool(&self, call_seq: u64, max_inline_bytes: usize) -> Spool {
        let session = self.get_session();
        let masker = session.get_storage().masker.clone();
        Spool::new(
            Some(session.get_output_path(call_seq)),
            max_inline_bytes,
            masker,
        )
    }

    /// Finishes `spool`, backs up its file, and returns the text for the model.
    pub fn close_spool(&mut self, spool: Spool) -> String {
        let output = spool.into_output();
        if let Some(path) = output.path {
            self.get_session()
                .get_storage()
                .back_up_file(&path, Durability::Buffered);
        }
        self.appender.report_masked_kinds(&output.masked_kinds);
        output.text
    }

    /// Reads what the tool call at `call_seq` had printed when its process was killed.
    pub fn read_spooled_output(&self, call_seq: u64) -> Option<String> {
        let session = self.get_session();
        let path = session.get_output_path(call_seq);
        // The list excludes symbolic links, which in a cloned store could point to any file.
        if !session.list_auxiliary_files().ok()?.contains(&path) {
            return None;
        }
        DOCUMENT_LIMIT.read_file_text(&path).ok()
    }

    /// Removes the output file of the tool call at `call_seq`, if it has one.
    pub fn remove_output(&self, call_seq: u64) -> Result<()> {
        let session = self.get_session();
        session
            .get_storage()
            .remove_stored_path(&session.get_output_path(call_seq))
    }

    pub(crate) fn get_lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn acquire_append_lock(&mut self) -> Result<AppendLock> {
        self.appender.acquire_append_lock()
    }

    /// See [`Appender::commit_transaction`].
    pub(crate) fn commit_transaction(
        &mut self,
        push_events: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<SessionState> {
        self.renew_lease()?;
        self.appender.commit_transaction(push_events)
    }

    /// Switches to `log`, appends `events`, and replaces the JSON files without reading them.
    pub(crate) fn replace_state(
        &mut self,
        append_lock: &AppendLock,
        log: Option<Log>,
        reconciled_state: ReconciledState,
        events: Vec<Event>,
    ) -> Result<()> {
        self.appender.set_log(log);
        self.appender
            .commit_onto_state(append_lock, reconciled_state, |transaction| {
                for event in events {
                    transaction.push_event(&self.author, event)?;
                }
                Ok(())
            })?;
        Ok(())
    }

    /// Continues in the `log` of a new session, whose first `transaction` has been published.
    pub(crate) fn accept_new_session(&mut self, log: Log, transaction: Transaction) {
        self.appender.set_log(Some(log));
        let state = self.appender.accept_transaction(transaction);
        self.retain_state(state);
    }

    /// See [`Appender::retain_state`].
    pub(crate) fn retain_state(&mut self, state: SessionState) {
        self.appender.retain_state(state);
    }

    /// Acquires the lease again if a command has removed its file together with the store.
    fn renew_lease(&mut self) -> Result<()> {
        if self.appender.has_open_log() && !self.lease.is_still_linked() {
            self.lease = wait_for_lease(&self.appender, &self.author)?;
            self.appender.request_reopen();
        }
        Ok(())
    }
}

fn wait_for_lease(appender: &Appender, author: &str) -> Result<Lease> {
    let session = appender.get_session();
    Lease::acquire_lock(
        &session.get_storage().directory,
        session.get_id(),
        author,
        LOCK_TIMEOUT,
        appender.get_cancellation_token(),
    )
}
