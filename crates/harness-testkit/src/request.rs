//! Reads and records HTTP requests.

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::time::Instant;

use serde_json::Value;

use crate::json::{get_history_items, remove_cache_marks};

/// A request that the server received.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    /// When the end of the body arrived.
    pub received_time: Instant,
    /// The path, including any query.
    pub path: String,
    /// The headers, by lowercase name.
    pub headers: BTreeMap<String, String>,
    /// The size of the body in bytes.
    pub body_size: usize,
    /// The parsed body, or null after [`Server::stop_checking`](crate::Server::stop_checking).
    pub body: Value,
    history: Vec<Value>,
}

impl RecordedRequest {
    /// Returns the `messages` or `input` items of the body, without their cache marks.
    pub fn get_history(&self) -> &[Value] {
        &self.history
    }

    /// Whether any string in the body contains `text`.
    pub fn contains_text(&self, text: &str) -> bool {
        let json_string = Value::from(text).to_string();
        let escaped_text = &json_string[1..json_string.len() - 1];
        self.body.to_string().contains(escaped_text)
    }
}

/// A request whose body has not been parsed.
pub(crate) struct RawRequest {
    pub received_time: Instant,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl RawRequest {
    /// Reads the next request from `connection`, or returns `None` if the client has closed it.
    /// `get_buffer` supplies the memory for the body.
    pub fn read_request(
        connection: &mut impl BufRead,
        get_buffer: impl FnOnce() -> Vec<u8>,
    ) -> io::Result<Option<Self>> {
        let mut lines = connection
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let Some(request_line) = lines.next() else {
            return Ok(None);
        };
        let mut headers = BTreeMap::new();
        for line in lines {
            if let Some((name, value)) = line.split_once(':') {
                headers.insert(name.to_lowercase(), value.trim().to_owned());
            }
        }
        let content_length = headers
            .get("content-length")
            .and_then(|value| value.parse().ok());
        let mut body = get_buffer();
        body.resize(content_length.unwrap_or(0), 0);
        connection.read_exact(&mut body)?;
        Ok(Some(Self {
            received_time: Instant::now(),
            path: request_line
                .split(' ')
                .nth(1)
                .unwrap_or_default()
                .to_owned(),
            headers,
            body,
        }))
    }

    /// Leaves the body in `spare_buffer`.
    pub fn into_recorded(self, spare_buffer: &mut Vec<u8>, parsed_body: Value) -> RecordedRequest {
        let body_size = self.body.len();
        *spare_buffer = self.body;
        RecordedRequest {
            received_time: self.received_time,
            path: self.path,
            headers: self.headers,
            body_size,
            history: remove_cache_marks(get_history_items(&parsed_body)),
            body: parsed_body,
        }
    }
}
