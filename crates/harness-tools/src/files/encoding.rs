//! The encoding of a text file, which the model cannot see and a write must preserve.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16LE};

pub const BYTE_ORDER_MARK: char = '\u{FEFF}';

/// The encodings that `ReadFile` accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileEncoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
    /// Not valid UTF-8, such as Windows-1252 or Shift JIS. Only ASCII is known to be encodable.
    Unknown,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the file is not UTF-8, so {0:?} cannot be written in its encoding; use only ASCII, or convert \
     the file first, as with iconv"
)]
pub struct UnencodableCharacter(char);

impl FileEncoding {
    pub fn from_content(content: &[u8]) -> Self {
        match Encoding::for_bom(content) {
            Some((encoding, _)) if encoding == UTF_8 => Self::Utf8WithBom,
            Some((encoding, _)) if encoding == UTF_16LE => Self::Utf16Le,
            Some(_) => Self::Utf16Be,
            None if str::from_utf8(content).is_ok() => Self::Utf8,
            None => Self::Unknown,
        }
    }

    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Le | Self::Utf16Be)
    }

    /// Rejects `text` if writing it would mix two encodings in one file.
    pub fn check_encodable(self, text: &str) -> Result<(), UnencodableCharacter> {
        if self == Self::Unknown
            && let Some(character) = text.chars().find(|character| !character.is_ascii())
        {
            return Err(UnencodableCharacter(character));
        }
        Ok(())
    }

    /// Returns `content`, which decodes to `decoded`, as bytes in which ASCII text can be matched.
    /// Invalid bytes are preserved, except in UTF-16.
    pub fn get_editable_bytes<'a>(
        self,
        content: &'a [u8],
        decoded: &'a DecodedContent<'_>,
    ) -> &'a [u8] {
        match self {
            Self::Utf8 | Self::Unknown => content,
            Self::Utf8WithBom => &content[BYTE_ORDER_MARK.len_utf8()..],
            Self::Utf16Le | Self::Utf16Be => decoded.text.as_bytes(),
        }
    }

    /// The inverse of [`Self::get_editable_bytes`].
    pub fn encode_edited_bytes(self, mut bytes: Vec<u8>) -> Result<Vec<u8>, UnencodableCharacter> {
        match self {
            Self::Utf8 | Self::Unknown => Ok(bytes),
            Self::Utf8WithBom => {
                bytes.splice(..0, BYTE_ORDER_MARK.to_string().into_bytes());
                Ok(bytes)
            }
            Self::Utf16Le | Self::Utf16Be => {
                self.encode_text(&String::from_utf8_lossy_owned(bytes))
            }
        }
    }

    /// Returns the content of a file that contains `text`, including any byte order mark.
    pub fn encode_text(self, text: &str) -> Result<Vec<u8>, UnencodableCharacter> {
        self.check_encodable(text)?;
        let prepend_bom = || format!("{BYTE_ORDER_MARK}{}", text.trim_prefix(BYTE_ORDER_MARK));
        Ok(match self {
            Self::Utf8 | Self::Unknown => text.into(),
            Self::Utf8WithBom => prepend_bom().into(),
            Self::Utf16Le => prepend_bom()
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            Self::Utf16Be => prepend_bom()
                .encode_utf16()
                .flat_map(u16::to_be_bytes)
                .collect(),
        })
    }
}

/// The content of a file, as the model receives it.
pub struct DecodedContent<'a> {
    pub text: Cow<'a, str>,
    /// Whether U+FFFD has replaced any bytes in `text`.
    pub has_invalid_bytes: bool,
}

/// Whether `text` has line endings, all of which are CRLF.
pub fn has_only_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count()
}

pub fn trim_line_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n")
        .or(line.strip_suffix(b"\n"))
        .unwrap_or(line)
}

/// Decodes `content` in the encoding of its byte order mark, or as UTF-8 if it has none.
pub fn decode_content(content: &[u8]) -> DecodedContent<'_> {
    let (text, _, has_invalid_bytes) = UTF_8.decode(content);
    DecodedContent {
        text,
        has_invalid_bytes,
    }
}
