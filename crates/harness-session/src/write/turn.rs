//! Opens a turn in a new session, an existing one, or a fork.

use std::sync::Arc;

use harness_core::{CancellationToken, Event, FORMAT_VERSION, SessionId};

use super::auxiliary_files::{visit_auxiliary_files, write_auxiliary_file};
use super::exclusive_writer::ExclusiveWriter;
use super::log_file::open_writable_log;
use super::reconcile::reconcile_files;
use super::staging::StagingMode;
use super::transaction::{PendingRecords, Transaction};
use crate::documents::state::SessionState;
use crate::error::{Error, Result};
use crate::handle::SessionHandle;
use crate::label::parse_label;
use crate::layout::disk::Durability;
use crate::layout::lock::AppendLock;
use crate::layout::names::SessionFile;
use crate::log::file::Log;
use crate::storage::Storage;
use crate::undo::lifecycle::copy_undo_data;

/// The session that a turn is added to.
#[derive(Clone, Debug, PartialEq)]
pub enum TurnTarget {
    /// A new, empty session.
    New,
    /// The session with this id.
    Existing(SessionId),
    /// A new session that starts as a copy of the one with this id.
    Fork(SessionId),
}

/// The parameters of [`crate::Store::open_turn`].
#[derive(Debug)]
pub struct TurnRequest<'a> {
    /// The session to add the turn to.
    pub target: &'a TurnTarget,
    /// The id of the session, if `target` creates one.
    pub new_id: &'a SessionId,
    /// A label to give the session. `None` keeps the current one.
    pub label: Option<&'a str>,
    /// The user who sent the prompt.
    pub author: &'a str,
    /// The prompt, before masking.
    pub prompt: String,
    /// See [`ExclusiveWriter::acquire_lease`].
    pub cancellation_token: Option<&'a CancellationToken>,
}

/// Acquires the session's lease, stores the prompt, and returns the writer of the turn.
pub fn open_turn(storage: &Arc<Storage>, mut request: TurnRequest<'_>) -> Result<ExclusiveWriter> {
    let prompt = std::mem::take(&mut request.prompt);
    let label = request.label.map(parse_label).transpose()?;
    let opening = TurnOpening {
        storage,
        request: &request,
        label,
    };
    match request.target {
        TurnTarget::New => opening.create_session(prompt),
        TurnTarget::Existing(id) => opening.resume_session(id, prompt),
        TurnTarget::Fork(source_id) => fork_session(
            &SessionHandle::new(storage, source_id),
            &SessionHandle::new(storage, request.new_id),
            request.author,
            request.cancellation_token,
            |transaction| opening.push_prompt(transaction, prompt),
        ),
    }
}

/// A request whose label has been validated, and whose prompt has been removed.
struct TurnOpening<'a> {
    storage: &'a Arc<Storage>,
    request: &'a TurnRequest<'a>,
    label: Option<String>,
}

impl TurnOpening<'_> {
    fn resume_session(&self, id: &SessionId, prompt: String) -> Result<ExclusiveWriter> {
        let mut writer = self.acquire_lease(id)?;
        let state =
            writer.commit_transaction(|transaction| self.push_prompt(transaction, prompt))?;
        writer.retain_state(state);
        Ok(writer)
    }

    fn create_session(&self, prompt: String) -> Result<ExclusiveWriter> {
        let id = self.request.new_id;
        let writer = acquire_unused_id(
            &SessionHandle::new(self.storage, id),
            self.request.author,
            self.request.cancellation_token,
        )?;
        let mut transaction = Transaction {
            pending_records: PendingRecords::new(
                self.storage,
                /* log */ None,
                /* turn_index */ None,
            ),
            state: SessionState::new_empty(id),
        };
        let event = Event::SessionStarted {
            session_id: id.clone(),
            format: FORMAT_VERSION,
            project: self.storage.project_root.clone(),
        };
        transaction.push_event(self.request.author, event)?;
        self.push_prompt(&mut transaction, prompt)?;
        publish_session(writer, transaction, /* source_log */ None, |_| Ok(()))
    }

    fn acquire_lease(&self, id: &SessionId) -> Result<ExclusiveWriter> {
        let session = SessionHandle::new(self.storage, id);
        ExclusiveWriter::acquire_lease(
            &session,
            self.request.author,
            self.request.cancellation_token,
        )
    }

    /// Adds the events that open the next turn.
    fn push_prompt(&self, transaction: &mut Transaction, prompt: String) -> Result<()> {
        let author = self.request.author;
        if self.label.is_some() && self.label != transaction.state.document.label {
            transaction.push_event(
                author,
                Event::LabelChanged {
                    label: self.label.clone(),
                },
            )?;
        }
        let turn_index = transaction.advance_turn()?;
        // Only the first turn of a session that this transaction creates is not a resumption.
        let records = &transaction.pending_records.records;
        let has_baseline = records
            .iter()
            .any(|record| matches!(record.event, Event::Baseline(_)));
        if turn_index > 0 || records.is_empty() || has_baseline {
            let event = Event::SessionResumed {
                session_id: transaction.state.document.session_id.clone(),
                turn_index,
                project: self.storage.project_root.clone(),
            };
            transaction.push_event(author, event)?;
        }
        transaction.push_last_prompt(author, prompt)
    }
}

/// Acquires the lease of a `session` that is about to be created. A client can choose its id, so
/// another process may have created it meanwhile.
fn acquire_unused_id(
    session: &SessionHandle,
    author: &str,
    cancellation_token: Option<&CancellationToken>,
) -> Result<ExclusiveWriter> {
    session.get_storage().ensure_directory()?;
    let writer = ExclusiveWriter::acquire_lease(session, author, cancellation_token)?;
    if session.is_stored() {
        return Err(Error::AlreadyExists(session.get_id().clone()));
    }
    Ok(writer)
}

/// Creates `fork` as a copy of `source`, which may be in another store, followed by the events of
/// `push_events`.
pub fn fork_session(
    source: &SessionHandle,
    fork: &SessionHandle,
    author: &str,
    cancellation_token: Option<&CancellationToken>,
    push_events: impl FnOnce(&mut Transaction) -> Result<()>,
) -> Result<ExclusiveWriter> {
    let writer = acquire_unused_id(fork, author, cancellation_token)?;
    // The source's lease is not needed, so a session can be forked during a turn.
    let _source_lock = AppendLock::acquire_lock(
        &source.get_storage().directory,
        source.get_id(),
        cancellation_token,
    )?;
    let source_log = open_writable_log(source)?;
    let mut transaction = Transaction::from_reconciled_state(
        PendingRecords::new(
            fork.get_storage(),
            source_log.as_ref(),
            /* turn_index */ None,
        ),
        reconcile_files(source, source_log.as_ref())?,
    )?;
    transaction.state.document.session_id = fork.get_id().clone();
    let event = Event::SessionForked {
        session_id: fork.get_id().clone(),
        forked_from: source.get_id().clone(),
    };
    transaction.push_event(author, event)?;
    push_events(&mut transaction)?;
    publish_session(writer, transaction, source_log.as_ref(), |fork| {
        visit_auxiliary_files(source, |name, content| {
            write_auxiliary_file(fork, name, &content).map(drop)
        })?;
        copy_undo_data(source, fork)
    })
}

/// Writes a new session whose log is `source_log` followed by `transaction`. `write_extra_files`
/// runs before the session becomes visible.
fn publish_session(
    mut writer: ExclusiveWriter,
    transaction: Transaction,
    source_log: Option<&Log>,
    write_extra_files: impl FnOnce(&SessionHandle) -> Result<()>,
) -> Result<ExclusiveWriter> {
    let session = writer.get_session();
    let staged_files = transaction.stage_files(session, StagingMode::Create)?;
    // A sync under the final name could make the log durable without the pending marker.
    let mut log = Log::create_file(session.get_staging_path(SessionFile::Log), source_log)?;
    log.append_batch(&transaction.pending_records.batch, Durability::Synced)?;
    log.rename_file(session.get_path(SessionFile::Log))?;
    write_extra_files(session)?;
    staged_files.publish_files()?;
    writer.accept_new_session(log, transaction);
    Ok(writer)
}
