//! Applies corrections. Each replaces one payload field of one event with any JSON value.

use foldhash::HashMap;
use harness_session::{Problem, ProblemCode};
use serde_json::Value;

use super::document::{Document, append_correction};
use super::error::{AuditError, CorrectionError};
use super::event::{AppliedCorrection, AuditPayload};
use super::event_order::EventOrder;
use super::index::AuditIndex;
use super::indexed_event::{EventIndex, IdHash, IndexedEvent};
use super::raw_line::RawLine;
use super::schema::{EventKind, FieldSpec, Key};
use super::segment::EventReader;

/// An event after all of its corrections.
#[derive(Debug)]
pub struct CorrectedEvent {
    /// Includes the `corrections` array, which lists each replaced value.
    pub document: Document,
    /// A correction changed the author or the cited messages.
    pub affects_attribution: bool,
}

/// The result of applying all corrections of a session.
#[derive(Debug, Default)]
pub struct Corrections {
    /// Keyed by the index of the target.
    pub corrected_events: HashMap<EventIndex, CorrectedEvent>,
    /// Keyed by the index of the correction.
    pub rejections: HashMap<EventIndex, CorrectionError>,
}

impl Corrections {
    pub fn affects_attribution(&self, event_index: EventIndex) -> bool {
        self.corrected_events
            .get(&event_index)
            .is_some_and(|event| event.affects_attribution)
    }

    /// Returns one problem for each rejected correction, sorted by file and line.
    pub fn list_rejection_problems(&self, index: &AuditIndex) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (&event_index, error) in &self.rejections {
            let correction = index.get_events().get_event(event_index);
            problems.push(index.create_problem(
                ProblemCode::CorrectionNotApplied,
                &correction,
                error,
            ));
        }
        problems.sort_by(|left, right| (&left.file, left.line).cmp(&(&right.file, right.line)));
        problems
    }

    /// Applies the correction `event` to each of `target_indexes`, which have the same id.
    fn apply_correction(
        &mut self,
        index: &AuditIndex,
        reader: &mut EventReader<'_>,
        event: &IndexedEvent,
        target_indexes: &[EventIndex],
    ) -> Result<(), CorrectionError> {
        let event = reader
            .read_event(event)
            .or(Err(CorrectionError::Unreadable))?;
        let AuditPayload::Correction(correction) = &event.payload else {
            return Err(CorrectionError::Unreadable);
        };
        let first_target = target_indexes
            .first()
            .map(|&target| index.get_events().get_event(target));
        let field_name = correction.field.as_str().unwrap_or_default();
        let spec = validate_correction(first_target, field_name, &correction.value)?;
        for &target_index in target_indexes {
            let uncorrected_event = index.get_events().get_event(target_index);
            let entry = self.corrected_events.entry(target_index);
            let target = entry.or_insert_with(|| CorrectedEvent {
                document: reader.read_document(&uncorrected_event).unwrap_or_default(),
                affects_attribution: false,
            });
            let previous_value = target
                .document
                .insert(field_name.to_owned(), correction.value.clone());
            let change = AppliedCorrection {
                correction_id: event.envelope.id.clone().into(),
                field: correction.field.clone(),
                previous_value: previous_value.unwrap_or_default(),
                user_id: correction.user_id.clone(),
                reason: correction.reason.clone(),
            };
            append_correction(&mut target.document, &change);
            target.affects_attribution |= spec.key == Key::UserId || is_id_list_key(spec.key);
        }
        Ok(())
    }
}

/// Checks that setting `field` of the event `target_id` to `value` would be applied.
pub fn check_correction(
    index: &AuditIndex,
    target_id: &str,
    field: &str,
    value: &Value,
) -> Result<(), AuditError> {
    let target_id = index.interner.hash_id(target_id);
    let target = index
        .get_events()
        .iter_events()
        .find(|event| event.id == target_id);
    validate_correction(target, field, value)?;
    Ok(())
}

/// Updates the entries of `index` to their corrected values. The last correction of a field wins.
pub fn apply_corrections(index: &mut AuditIndex) -> Corrections {
    let mut corrections = Corrections::default();
    if !index.table.get_outline().has_corrections {
        return corrections;
    }
    let targets = find_correction_targets(index);
    if targets.is_empty() {
        return corrections;
    }
    let mut reader = index.create_reader();
    for event_index in EventOrder::from_segments(index).iter_event_indexes() {
        let event = index.get_events().get_event(event_index);
        if event.kind != EventKind::Correction {
            continue;
        }
        let target_indexes = event.get_referenced_id().and_then(|id| targets.get(&id));
        let target_indexes = target_indexes.map_or_default(Vec::as_slice);
        if let Err(error) = corrections.apply_correction(index, &mut reader, &event, target_indexes)
        {
            corrections.rejections.insert(event_index, error);
        }
    }
    for (&event_index, corrected_event) in &corrections.corrected_events {
        if let Some(event) = reindex_event(index, event_index, &corrected_event.document) {
            index.table.set_corrected_entry(event);
        }
    }
    corrections
}

/// Returns, for each id that a correction targets, the events that have it.
fn find_correction_targets(index: &AuditIndex) -> HashMap<IdHash, Vec<EventIndex>> {
    let mut targets: HashMap<IdHash, Vec<EventIndex>> = index
        .get_events()
        .iter_events()
        .filter(|event| event.kind == EventKind::Correction)
        .filter_map(|correction| Some((correction.get_referenced_id()?, Vec::new())))
        .collect();
    if targets.is_empty() {
        return targets;
    }
    for event in index.get_events().iter_events() {
        if let Some(target_indexes) = targets.get_mut(&event.id) {
            target_indexes.push(event.index);
        }
    }
    targets
}

/// Indexes a corrected event as a stored line, because its fields can now have any type.
fn reindex_event(
    index: &mut AuditIndex,
    event_index: EventIndex,
    document: &Document,
) -> Option<IndexedEvent> {
    let json = serde_json::to_string(document).ok()?;
    let summary = RawLine::parse_line(&json).ok()?.to_summary().ok()?;
    let location = index.get_events().get_event(event_index).location;
    Some(IndexedEvent {
        index: event_index,
        ..index
            .table
            .create_entry(&summary, location, &mut index.interner)
    })
}

/// Returns the definition of the field that the correction replaces.
fn validate_correction(
    target: Option<IndexedEvent>,
    field_name: &str,
    value: &Value,
) -> Result<&'static FieldSpec, CorrectionError> {
    let target = target.ok_or(CorrectionError::UnknownTarget)?;
    if target.kind == EventKind::Correction {
        return Err(CorrectionError::TargetIsCorrection);
    }
    let specs = target.kind.get_field_specs();
    if specs.is_empty() {
        return Err(CorrectionError::TargetHasNoFields);
    }
    let Some(spec) = specs.iter().find(|spec| spec.get_name() == field_name) else {
        return Err(CorrectionError::UnknownField {
            field: field_name.to_owned(),
            known_fields: specs.iter().map(FieldSpec::get_name).collect(),
        });
    };
    if is_id_list_key(spec.key) && !is_valid_id_list(value) {
        return Err(CorrectionError::InvalidIdList {
            field: spec.get_name(),
        });
    }
    Ok(spec)
}

fn is_id_list_key(key: Key) -> bool {
    matches!(key, Key::CausedBy | Key::ContextMessageIds)
}

fn is_valid_id_list(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(ids) => ids.iter().all(Value::is_string),
        _ => false,
    }
}
