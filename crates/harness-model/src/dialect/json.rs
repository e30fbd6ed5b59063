//! Lenient accessors for providers' JSON, in which any field can be absent or have another type.

use harness_core::text::LazyValue;
use serde_json::{Map, Value};

pub type JsonObject = Map<String, Value>;

/// Returns `value` if it is a string, and otherwise the empty string.
pub fn get_text_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the items of `value` if it is an array, and otherwise no items.
pub fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or_default(Vec::as_slice)
}

/// Appends `fragment` to the string under `key`, or else sets `key` to it.
pub fn append_text(object: &mut JsonObject, key: &str, fragment: &str) {
    if let Some(Value::String(text)) = object.get_mut(key) {
        text.push_str(fragment);
    } else {
        object.insert(key.to_owned(), fragment.into());
    }
}

/// Copies `members`, in their order.
pub fn copy_members<'a>(members: impl Iterator<Item = (&'a str, &'a LazyValue<'a>)>) -> JsonObject {
    members
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect()
}

/// Copies the members of `item` that have one of `keys` and are not null.
pub fn extract_fields(item: &LazyValue<'_>, keys: &[&str]) -> JsonObject {
    let members = keys.iter().map(|&key| (key, &item[key]));
    copy_members(members.filter(|(_, value)| !value.is_null()))
}
