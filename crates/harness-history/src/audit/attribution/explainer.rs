//! Expands a cause into the attribution that a replay reports.

use super::report::{Attribution, AttributionMarker, CandidateMessage, describe_evidence};
use super::resolver::AttributionResolver;
use super::rules::Cause;
use crate::audit::corrections::Corrections;
use crate::audit::event_order::EventOrder;
use crate::audit::index::AuditIndex;
use crate::audit::indexed_event::{EventIndex, IndexedEvent, StringInterner};

pub struct AttributionExplainer<'a> {
    resolver: AttributionResolver<'a>,
    /// Resolves causes without the corrections. `None` if no correction was applied.
    uncorrected_resolver: Option<AttributionResolver<'a>>,
    corrections: &'a Corrections,
}

impl<'a> AttributionExplainer<'a> {
    pub fn new(index: &'a AuditIndex, corrections: &'a Corrections) -> Self {
        let causal_order = EventOrder::from_writers(index);
        let resolver = AttributionResolver::new(index.get_events(), &causal_order, corrections);
        let mut uncorrected_resolver = None;
        if !corrections.corrected_events.is_empty() {
            let raw_events = index.table.get_raw_view();
            uncorrected_resolver =
                Some(resolver.to_other_view(raw_events, &causal_order, corrections));
        }
        Self {
            resolver,
            uncorrected_resolver,
            corrections,
        }
    }

    /// Returns the attribution of an action or an output, and `None` for any other event.
    pub fn explain_event<'names>(
        &self,
        event: &IndexedEvent,
        interner: &'names StringInterner,
    ) -> Option<Attribution<'names>> {
        let rules = &self.resolver.rules;
        if !event.kind.is_attributable() {
            return None;
        }
        let cause = self.resolver.resolve_cause(event);
        let candidate_indexes = rules.list_candidates(&cause);
        let turn_start_index = rules.find_turn_start(event);
        let mut markers = cause.markers.to_vec();
        if let Some(turn_start_index) = turn_start_index {
            let turn_start = rules.get_event(turn_start_index);
            self.add_mid_turn_markers(event, &turn_start, &candidate_indexes, &mut markers);
        }
        if self.corrections.affects_attribution(event.index)
            || turn_start_index.is_some_and(|index| self.corrections.affects_attribution(index))
            || self.depends_on_correction(event.index, &cause)
        {
            markers.push(AttributionMarker::ViaCorrection);
        }
        let create_candidate = |message_index| {
            let message = rules.get_event(message_index);
            Some(CandidateMessage {
                user_id: interner.get_string(message.user_id?),
                message_id: rules.events.read_message_id(&message)?,
            })
        };
        let candidates: Vec<_> = candidate_indexes
            .into_iter()
            .filter_map(create_candidate)
            .collect();
        Some(Attribution {
            method: cause.method,
            confidence: cause.confidence,
            evidence: describe_evidence(cause.method, &candidates),
            candidates,
            markers,
        })
    }

    /// Adds the markers for messages that arrived between `turn_start` and `event`.
    fn add_mid_turn_markers(
        &self,
        event: &IndexedEvent,
        turn_start: &IndexedEvent,
        candidate_indexes: &[EventIndex],
        markers: &mut Vec<AttributionMarker>,
    ) {
        let rules = &self.resolver.rules;
        let start_micros = turn_start.timestamp_micros;
        let mid_turn_range = rules
            .get_all_messages()
            .find_range_between(start_micros, event.timestamp_micros);
        if mid_turn_range.is_empty() {
            return;
        }
        markers.push(AttributionMarker::ArrivedMidTurn);
        if candidate_indexes
            .iter()
            .any(|&index| rules.get_event(index).timestamp_micros < start_micros)
        {
            markers.push(AttributionMarker::PossibleConflict);
        }
        if rules
            .get_all_messages()
            .has_other_writer(&mid_turn_range, event.writer)
            && !markers.contains(&AttributionMarker::CrossSegment)
        {
            markers.push(AttributionMarker::CrossSegment);
        }
    }

    /// Whether a candidate was corrected, or `cause` differs from the cause in the raw view.
    fn depends_on_correction(&self, event_index: EventIndex, cause: &Cause) -> bool {
        let Some(uncorrected_resolver) = &self.uncorrected_resolver else {
            return false;
        };
        let uncorrected_event = uncorrected_resolver.rules.get_event(event_index);
        let uncorrected_cause = uncorrected_resolver.resolve_cause(&uncorrected_event);
        let summary = self
            .resolver
            .rules
            .summarize_candidates(cause, self.corrections);
        let uncorrected_summary = uncorrected_resolver
            .rules
            .summarize_candidates(&uncorrected_cause, self.corrections);
        summary.corrected_count > 0
            || summary.fingerprint != uncorrected_summary.fingerprint
            || cause.method != uncorrected_cause.method
            || cause.confidence != uncorrected_cause.confidence
    }
}
