use serde_json::json;

use super::*;

const USER: &str = r#"{"role": "user", "content": "hi"}"#;
const CALL: &str = r#"{"role": "assistant", "content": "",
        "tool_calls": [{"id": "a", "function": {"arguments": "{}"}}]}"#;
const RESULT: &str = r#"{"role": "tool", "tool_call_id": "a", "content": "ok"}"#;

fn validate_messages(messages: &[&str]) -> Result<(), ValidationError> {
    let body = format!(r#"{{"messages": [{}]}}"#, messages.join(","));
    validate_request(
        &serde_json::from_str(&body).unwrap(),
        &ServerRules::default(),
    )
}

#[track_caller]
fn assert_item_error(messages: &[&str], index: usize, source: ItemError) {
    let expected = ValidationError::InvalidItem { index, source };
    assert_eq!(validate_messages(messages), Err(expected));
}

#[test]
fn call_with_result_is_valid() {
    assert_eq!(validate_messages(&[USER, CALL, RESULT]), Ok(()));
}

#[test]
fn history_may_not_end_in_call() {
    assert_eq!(
        validate_messages(&[USER, CALL]),
        Err(ValidationError::InvalidEnd)
    );
}

#[test]
fn result_requires_pending_call() {
    assert_item_error(&[USER, RESULT], 1, ItemError::UnmatchedResult);
}

#[test]
fn history_must_start_with_user_message() {
    assert_item_error(&[CALL, RESULT], 0, ItemError::MissingUserMessage);
}

#[test]
fn user_message_may_not_precede_result() {
    assert_item_error(&[USER, CALL, USER, RESULT], 2, ItemError::MissingResult);
}

#[test]
fn call_id_may_not_repeat() {
    assert_item_error(
        &[USER, CALL, RESULT, CALL, RESULT],
        3,
        ItemError::InvalidCallId,
    );
}

#[test]
fn signature_must_match_preceding_items() {
    let reply = r#"{"role": "assistant", "content": [{"type": "thinking", "signature": "x"},
        {"type": "text", "text": "hi"}]}"#;
    assert_item_error(&[USER, reply, USER], 1, ItemError::InvalidSignature);
}

#[track_caller]
fn assert_rejected(provider: &str, request: &Value, expected_text: &str) {
    let error = validate_request(request, &ServerRules::from_provider(provider)).unwrap_err();
    assert!(error.to_string().contains(expected_text), "{error}");
}

#[test]
fn strict_chat_servers_reject_what_generic_server_accepts() {
    let body = format!(r#"{{"messages": [{USER}, {CALL}, {RESULT}, {USER}]}}"#);
    let mut request: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(validate_request(&request, &ServerRules::default()), Ok(()));
    assert_rejected("deepseek", &request, "reasoning_content is missing");
    assert_rejected("gemini", &request, "thought_signature is missing");
    assert_rejected("mistral", &request, "id does not have the required format");
    request["messages"][1]["tool_calls"][0]["id"] = "abcdefgh1".into();
    assert_rejected("mistral", &request, "name is missing");
    request["messages"][2]["name"] = "A".into();
    assert_rejected("mistral", &request, "role 'user' after role 'tool'");
    request["messages"][1]["reasoning_content"] = "".into();
    assert_rejected("moonshot", &request, "reasoning_content is missing");
    assert_rejected("groq", &request, "reasoning_content: extra inputs");
}

#[test]
fn invalid_schemas_are_rejected() {
    let wrap = |properties: Value| json!({"type": "object", "properties": properties});
    for (provider, schema, expected_text) in [
        ("openai", json!({"type": "object"}), "with properties"),
        (
            "openai",
            wrap(json!({"a": {"type": "array"}})),
            "missing items",
        ),
        ("openai", wrap(json!({"a": {"type": "int"}})), "not a type"),
        (
            "openai",
            wrap(json!({"a": {"required": true}})),
            "wrong type",
        ),
        (
            "gemini",
            wrap(json!({"a": {"const": 1}})),
            "const is unknown",
        ),
        ("anthropic", wrap(json!({"$top": {}})), "property key"),
    ] {
        let request = json!({"max_tokens": 1, "tools": [{"name": "A", "parameters": schema}]});
        let rules = ServerRules::from_provider(provider);
        let error = tools::validate_tools(&request, &rules).unwrap_err();
        assert!(error.to_string().contains(expected_text), "{error}");
    }
}

#[test]
fn parameters_must_suit_claude_model() {
    let budget = json!({"type": "enabled", "budget_tokens": 1024});
    for (model, max_tokens, thinking, key) in [
        (
            "claude-haiku-4-5",
            2000,
            json!({"type": "adaptive"}),
            "thinking.type",
        ),
        ("claude-opus-5-6", 2000, budget.clone(), "thinking.type"),
        ("claude-haiku-4-5", 1024, budget.clone(), "budget_tokens"),
        ("claude-haiku-4-5", 64_001, budget, "max_tokens"),
    ] {
        let request = json!({"model": model, "max_tokens": max_tokens, "thinking": thinking});
        assert_rejected("anthropic", &request, key);
    }
}

#[test]
fn invalid_content_blocks_are_rejected() {
    let text = json!({"type": "text", "text": "hi"});
    let error_result =
        json!({"type": "tool_result", "is_error": true, "content": [{"type": "image"}]});
    for (content, expected) in [
        (json!([error_result]), ItemError::NonTextErrorResult),
        (
            json!([text, {"type": "thinking"}]),
            ItemError::TrailingThinking,
        ),
        (
            json!([{"type": "thinking", "signature": "s@2"}, text]),
            ItemError::ModifiedThinking,
        ),
        (
            json!([{"type": "thinking", "cache_control": {}}, text]),
            ItemError::MarkedThinking,
        ),
        (json!([{"type": "text", "text": " "}]), ItemError::EmptyText),
        (
            json!([{"type": "tool_use", "id": "a:0"}]),
            ItemError::CallIdFormat,
        ),
    ] {
        assert_item_error(&[&json!({"content": content}).to_string()], 0, expected);
    }
}
