//! Thinking, effort, the output limit, cache marks and the envelope of a request.

use harness_catalog::{ModelInfo, ThinkingMode};
use harness_core::{Api, Block, Message, Reply};
use serde_json::{Value, json};

use super::support::*;
use crate::dialect::encode_request;
use crate::endpoint::Endpoint;
use crate::request::Request;
use crate::request_size::{MeasuredRequest, measure_request};

fn create_model_endpoint(
    provider: &str,
    api: Api,
    thinking: ThinkingMode,
    effort_levels: &[&str],
) -> Endpoint {
    let mut endpoint = create_profile_endpoint(provider, api, "m");
    endpoint.model_info = Some(ModelInfo {
        context_window: Some(200_000),
        max_output_tokens: Some(64_000),
        thinking,
        effort_levels: effort_levels.iter().map(ToString::to_string).collect(),
        ..ModelInfo::default()
    });
    endpoint
}

fn encode_with_effort(endpoint: &Endpoint, effort: Option<&str>) -> Value {
    let mut endpoint = endpoint.clone();
    endpoint.effort = effort.map(String::from);
    encode_body(&endpoint, &[], &[])
}

#[test]
fn adaptive_model_gets_summaries_its_limit_and_its_nearest_effort() {
    let levels = ["low", "medium", "high", "max"];
    let endpoint =
        create_model_endpoint("anthropic", Api::Messages, ThinkingMode::Adaptive, &levels);
    let body = encode_with_effort(&endpoint, None);
    assert_eq!(
        body["thinking"],
        json!({"type": "adaptive", "display": "summarized"})
    );
    assert_eq!(body["max_tokens"], 64_000);
    assert_eq!(body.get("output_config"), None);
    for (effort, expected) in [
        ("xhigh", "high"),
        ("none", "low"),
        ("max", "max"),
        ("new", "new"),
    ] {
        let body = encode_with_effort(&endpoint, Some(effort));
        assert_eq!(body["output_config"]["effort"], expected);
    }
}

#[test]
fn budget_model_gets_budget_below_limit_and_no_effort() {
    let mut endpoint = create_model_endpoint("anthropic", Api::Messages, ThinkingMode::Budget, &[]);
    for (limit, expected) in [
        (None, json!(16_000)),
        (Some(3000), json!(2250)),
        (Some(1024), json!(null)),
    ] {
        endpoint.max_output_tokens = limit;
        let body = encode_with_effort(&endpoint, Some("high"));
        assert_eq!(body["thinking"]["budget_tokens"], expected);
        assert_eq!(body.get("output_config"), None);
    }
}

#[test]
fn output_limit_shrinks_as_input_fills_window() {
    let endpoint = create_model_endpoint("anthropic", Api::Messages, ThinkingMode::None, &[]);
    for (byte_count, expected) in [(300_000, 49_997), (900_000, 32_000)] {
        let messages = [Message::from_user_text("x".repeat(byte_count))];
        assert_eq!(
            encode_body(&endpoint, &[], &messages)["max_tokens"],
            expected
        );
    }
}

#[test]
fn unknown_model_gets_no_thinking_parameter() {
    for (provider, api) in [
        ("anthropic", Api::Messages),
        ("openai", Api::Responses),
        ("openrouter", Api::Chat),
        ("deepseek", Api::Chat),
        ("gemini", Api::Chat),
    ] {
        let body = encode_body(&create_profile_endpoint(provider, api, "m"), &[], &[]).to_string();
        assert!(
            !body.contains("thinking") && !body.contains("reasoning"),
            "{body}"
        );
    }
}

#[test]
fn responses_model_that_can_skip_reasoning_gets_default_effort() {
    for (levels, expected) in [
        (
            ["none", "medium"],
            json!({"summary": "auto", "effort": "medium"}),
        ),
        (["low", "medium"], json!({"summary": "auto"})),
    ] {
        let endpoint =
            create_model_endpoint("openai", Api::Responses, ThinkingMode::Effort, &levels);
        assert_eq!(encode_with_effort(&endpoint, None)["reasoning"], expected);
    }
}

#[test]
fn each_chat_provider_gets_its_form_of_reasoning() {
    let thinking_config = json!({"google": {"thinking_config": {"include_thoughts": true}}});
    for (provider, effort, key, expected) in [
        ("openai", Some("low"), "reasoning_effort", json!("low")),
        ("openrouter", None, "reasoning", json!({"enabled": true})),
        (
            "openrouter",
            Some("low"),
            "reasoning",
            json!({"effort": "low"}),
        ),
        ("deepseek", None, "thinking", json!({"type": "enabled"})),
        ("deepseek", None, "max_tokens", json!(64_000)),
        (
            "deepseek",
            Some("none"),
            "thinking",
            json!({"type": "disabled"}),
        ),
        (
            "deepseek",
            Some("medium"),
            "reasoning_effort",
            json!("high"),
        ),
        ("gemini", None, "extra_body", thinking_config),
        ("gemini", Some("low"), "reasoning_effort", json!(null)),
    ] {
        let endpoint =
            create_model_endpoint(provider, Api::Chat, ThinkingMode::Effort, &["low", "high"]);
        assert_eq!(
            encode_with_effort(&endpoint, effort)[key],
            expected,
            "{provider} {key}"
        );
    }
}

#[test]
fn gemini_gets_summaries_with_its_form_of_effort() {
    for (model, key, expected) in [
        ("gemini-4-neon", "thinking_level", json!("low")),
        ("gemini-2.5-pro", "thinking_budget", json!(4000)),
    ] {
        let mut endpoint =
            create_model_endpoint("gemini", Api::Chat, ThinkingMode::Effort, &["low"]);
        endpoint.profile = create_profile_endpoint("gemini", Api::Chat, model).profile;
        let body = encode_with_effort(&endpoint, Some("low"));
        assert_eq!(
            body["extra_body"]["google"]["thinking_config"],
            json!({"include_thoughts": true, key: expected})
        );
    }
}

#[test]
fn effort_none_omits_summaries_only_if_the_model_can_skip_reasoning() {
    for (level, expected) in [
        ("none", json!({"effort": "none"})),
        ("low", json!({"summary": "auto", "effort": "low"})),
    ] {
        let endpoint = create_model_endpoint(
            "openai",
            Api::Responses,
            ThinkingMode::Effort,
            &[level, "high"],
        );
        assert_eq!(
            encode_with_effort(&endpoint, Some("none"))["reasoning"],
            expected
        );
    }
}

#[test]
fn vertex_body_has_version_instead_of_model() {
    let body = encode_body(
        &create_profile_endpoint("vertex", Api::Messages, "m"),
        &[],
        &[],
    );
    assert_eq!(body["anthropic_version"], "vertex-2023-10-16");
    assert_eq!(body.get("model"), None);
}

#[test]
fn cache_marks_are_on_system_prompt_and_last_two_prefixes() {
    let mut reply = Reply::new("m", Api::Chat);
    reply.blocks.push(Block::from_text("hi"));
    let exchange = [Message::from_user_text("a"), Message::Assistant(reply)];
    let messages = [&exchange[..], &exchange, &exchange[..1]].concat();
    let tools = [create_tool("A", json!({}))];
    for (provider, api, model, expected) in [
        ("anthropic", Api::Messages, "m", &[2, 4][..]),
        (
            "openrouter",
            Api::Chat,
            "~anthropic/claude-sonnet-latest",
            &[0, 3, 5],
        ),
        ("openrouter", Api::Chat, "openai/m", &[]),
    ] {
        let endpoint = create_profile_endpoint(provider, api, model);
        let body = encode_body(&endpoint, &tools, &messages);
        let marked_indexes: Vec<usize> = (0..6)
            .filter(|index| body["messages"][index]["content"][0]["cache_control"].is_object())
            .collect();
        assert_eq!(marked_indexes, expected, "{model}");
        assert_eq!(
            body["system"][0]["cache_control"].is_object(),
            api == Api::Messages
        );
        assert_eq!(body.get("cache_control"), None);
        let body_without_tools = encode_body(&endpoint, &[], &messages).to_string();
        assert!(!body_without_tools.contains("cache_control"));
    }
}

#[test]
fn pdf_has_block_type_of_each_api() {
    let messages = [Message::User {
        text: "See".into(),
        images: vec![create_pdf()],
    }];
    for (api, pointer, expected) in [
        (Api::Chat, "/messages/1/content/1/type", "file"),
        (Api::Messages, "/messages/0/content/1/type", "document"),
        (Api::Responses, "/input/0/content/1/type", "input_file"),
    ] {
        let body = encode_body(&create_profile_endpoint("p", api, "m"), &[], &messages);
        assert_eq!(body.pointer(pointer).unwrap(), expected);
    }
}

#[test]
fn measured_size_of_many_messages_is_their_encoded_size() {
    let messages: Vec<_> = (0..1200)
        .map(|index| Message::from_user_text("é\n\u{1b}".repeat(index % 200)))
        .collect();
    let request = Request {
        system_prompt: "system",
        tools: &[],
        messages: &messages,
        cache_key: "key",
    };
    for api in [Api::Chat, Api::Messages, Api::Responses] {
        let endpoint = create_profile_endpoint("openai", api, "m");
        let expected_count = encode_request(&endpoint, request).len();
        std::assert_matches!(
            measure_request(&endpoint, request),
            MeasuredRequest::Long { byte_count } if byte_count == expected_count
        );
    }
}
