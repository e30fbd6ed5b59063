//! Renders one event of a replay as an HTML `article`.

use std::borrow::Cow;

use harness_core::text::{truncate_middle, truncate_to_line};
use harness_history::audit::{
    Action, ActionResult, Attribution, AuditEvent, AuditPayload, ConfidenceLevel,
};
use maud::{Html, html};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::Value;

use super::annotation::Annotation;
use super::format::{
    describe_applied_correction, describe_correction, format_arguments, format_time,
};

const MAX_BLOCK_BYTES: usize = 20_000;
const MAX_CORRECTION_LENGTH: usize = 400;
const MAX_SUMMARY_ARGUMENTS_LENGTH: usize = 200;
/// A single argument that is longer than this is also displayed in full.
const LONG_ARGUMENT_BYTES: usize = 60;

/// The names that different agents use for the arguments of an edit.
const OLD_TEXT_KEYS: [&str; 3] = ["old_string", "oldText", "oldString"];
const NEW_TEXT_KEYS: [&str; 3] = ["new_string", "newText", "newString"];
const PATCH_KEYS: [&str; 3] = ["input", "patchText", "patch"];

/// An event with its attribution.
pub struct Card<'a> {
    pub event: AuditEvent,
    pub attribution: Option<Attribution<'a>>,
    pub annotation: Annotation,
}

impl Card<'_> {
    /// Renders the card. `result` is the result of an action, if the session has one.
    pub fn render_markup(&self, result: Option<&ActionResult>) -> Html {
        let payload = &self.event.payload;
        html! {
            article class=(get_css_class(payload)) data-users=(self.list_users()) {
                (self.render_payload(result))
                (self.render_annotation())
                @for correction in &self.event.corrections {
                    @let description = describe_applied_correction(correction);
                    p.corrected { (truncate_to_line(&description, MAX_CORRECTION_LENGTH)) }
                }
            }
        }
    }

    fn render_annotation(&self) -> Html {
        let Annotation { shows_cause, notes } = &self.annotation;
        html! {
            @if *shows_cause || !notes.is_empty() {
                p.cause {
                    @if *shows_cause && let Some(attribution) = &self.attribution {
                        (render_attribution(attribution))
                    }
                    @for note in notes { span { (note) } }
                }
            }
        }
    }

    /// Returns the JSON array of users that the page's user filter matches.
    fn list_users(&self) -> Value {
        match &self.attribution {
            Some(attribution) => attribution.list_authors().into(),
            None => {
                let user_id = self.event.payload.get_user_id();
                vec![user_id.map_or_default(|user_id| user_id.to_text())].into()
            }
        }
    }

    fn render_payload(&self, result: Option<&ActionResult>) -> Html {
        match &self.event.payload {
            AuditPayload::Message(message) => html! {
                (self.render_byline(&message.user_id.to_text()))
                p.message-text { (message.text.to_text()) }
            },
            AuditPayload::Output(output) => html! {
                (self.render_byline("agent"))
                div.prose { (render_markdown(&output.text.to_text())) }
            },
            AuditPayload::Action(action) => render_action(action, result),
            AuditPayload::Correction(correction) => {
                html! { p { (describe_correction(correction)) } }
            }
            AuditPayload::TurnEnd(turn_end) => html! {
                p { "The turn ended: " (turn_end.status.to_text()) " " (turn_end.error.to_text()) }
            },
            AuditPayload::Note(note) => html! { p { (note.text.to_text()) } },
            _ => Html::default(),
        }
    }

    fn render_byline(&self, author: &str) -> Html {
        let envelope = &self.event.envelope;
        html! {
            p.byline {
                b { (author) }
                time { (format_time(envelope.get_recorded_micros())) }
                span.id { "#" (envelope.id) }
            }
        }
    }
}

/// Returns the class that `page.css` styles the card by.
fn get_css_class(payload: &AuditPayload) -> &'static str {
    match payload {
        AuditPayload::Message(_) => "message",
        AuditPayload::Output(_) => "output",
        AuditPayload::Action(_) => "action",
        AuditPayload::Correction(_) => "correction",
        AuditPayload::TurnEnd(_) => "turnend",
        _ => "note",
    }
}

fn render_action(action: &Action, result: Option<&ActionResult>) -> Html {
    let diff = find_diff(action, result);
    let has_failed = result.is_none_or(ActionResult::has_failed);
    let status = result
        .and_then(|result| result.status.as_str())
        .unwrap_or("no result");
    let output = result.map_or_default(format_output);
    let arguments = format_arguments(action);
    let has_long_arguments = arguments.len() > LONG_ARGUMENT_BYTES
        || action.args.as_object().is_some_and(|args| args.len() > 1);
    html! {
        details.call open[diff.is_some() || has_failed] {
            summary {
                b { (action.name.to_text()) }
                code { (truncate_to_line(&arguments, MAX_SUMMARY_ARGUMENTS_LENGTH)) }
                @if has_failed { span.status { (status) } }
            }
            @if let Some(diff) = &diff {
                (render_diff(diff))
            } @else if has_long_arguments {
                pre.args { (truncate_middle(&format!("{:#}", action.args), MAX_BLOCK_BYTES)) }
            }
            @if !output.trim().is_empty() && (diff.is_none() || has_failed) {
                pre { (truncate_middle(&output, MAX_BLOCK_BYTES)) }
            }
        }
    }
}

fn format_output(result: &ActionResult) -> String {
    let mut parts = vec![
        result.denied_by.to_text(),
        result.error.to_text(),
        result.output.to_text(),
    ];
    parts.retain(|part| !part.is_empty());
    parts.join(": ")
}

/// Returns the diff that `result` records, or else one that the arguments of `action` imply.
fn find_diff<'a>(action: &'a Action, result: Option<&'a ActionResult>) -> Option<Cow<'a, str>> {
    if let Some(diff) = result.and_then(|result| result.diff.as_str()) {
        return Some(diff.into());
    }
    let find_argument = |keys: [&str; 3]| keys.iter().find_map(|key| action.args[key].as_str());
    if let Some(old_text) = find_argument(OLD_TEXT_KEYS)
        && let Some(new_text) = find_argument(NEW_TEXT_KEYS)
    {
        let diff = harness_tools::create_unified_diff(
            &format!("{old_text}\n"),
            &format!("{new_text}\n"),
            &Default::default(),
        );
        return Some(diff.into());
    }
    let patch = find_argument(PATCH_KEYS)?;
    patch.starts_with("*** Begin Patch").then_some(patch.into())
}

fn render_diff(diff: &str) -> Html {
    html! {
        pre.diff {
            @for line in truncate_middle(diff, MAX_BLOCK_BYTES).lines() {
                span.added[line.starts_with('+')].removed[line.starts_with('-')] { (line) "\n" }
            }
        }
    }
}

fn render_attribution(attribution: &Attribution<'_>) -> Html {
    let level = attribution.get_confidence_level();
    let css_class = match level {
        ConfidenceLevel::High => "high-confidence",
        ConfidenceLevel::Medium => "medium-confidence",
        ConfidenceLevel::Low => "low-confidence",
    };
    let conjunction = if level == ConfidenceLevel::Low {
        " or "
    } else {
        " and "
    };
    let authors = attribution.list_authors().join(conjunction);
    html! {
        span class=(css_class) { (authors) " " (format!("{:.2}", attribution.confidence)) }
        span title=(attribution.evidence) { (attribution.method.get_label()) }
    }
}

/// Renders untrusted Markdown: HTML is escaped, an image becomes a link, and a link to anything
/// but HTTP or HTTPS becomes plain text.
fn render_markdown(text: &str) -> Html {
    let mut events = Vec::new();
    // For each enclosing link or image, whether its start tag was retained.
    let mut retained_link_stack = Vec::new();
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Html(markup) | Event::InlineHtml(markup) => events.push(Event::Text(markup)),
            Event::Start(Tag::HtmlBlock) => {
                events.push(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
            }
            Event::End(TagEnd::HtmlBlock) => events.push(Event::End(TagEnd::CodeBlock)),
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    title,
                    id,
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    title,
                    id,
                },
            ) => {
                let is_web_link =
                    dest_url.starts_with("https://") || dest_url.starts_with("http://");
                retained_link_stack.push(is_web_link);
                if is_web_link {
                    events.push(Event::Start(Tag::Link {
                        link_type,
                        dest_url,
                        title,
                        id,
                    }));
                }
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if retained_link_stack.pop() == Some(true) {
                    events.push(Event::End(TagEnd::Link));
                }
            }
            // Column alignment needs inline styles, which the content security policy forbids.
            Event::Start(Tag::Table(_)) => events.push(Event::Start(Tag::Table(Vec::new()))),
            other_event => events.push(other_event),
        }
    }
    let mut markup = String::new();
    pulldown_cmark::html::push_html(&mut markup, events.into_iter());
    Html::from_already_escaped(markup)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render_to_string(markdown: &str) -> String {
        render_markdown(markdown).into_string()
    }

    #[test]
    fn markdown_escapes_html() {
        assert_eq!(
            render_to_string("a <img src=x>"),
            "<p>a &lt;img src=x&gt;</p>\n"
        );
    }

    #[test]
    fn markdown_html_block_becomes_code_block() {
        assert_eq!(
            render_to_string("<script>\nrun()\n</script>"),
            "<pre><code>&lt;script&gt;\nrun()\n&lt;/script&gt;</code></pre>\n"
        );
    }

    #[test]
    fn markdown_image_becomes_link() {
        assert_eq!(
            render_to_string("![a](https://example.com)"),
            "<p><a href=\"https://example.com\">a</a></p>\n"
        );
    }

    #[test]
    fn markdown_script_link_becomes_text() {
        assert_eq!(render_to_string("[a](javascript:run)"), "<p>a</p>\n");
    }

    #[test]
    fn markdown_table_has_no_inline_style() {
        let markup = render_to_string("| a |\n|--:|\n| b |");
        assert!(markup.contains("<th>a</th>"), "{markup}");
    }

    #[test]
    fn edit_without_recorded_diff_is_diffed_from_its_arguments() {
        let action = Action {
            args: json!({"oldText": "old", "newText": "new"}),
            ..Action::default()
        };
        let diff = find_diff(&action, None).unwrap();
        assert!(diff.contains("-old\n+new"), "{diff}");
    }
}
