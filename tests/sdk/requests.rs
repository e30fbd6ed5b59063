//! Type-checks the request bodies that the binary sends.

use serde_json::{Value, json};

use super::run_node_script;
use crate::support::*;
use crate::wire_formats::run_sample_session;

/// The models whose requests may use only the official parameters, with their API.
const MODELS: [(&str, &str); 10] = [
    ("anthropic/claude-opus-5-6", "messages"),
    ("anthropic/claude-haiku-4-5", "messages"),
    ("anthropic/unknown", "messages"),
    ("openai/gpt-6.2-sol", "responses"),
    ("openai/gpt-4.1", "responses"),
    ("openai/gpt-5.4", "chat"),
    ("openai/gpt-4.1", "chat"),
    ("llamacpp/unknown", "chat"),
    ("llamacpp/unknown", "messages"),
    ("llamacpp/unknown", "responses"),
];

#[test]
#[ignore = "needs the npm packages: see tests/sdk/mod.rs"]
fn recorded_requests_have_sdk_parameter_types() {
    let mut requests = Vec::new();
    for (model, api) in MODELS {
        for (index, request) in run_sample_session(model, api).into_iter().enumerate() {
            let name = format!("{}-{api}-{index}", model.replace('/', "-"));
            requests.push(json!({"name": name, "api": api, "body": request.body}));
        }
    }
    println!("{} requests", requests.len());
    run_node_script("check_requests.ts", &Value::from(requests)).assert_success();
}

#[test]
#[ignore = "needs the npm packages: see tests/sdk/mod.rs"]
fn unknown_parameter_fails_type_check() {
    let body = json!({"model": "m", "stream": true, "messages": [], "max_token": 1});
    let input = json!([{"name": "invalid", "api": "chat", "body": body}]);
    let output = run_node_script("check_requests.ts", &input);
    assert_ne!(output.exit_code, Some(0));
    assert_contains!(output.stdout, "max_token");
}
