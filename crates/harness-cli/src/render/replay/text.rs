//! Renders a replay as styled text. Control characters in stored text are escaped.

use std::io;

use harness_core::text::truncate_to_line;
use harness_history::audit::{
    ActionResult, Attribution, AuditEvent, AuditPayload, ConfidenceLevel, EventKind, Replay,
    ReplayEvent,
};
use harness_secrets::Masker;
use unicode_width::UnicodeWidthStr;

use super::annotation::{Annotation, Annotator};
use super::format::{
    describe_applied_correction, describe_correction, describe_view, format_arguments, format_time,
};
use crate::render::markdown::MarkdownRenderer;
use crate::render::style::{ACCENT, BOLD, DIM, ERROR, SUCCESS, WARNING, apply_style, strip_styles};
use crate::render::text::escape_control_characters;
use crate::render::wrap::wrap_text;

/// A line break that aligns the next line with the text after the time column.
const INDENTED_NEWLINE: &str = "\n          ";
const TIME_COLUMN_WIDTH: usize = INDENTED_NEWLINE.len() - 1;
const MIN_BODY_WIDTH: usize = 20;
/// The width of output that is not a terminal, at which no line is wrapped in practice.
const UNWRAPPED_WIDTH: usize = 1_000_000;
const MAX_ARGUMENTS_LENGTH: usize = 160;
const MAX_DETAIL_LENGTH: usize = 200;
const MAX_NOTE_LENGTH: usize = 400;

/// Passes the heading and then the text of each event to `write_styled`.
pub fn write_replay_text(
    replay: &Replay,
    masker: &Masker,
    terminal_width: Option<usize>,
    write_styled: &mut dyn FnMut(&str) -> io::Result<()>,
) -> io::Result<()> {
    write_styled(&render_heading(replay))?;
    let mut renderer = EventRenderer::new(terminal_width);
    replay.visit_events(masker, |mut event| {
        write_styled(&renderer.render_event(&mut event)?)
    })
}

pub fn render_heading(replay: &Replay) -> String {
    let view_note = describe_view(replay).map_or_default(|note| format!("; {note}"));
    let participants = replay.list_participants().join(", ");
    format!(
        "{} {}\n",
        apply_style(BOLD, format!("Session {}", replay.index.session_id)),
        apply_style(DIM, format!("({participants}; times in UTC{view_note})"))
    )
}

/// Renders the events of one replay, in order.
#[derive(Debug)]
pub struct EventRenderer {
    annotator: Annotator,
    /// The number of columns after the time column.
    body_width: usize,
    terminal_width: Option<usize>,
}

impl EventRenderer {
    /// `terminal_width` is `None` if the output is not a terminal.
    pub fn new(terminal_width: Option<usize>) -> Self {
        let width = terminal_width.unwrap_or(UNWRAPPED_WIDTH);
        Self {
            annotator: Annotator::default(),
            body_width: width.saturating_sub(TIME_COLUMN_WIDTH).max(MIN_BODY_WIDTH),
            terminal_width,
        }
    }

    /// Returns the lines of one event. Metadata events and successful results have none.
    pub fn render_event(&mut self, replay_event: &mut ReplayEvent<'_, '_>) -> io::Result<String> {
        // Skip these without reading their lines.
        if matches!(
            replay_event.kind,
            EventKind::WriterStart
                | EventKind::WriterEnd
                | EventKind::Join
                | EventKind::Leave
                | EventKind::TurnStart
                | EventKind::Other
        ) || replay_event.is_successful_result()
        {
            return Ok(String::new());
        }
        let event = replay_event.read_event()?;
        let Some(mut text) = render_payload(&event, self.body_width, self.terminal_width.is_some())
        else {
            return Ok(String::new());
        };
        let attribution = replay_event.attribution.as_ref();
        let annotation = self.annotator.annotate_event(&event.payload, attribution);
        text += &indent_body(&render_annotation(
            &annotation,
            attribution,
            self.body_width,
        ));
        for correction in &event.corrections {
            let description = describe_applied_correction(correction);
            text += INDENTED_NEWLINE;
            text += &apply_style(WARNING, truncate_to_line(&description, MAX_DETAIL_LENGTH));
        }
        let separator = if replay_event.kind == EventKind::Message {
            "\n"
        } else {
            ""
        };
        let time = apply_style(DIM, format_time(replay_event.timestamp_micros));
        let lines = format!("{separator}{time}  {text}\n");
        Ok(match self.terminal_width {
            // A reply has been wrapped as Markdown, which leaves its code intact.
            Some(width) if replay_event.kind != EventKind::Output => wrap_text(&lines, width),
            _ => lines,
        })
    }
}

fn render_payload(event: &AuditEvent, body_width: usize, highlights_code: bool) -> Option<String> {
    let render_id = || apply_style(DIM, format!("#{}", event.envelope.id));
    Some(match &event.payload {
        AuditPayload::Message(message) => {
            let author = apply_style(ACCENT.bold(), message.user_id.to_text());
            let body = indent_body(&escape_control_characters(message.text.to_text().trim()));
            format!("{author} {}{body}", render_id())
        }
        AuditPayload::Output(output) => {
            format!(
                "{} {}{}",
                apply_style(BOLD, "agent"),
                render_id(),
                indent_body(&render_markdown(
                    output.text.to_text().trim(),
                    body_width,
                    highlights_code
                ))
            )
        }
        AuditPayload::Action(action) => {
            let arguments = truncate_to_line(&format_arguments(action), MAX_ARGUMENTS_LENGTH);
            format!(
                "{} {} {} {}",
                apply_style(ACCENT, "●"),
                apply_style(BOLD, action.name.to_text()),
                escape_control_characters(&arguments),
                render_id()
            )
        }
        AuditPayload::ActionResult(result) if result.has_failed() => {
            apply_style(ERROR, describe_failure(result))
        }
        AuditPayload::TurnEnd(turn_end) if !turn_end.is_success() => {
            let error = truncate_to_line(&turn_end.error.to_text(), MAX_DETAIL_LENGTH);
            apply_style(
                WARNING,
                format!("turn ends: {} {error}", turn_end.status.to_text()),
            )
        }
        AuditPayload::Correction(correction) => {
            apply_style(WARNING, describe_correction(correction))
        }
        AuditPayload::Note(note) => {
            apply_style(DIM, truncate_to_line(&note.text.to_text(), MAX_NOTE_LENGTH))
        }
        _ => return None,
    })
}

fn render_markdown(text: &str, width: usize, highlights_code: bool) -> String {
    let mut renderer = MarkdownRenderer::new(highlights_code);
    renderer.push_text(text, width) + &renderer.finish_text(width)
}

/// Starts each line of `styled_text` on a new line, after the time column.
fn indent_body(styled_text: &str) -> String {
    let mut body = String::new();
    for line in styled_text.lines() {
        body += if line.is_empty() {
            "\n"
        } else {
            INDENTED_NEWLINE
        };
        body += line;
    }
    body
}

fn describe_failure(result: &ActionResult) -> String {
    let denied_by = result
        .denied_by
        .as_str()
        .map_or_default(|source| format!(" ({source})"));
    let details = format!("{} {}", result.error.to_text(), result.output.to_text());
    format!(
        "✗ {}{denied_by} in #{}: {}",
        result.status.to_text(),
        result.action_id.to_text(),
        truncate_to_line(&details, MAX_DETAIL_LENGTH)
    )
}

/// Returns no line if `annotation` has nothing to display. A part that does not fit in `width`
/// starts a new line.
fn render_annotation(
    annotation: &Annotation,
    attribution: Option<&Attribution<'_>>,
    width: usize,
) -> String {
    let cause = attribution
        .filter(|_| annotation.shows_cause)
        .map(render_attribution);
    let notes = annotation.notes.iter().map(|note| apply_style(DIM, note));
    let separator = apply_style(DIM, " · ");
    let mut lines: Vec<String> = Vec::new();
    for part in cause.into_iter().chain(notes) {
        let Some(line) = lines.last_mut() else {
            lines.push(apply_style(DIM, "└ ") + &part);
            continue;
        };
        let joined_line = format!("{line}{separator}{part}");
        if strip_styles(&joined_line).width() <= width {
            *line = joined_line;
        } else {
            lines.push(format!("  {part}"));
        }
    }
    lines.join("\n")
}

fn render_attribution(attribution: &Attribution<'_>) -> String {
    let authors = attribution.list_authors();
    let level = attribution.get_confidence_level();
    let cause = match attribution.candidates.len() {
        0 => String::new(),
        2.. if level == ConfidenceLevel::Low => format!("could be {} · ", authors.join(" or ")),
        _ => format!("caused by {} · ", authors.join(" and ")),
    };
    let confidence_style = match level {
        ConfidenceLevel::High => SUCCESS,
        ConfidenceLevel::Medium => WARNING,
        ConfidenceLevel::Low => ERROR,
    };
    apply_style(DIM, format!("{cause}{} · ", attribution.method.get_label()))
        + &apply_style(confidence_style, format!("{:.2}", attribution.confidence))
}
