//! Resolves the paths in an error, such as `messages.3.content.1` or `tools[5].function`.

use std::collections::HashSet;

use serde_json::Value;

/// Returns the innermost array element of `body` that the first valid path in `text` leads through.
pub fn find_element<'a>(body: &'a Value, text: &str) -> Option<&'a Value> {
    text.split(|character: char| !character.is_alphanumeric() && !"._[]".contains(character))
        .find_map(|path| resolve_path(body, path))
}

fn resolve_path<'a>(body: &'a Value, path: &str) -> Option<&'a Value> {
    let mut value = body;
    let mut element = None;
    for segment in path.split(['.', '[', ']']) {
        if segment == "function_declarations" {
            // Gemini nests all tools in one element.
            value = &body["tools"];
        } else if let Ok(index) = segment.parse::<usize>() {
            if let Some(child) = value.get(index) {
                value = child;
                element = Some(child);
            }
        } else if let Some(child) = value.get(segment) {
            // Other segments name a variant of the provider's schema instead of a member.
            value = child;
        }
    }
    element
}

/// Returns the strings in `value`. Of a data URL, only the data is returned.
pub fn collect_strings(value: &Value) -> HashSet<&str> {
    let mut strings = HashSet::new();
    let mut pending_values = vec![value];
    while let Some(value) = pending_values.pop() {
        match value {
            Value::String(text) => {
                let url_parts = text
                    .strip_prefix("data:")
                    .and_then(|url| url.split_once(','));
                strings.insert(url_parts.map_or(text.as_str(), |(_, data)| data));
            }
            Value::Array(items) => pending_values.extend(items),
            Value::Object(members) => pending_values.extend(members.values()),
            _ => {}
        }
    }
    strings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_of_each_provider_are_resolved() {
        let body = json!({"messages": [{"content": ["a", "b"]}], "tools": ["c", "d"]});
        for (text, expected) in [
            (
                "messages.0.content.1.image.source.base64: too wide",
                Some("b"),
            ),
            ("Invalid 'messages[0].content[0].image_url'.", Some("a")),
            (
                "* Request.tools[0].function_declarations[1].parameters",
                Some("d"),
            ),
            ("tools.9: version 1.0", None),
        ] {
            assert_eq!(
                find_element(&body, text).and_then(Value::as_str),
                expected,
                "{text}"
            );
        }
    }
}
