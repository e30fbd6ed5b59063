//! The events of a session in order, with an attribution for each action and output.

use std::borrow::Cow;
use std::io;

use harness_secrets::Masker;
use serde::Serialize;
use serde_json::Value;

use super::attribution::explainer::AttributionExplainer;
use super::attribution::report::Attribution;
use super::corrections::{Corrections, apply_corrections};
use super::document::{Document, parse_event};
use super::error::AuditError;
use super::event::AuditEvent;
use super::event_order::EventOrder;
use super::index::AuditIndex;
use super::indexed_event::{EventIndex, IndexedEvent};
use super::schema::{EventKind, ExtensionKey};
use super::segment::EventReader;

/// The types of event that a user filter selects by their `user_id`.
const AUTHORED_KINDS: [EventKind; 2] = [EventKind::Message, EventKind::Correction];

/// Whether a replay applies corrections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReplayView {
    /// Each corrected field has its latest value.
    #[default]
    Corrected,
    /// Each field has its stored value.
    Raw,
}

/// Selects what a replay contains.
#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    /// Whether corrections are applied.
    pub view: ReplayView,
    /// Retains only this user's messages, and the events that they may have caused.
    pub user: Option<String>,
}

/// A session whose events can be visited in order.
#[derive(Debug)]
pub struct Replay {
    /// The session, with the corrections of the view applied.
    pub index: AuditIndex,
    options: ReplayOptions,
    pub(super) corrections: Corrections,
}

impl Replay {
    /// Creates a replay. Fails if `options.user` wrote no message or correction.
    pub fn from_index(mut index: AuditIndex, options: ReplayOptions) -> Result<Self, AuditError> {
        let corrections = match options.view {
            ReplayView::Corrected => apply_corrections(&mut index),
            ReplayView::Raw => Corrections::default(),
        };
        if let Some(user) = &options.user {
            let known_users = index.list_user_ids(AUTHORED_KINDS);
            if !known_users.contains(&user.as_str()) {
                return Err(AuditError::UnknownUser {
                    user: user.clone(),
                    known_users: known_users.into_iter().map(String::from).collect(),
                });
            }
        }
        Ok(Self {
            index,
            options,
            corrections,
        })
    }

    /// Returns whether corrections are applied.
    pub fn get_view(&self) -> ReplayView {
        self.options.view
    }

    /// Whether a correction has changed an event of this view.
    pub fn has_applied_corrections(&self) -> bool {
        !self.corrections.corrected_events.is_empty()
    }

    /// Returns the users who joined or sent a message, sorted.
    pub fn list_participants(&self) -> Vec<&str> {
        self.index
            .list_user_ids([EventKind::Message, EventKind::Join])
    }

    /// Returns the distinct writers, sorted.
    pub fn list_writers(&self) -> Vec<&str> {
        let writers = self.index.table.get_outline().writer_starts.keys();
        self.index.interner.list_sorted_strings(writers.copied())
    }

    /// Calls `visit` for each event in display order, until it returns an error.
    pub fn visit_events<'a>(
        &'a self,
        masker: &'a Masker,
        mut visit: impl FnMut(ReplayEvent<'a, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let index = &self.index;
        let explainer = AttributionExplainer::new(index, &self.corrections);
        let user = self.options.user.as_deref();
        let is_selected = user.map(|user| self.select_user_events(user, &explainer));
        let mut reader = index.create_reader();
        for event_index in EventOrder::from_segments(index).iter_event_indexes() {
            if is_selected
                .as_ref()
                .is_some_and(|is_selected| !is_selected[event_index as usize])
            {
                continue;
            }
            let event = index.get_events().get_event(event_index);
            visit(ReplayEvent {
                kind: event.kind,
                timestamp_micros: event.get_recorded_micros(),
                attribution: explainer.explain_event(&event, &index.interner),
                indexed_event: event,
                corrected_document: self.read_corrected_document(event_index, &mut reader)?,
                is_converted: !index.is_hansard_directory(),
                reader: &mut reader,
                masker,
            })?;
        }
        Ok(())
    }

    /// Returns the document of a corrected event, or of a rejected correction with its reason.
    fn read_corrected_document(
        &self,
        event_index: EventIndex,
        reader: &mut EventReader<'_>,
    ) -> io::Result<Option<Document>> {
        if let Some(error) = self.corrections.rejections.get(&event_index) {
            let mut document =
                reader.read_document(&self.index.get_events().get_event(event_index))?;
            let key: &str = ExtensionKey::NotApplied.into();
            document.insert(key.to_owned(), error.to_string().into());
            return Ok(Some(document));
        }
        let corrected_event = self.corrections.corrected_events.get(&event_index);
        Ok(corrected_event.map(|event| event.document.clone()))
    }

    /// Returns, for each event, whether `user` wrote it or may have caused it, or whether it starts
    /// or ends a turn that contains such an event.
    fn select_user_events(&self, user: &str, explainer: &AttributionExplainer<'_>) -> Vec<bool> {
        let events = self.index.get_events();
        let interner = &self.index.interner;
        let mut is_selected = vec![false; events.get_event_count()];
        // Sorted arrays need less than half the memory of hash sets.
        let mut selected_ids = Vec::new();
        let mut selected_turn_ids = Vec::new();
        for event in events.iter_events() {
            let is_author = AUTHORED_KINDS.contains(&event.kind)
                && event
                    .user_id
                    .is_some_and(|id| interner.get_string(id) == user);
            let attribution = explainer.explain_event(&event, interner);
            if is_author
                || attribution.is_some_and(|attribution| attribution.has_candidate_from_user(user))
            {
                is_selected[event.index as usize] = true;
                selected_ids.push(event.id);
                selected_turn_ids.push(event.turn_id);
            }
        }
        selected_ids.sort_unstable();
        let is_selected_id = |id| selected_ids.binary_search(&id).is_ok();
        for event in events.iter_events() {
            if event.kind == EventKind::TurnStart
                && events.iter_cited_ids(&event).any(is_selected_id)
            {
                selected_turn_ids.push(event.turn_id);
            }
        }
        selected_turn_ids.sort_unstable();
        for (event, is_selected) in events.iter_events().zip(&mut is_selected) {
            *is_selected |= match event.kind {
                EventKind::TurnStart | EventKind::TurnEnd => {
                    selected_turn_ids.binary_search(&event.turn_id).is_ok()
                }
                // hansard's own filter omits results, and the JSON output must match it.
                EventKind::ActionResult if !self.index.is_hansard_directory() => {
                    event.get_referenced_id().is_some_and(is_selected_id)
                }
                _ => false,
            };
        }
        is_selected
    }
}

/// Identifies an event across repeated reads of a growing session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EventIdentity {
    /// The id of a converted event. Its position changes when a subagent's events are inserted.
    Id(String),
    /// The position of an event in a hansard directory, where ids can repeat.
    Line {
        /// The position of the file, in name order.
        segment_index: u32,
        /// The one-based line in that file.
        line_number: u32,
    },
}

/// One event of a replay. Its content is read only on demand.
pub struct ReplayEvent<'replay, 'reader> {
    /// The event type.
    pub kind: EventKind,
    /// The time of the event, in Unix microseconds, if the log has one.
    pub timestamp_micros: Option<i64>,
    /// The cause of an action or an output.
    pub attribution: Option<Attribution<'replay>>,
    indexed_event: IndexedEvent,
    corrected_document: Option<Document>,
    is_converted: bool,
    reader: &'reader mut EventReader<'replay>,
    masker: &'replay Masker,
}

impl ReplayEvent<'_, '_> {
    /// Returns a key that is equal for this event in a later replay of the same session.
    pub fn read_identity(&mut self) -> io::Result<EventIdentity> {
        if self.is_converted {
            let event = self.reader.read_event(&self.indexed_event)?;
            return Ok(EventIdentity::Id(event.envelope.id));
        }
        let location = self.indexed_event.location;
        Ok(EventIdentity::Line {
            segment_index: location.segment_index,
            line_number: location.line_number,
        })
    }

    /// Whether the event is known, without reading it, to be a result that has not failed.
    pub fn is_successful_result(&self) -> bool {
        self.kind == EventKind::ActionResult
            && !self.indexed_event.flags.has_failed
            && self.corrected_document.is_none()
    }

    /// Returns the corrected and masked event.
    pub fn read_event(&mut self) -> io::Result<AuditEvent> {
        if self.is_converted && self.corrected_document.is_none() {
            return self.reader.read_event(&self.indexed_event);
        }
        Ok(parse_event(self.read_document()?))
    }

    /// Returns the corrected and masked event as one line of JSON, with its keys in stored order.
    pub(super) fn read_json(&mut self) -> io::Result<Cow<'_, [u8]>> {
        if self.can_output_stored_line()? {
            return self
                .reader
                .read_line(self.indexed_event.location)
                .map(Cow::Borrowed);
        }
        Ok(Cow::Owned(serde_json::to_vec(&self.read_document()?)?))
    }

    /// Whether the stored line is valid output without being parsed, which is the common case.
    fn can_output_stored_line(&mut self) -> io::Result<bool> {
        if self.corrected_document.is_some() || !self.indexed_event.flags.has_all_fields {
            return Ok(false);
        }
        let line = self.reader.read_line(self.indexed_event.location)?;
        // An escape sequence could hide a secret from the scanner.
        if line.contains(&b'\\') {
            return Ok(false);
        }
        let mut text = String::from_utf8_lossy(line).into_owned();
        Ok(self.masker.mask_text(&mut text).is_empty())
    }

    fn read_document(&mut self) -> io::Result<Document> {
        let document = match &self.corrected_document {
            Some(document) => document.clone(),
            None => self.reader.read_document(&self.indexed_event)?,
        };
        // Records are masked before their conversion. A hansard file can still contain secrets.
        if self.is_converted {
            return Ok(document);
        }
        let mut value = Value::Object(document);
        self.masker.mask_value(&mut value);
        Ok(value.as_object_mut().map_or_default(std::mem::take))
    }
}
