//! Helpers for serde attributes and JSON values.

use serde_json::Value;

/// A callback that receives a string, and the key of the JSON member that contains it, if any.
pub type StringVisitor<'a> = dyn FnMut(Option<&str>, &mut String) + 'a;

/// A predicate for `skip_serializing_if` that omits a field with its default value.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Calls `visit` for each string in `value`, with the key of the nearest enclosing member. `key`
/// is the key of `value` itself.
pub fn visit_strings(key: Option<&str>, value: &mut Value, visit: &mut StringVisitor<'_>) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => {
            for item in items {
                visit_strings(key, item, visit);
            }
        }
        Value::Object(members) => {
            for (member_key, member_value) in members {
                visit_strings(Some(member_key), member_value, visit);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_are_visited_with_nearest_key() {
        let mut value = json!(["a", {"list": ["b", 1], "nested": {"inner": "c"}}]);
        visit_strings(None, &mut value, &mut |key, text| {
            *text = key.unwrap_or("none").to_owned();
        });
        let expected = json!(["none", {"list": ["list", 1], "nested": {"inner": "inner"}}]);
        assert_eq!(value, expected);
    }
}
