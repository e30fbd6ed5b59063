//! Reads JSON files within the document size limit, in any encoding that a byte order mark names.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use harness_core::input::DOCUMENT_LIMIT;
use serde::de::DeserializeOwned;

use crate::bounded_read::BoundedRead;

/// Parses `bytes`, which are UTF-8 unless they start with another byte order mark.
pub fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_str(&decode_text(bytes)?)?)
}

/// Reads the file at `path` into memory and parses it.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    parse_json(&DOCUMENT_LIMIT.read_file(path)?)
}

fn decode_text(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors {
        return Err(io::Error::other(format!("not valid {}", encoding.name())));
    }
    Ok(text)
}
