//! Finds and reads the sessions that an editor lists and loads. Nothing here writes to a store.

use std::io;

use harness_core::{Record, SessionId};
use harness_history::{AgentKind, ReadDiagnostics, SelectError, SessionHeader};
use harness_session::{Scope, operations, remove_rewound_records};

use super::browse::resolve_browsed_session;
use super::import::create_origin_import;
use crate::app::App;
use crate::diagnostic::{DiagnosticSink, require_readable_session};
use crate::error::{Error, Result};
use crate::selector::{ResolvedSession, format_native_selector, is_agent_selector};

/// Returns the id for [`find_session_by_id`]: `AGENT:ID`, or only the id of a native session.
pub fn get_stable_id(header: &SessionHeader) -> &str {
    match AgentKind::from_name(header.agent) {
        AgentKind::Native => &header.session_id,
        _ => &header.selector,
    }
}

/// Finds the session with exactly `id`. A label, a path or a part of an id selects nothing.
pub fn find_session_by_id(
    app: &App,
    id: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Option<ResolvedSession>> {
    let selector = if let Ok(id) = id.parse::<SessionId>() {
        format_native_selector(&id)
    } else if is_agent_selector(id) {
        id.to_owned()
    } else {
        return Ok(None);
    };
    match resolve_browsed_session(app, &selector, diagnostics) {
        Ok(session) => Ok((session.format_selector() == selector).then_some(session)),
        Err(Error::AgentSelector {
            source: SelectError::NotFound { .. } | SelectError::NoSessionInProject { .. },
            ..
        }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Whether a turn can continue `session` without copying it into the store of `app`.
pub fn is_local_session(app: &App, session: &ResolvedSession) -> bool {
    session.get_local_id(app).is_some()
}

/// Reads the masked records that a turn in `session` would continue. If this store has a copy of
/// `session`, they are those of the copy, followed by the records that the copy lacks.
pub fn read_resumed_records(
    app: &App,
    session: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Vec<Record>> {
    let mut records = if is_local_session(app, session) {
        read_native_records(session, diagnostics)?
    } else {
        read_imported_records(app, session, diagnostics)?
    };
    for record in &mut records {
        app.get_masker().mask_event(&mut record.event);
    }
    Ok(records)
}

fn read_imported_records(
    app: &App,
    origin: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Vec<Record>> {
    let conversation = origin.read_conversation(diagnostics)?;
    let import = create_origin_import(origin);
    let Some(copy_id) = operations::find_copy(&app.store, &import)? else {
        return Ok(conversation.iter_records().collect::<io::Result<_>>()?);
    };
    let copy = app.store.get_session(&copy_id);
    let cursor = operations::read_import_cursor(&copy, &import)?.unwrap_or_default();
    let copy = ResolvedSession::from_native_session(app, copy);
    let mut records = read_native_records(&copy, diagnostics)?;
    records.extend(conversation.read_records_after(cursor)?);
    Ok(records)
}

/// Unlike a conversation, these records retain their diffs, images and denials.
fn read_native_records(
    session: &ResolvedSession,
    diagnostics: &dyn DiagnosticSink,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let report = session
        .get_source_session()
        .read_records(Scope::Full, &mut |source_record| {
            records.push(source_record.record);
        });
    let mut read_diagnostics = ReadDiagnostics::default();
    read_diagnostics.add_report(report);
    require_readable_session(read_diagnostics, diagnostics)?;
    Ok(remove_rewound_records(records, u64::MAX))
}
