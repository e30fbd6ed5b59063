//! The text that replaces a secret: `[REDACTED:kind:tag]`.
//!
//! The tag is a keyed hash, so equal secrets have equal tags, and a tag cannot be used to test a
//! guess. Version 0.1.0 and the `redact` command write placeholders without a tag.

pub const PREFIX: &str = "[REDACTED:";
const TAG_LENGTH: usize = 8;

pub fn format_placeholder(key: &[u8; 32], kind: &str, value: &[u8]) -> String {
    let hash = blake3::keyed_hash(key, value).to_hex();
    format!("{PREFIX}{kind}:{}]", &hash[..TAG_LENGTH])
}

/// Whether `byte` can occur between [`PREFIX`] and the closing bracket.
pub fn is_body_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b':')
}

/// Returns the placeholders in `text`, in order.
pub fn find_placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(PREFIX).filter_map(|(start, _)| {
        let body = &text.as_bytes()[start + PREFIX.len()..];
        let length = body.iter().position(|&byte| !is_body_byte(byte))?;
        (length > 0 && body[length] == b']').then(|| &text[start..=start + PREFIX.len() + length])
    })
}

/// The fields of a placeholder that has a tag.
#[derive(Debug, PartialEq)]
pub struct TaggedPlaceholder<'a> {
    pub kind: &'a str,
    pub tag: &'a str,
}

/// Splits `placeholder` into its kind and tag. Returns `None` if `placeholder` has no tag.
pub fn parse_placeholder(placeholder: &str) -> Option<TaggedPlaceholder<'_>> {
    let (kind, tag) = placeholder.strip_circumfix(PREFIX, ']')?.split_once(':')?;
    Some(TaggedPlaceholder { kind, tag })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_complete_placeholders_are_found() {
        let text =
            "[REDACTED:api_key] [REDACTED:] [REDACTED:{kind}] [REDACTED:token:0f] [REDACTED:x";
        let placeholders: Vec<_> = find_placeholders(text).collect();
        assert_eq!(placeholders, ["[REDACTED:api_key]", "[REDACTED:token:0f]"]);
    }

    #[test]
    fn only_tagged_placeholder_is_parsed() {
        assert_eq!(parse_placeholder("[REDACTED:api_key]"), None);
        let expected = TaggedPlaceholder {
            kind: "token",
            tag: "0f",
        };
        assert_eq!(parse_placeholder("[REDACTED:token:0f]"), Some(expected));
    }
}
