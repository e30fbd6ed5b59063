//! The repair of tool schemas, and the omission of tools.

use harness_core::Api;
use serde_json::{Value, json};

use super::support::*;
use crate::dialect::OmissionReason;
use crate::dialect::schema::repair_schema;

fn repair_property(schema: &Value, is_basic: bool) -> Value {
    repair_schema(&json!({"properties": {"a": schema}}), is_basic)["properties"]["a"].take()
}

#[test]
fn valid_schema_is_unchanged() {
    let schema = json!({
        "type": "object",
        "properties": {"type": {"$ref": "#/$defs/a"}, "items": {"default": null}},
        "required": ["type"],
        "additionalProperties": false,
        "$defs": {"a": {"type": ["string", "null"]}},
    });
    assert_eq!(
        repair_schema(&schema, false).to_string(),
        schema.to_string()
    );
}

#[test]
fn invalid_keywords_are_repaired() {
    for (schema, expected) in [
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"items": [{"type": "int"}]}),
            json!({"items": {"anyOf": [{}]}}),
        ),
        (json!({"required": true, "description": null}), json!({})),
        (
            json!({"minimum": 0, "exclusiveMinimum": true}),
            json!({"minimum": 0}),
        ),
        (json!({"$ref": "#/missing"}), json!({})),
        (json!("string"), json!({})),
    ] {
        assert_eq!(repair_property(&schema, false), expected);
    }
}

#[test]
fn top_level_alternatives_are_merged() {
    let schema = json!({"oneOf": [
        {"properties": {"action": {"const": "get"}}, "required": ["action"]},
        {"properties": {"action": {"const": "set"}, "value": {}}, "required": ["value"]},
    ]});
    let action = json!({"anyOf": [{"const": "get"}, {"const": "set"}]});
    let expected = json!({"type": "object", "properties": {"action": action, "value": {}}});
    assert_eq!(repair_schema(&schema, false), expected);
}

#[test]
fn basic_schema_expands_recursive_reference_once() {
    let reference = json!({"$ref": "#/$defs/node"});
    let node = json!({"type": ["object", "null"], "properties": {"next": reference, "kind": {"const": "a"}}});
    let schema = json!({"properties": {"a": reference}, "$defs": {"node": node}});
    let expected = json!({"type": "object", "properties": {"next": {}, "kind": {"enum": ["a"]}}});
    assert_eq!(repair_schema(&schema, true)["properties"]["a"], expected);
}

#[test]
fn multiplying_references_do_not_expand_exponentially() {
    let mut schema = json!({"$ref": "#/$defs/0"});
    for index in 0..100 {
        let next = json!({"$ref": format!("#/$defs/{}", index + 1)});
        schema["$defs"][index.to_string()] = json!({"properties": {"a": next, "b": next}});
    }
    assert!(repair_schema(&schema, true).to_string().len() < 20_000);
}

#[test]
fn only_tool_with_rejected_parameter_name_is_omitted() {
    let tools = [
        create_tool("A", json!({"properties": {"$top": {}}})),
        create_tool("B", json!({"properties": {"a.b": {}}})),
    ];
    let endpoint = create_profile_endpoint("anthropic", Api::Messages, "m");
    assert_eq!(encode_body(&endpoint, &tools, &[])["tools"][0]["name"], "B");
    let omitted_tools = endpoint.profile.list_omitted_tools(&tools);
    let reasons: Vec<_> = omitted_tools.into_iter().map(|tool| tool.reason).collect();
    assert_eq!(
        reasons,
        [OmissionReason::InvalidParameterName("$top".into())]
    );
    let endpoint = create_profile_endpoint("openai", Api::Responses, "m");
    assert_eq!(endpoint.profile.list_omitted_tools(&tools), []);
}

#[test]
fn tools_beyond_limit_are_omitted() {
    let tools: Vec<_> = (0..130)
        .map(|index| create_tool(&format!("T{index}"), json!({})))
        .collect();
    let profile = create_profile_endpoint("openai", Api::Chat, "m").profile;
    let omitted_tools = profile.list_omitted_tools(&tools);
    let names: Vec<_> = omitted_tools.iter().map(|tool| &tool.name).collect();
    assert_eq!(names, ["T128", "T129"]);
}
