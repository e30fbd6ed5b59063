//! The attribution rule for retries: an event that directly follows a failure inherits its cause.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::report::{AttributionMarker, AttributionMethod};
use super::rules::{AttributionRules, Cause};
use crate::audit::event_order::EventOrder;
use crate::audit::indexed_event::{EventIndex, IdHash, IndexedEvent};
use crate::audit::schema::EventKind;

const MAX_RETRY_CONFIDENCE: f64 = 0.85;

/// The cause of each retry, keyed by its event index.
pub type RetryCauses = HashMap<EventIndex, Cause>;

/// An event and the failed action that it retries.
struct RetryLink {
    retry_index: EventIndex,
    failed_action_index: EventIndex,
}

/// Returns the cause from the first rule that applies to `event`.
pub fn resolve_cause(
    rules: &AttributionRules<'_>,
    retry_causes: &RetryCauses,
    event: &IndexedEvent,
) -> Cause {
    rules
        .find_recorded_cause(event)
        .or_else(|| retry_causes.get(&event.index).cloned())
        .unwrap_or_else(|| rules.infer_cause_from_time(event))
}

/// Computes the cause of every retry once. It does not recurse, because a chain of retries can be
/// as long as the log.
pub fn compute_retry_causes(
    rules: &AttributionRules<'_>,
    causal_order: &EventOrder<'_>,
) -> RetryCauses {
    let retried_actions = find_retried_actions(rules, causal_order);
    let mut retry_causes = RetryCauses::default();
    for &first_index in retried_actions.keys() {
        let mut chain = Vec::new();
        let mut visited_indexes = HashSet::default();
        let mut retry_index = first_index;
        while !retry_causes.contains_key(&retry_index)
            && let Some(&failed_action_index) = retried_actions.get(&retry_index)
            && visited_indexes.insert(retry_index)
        {
            chain.push(RetryLink {
                retry_index,
                failed_action_index,
            });
            retry_index = failed_action_index;
        }
        let is_cycle = visited_indexes.contains(&retry_index);
        for link in chain.iter().rev() {
            let cause = if is_cycle {
                Cause {
                    markers: &[AttributionMarker::CyclicRetryChain],
                    ..Cause::UNATTRIBUTED
                }
            } else {
                inherit_cause(rules, &retry_causes, link)
            };
            retry_causes.insert(link.retry_index, cause);
        }
    }
    retry_causes
}

fn inherit_cause(
    rules: &AttributionRules<'_>,
    retry_causes: &RetryCauses,
    link: &RetryLink,
) -> Cause {
    let failed_action_cause = resolve_cause(
        rules,
        retry_causes,
        &rules.get_event(link.failed_action_index),
    );
    if !failed_action_cause.has_candidates() {
        return rules.infer_cause_from_time(&rules.get_event(link.retry_index));
    }
    let was_contested = failed_action_cause.method == AttributionMethod::Contested
        || failed_action_cause
            .markers
            .contains(&AttributionMarker::InheritedContested);
    Cause {
        method: AttributionMethod::Cascade,
        confidence: failed_action_cause.confidence.min(MAX_RETRY_CONFIDENCE),
        markers: if was_contested {
            &[
                AttributionMarker::AfterFailedAction,
                AttributionMarker::InheritedContested,
            ]
        } else {
            &[AttributionMarker::AfterFailedAction]
        },
        ..failed_action_cause
    }
}

/// Maps each retry to its failed action. A retry is the next event of its turn after a failed
/// result, records no cause, and has no message between itself and that result.
///
/// The map is ordered so that the result for a cyclic chain is deterministic.
fn find_retried_actions(
    rules: &AttributionRules<'_>,
    causal_order: &EventOrder<'_>,
) -> BTreeMap<EventIndex, EventIndex> {
    let events = rules.events.iter_events();
    let failed_ids: HashSet<IdHash> = events
        .filter(IndexedEvent::is_failed_result)
        .filter_map(|result| result.get_referenced_id())
        .collect();
    if failed_ids.is_empty() {
        return BTreeMap::new();
    }
    // The first action with each of `failed_ids`.
    let mut failed_actions = HashMap::default();
    let mut retried_ids = Vec::new();
    let mut last_failure_by_turn: HashMap<Option<IdHash>, IndexedEvent> = HashMap::default();
    for event_index in causal_order.iter_event_indexes() {
        let event = rules.get_event(event_index);
        if event.kind == EventKind::Action && failed_ids.contains(&event.id) {
            failed_actions.entry(event.id).or_insert(event_index);
        }
        if let Some(result) = last_failure_by_turn.remove(&event.turn_id)
            && event.kind.is_attributable()
            && rules.find_recorded_cause(&event).is_none()
            && rules
                .get_all_messages()
                .find_range_between(result.timestamp_micros, event.timestamp_micros)
                .is_empty()
            && let Some(action_id) = result.get_referenced_id()
        {
            retried_ids.push((event_index, action_id));
        }
        if event.is_failed_result() {
            last_failure_by_turn.insert(event.turn_id, event);
        }
    }
    retried_ids
        .into_iter()
        .filter_map(|(retry_index, action_id)| {
            Some((retry_index, *failed_actions.get(&action_id)?))
        })
        .collect()
}
