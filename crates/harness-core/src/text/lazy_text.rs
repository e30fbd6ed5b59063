//! A string of a JSON document that is decoded only if it is used.

use std::borrow::Cow;

use super::json_string::{decode_json_text, escape_json_text};

/// A text, or the JSON that encodes it.
#[derive(Clone, Debug, Hash)]
pub enum LazyText<'a> {
    /// The bytes between the quotes of a string. Its escapes are those that [`escape_json_text`]
    /// writes, but it can contain invalid UTF-8.
    Encoded(&'a [u8]),
    /// The text itself.
    Decoded(Cow<'a, str>),
}

impl<'a> LazyText<'a> {
    /// A type that requests a newtype struct with this name can receive [`Self::Encoded`] bytes in
    /// `visit_borrowed_bytes`. Only [`parse_compact_json`](super::parse_compact_json) sends them.
    pub const NEWTYPE_NAME: &'static str = "$harness::LazyText";

    /// Returns the text, with U+FFFD for invalid UTF-8.
    pub fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Decoded(text) => text,
            Self::Encoded(content) => decode_json_text(content).unwrap_or_else(|| {
                let content = String::from_utf8_lossy(content);
                let text = decode_json_text(content.as_bytes()).unwrap_or_default();
                text.into_owned().into()
            }),
        }
    }

    /// Like [`Self::into_text`], but returns an owned string.
    pub fn into_string(self) -> String {
        self.into_text().into_owned()
    }

    /// Returns the content of a JSON string, which is the same for both forms of one text.
    pub fn to_encoded(&self) -> Cow<'a, [u8]> {
        match self {
            Self::Encoded(content) => Cow::Borrowed(content),
            Self::Decoded(text) => {
                let mut content = Vec::new();
                escape_json_text(text.as_bytes(), &mut content);
                content.into()
            }
        }
    }
}

impl Default for LazyText<'_> {
    fn default() -> Self {
        "".into()
    }
}

impl<'a, Text: Into<Cow<'a, str>>> From<Text> for LazyText<'a> {
    fn from(text: Text) -> Self {
        Self::Decoded(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_utf8_is_replaced() {
        assert_eq!(LazyText::Encoded(b"a\\n\xFF").into_text(), "a\n\u{FFFD}");
    }

    #[test]
    fn both_forms_have_the_same_encoding() {
        let encoded_text = LazyText::Encoded(br#"a/\"\\\t\r\n"#);
        let decoded_text = LazyText::from(encoded_text.clone().into_text());
        assert_eq!(decoded_text.to_encoded(), encoded_text.to_encoded());
    }
}
