//! The lookup tables of the attribution rules. They need a few words for each message and turn.

use std::rc::Rc;

use super::id_map::{IdEntry, IdMap, RankedEvent};
use super::timeline::{CandidateTimeline, Timeline, TimelineEntry};
use crate::audit::corrections::Corrections;
use crate::audit::event_order::EventOrder;
use crate::audit::event_table::EventView;
use crate::audit::indexed_event::{EventIndex, IdHash};
use crate::audit::schema::EventKind;

/// The messages of a session. No correction can change these properties, so all views share them.
pub struct MessageTable {
    pub by_id: IdMap,
    pub by_time: Timeline,
}

/// The ended turns that cite a message.
#[derive(Clone, Copy, PartialEq)]
enum CitingTurns {
    None,
    /// `turn_position` is in the map of ended turns.
    One {
        turn_position: u32,
    },
    Several,
}

/// A message that no other ended turn cites. For that turn it counts as unconsumed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ExclusiveCitation {
    turn_start_index: EventIndex,
    message: RankedEvent,
}

/// The tables for one view of a session, corrected or raw.
pub struct AttributionTables {
    pub messages: Rc<MessageTable>,
    pub turn_starts: IdMap,
    /// The messages that no ended turn cites.
    pub unconsumed_messages: CandidateTimeline,
    /// Sorted.
    exclusive_citations: Vec<ExclusiveCitation>,
}

impl AttributionTables {
    /// `shared_messages` is the table of another view of the same session.
    pub fn new(
        events: EventView<'_>,
        causal_order: &EventOrder<'_>,
        corrections: &Corrections,
        shared_messages: Option<Rc<MessageTable>>,
    ) -> Self {
        let mut messages = Vec::new();
        let mut timeline_entries = Vec::new();
        let mut turn_starts = Vec::new();
        let mut turn_ends = Vec::new();
        for (event_index, causal_rank) in causal_order.iter_event_indexes().zip(0..) {
            let event = events.get_event(event_index);
            let ranked_event = RankedEvent {
                causal_rank,
                event_index,
            };
            let create_entry = |id| IdEntry {
                id,
                event: ranked_event,
            };
            match event.kind {
                EventKind::Message if shared_messages.is_none() => {
                    messages.push(create_entry(Some(event.id)));
                    timeline_entries.push(TimelineEntry::new(ranked_event, &event));
                }
                EventKind::TurnStart => turn_starts.push(create_entry(event.turn_id)),
                EventKind::TurnEnd => turn_ends.push(create_entry(event.turn_id)),
                _ => {}
            }
        }
        let messages = shared_messages
            .unwrap_or_else(|| Rc::new(create_message_table(events, messages, timeline_entries)));
        let turn_starts = IdMap::from_entries(turn_starts);
        let ended_turns = IdMap::from_entries(turn_ends);

        let mut is_unconsumed = vec![false; events.get_event_count()];
        let mut exclusive_citations = Vec::new();
        let citing_turns = find_citing_turns(events, &messages.by_id, &ended_turns);
        for (entry, citing_turns) in messages.by_id.get_entries().iter().zip(citing_turns) {
            match citing_turns {
                CitingTurns::None => is_unconsumed[entry.event.event_index as usize] = true,
                CitingTurns::One { turn_position } => {
                    let turn_id = ended_turns.get_entries()[turn_position as usize].id;
                    if let Some(turn_start) = turn_starts.find_event(turn_id) {
                        exclusive_citations.push(ExclusiveCitation {
                            turn_start_index: turn_start.event_index,
                            message: entry.event,
                        });
                    }
                }
                CitingTurns::Several => {}
            }
        }
        drop(ended_turns);
        exclusive_citations.sort_unstable();
        let mut unconsumed_entries = Vec::new();
        for entry in messages.by_time.get_entries() {
            if is_unconsumed[entry.message.event_index as usize] {
                unconsumed_entries.push(*entry);
            }
        }
        let unconsumed_timeline = Timeline::from_entries(unconsumed_entries);
        Self {
            messages,
            turn_starts,
            unconsumed_messages: CandidateTimeline::new(unconsumed_timeline, corrections),
            exclusive_citations,
        }
    }

    pub fn find_message(&self, id: IdHash) -> Option<RankedEvent> {
        self.messages.by_id.find_event(Some(id))
    }

    /// Iterates over the messages that the turn at `turn_start_index` cites, and no other ended turn.
    pub fn iter_exclusive_messages(
        &self,
        turn_start_index: EventIndex,
    ) -> impl Iterator<Item = RankedEvent> + Clone {
        let citations = &self.exclusive_citations;
        let start =
            citations.partition_point(|citation| citation.turn_start_index < turn_start_index);
        citations[start..]
            .iter()
            .take_while(move |citation| citation.turn_start_index == turn_start_index)
            .map(|citation| citation.message)
    }
}

fn create_message_table(
    events: EventView<'_>,
    messages: Vec<IdEntry>,
    mut timeline_entries: Vec<TimelineEntry>,
) -> MessageTable {
    let by_id = IdMap::from_entries(messages);
    // Of the messages with one id, only the first counts.
    if by_id.get_entries().len() < timeline_entries.len() {
        timeline_entries.retain(|entry| {
            let id = events.get_event(entry.message.event_index).id;
            by_id.find_event(Some(id)) == Some(entry.message)
        });
    }
    MessageTable {
        by_id,
        by_time: Timeline::from_entries(timeline_entries),
    }
}

/// Returns the ended turns that cite each entry of `messages`.
fn find_citing_turns(
    events: EventView<'_>,
    messages: &IdMap,
    ended_turns: &IdMap,
) -> Vec<CitingTurns> {
    let mut citing_turns = vec![CitingTurns::None; messages.get_entries().len()];
    for event in events.iter_events().filter(|event| event.has_cited_ids()) {
        let Some(turn_position) = ended_turns.find_position(event.turn_id) else {
            continue;
        };
        let only_this_turn = CitingTurns::One { turn_position };
        for message_id in events.iter_cited_ids(&event) {
            if let Some(position) = messages.find_position(Some(message_id)) {
                let entry = &mut citing_turns[position as usize];
                *entry = if *entry == CitingTurns::None || *entry == only_this_turn {
                    only_this_turn
                } else {
                    CitingTurns::Several
                };
            }
        }
    }
    citing_turns
}
