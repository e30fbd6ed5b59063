//! Parses JSON that `serde_json` rejects by default: invalid Unicode and deep nesting. It also
//! measures values.

use serde_json::Value;

use super::count_escaped_bytes;

/// The recursion limit of `serde_json`.
const DEFAULT_MAX_DEPTH: usize = 128;
/// The depth of a value at that limit, plus a margin for the objects that enclose it in a record.
const MAX_WRAPPED_DEPTH: usize = 160;
/// The length of `\uXXXX`.
const UNICODE_ESCAPE_LENGTH: usize = 6;

/// Parses JSON as JavaScript and Python write it. Invalid UTF-8 and unpaired surrogates become
/// U+FFFD, and nesting is limited as in [`parse_nested_json`].
pub fn parse_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).or_else(|error| match repair_invalid_unicode(bytes) {
        Some(json) => parse_nested_json(&json),
        None => str::from_utf8(bytes).map_or(Err(error), parse_nested_json),
    })
}

/// Parses JSON that may enclose a value which is itself at the default limit of 128 levels, as a
/// record encloses the arguments of a call.
pub fn parse_nested_json<'a, T: serde::Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|error| {
        let retried_depths = DEFAULT_MAX_DEPTH..=MAX_WRAPPED_DEPTH;
        if !error.is_syntax() || !retried_depths.contains(&measure_depth(json)) {
            return Err(error);
        }
        let mut deserializer = serde_json::Deserializer::from_str(json);
        deserializer.disable_recursion_limit();
        let value = T::deserialize(&mut deserializer)?;
        deserializer.end()?;
        Ok(value)
    })
}

/// Validates the encoding of `json`, with an error like that of a parser.
pub fn validate_json_encoding(json: &[u8]) -> serde_json::Result<&str> {
    simdutf8::basic::from_utf8(json).map_err(serde::de::Error::custom)
}

/// Returns the length of the compact JSON of `value`, several times faster than it is written.
pub fn count_json_bytes(value: &Value) -> usize {
    let count_string_bytes = |text: &str| count_escaped_bytes(text) + r#""""#.len();
    let count_delimiters = |item_count: usize| item_count.saturating_sub(1) + "[]".len();
    match value {
        Value::String(text) => count_string_bytes(text),
        Value::Array(items) => {
            count_delimiters(items.len()) + items.iter().map(count_json_bytes).sum::<usize>()
        }
        Value::Object(members) => {
            let member_sizes = members.iter().map(|(key, member)| {
                count_string_bytes(key) + ":".len() + count_json_bytes(member)
            });
            count_delimiters(members.len()) + member_sizes.sum::<usize>()
        }
        scalar => scalar.to_string().len(),
    }
}

/// Returns the maximum nesting depth of arrays and objects in `json`.
fn measure_depth(json: &str) -> usize {
    let mut depth = 0_usize;
    let mut max_depth = 0;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => _ = bytes.next(),
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

/// Replaces invalid UTF-8 and unpaired surrogate escapes in the JSON text `bytes` with U+FFFD.
/// Returns `None` if there are none.
pub fn repair_invalid_unicode(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let mut repaired = String::with_capacity(text.len());
    let mut remaining_text = &*text;
    while let Some(index) = remaining_text.find('\\') {
        let (before, escape) = remaining_text.split_at(index);
        repaired.push_str(before);
        let first_unit = parse_unicode_escape(escape);
        let second_unit = escape
            .get(UNICODE_ESCAPE_LENGTH..)
            .and_then(parse_unicode_escape);
        let length = match (first_unit, second_unit) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 2 * UNICODE_ESCAPE_LENGTH,
            (Some(0xD800..0xE000), _) => {
                repaired.push(char::REPLACEMENT_CHARACTER);
                remaining_text = &escape[UNICODE_ESCAPE_LENGTH..];
                continue;
            }
            _ => escape.ceil_char_boundary(2),
        };
        repaired.push_str(&escape[..length]);
        remaining_text = &escape[length..];
    }
    repaired.push_str(remaining_text);
    (repaired.as_bytes() != bytes).then_some(repaired)
}

/// Returns the UTF-16 code unit of the `\uXXXX` at the start of `text`.
fn parse_unicode_escape(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    u16::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn create_nested_array(depth: usize) -> String {
        "[".repeat(depth) + &"]".repeat(depth)
    }

    #[test]
    fn byte_count_is_the_length_of_the_json() {
        let value = json!({"a\n": [1.5, null, true, {"b": "\"é\0"}, [], ""], "c": {}});
        assert_eq!(count_json_bytes(&value), value.to_string().len());
    }

    #[test]
    fn unpaired_surrogates_are_replaced() {
        let text: String = parse_json(br#""\ud83d \ude00 \ud83d\ude00""#).unwrap();
        assert_eq!(text, "\u{FFFD} \u{FFFD} 😀");
    }

    #[test]
    fn invalid_utf8_is_replaced() {
        assert_eq!(parse_json::<String>(b"\"a\xFF\"").unwrap(), "a\u{FFFD}");
    }

    #[test]
    fn escaped_backslash_does_not_start_an_escape() {
        assert_eq!(repair_invalid_unicode(br#""\\ud83d""#), None);
    }

    #[test]
    fn trailing_backslash_needs_no_repair() {
        assert_eq!(repair_invalid_unicode(b"\"a\\"), None);
    }

    #[test]
    fn nesting_is_limited_to_wrapped_depth() {
        let parse_depth = |depth| parse_nested_json::<Value>(&create_nested_array(depth));
        assert!(parse_depth(MAX_WRAPPED_DEPTH).is_ok());
        assert!(parse_depth(MAX_WRAPPED_DEPTH + 1).is_err());
    }

    #[test]
    fn deep_value_may_not_have_trailing_text() {
        let json = create_nested_array(MAX_WRAPPED_DEPTH) + "x";
        assert!(parse_nested_json::<Value>(&json).is_err());
    }

    #[test]
    fn brackets_in_strings_add_no_depth() {
        assert_eq!(measure_depth(r#"[{"a": "\"[[["}]"#), 2);
    }
}
