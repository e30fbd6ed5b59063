//! Extracts the values that tests compare from JSON, text and recorded requests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness_testkit::{RecordedRequest, Server};
use serde_json::Value;

/// Returns the content of a JSON string, and panics on any other type.
#[track_caller]
pub fn get_text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[track_caller]
pub fn get_array_length(array: &Value) -> usize {
    array.as_array().unwrap().len()
}

/// Returns a JSON array of the value of `key` in each object of `array`.
#[track_caller]
pub fn get_column(array: &Value, key: &str) -> Value {
    let objects = array.as_array().unwrap();
    objects.iter().map(|object| object[key].clone()).collect()
}

/// Replaces each secret placeholder in `text` with `§`, because placeholder tags are random.
pub fn replace_secret_placeholders(text: &str) -> String {
    let mut replaced_text = text.to_owned();
    for placeholder in harness_secrets::find_placeholders(text) {
        replaced_text = replaced_text.replace(placeholder, "§");
    }
    replaced_text
}

#[track_caller]
pub fn get_last_request(server: &Server) -> RecordedRequest {
    server.get_requests().pop().unwrap()
}

pub fn encode_base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}
