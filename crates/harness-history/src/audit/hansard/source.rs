//! A hansard directory as a [`Source`], for the commands that read conversations.
//!
//! It reads through the audit index, so it has the same order, corrections and problems as a
//! replay.

use std::borrow::Cow;
use std::path::Path;

use harness_core::{AGENT_AUTHOR, Api, Block, DecisionSource, Event, Record, Reply};
use harness_session::{
    DescriptorIterator, Problem, ReadReport, Scope, SessionDescriptor, Source, SourceRecord,
};
use serde_json::{Value, json};

use super::reader::read_hansard_directory;
use crate::audit::corrections::apply_corrections;
use crate::audit::document::parse_event;
use crate::audit::error::AuditError;
use crate::audit::event::{AuditEvent, AuditPayload};
use crate::audit::event_order::EventOrder;
use crate::audit::field::{Field, TextField};
use crate::time::convert_micros_to_ms;

/// Reads the directory at [`SessionDescriptor::path`]. hansard has no home, so it lists no
/// sessions.
#[derive(Clone, Copy, Debug)]
pub struct HansardSource;

impl Source for HansardSource {
    fn get_agent(&self) -> &'static str {
        "hansard"
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        Box::new(std::iter::empty())
    }

    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        _scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        read_records(&descriptor.path, sink).unwrap_or_else(|error| ReadReport {
            problems: vec![Problem::from_read_error(&descriptor.path, error)],
            ..ReadReport::default()
        })
    }
}

fn read_records(
    directory: &Path,
    sink: &mut dyn FnMut(SourceRecord),
) -> Result<ReadReport, AuditError> {
    let mut index = read_hansard_directory(directory)?;
    let mut corrected_events = apply_corrections(&mut index).corrected_events;
    let mut report = ReadReport::default();
    for mut problem in std::mem::take(&mut index.read_problems) {
        problem.file = directory.join(&problem.file).display().to_string();
        report.problems.push(problem);
    }
    if index.table.get_event_count() == 0 {
        report.problems.push(Problem::from_read_error(
            directory,
            "it contains no recognized records",
        ));
    }
    let mut reader = index.create_reader();
    let mut seq = 0;
    let mut turn_index: Option<u64> = None;
    for event_index in EventOrder::from_segments(&index).iter_event_indexes() {
        let indexed_event = index.get_events().get_event(event_index);
        let timestamp_ms = convert_micros_to_ms(indexed_event.timestamp_micros);
        report.metadata.updated_ms = report.metadata.updated_ms.max(Some(timestamp_ms));
        let audit_event = match corrected_events.remove(&event_index) {
            Some(corrected_event) => parse_event(corrected_event.document),
            None => reader
                .read_event(&indexed_event)
                .map_err(|error| AuditError::from_io_error(directory, error))?,
        };
        let Some(event) = convert_event(&audit_event) else {
            continue;
        };
        let mut author = Cow::Borrowed(AGENT_AUTHOR);
        if let AuditPayload::Message(message) = &audit_event.payload {
            author = message.user_id.to_text();
            turn_index = Some(turn_index.map_or(0, |previous_index| previous_index + 1));
        }
        seq += 1;
        let record = Record {
            seq,
            timestamp_ms,
            turn_index,
            author: author.into_owned(),
            event,
        };
        sink(SourceRecord::new(
            record,
            Some(indexed_event.location.line_number.into()),
        ));
    }
    report.problems.extend(index.find_table_problem());
    Ok(report)
}

/// Converts `event` to a native event, or returns `None` if it is not part of the conversation.
fn convert_event(event: &AuditEvent) -> Option<Event> {
    Some(match &event.payload {
        AuditPayload::Message(message) => Event::PromptReceived {
            prompt: get_nonblank_text(&message.text)?.trim().to_owned(),
        },
        AuditPayload::Output(output) => Event::ModelReplied(Box::new(Reply {
            blocks: vec![Block::from_text(get_nonblank_text(&output.text)?)],
            ..Reply::new("unknown", Api::Chat)
        })),
        AuditPayload::Action(action) => Event::ToolInvoked {
            name: action.name.to_text().into_owned(),
            call_id: event.envelope.id.clone(),
            args: match &action.args {
                Value::Object(_) => action.args.clone(),
                other_value => json!({"input": other_value}),
            },
            allowed_by: DecisionSource::Guard("another agent".into()),
        },
        AuditPayload::ActionResult(result) => {
            let output = match result.output {
                Field::Absent | Field::Null => result.error.to_text(),
                Field::Valid(_) | Field::Mistyped(_) => result.output.to_text(),
            };
            let call_id = result.action_id.to_text();
            Event::from_tool_result("", &call_id, output.into_owned(), result.is_success())
        }
        _ => return None,
    })
}

fn get_nonblank_text(field: &TextField) -> Option<Cow<'_, str>> {
    Some(field.to_text()).filter(|text| !text.trim().is_empty())
}
