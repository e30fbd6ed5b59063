//! Divides the text of a session into numbered items of bounded size, for reading a range of it.

use harness_core::{CancellationToken, Event};
use harness_secrets::Masker;
use harness_session::SourceRecord;
use serde::Serialize;

use crate::diagnostics::ReadDiagnostics;
use crate::retained_records::fold_retained_records;
use crate::search::pattern::SearchPattern;
use crate::source_session::SourceSession;
use crate::time::serialize_optional_iso_time;

/// A longer text continues in the next item.
const MAX_ITEM_BYTES: usize = 3000;

/// A prompt, a reply, a call or a result, or a part of a long one.
#[derive(Debug, Serialize)]
pub struct TextItem {
    /// The position in the session, from 0. Appending to the session does not change it.
    pub offset: usize,
    /// The origin of the text.
    pub kind: TextKind,
    /// The name of the tool, for a call or a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The time of the record, in Unix milliseconds, if the session records it.
    #[serde(rename = "at", serialize_with = "serialize_optional_iso_time")]
    pub timestamp_ms: Option<u64>,
    /// Whether `text` is the continuation of the previous item.
    #[serde(rename = "continued", skip_serializing_if = "std::ops::Not::not")]
    pub is_continuation: bool,
    /// The masked text. That of a call consists of the strings in its arguments.
    pub text: String,
}

/// The origin of a [`TextItem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TextKind {
    /// A prompt or another message of the user.
    Prompt,
    /// A reply of the model.
    Reply,
    /// A tool call.
    Call,
    /// The output of a call or of a command.
    Result,
}

/// Selects the items of a session.
#[derive(Clone, Copy)]
pub struct TextSelection<'a> {
    /// If present, only the items in which a match starts are selected.
    pub pattern: Option<&'a SearchPattern>,
    /// The lowest [`TextItem::offset`] to select.
    pub first_offset: usize,
    /// The maximum number of items.
    pub max_count: usize,
    /// Once it is requested, no further item is selected.
    pub cancellation: &'a CancellationToken,
}

/// Returns the items in `selection`, of those that were not rewound.
pub fn read_text_items(
    session: &SourceSession<'_>,
    selection: TextSelection<'_>,
    masker: &Masker,
    diagnostics: &mut ReadDiagnostics,
) -> Vec<TextItem> {
    let (collector, read_report) =
        fold_retained_records(session, &|collector: &mut ItemCollector, record| {
            collector.add_record(record, selection, masker);
        });
    diagnostics.add_report(read_report);
    collector.selected_items
}

#[derive(Default)]
struct ItemCollector {
    selected_items: Vec<TextItem>,
    next_offset: usize,
}

impl ItemCollector {
    fn add_record(
        &mut self,
        source_record: SourceRecord,
        selection: TextSelection<'_>,
        masker: &Masker,
    ) {
        if self.selected_items.len() >= selection.max_count || selection.cancellation.is_requested()
        {
            return;
        }
        let timestamp_ms = source_record.get_recorded_ms();
        let mut event = source_record.record.event;
        // The whole event is masked before it is divided, because part of a secret is not found.
        masker.mask_event(&mut event);
        let (kind, tool) = classify_event(&event);
        let text = event.get_searchable_text().map_or_default(|(_, text)| text);
        let mut match_starts = selection
            .pattern
            .iter()
            .flat_map(|pattern| pattern.regex.find_iter(&text))
            .map(|regex_match| regex_match.start())
            .peekable();
        let mut start = 0;
        // A call without string arguments is still an item.
        let mut needs_item = kind == TextKind::Call;
        while (start < text.len() || needs_item) && self.selected_items.len() < selection.max_count
        {
            let end = text.floor_char_boundary(start + MAX_ITEM_BYTES);
            let mut is_match = selection.pattern.is_none();
            while match_starts.next_if(|&offset| offset < end).is_some() {
                is_match = true;
            }
            if is_match && self.next_offset >= selection.first_offset {
                self.selected_items.push(TextItem {
                    offset: self.next_offset,
                    kind,
                    tool: tool.cloned(),
                    timestamp_ms,
                    is_continuation: start > 0,
                    text: text[start..end].to_owned(),
                });
            }
            self.next_offset += 1;
            start = end;
            needs_item = false;
        }
    }
}

/// Returns the kind of an event that has searchable text, and the name of its tool.
fn classify_event(event: &Event) -> (TextKind, Option<&String>) {
    match event {
        Event::PromptReceived { .. } | Event::MessageReceived { .. } => (TextKind::Prompt, None),
        Event::ModelReplied(_) => (TextKind::Reply, None),
        Event::ToolInvoked { name, .. } => (TextKind::Call, Some(name)),
        Event::ToolCompleted { name, .. } => {
            (TextKind::Result, Some(name).filter(|name| !name.is_empty()))
        }
        _ => (TextKind::Result, None),
    }
}
