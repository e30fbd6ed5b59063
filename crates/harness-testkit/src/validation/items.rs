//! Checks the fields and the role of each history item.

use serde_json::Value;

use super::{ItemError, ServerRules, ValidationError, is_identifier};
use crate::json::{get_history_items, get_items, get_text};

pub fn validate_items(request: &Value, rules: &ServerRules) -> Result<(), ValidationError> {
    let mut previous_role = "";
    for (index, item) in get_history_items(request).iter().enumerate() {
        let role = get_text(&item["role"]);
        validate_role(role, previous_role, rules)
            .and_then(|()| validate_chat_fields(item, rules))
            .and_then(|()| validate_blocks(get_items(&item["content"])))
            .map_err(|source| ValidationError::InvalidItem { index, source })?;
        previous_role = role;
    }
    Ok(())
}

fn validate_role(role: &str, previous_role: &str, rules: &ServerRules) -> Result<(), ItemError> {
    let is_out_of_order = matches!(
        (previous_role, role),
        ("user" | "tool", "user") | ("assistant", "assistant")
    );
    if rules.requires_alternating_roles && is_out_of_order {
        return Err(ItemError::RoleOrder {
            role: role.to_owned(),
            previous_role: previous_role.to_owned(),
        });
    }
    Ok(())
}

fn validate_chat_fields(item: &Value, rules: &ServerRules) -> Result<(), ItemError> {
    for field in rules.rejected_message_fields {
        if item.get(field).is_some() {
            return Err(ItemError::UnknownField(field));
        }
    }
    if rules.requires_result_name && item["role"] == "tool" && !item["name"].is_string() {
        return Err(ItemError::MissingField("name"));
    }
    let calls = get_items(&item["tool_calls"]);
    let Some(first_call) = calls.first() else {
        return Ok(());
    };
    if item["reasoning_content"].as_str().map(str::len) < rules.min_reasoning_length {
        return Err(ItemError::MissingField("reasoning_content"));
    }
    let signature = &first_call["extra_content"]["google"]["thought_signature"];
    if rules.requires_call_signature && !signature.is_string() {
        return Err(ItemError::MissingField("thought_signature"));
    }
    for call in calls {
        let id = get_text(&call["id"]);
        let has_nine_characters = id.len() == 9 && is_identifier(id, "");
        if rules.max_call_id_length.is_some_and(|max| id.len() > max)
            || (rules.requires_nine_character_ids && !has_nine_characters)
        {
            return Err(ItemError::CallIdFormat);
        }
    }
    Ok(())
}

fn validate_blocks(blocks: &[Value]) -> Result<(), ItemError> {
    if blocks.last().is_some_and(is_thinking) {
        return Err(ItemError::TrailingThinking);
    }
    for (index, block) in blocks.iter().enumerate() {
        match get_text(&block["type"]) {
            "text" if get_text(&block["text"]).trim().is_empty() => {
                let is_between_thinking = blocks[..index].iter().any(is_thinking)
                    && blocks[index..].iter().any(is_thinking);
                if !is_between_thinking {
                    return Err(ItemError::EmptyText);
                }
            }
            "thinking" if block.get("cache_control").is_some() => {
                return Err(ItemError::MarkedThinking);
            }
            "thinking" => {
                // The signature of a later thinking block ends in its original index.
                let signed_index = get_text(&block["signature"]).split('@').nth(1);
                if signed_index.is_some_and(|signed_index| signed_index != index.to_string()) {
                    return Err(ItemError::ModifiedThinking);
                }
            }
            "tool_use" if !is_identifier(get_text(&block["id"]), "_-") => {
                return Err(ItemError::CallIdFormat);
            }
            "tool_result" if block["is_error"] == true => {
                let parts = get_items(&block["content"]);
                if parts.iter().any(|part| part["type"] != "text") {
                    return Err(ItemError::NonTextErrorResult);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_thinking(block: &Value) -> bool {
    get_text(&block["type"]).ends_with("thinking")
}
