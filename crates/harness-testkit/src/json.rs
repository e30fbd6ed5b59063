//! Lenient accessors for request bodies, in any wire format.

use serde_json::{Value, json};

pub fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or_default(Vec::as_slice)
}

pub fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the `messages` or `input` items of `request`.
pub fn get_history_items(request: &Value) -> &[Value] {
    get_items(request.get("input").unwrap_or(&request["messages"]))
}

/// Returns a copy of `items` whose content blocks have no `cache_control`. Providers ignore that
/// field when they compare prefixes.
pub fn remove_cache_marks(items: &[Value]) -> Vec<Value> {
    let mut items = items.to_vec();
    for item in &mut items {
        if let Some(Value::Array(blocks)) = item.get_mut("content") {
            for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
                block.shift_remove("cache_control");
            }
        }
    }
    items
}

/// Hashes the system prompt, the tools, and the first `item_count` history items of `request`.
pub fn compute_signature(request: &Value, item_count: usize) -> String {
    let system_texts: Vec<_> = get_items(&request["system"])
        .iter()
        .map(|block| &block["text"])
        .collect();
    let prefix = json!([
        system_texts,
        request["instructions"],
        request["tools"],
        remove_cache_marks(&get_history_items(request)[..item_count])
    ]);
    let hash = blake3::hash(prefix.to_string().as_bytes()).to_hex();
    format!("signed-{}", &hash[..16])
}
