//! Renders a replay as one self-contained web page.
//!
//! Invariant: stored text is always escaped, and the page makes no network request. Its content
//! security policy enforces both independently.

use std::io::{self, Write};

use harness_core::SessionId;
use harness_core::text::{format_compact_number, format_count};
use harness_history::audit::{EventKind, Inspection, Replay, inspect_session};
use harness_secrets::Masker;
use maud::{DOCTYPE, Html, html};

use super::format::{describe_view, format_time};
use super::turn_list::{CardPreview, PageHeading, TurnCollector, TurnList};
use crate::render::text::escape_control_characters;

const STYLE_SHEET: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// Marks where the turns are inserted. Escaped text cannot contain it.
const TURNS_PLACEHOLDER: &str = "<!--turns-->";
/// Only this many of the last turns are expanded initially.
const EXPANDED_TURN_COUNT: usize = 30;
/// The number of turns, or of cards in a long turn, in one `.chunk` element. A browser lays out
/// only the chunks that are near the viewport.
const CHUNK_SIZE: usize = 25;
const MAX_LISTED_PROBLEM_COUNT: usize = 20;

/// Writes the page, one card at a time.
pub fn write_replay_page(
    replay: &Replay,
    masker: &Masker,
    output: &mut dyn Write,
) -> io::Result<()> {
    let inspection = inspect_session(replay);
    let mut collector = TurnCollector::default();
    replay.visit_events(masker, |event| collector.add_event(event))?;
    let mut turns = collector.into_turns();
    let heading = turns.heading.take().unwrap_or_else(|| PageHeading {
        title: inspection.session_id.to_owned(),
        date: None,
    });

    let turn_count = turns.get_turn_count();
    let header = render_header(&heading, &inspection, turn_count, describe_view(replay));
    let page = render_page(&heading.title, &header, &inspection.participants).into_string();
    let (before_turns, after_turns) = page.split_once(TURNS_PLACEHOLDER).unwrap_or_default();
    let mut writer = PageWriter { turns, output };
    writer.write_markup(before_turns)?;
    writer.write_turns()?;
    writer.write_markup(after_turns)?;
    writer.write_markup("\n")
}

struct PageWriter<'a> {
    turns: TurnList,
    output: &'a mut dyn Write,
}

impl PageWriter<'_> {
    fn write_markup(&mut self, markup: &str) -> io::Result<()> {
        self.output
            .write_all(escape_control_characters(markup).as_bytes())
    }

    fn write_turns(&mut self) -> io::Result<()> {
        let turn_count = self.turns.get_turn_count();
        let first_expanded_index = turn_count.saturating_sub(EXPANDED_TURN_COUNT);
        for start_index in (0..turn_count).step_by(CHUNK_SIZE) {
            let end_index = turn_count.min(start_index + CHUNK_SIZE);
            // A chunk's estimated height assumes collapsed turns. If the last turns were estimated,
            // the End key would not reach the end of the page.
            let is_collapsed = end_index <= first_expanded_index;
            let class = if is_collapsed { "chunk" } else { "" };
            write!(self.output, r#"<div class="{class}">"#)?;
            for turn_index in start_index..end_index {
                self.write_turn(turn_index, turn_index >= first_expanded_index)?;
            }
            self.write_markup("</div>")?;
        }
        Ok(())
    }

    fn write_turn(&mut self, turn_index: usize, is_expanded: bool) -> io::Result<()> {
        let card_range = self.turns.get_card_range(turn_index);
        let kinds = self.turns.get_card_kinds(turn_index);
        let message_index = kinds.iter().position(|&kind| kind == EventKind::Message);
        let preview_card = self
            .turns
            .read_card(card_range.start + message_index.unwrap_or(0))?;
        let call_count = kinds
            .iter()
            .filter(|&&kind| kind == EventKind::Action)
            .count();
        let open_attribute = if is_expanded { " open" } else { "" };
        write!(self.output, r#"<details class="turn"{open_attribute}>"#)?;
        self.write_markup(&render_summary(&preview_card.preview, call_count).into_string())?;

        let has_chunks = card_range.len() > CHUNK_SIZE;
        for start_index in card_range.clone().step_by(CHUNK_SIZE) {
            if has_chunks {
                self.write_markup(r#"<div class="chunk">"#)?;
            }
            for card_index in start_index..card_range.end.min(start_index + CHUNK_SIZE) {
                let card = self.turns.read_card(card_index)?;
                self.write_markup(&card.markup)?;
            }
            if has_chunks {
                self.write_markup("</div>")?;
            }
        }
        self.write_markup("</details>")
    }
}

/// Renders the page with [`TURNS_PLACEHOLDER`] in place of its turns.
fn render_page(title: &str, header: &Html, participants: &[&str]) -> Html {
    let nonce = SessionId::generate_id();
    let policy = format!(
        "default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; \
         base-uri 'none'; form-action 'none'"
    );
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style nonce=(nonce) { (Html::from_already_escaped_const(STYLE_SHEET)) }
            }
            body {
                (header)
                nav {
                    input #search type="search" placeholder="Search" aria-label="Search";
                    select #user-filter aria-label="Person" {
                        option value="" { "Everyone" }
                        @for user_id in participants {
                            option value=(user_id) { (user_id) }
                        }
                    }
                    button #fold { "Fold all" }
                    button #theme { "Theme" }
                }
                main {
                    (Html::from_already_escaped_const(TURNS_PLACEHOLDER))
                    p #no-matches hidden { "Nothing matches." }
                }
                script nonce=(nonce) { (Html::from_already_escaped_const(SCRIPT)) }
            }
        }
    }
}

fn render_header(
    heading: &PageHeading,
    inspection: &Inspection<'_>,
    turn_count: usize,
    view_note: Option<&str>,
) -> Html {
    let token_count = inspection.usage.get_total_tokens();
    html! {
        header {
            h1 { (heading.title) }
            p.metadata {
                @if let Some(date) = &heading.date { span { (date) " UTC" } }
                span { (format_count(turn_count, "turn")) }
                span {
                    (format_count(inspection.tool_call_count, "call"))
                    @if inspection.tool_error_count > 0 {
                        ", " (inspection.tool_error_count) " failed"
                    }
                }
                @if token_count > 0 { span { (format_compact_number(token_count)) " tokens" } }
                span { "session " code { (inspection.session_id) } }
                @if let Some(note) = view_note { span { (note) } }
            }
            @for problem in inspection.read_problems.iter().take(MAX_LISTED_PROBLEM_COUNT) {
                p.read-problem { (problem) }
            }
        }
    }
}

fn render_summary(preview: &CardPreview, call_count: usize) -> Html {
    html! {
        summary {
            time { (format_time(preview.timestamp_micros)) }
            span class="preview" { b { (preview.user_id) } " " (preview.text) }
            @if call_count > 0 { span.count { (format_count(call_count, "call")) } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turn_preview_has_the_class_that_the_style_sheet_truncates() {
        let preview = CardPreview {
            timestamp_micros: None,
            user_id: "ada".into(),
            text: "hello".into(),
        };
        let markup = render_summary(&preview, /* call_count */ 0).into_string();
        assert!(
            markup.contains(r#"<span class="preview"><b>ada</b> hello</span>"#),
            "{markup}"
        );
        assert!(STYLE_SHEET.contains(".preview,"));
    }
}
