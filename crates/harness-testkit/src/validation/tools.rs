//! Checks the names and schemas of the tools in a request.

use std::collections::HashSet;

use serde_json::Value;

use super::{ServerRules, ValidationError, is_identifier};
use crate::json::{get_items, get_text};

const TYPE_NAMES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];
const COMBINATOR_KEYWORDS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub fn validate_tools(request: &Value, rules: &ServerRules) -> Result<(), ValidationError> {
    let mut names = HashSet::new();
    for (index, tool) in get_items(&request["tools"]).iter().enumerate() {
        let function = tool.get("function").unwrap_or(tool);
        // A server-side tool has no schema.
        let Some(schema) = function.get("input_schema").or(function.get("parameters")) else {
            continue;
        };
        let name = get_text(&function["name"]);
        let exceeds_limit = tool.get("function").is_some()
            && rules.max_chat_tool_count.is_some_and(|max| index >= max);
        let result = if exceeds_limit {
            Err("there are too many tools".to_owned())
        } else if !is_identifier(name, "_-") || !names.insert(name) {
            Err("the name is invalid or repeated".to_owned())
        } else {
            validate_root(schema, rules)
        };
        result.map_err(|reason| ValidationError::InvalidTool {
            index,
            name: name.to_owned(),
            reason,
        })?;
    }
    Ok(())
}

fn validate_root(schema: &Value, rules: &ServerRules) -> Result<(), String> {
    if rules.restricts_parameter_names {
        for (name, _) in schema["properties"].as_object().into_iter().flatten() {
            if !is_identifier(name, "_.-") {
                return Err(format!("the property key {name:?} is invalid"));
            }
        }
    }
    if !rules.checks_schemas {
        return Ok(());
    }
    if schema["type"] != "object" || !schema["properties"].is_object() {
        return Err("the schema must be an object with properties".into());
    }
    for keyword in COMBINATOR_KEYWORDS.into_iter().chain(["enum", "not"]) {
        if schema.get(keyword).is_some() {
            return Err(format!("{keyword} is not supported at the top level"));
        }
    }
    validate_schema(schema, rules)
}

fn validate_schema(schema: &Value, rules: &ServerRules) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(_) => return Ok(()),
        _ => return Err(format!("{schema} is not a schema")),
    };
    let type_names = match keywords.get("type") {
        Some(Value::Array(names)) => names.as_slice(),
        name => name.map_or_default(std::slice::from_ref),
    };
    for name in type_names {
        if !TYPE_NAMES.contains(&get_text(name)) {
            return Err(format!("{name} is not a type"));
        }
        if name == "array" && !keywords.contains_key("items") {
            return Err("array schema missing items".into());
        }
    }
    for (keyword, value) in keywords {
        if rules.rejected_schema_keywords.contains(&keyword.as_str()) {
            return Err(format!("{keyword} is unknown"));
        }
        let subschemas: Vec<&Value> = match (keyword.as_str(), value) {
            ("items" | "additionalProperties", _) => vec![value],
            ("properties" | "$defs", Value::Object(members)) => members.values().collect(),
            ("anyOf" | "oneOf" | "allOf", Value::Array(items)) => items.iter().collect(),
            ("required", Value::Array(_)) | ("description", Value::String(_)) => continue,
            ("properties" | "required" | "description", _)
            | ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => {
                return Err(format!("{keyword} has the wrong type"));
            }
            _ => continue,
        };
        for subschema in subschemas {
            validate_schema(subschema, rules)?;
        }
    }
    Ok(())
}
