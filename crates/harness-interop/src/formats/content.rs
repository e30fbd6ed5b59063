//! Extracts text from message content.

use std::borrow::Cow;

use harness_core::text::{LazyText, LazyValue};
use harness_session::OmittedContent;

use super::json::get_first_field;
use crate::emitter::RecordEmitter;

/// Calls `visit` for each string of text in `content`, which is a string, a part, or an array of parts.
fn visit_texts<'a>(content: &'a LazyValue<'_>, visit: &mut impl FnMut(&'a LazyValue<'a>)) {
    if content.is_string() {
        visit(content);
    } else if content.is_array() {
        for part in content.iter_items() {
            visit_texts(part, visit);
        }
    } else if content.is_object() && !is_gemini_thought(content) {
        visit_texts(get_first_field(content, &["text", "content"]), visit);
    }
}

fn is_gemini_thought(part: &LazyValue<'_>) -> bool {
    part["thought"] == true
}

/// Returns the texts in `content`.
pub fn list_texts<'a>(content: &'a LazyValue<'_>) -> Vec<&'a str> {
    let mut texts = Vec::new();
    visit_texts(content, &mut |text| texts.push(text.get_text()));
    texts
}

/// Returns the texts in `content`, each on its own line.
pub fn join_texts<'a>(content: &'a LazyValue<'_>) -> Cow<'a, str> {
    join_lazy_texts(content).into_text()
}

/// Like [`join_texts`], but does not decode a single text. A search can count it in that form.
pub fn join_lazy_texts<'a>(content: &'a LazyValue<'_>) -> LazyText<'a> {
    let mut joined_text = None;
    visit_texts(content, &mut |text| {
        append_text_line(&mut joined_text, text.as_lazy_text().unwrap_or_default());
    });
    joined_text.unwrap_or_default()
}

/// Appends `text` to `joined_text` on a line of its own. The first text is not decoded.
pub fn append_text_line<'a>(joined_text: &mut Option<LazyText<'a>>, text: LazyText<'a>) {
    *joined_text = Some(match joined_text.take() {
        Some(preceding_text) => (preceding_text.into_string() + "\n" + &text.into_text()).into(),
        None => text,
    });
}

/// Records the images and reasoning blocks in `content` as omitted.
pub fn record_omitted_parts(content: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    for part in content.iter_items() {
        let part_type = if part["inlineData"].is_null() {
            part["type"].get_text()
        } else {
            "image"
        };
        record_omitted_part(part_type, emitter);
    }
}

/// Records a part as omitted, if `part_type` is that of an image or of reasoning.
pub fn record_omitted_part(part_type: &str, emitter: &mut RecordEmitter<'_>) {
    if matches!(
        part_type,
        "thinking" | "think" | "reasoning" | "redacted_thinking"
    ) {
        emitter.record_omission(OmittedContent::Reasoning);
    } else if part_type.contains("image") {
        emitter.record_omission(OmittedContent::Image);
    }
}

/// Returns the text of `content`, and records its other parts as omitted.
pub fn extract_text<'a>(
    content: &'a LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) -> Cow<'a, str> {
    extract_lazy_text(content, emitter).into_text()
}

/// Like [`extract_text`], but with [`join_lazy_texts`].
pub fn extract_lazy_text<'a>(
    content: &'a LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) -> LazyText<'a> {
    record_omitted_parts(content, emitter);
    join_lazy_texts(content)
}

/// Returns the trimmed content of the first `<tag>` element.
pub fn extract_element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, after_start_tag) = text.split_once(&format!("<{tag}>"))?;
    let (content, _) = after_start_tag.split_once(&format!("</{tag}>"))?;
    Some(content.trim())
}

/// Returns the content of the `<user_query>` element, or all of `text` if it has none.
pub fn unwrap_user_query(text: &str) -> &str {
    extract_element(text, "user_query").unwrap_or(text)
}

/// Removes the user's reason from the end of `error`, if that starts with `prefix`.
pub fn take_user_feedback(error: &mut String, prefix: &str) -> String {
    if error.starts_with(prefix) {
        error.split_off(prefix.len())
    } else {
        String::new()
    }
}

/// Whether `text` starts with one of `prefixes`, after any leading white space.
pub fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    has_any_prefix(text.trim_start(), prefixes)
}

/// Whether `text` starts with one of `prefixes`. Leading white space is significant.
pub fn has_any_prefix(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Whether the first line of `output` that consists of `label` and a number has a number other than
/// 0.
pub fn contains_nonzero_exit_status(output: &str, label: &str) -> bool {
    output
        .lines()
        .find_map(|line| line.strip_prefix(label)?.trim().parse::<i64>().ok())
        .is_some_and(|status| status != 0)
}
