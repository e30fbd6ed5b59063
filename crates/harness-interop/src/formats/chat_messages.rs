//! The model's context as chat messages, which Grok, Kimi Code and kimi-cli store beside their
//! logs. It is read only for a session that has no log.

use harness_core::text::LazyValue;
use harness_session::OmittedContent;

use super::content::{
    contains_nonzero_exit_status, extract_text, list_texts, record_omitted_parts, starts_with_any,
    unwrap_user_query,
};
use super::json::get_first_field;
use crate::emitter::{LineStatus, RecordEmitter};

const INJECTED_TEXT_PREFIXES: [&str; 2] = ["<system", "<user_info>"];
/// Only Kimi Code flags a failed call here. Grok and kimi-cli start its output with one of these.
const FAILURE_OUTPUT_PREFIXES: [&str; 3] =
    ["<system>ERROR", "Error: ", "The string to replace was "];

pub fn parse_chat_message(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
    match get_first_field(message, &["role", "type"]).get_text() {
        "user" => parse_user_message(message, emitter),
        "assistant" => parse_assistant_message(message, emitter),
        "tool" | "tool_result" => {
            let call_id = get_first_field(message, &["tool_call_id", "toolCallId"]).get_text();
            let output = extract_text(&message["content"], emitter);
            let has_failed = message["isError"]
                .as_bool()
                .unwrap_or_else(|| is_failure_output(&output));
            emitter.emit_result(call_id, output, has_failed);
        }
        "backend_tool_call" => {
            let call = &message["kind"];
            let call_id = emitter.create_call_id("backend");
            emitter.emit_call(&call_id, call["tool_type"].get_text(), &call["action"]);
            emitter.emit_provider_result(&call_id);
        }
        "reasoning" => emitter.record_omission(OmittedContent::Reasoning),
        "system" | "_system_prompt" | "_checkpoint" | "_usage" => {}
        _ => return LineStatus::Unknown,
    }
    LineStatus::Known
}

fn is_failure_output(output: &str) -> bool {
    let first_line = output.lines().next().unwrap_or_default();
    starts_with_any(first_line, &FAILURE_OUTPUT_PREFIXES)
        || contains_nonzero_exit_status(first_line, "exit:")
        || first_line.starts_with("Tool `") && first_line.contains("` failed")
}

fn parse_user_message(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    record_omitted_parts(&message["content"], emitter);
    let is_injected = message["synthetic_reason"]
        .as_str()
        .is_some_and(|reason| reason != "interjection")
        || message["origin"]["kind"]
            .as_str()
            .is_some_and(|kind| kind != "user");
    let mut parts = list_texts(&message["content"]);
    parts.retain(|part| {
        !starts_with_any(part, &INJECTED_TEXT_PREFIXES) || part.contains("<user_query>")
    });
    let text = parts.join("\n");
    if is_injected || text.is_empty() {
        emitter.record_omission(OmittedContent::InjectedMessage);
    } else {
        emitter.emit_prompt(unwrap_user_query(&text));
    }
}

fn parse_assistant_message(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    if let Some(model) = message["model_id"].as_str() {
        emitter.set_model(model);
    }
    let text = extract_text(&message["content"], emitter);
    emitter.emit_text_reply(text);
    for call in get_first_field(message, &["tool_calls", "toolCalls"]).iter_items() {
        let function = call.get_member("function").unwrap_or(call);
        emitter.emit_call(
            call["id"].get_text(),
            function["name"].get_text(),
            &function["arguments"],
        );
    }
}
