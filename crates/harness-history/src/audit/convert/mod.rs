//! Converts the records of any session into audit events, and indexes them.

pub mod converted_log;
mod converter;
mod session_events;

use std::borrow::Cow;
use std::path::Path;

use harness_session::{ReadReport, SourceRecord};

use self::converted_log::{ConvertedEvent, ConvertedLog};
use self::converter::AuditConverter;
pub(crate) use self::session_events::format_note;
use super::event::{AuditPayload, Causes};
use super::field::{Field, TextField};
use super::index::AuditIndex;
use super::indexed_event::{EventFlags, EventSummary};
use super::segment::Segments;

/// Converts the records that `read_records` passes to its sink. They must already be masked.
///
/// `agent` becomes the writer of every event, and `path` is the file that problems refer to.
pub fn convert_records(
    agent: &str,
    session_id: &str,
    path: &Path,
    read_records: impl FnOnce(&mut dyn FnMut(SourceRecord)) -> ReadReport,
) -> AuditIndex {
    let mut index = AuditIndex::new(path.display().to_string(), session_id.to_owned());
    let mut log = ConvertedLog::new(path, session_id, agent);
    let mut converter = AuditConverter::new(agent);
    let mut store_events = |converter: &mut AuditConverter| {
        for event in converter.events.drain(..) {
            let location = log.push_event(&event);
            index.push_event(&summarize_event(&event, &log), location);
        }
    };
    let read_report = read_records(&mut |record| {
        converter.convert_record(record);
        store_events(&mut converter);
    });
    converter.finish_session();
    store_events(&mut converter);

    index.read_problems = read_report.problems;
    index.warnings = read_report.warnings;
    index.segments = Segments::Converted(Box::new(log));
    index
}

fn summarize_event<'a>(event: &'a ConvertedEvent, log: &'a ConvertedLog) -> EventSummary<'a> {
    let mut summary = EventSummary {
        kind: event.payload.get_kind(),
        type_name: Cow::Borrowed(&event.type_name),
        session_id: Cow::Borrowed(&log.session_id),
        writer: Cow::Borrowed(&log.writer),
        user_id: event.payload.get_user_id().and_then(borrow_text),
        seq: event.seq,
        timestamp_micros: event.timestamp_micros,
        id: Cow::Borrowed(&event.id),
        turn_id: None,
        referenced_id: None,
        cited_ids: None,
        flags: EventFlags {
            lacks_recorded_time: !event.has_recorded_time,
            ..EventFlags::default()
        },
    };
    match &event.payload {
        AuditPayload::TurnStart {
            turn_id,
            context_message_ids,
        } => {
            summary.turn_id = borrow_text(turn_id);
            summary.cited_ids = borrow_ids(context_message_ids);
        }
        AuditPayload::Action(action) => {
            summary.turn_id = borrow_text(&action.turn_id);
            // A shell command can apply a patch.
            summary.flags.may_write_files = true;
            set_cited_ids(&mut summary, &action.causes);
        }
        AuditPayload::Output(output) => {
            summary.turn_id = borrow_text(&output.turn_id);
            set_cited_ids(&mut summary, &output.causes);
        }
        AuditPayload::ActionResult(result) => {
            summary.turn_id = borrow_text(&result.turn_id);
            summary.referenced_id = borrow_text(&result.action_id);
            summary.flags.has_failed = result.has_failed();
        }
        AuditPayload::TurnEnd(turn_end) => summary.turn_id = borrow_text(&turn_end.turn_id),
        AuditPayload::Correction(correction) => {
            summary.referenced_id = borrow_text(&correction.target_id);
        }
        _ => {}
    }
    summary
}

fn set_cited_ids<'a>(summary: &mut EventSummary<'a>, causes: &'a Causes) {
    let candidate_ids = borrow_ids(&causes.could_be_caused_by);
    summary.flags.has_ambiguous_cause = candidate_ids.is_some();
    summary.cited_ids = candidate_ids.or_else(|| borrow_ids(&causes.caused_by));
}

fn borrow_text(field: &TextField) -> Option<Cow<'_, str>> {
    field.as_str().map(Cow::Borrowed)
}

fn borrow_ids(field: &Field<Vec<String>>) -> Option<Vec<Cow<'_, str>>> {
    Some(field.as_valid()?.iter().map(Cow::from).collect())
}
