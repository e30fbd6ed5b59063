//! The attribution rules that need no other attribution: recorded causes and timestamps.

use std::ops::Range;

use super::id_map::RankedEvent;
use super::report::{AttributionMarker, AttributionMethod};
use super::tables::AttributionTables;
use super::timeline::{MessageSetSummary, Timeline};
use crate::audit::corrections::Corrections;
use crate::audit::event_table::EventView;
use crate::audit::indexed_event::{EventIndex, IndexedEvent};

/// Messages that arrive at most this long before a turn are equally probable causes.
const CONTESTED_WINDOW_MICROS: i64 = 2_000_000;

/// The result of a rule. Its candidates are `message_indexes` and `unconsumed_range`.
#[derive(Clone, Debug)]
pub struct Cause {
    pub method: AttributionMethod,
    pub confidence: f64,
    pub message_indexes: Vec<EventIndex>,
    /// A range in the timeline of unconsumed messages, which can be too large to list for each
    /// event.
    pub unconsumed_range: Range<usize>,
    pub markers: &'static [AttributionMarker],
}

impl Cause {
    pub const UNATTRIBUTED: Self = Self {
        method: AttributionMethod::Unattributed,
        confidence: 0.0,
        message_indexes: Vec::new(),
        unconsumed_range: 0..0,
        markers: &[],
    };

    pub fn has_candidates(&self) -> bool {
        !self.message_indexes.is_empty() || !self.unconsumed_range.is_empty()
    }
}

/// Whether all, some or none of the ids that an event cites are messages of the session.
#[derive(Clone, Copy, PartialEq)]
enum CitationResolution {
    Complete,
    Partial,
    Failed,
}

/// The rules for one view of a session, corrected or raw.
pub struct AttributionRules<'a> {
    pub events: EventView<'a>,
    pub tables: AttributionTables,
}

impl AttributionRules<'_> {
    pub fn get_event(&self, event_index: EventIndex) -> IndexedEvent {
        self.events.get_event(event_index)
    }

    pub fn get_all_messages(&self) -> &Timeline {
        &self.tables.messages.by_time
    }

    pub fn find_turn_start(&self, event: &IndexedEvent) -> Option<EventIndex> {
        Some(
            self.tables
                .turn_starts
                .find_event(event.turn_id)?
                .event_index,
        )
    }

    /// Returns the cause that `event` records, or else the one that the start of its turn records.
    pub fn find_recorded_cause(&self, event: &IndexedEvent) -> Option<Cause> {
        let mut citing_event = *event;
        if !event.has_cited_ids() {
            citing_event = self.get_event(self.find_turn_start(event)?);
            if !citing_event.has_cited_ids() {
                return None;
            }
        }
        let mut cited_count = 0;
        let mut message_indexes = Vec::new();
        for id in self.events.iter_cited_ids(&citing_event) {
            cited_count += 1;
            let message = self.tables.find_message(id);
            message_indexes.extend(message.map(|message| message.event_index));
        }
        let is_ambiguous = event.flags.has_ambiguous_cause;
        let method = match (event.has_cited_ids(), cited_count) {
            (true, 0) if is_ambiguous => AttributionMethod::Unattributed,
            (true, _) if is_ambiguous => AttributionMethod::Contested,
            (true, 0) => AttributionMethod::RecordedNoCause,
            (true, _) => AttributionMethod::Explicit,
            (false, 0) => AttributionMethod::RecordedEmptyContext,
            (false, _) => AttributionMethod::TurnContext,
        };
        let citation_resolution = match message_indexes.len() {
            count if count == cited_count => CitationResolution::Complete,
            0 => CitationResolution::Failed,
            _ => CitationResolution::Partial,
        };
        Some(Cause {
            method,
            confidence: get_recorded_confidence(method, citation_resolution),
            message_indexes,
            unconsumed_range: 0..0,
            markers: match citation_resolution {
                CitationResolution::Complete => &[],
                CitationResolution::Partial | CitationResolution::Failed => {
                    &[AttributionMarker::UnresolvedReference]
                }
            },
        })
    }

    /// Attributes `event` to the unconsumed messages that precede its turn.
    pub fn infer_cause_from_time(&self, event: &IndexedEvent) -> Cause {
        let Some(start_index) = self.find_turn_start(event) else {
            return Cause::UNATTRIBUTED;
        };
        let unconsumed_messages = &self.tables.unconsumed_messages;
        let get_timestamp_micros = |event_index| self.get_event(event_index).timestamp_micros;
        let has_other_writer = |event_index| self.get_event(event_index).writer != event.writer;
        let turn_start_micros = get_timestamp_micros(start_index);
        let window_start_micros = turn_start_micros.saturating_sub(CONTESTED_WINDOW_MICROS + 1);
        let unconsumed_range = unconsumed_messages
            .timeline
            .find_range_between(window_start_micros, turn_start_micros);
        let earlier_messages = self
            .tables
            .iter_exclusive_messages(start_index)
            .filter(|message| get_timestamp_micros(message.event_index) < turn_start_micros);
        let window_messages: Vec<_> = earlier_messages
            .clone()
            .map(|message| message.event_index)
            .filter(|&event_index| get_timestamp_micros(event_index) > window_start_micros)
            .collect();

        if unconsumed_range.len() + window_messages.len() >= 2 {
            let is_cross_writer = unconsumed_messages
                .timeline
                .has_other_writer(&unconsumed_range, event.writer)
                || window_messages.iter().copied().any(has_other_writer);
            return Cause {
                message_indexes: window_messages,
                unconsumed_range,
                ..create_inferred_cause(AttributionMethod::Contested, is_cross_writer)
            };
        }
        let latest_unconsumed_message =
            unconsumed_messages.find_latest_message_before(unconsumed_range.end);
        match earlier_messages.chain(latest_unconsumed_message).max() {
            Some(RankedEvent { event_index, .. }) => Cause {
                message_indexes: vec![event_index],
                ..create_inferred_cause(AttributionMethod::Temporal, has_other_writer(event_index))
            },
            None => Cause::UNATTRIBUTED,
        }
    }

    /// Returns the candidates of `cause`: alternatives in causal order, and others as cited.
    pub fn list_candidates(&self, cause: &Cause) -> Vec<EventIndex> {
        let mut candidates = cause.message_indexes.clone();
        candidates.extend(
            self.tables
                .unconsumed_messages
                .iter_event_indexes(&cause.unconsumed_range),
        );
        if !cause.unconsumed_range.is_empty() || cause.method == AttributionMethod::Contested {
            candidates.sort_by_cached_key(|&event_index| {
                self.tables.find_message(self.get_event(event_index).id)
            });
        }
        candidates
    }

    pub fn summarize_candidates(
        &self,
        cause: &Cause,
        corrections: &Corrections,
    ) -> MessageSetSummary {
        let mut summary = self
            .tables
            .unconsumed_messages
            .summarize_range(&cause.unconsumed_range);
        for &event_index in &cause.message_indexes {
            summary = summary + MessageSetSummary::from_message(event_index, corrections);
        }
        summary
    }
}

fn get_recorded_confidence(
    method: AttributionMethod,
    citation_resolution: CitationResolution,
) -> f64 {
    match (method, citation_resolution) {
        (
            AttributionMethod::Explicit | AttributionMethod::RecordedNoCause,
            CitationResolution::Complete,
        ) => 1.0,
        (
            AttributionMethod::TurnContext | AttributionMethod::RecordedEmptyContext,
            CitationResolution::Complete,
        ) => 0.9,
        (AttributionMethod::Explicit, CitationResolution::Partial) => 0.8,
        (AttributionMethod::TurnContext, CitationResolution::Partial) => 0.7,
        (
            AttributionMethod::Explicit | AttributionMethod::TurnContext,
            CitationResolution::Failed,
        ) => 0.5,
        _ => 0.3,
    }
}

/// Creates a cause without candidates. Comparing the clocks of two writers lowers the confidence.
fn create_inferred_cause(method: AttributionMethod, is_cross_writer: bool) -> Cause {
    let confidence = match method {
        AttributionMethod::Temporal if is_cross_writer => 0.4,
        AttributionMethod::Temporal => 0.6,
        _ if is_cross_writer => 0.2,
        _ => 0.3,
    };
    Cause {
        method,
        confidence,
        markers: if is_cross_writer {
            &[AttributionMarker::CrossSegment]
        } else {
            &[]
        },
        ..Cause::UNATTRIBUTED
    }
}
