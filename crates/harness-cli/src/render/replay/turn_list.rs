//! Groups the cards of a web page into turns, and stores their markup in bounded memory.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use harness_core::text::truncate_to_line;
use harness_history::audit::{ActionResult, AuditPayload, EventKind, ReplayEvent};
use harness_session::SpillBuffer;
use serde::{Deserialize, Serialize};

use super::annotation::Annotator;
use super::card::Card;
use super::format::format_date;

const MAX_TITLE_LENGTH: usize = 90;
const MAX_PREVIEW_LENGTH: usize = 140;

pub struct PageHeading {
    pub title: String,
    pub date: Option<String>,
}

/// The summary of a collapsed turn, if this card represents it.
#[derive(Serialize, Deserialize)]
pub struct CardPreview {
    pub timestamp_micros: Option<i64>,
    pub user_id: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct RenderedCard {
    pub preview: CardPreview,
    pub markup: String,
}

/// The rendered cards of a page, in order.
#[derive(Default)]
pub struct TurnList {
    /// Derived from the first message.
    pub heading: Option<PageHeading>,
    /// In the order of rendering, in which an action has the position of its result.
    rendered_cards: SpillBuffer,
    card_offsets: Vec<u64>,
    card_kinds: Vec<EventKind>,
    /// The index after the last card of each turn.
    turn_ends: Vec<u32>,
}

impl TurnList {
    pub fn get_turn_count(&self) -> usize {
        self.turn_ends.len()
    }

    /// Returns the indexes of the cards of a turn. There is at least one.
    pub fn get_card_range(&self, turn_index: usize) -> Range<usize> {
        self.get_turn_start(turn_index)..self.turn_ends[turn_index] as usize
    }

    fn get_turn_start(&self, turn_index: usize) -> usize {
        self.turn_ends[..turn_index]
            .last()
            .map_or(0, |&end| end as usize)
    }

    pub fn get_card_kinds(&self, turn_index: usize) -> &[EventKind] {
        &self.card_kinds[self.get_card_range(turn_index)]
    }

    pub fn read_card(&self, card_index: usize) -> io::Result<RenderedCard> {
        self.rendered_cards.read_item(self.card_offsets[card_index])
    }

    /// Ends the current turn before `end_index`, unless it would have no card.
    fn end_turn(&mut self, end_index: usize) {
        if end_index > self.get_turn_start(self.get_turn_count()) {
            self.turn_ends.push(end_index as u32);
        }
    }

    fn render_card(&mut self, pending_card: &PendingCard<'_>, result: Option<&ActionResult>) {
        let event = &pending_card.card.event;
        let text = event
            .payload
            .get_text()
            .map_or_default(|text| text.to_text());
        let user_id = event.payload.get_user_id();
        let preview = CardPreview {
            timestamp_micros: event.envelope.get_recorded_micros(),
            user_id: user_id.map_or_default(|user_id| user_id.to_text().into_owned()),
            text: truncate_to_line(&text, MAX_PREVIEW_LENGTH),
        };
        if self.heading.is_none() && event.payload.get_kind() == EventKind::Message {
            self.heading = Some(PageHeading {
                title: truncate_to_line(&text, MAX_TITLE_LENGTH),
                date: preview.timestamp_micros.map(format_date),
            });
        }
        let markup = pending_card.card.render_markup(result).into_string();
        self.card_offsets[pending_card.card_index] = self
            .rendered_cards
            .push_item(&RenderedCard { preview, markup });
    }
}

/// A card whose position is reserved, and whose markup is not rendered yet.
struct PendingCard<'a> {
    card: Card<'a>,
    card_index: usize,
}

/// Builds a [`TurnList`], and merges each result into the card of its action.
#[derive(Default)]
pub struct TurnCollector<'a> {
    turns: TurnList,
    /// The index after the last card that is not a message.
    non_message_end_index: usize,
    /// The actions that have no result yet, keyed by event id.
    pending_actions: HashMap<String, PendingCard<'a>>,
    annotator: Annotator,
}

impl<'a> TurnCollector<'a> {
    pub fn add_event(&mut self, mut replay_event: ReplayEvent<'a, '_>) -> io::Result<()> {
        match replay_event.kind {
            // The messages directly before the start of a turn belong to that turn.
            EventKind::TurnStart => self.turns.end_turn(self.non_message_end_index),
            EventKind::WriterStart
            | EventKind::WriterEnd
            | EventKind::Join
            | EventKind::Leave
            | EventKind::Other => {}
            _ => {
                let event = replay_event.read_event()?;
                match &event.payload {
                    AuditPayload::ActionResult(result) => self.complete_action(result),
                    AuditPayload::TurnEnd(turn_end) if turn_end.is_success() => {}
                    payload => {
                        let attribution = replay_event.attribution;
                        let annotation =
                            self.annotator.annotate_event(payload, attribution.as_ref());
                        self.push_card(Card {
                            event,
                            attribution,
                            annotation,
                        });
                    }
                }
            }
        }
        Ok(())
    }

    fn complete_action(&mut self, result: &ActionResult) {
        if let Some(action) = self.pending_actions.remove(&*result.action_id.to_text()) {
            self.turns.render_card(&action, Some(result));
        }
    }

    fn push_card(&mut self, card: Card<'a>) {
        let kind = card.event.payload.get_kind();
        let card_index = self.turns.card_kinds.len();
        self.turns.card_kinds.push(kind);
        self.turns.card_offsets.push(0);
        if kind != EventKind::Message {
            self.non_message_end_index = card_index + 1;
        }
        let pending_card = PendingCard { card, card_index };
        if kind != EventKind::Action {
            return self.turns.render_card(&pending_card, None);
        }
        // An earlier action with the same id can no longer receive a result.
        let event_id = pending_card.card.event.envelope.id.clone();
        if let Some(replaced_action) = self.pending_actions.insert(event_id, pending_card) {
            self.turns.render_card(&replaced_action, None);
        }
    }

    pub fn into_turns(mut self) -> TurnList {
        for action in self.pending_actions.values() {
            self.turns.render_card(action, None);
        }
        self.turns.end_turn(self.turns.card_kinds.len());
        self.turns
    }
}
