//! Appends a message or a correction to a session.

use harness_core::{Event, SessionId};
use harness_history::audit::check_correction;
use harness_session::{AccessMode, SessionHandle, operations};
use serde::Serialize;
use serde_json::Value;

use super::audit::{ToolOutputs, convert_session};
use crate::app::App;
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::selector::{ResolvedSession, resolve_local_session};

/// Identifies the event that was appended.
#[derive(Debug, Serialize)]
pub struct AppendedEvent {
    /// The session.
    pub session_id: SessionId,
    /// The event's id in the audit.
    pub event_id: String,
}

/// A new value for one field of an event.
#[derive(Clone, Debug)]
pub struct CorrectionRequest {
    /// The event's id in the audit, with or without a leading `#`.
    pub event_id: String,
    /// The field's name in the audit, or in the log.
    pub field: String,
    /// The correct value.
    pub value: Value,
    /// Why the recorded value is wrong. It can be empty.
    pub reason: String,
}

/// Adds a message that the model receives at its next request, also during a running turn.
pub fn add_message(
    app: &App,
    selector: &str,
    text: String,
    diagnostics: &dyn DiagnosticSink,
) -> Result<AppendedEvent> {
    if text.trim().is_empty() {
        return Err(Error::EmptyMessage);
    }
    let session = resolve_local_session(app, selector, AccessMode::Change, diagnostics)?;
    append_event(app, &session, Event::MessageReceived { text }, diagnostics)
}

/// Records a correction, if the event exists and the value has the field's type.
pub fn correct_event(
    app: &App,
    selector: &str,
    request: CorrectionRequest,
    diagnostics: &dyn DiagnosticSink,
) -> Result<AppendedEvent> {
    let session = resolve_local_session(app, selector, AccessMode::Change, diagnostics)?;
    let field = match request.field.as_str() {
        "by" => "user_id",
        "prompt" => "text",
        field => field,
    };
    let mut value = request.value;
    if field == "caused_by" {
        convert_numeric_ids(&mut value);
    }
    let target_id = request.event_id.trim_start_matches('#').to_owned();
    let audit_index = convert_session(
        app,
        &ResolvedSession::from_native_session(app, session.clone()),
        ToolOutputs::Removed,
    );
    check_correction(&audit_index, &target_id, field, &value)?;
    let event = Event::Corrected {
        target_id,
        field: field.into(),
        value,
        reason: request.reason,
    };
    append_event(app, &session, event, diagnostics)
}

/// Event ids are strings, but users type `[2]` as often as `["2"]`.
fn convert_numeric_ids(ids: &mut Value) {
    for id in ids.as_array_mut().into_iter().flatten() {
        if id.is_u64() {
            *id = id.to_string().into();
        }
    }
}

fn append_event(
    app: &App,
    session: &SessionHandle,
    event: Event,
    diagnostics: &dyn DiagnosticSink,
) -> Result<AppendedEvent> {
    let report = operations::append_event(session, &app.author, event)?;
    for notice in report.notices {
        diagnostics.report_diagnostic(Diagnostic::Store(notice));
    }
    Ok(AppendedEvent {
        session_id: session.get_id().clone(),
        event_id: report.seq.to_string(),
    })
}
