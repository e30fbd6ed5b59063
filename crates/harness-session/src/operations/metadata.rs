//! Changes that are single events, and so are allowed while a turn is running: labels, pins and
//! annotations. Labels and pins do not change `updated_at_ms`.

use harness_core::Event;

use crate::documents::schema::SessionDocument;
use crate::error::{Error, Result};
use crate::handle::SessionHandle;
use crate::label::parse_label;
use crate::write::appender::Appender;

/// The result of [`append_event`].
#[derive(Debug)]
pub struct AppendReport {
    /// The sequence number of the new record.
    pub seq: u64,
    /// See [`Appender::take_notices`].
    pub notices: Vec<String>,
}

/// The result of [`retag_session`].
#[derive(Debug)]
pub struct LabelChange {
    /// The label that was replaced.
    pub previous_label: String,
    /// The new label, trimmed and masked.
    pub label: String,
}

/// Appends `event`, syncs it, and updates the JSON files.
pub fn append_event(session: &SessionHandle, author: &str, event: Event) -> Result<AppendReport> {
    let mut appender = Appender::new(session, /* cancellation_token */ None);
    appender.commit_transaction(|transaction| transaction.push_event(author, event))?;
    Ok(AppendReport {
        seq: appender.get_last_seq(),
        notices: appender.take_notices(),
    })
}

/// Sets or replaces the label, and returns it trimmed and masked.
pub fn rename_session(session: &SessionHandle, author: &str, label: &str) -> Result<String> {
    let label = Some(parse_label(label)?);
    let document = update_metadata(session, author, |_| Ok(Event::LabelChanged { label }))?;
    Ok(document.label.unwrap_or_default())
}

/// Replaces the label. Fails if the session has none, or already has `label`.
pub fn retag_session(session: &SessionHandle, author: &str, label: &str) -> Result<LabelChange> {
    let label = parse_label(label)?;
    let mut previous_label = String::new();
    let document = update_metadata(session, author, |document| {
        previous_label = require_label(document)?;
        if previous_label == label {
            return Err(Error::AlreadyLabeled {
                id: document.session_id.clone(),
                label,
            });
        }
        Ok(Event::LabelChanged { label: Some(label) })
    })?;
    Ok(LabelChange {
        previous_label,
        label: document.label.unwrap_or_default(),
    })
}

/// Removes the label, and returns it. Fails if the session has none.
pub fn remove_label(session: &SessionHandle, author: &str) -> Result<String> {
    let mut removed_label = String::new();
    update_metadata(session, author, |document| {
        removed_label = require_label(document)?;
        Ok(Event::LabelChanged { label: None })
    })?;
    Ok(removed_label)
}

/// Pins or unpins the session. Fails if that would not change it.
pub fn set_pinned(session: &SessionHandle, author: &str, pinned: bool) -> Result<()> {
    update_metadata(session, author, |document| {
        match (document.pinned, pinned) {
            (true, true) => Err(Error::AlreadyPinned(document.session_id.clone())),
            (false, false) => Err(Error::AlreadyUnpinned(document.session_id.clone())),
            _ => Ok(Event::PinChanged { pinned }),
        }
    })?;
    Ok(())
}

/// Appends the event that `create_event` derives from the current document, and returns the new
/// document. If `create_event` fails, nothing is written.
fn update_metadata(
    session: &SessionHandle,
    author: &str,
    create_event: impl FnOnce(&SessionDocument) -> Result<Event>,
) -> Result<SessionDocument> {
    let mut appender = Appender::new(session, /* cancellation_token */ None);
    let append_lock = appender.acquire_append_lock()?;
    let reconciled_state = appender.read_current_state(&append_lock)?;
    let event = create_event(&reconciled_state.state.document)?;
    let state = appender.commit_onto_state(&append_lock, reconciled_state, |transaction| {
        transaction.push_event(author, event)
    })?;
    Ok(state.document)
}

fn require_label(document: &SessionDocument) -> Result<String> {
    document
        .label
        .clone()
        .ok_or_else(|| Error::AlreadyUnlabeled(document.session_id.clone()))
}
