//! Exports a session, and moves one between stores.

use harness_core::AGENT_AUTHOR;
use memchr::memmem::Finder;

use super::delete::delete_session;
use super::redaction::create_redaction_record;
use super::verify::check_integrity;
use crate::documents::bundle::Bundle;
use crate::documents::bundle_files::BundleFiles;
use crate::documents::bundle_log::{BundleLog, SpilledLog};
use crate::error::{Error, IoResultExt, Result};
use crate::handle::SessionHandle;
use crate::layout::names::{SessionFile, is_auxiliary_file_name};
use crate::log::file::Log;
use crate::log::line::LogLine;
use crate::store::Store;
use crate::undo::lifecycle::copy_undo_data;
use crate::write::auxiliary_files::visit_auxiliary_files;
use crate::write::import::import_bundle;
use crate::write::reconcile::reconcile_documents;

/// Bundles the current state of `session`. It takes no lock, so the store may be read-only.
pub fn export_session(session: &SessionHandle) -> Result<Bundle> {
    let mut document = session.read_document()?;
    let mut transcript = session.read_transcript()?;
    let mut events = BundleLog::default();
    // The log is opened last, so it is at least as new as both documents and can update them.
    if let Some(log) = session.open_log()? {
        let state = reconcile_documents(document, Some(transcript.entries), Some(&log))?.state;
        transcript = state.document.to_transcript(state.entries);
        document = state.document;
        events = match remove_secret_reasoning(session, &log)? {
            Some(new_log) => new_log.into(),
            None => BundleLog::Stored(log),
        };
    }
    let files = read_auxiliary_files(session)?;
    // A concurrent deletion may have removed some of the files before they were read.
    if !session.is_stored() {
        return Err(Error::NotFound(session.get_id().to_string()));
    }
    document.log_position = None;
    let mut bundle = Bundle {
        exported_session_id: session.get_id().clone(),
        session: document,
        transcript,
        events,
        files,
    };
    bundle.mask_documents(&session.get_storage().masker);
    Ok(bundle)
}

/// Moves `session`, with its undo data, to the store `destination`.
pub fn move_session(
    session: &SessionHandle,
    destination: &Store,
    lease_owner_name: &str,
) -> Result<()> {
    let bundle = export_session(session)?;
    import_bundle(
        destination.get_storage(),
        bundle,
        lease_owner_name,
        |copy| copy_undo_data(session, copy),
    )?;
    delete_session(session, lease_owner_name)?;
    Ok(())
}

fn read_auxiliary_files(session: &SessionHandle) -> Result<BundleFiles> {
    let mut files = BundleFiles::default();
    visit_auxiliary_files(session, |name, mut content| {
        if let Some(child_id) = SessionFile::Log.parse_session_id(name) {
            let child = SessionHandle::new(&session.open_child_storage(), &child_id);
            if let Some(log) = child.open_log()?
                && let Some(new_log) = remove_secret_reasoning(&child, &log)?
            {
                content.clear();
                new_log
                    .write_bytes(&mut content)
                    .with_path(log.get_path())?;
            }
        }
        if is_auxiliary_file_name(name) {
            files.insert_file(name.to_owned(), &content);
        }
        Ok(())
    })?;
    Ok(files)
}

/// Encodes `log` without the reasoning blocks that contain a secret, which are stored unmasked
/// because they are signed. Returns `None` if there are none.
fn remove_secret_reasoning(session: &SessionHandle, log: &Log) -> Result<Option<SpilledLog>> {
    let masker = &session.get_storage().masker;
    let reasoning_finder = Finder::new(r#"{"opaque":"#);
    let mut event_count = 0;
    log.visit_raw_lines(|bytes| {
        if reasoning_finder.find(bytes).is_some()
            && let Some(Ok(mut line)) = LogLine::parse_line(bytes)
            && masker.drop_secret_reasoning(&mut line.record.event)
        {
            event_count += 1;
        }
    })?;
    if event_count == 0 {
        return Ok(None);
    }
    let was_intact = check_integrity(session, /* expected_head_hash */ None)?
        .problems
        .is_empty();
    let mut new_log = SpilledLog::default();
    log.try_visit_raw_lines(&mut |bytes| {
        let Some(Ok(mut line)) = LogLine::parse_line(bytes) else {
            return Ok(());
        };
        masker.drop_secret_reasoning(&mut line.record.event);
        new_log.push_record(line.record)
    })?;
    new_log.push_record(create_redaction_record(
        log,
        AGENT_AUTHOR,
        event_count,
        was_intact,
    ))?;
    Ok(Some(new_log))
}
