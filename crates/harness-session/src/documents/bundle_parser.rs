//! Parses a bundle as a stream.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use harness_core::TranscriptEntry;
use harness_core::input::{DOCUMENT_LIMIT, decode_to_utf8};
use serde::de::DeserializeOwned;

use super::array_stream::StreamParser;
use super::bundle::Bundle;
use super::bundle_files::BundleFiles;
use super::bundle_log::SpilledLog;
use super::json::parse_json;
use super::schema::{SessionDocument, Transcript};

/// An invalid input up to this size is parsed again by serde_json, whose errors have a column.
const MAX_RETAINED_INPUT_BYTES: u64 = 1 << 20;

type BundleParser<'a> = StreamParser<&'a mut dyn Read>;

/// Reads the bundle at `path`, or from stdin. The outer error is a failure to read, and the inner
/// one is a failure to parse.
pub fn read_bundle(path: Option<&Path>) -> io::Result<io::Result<Bundle>> {
    let is_regular_file = path.is_some_and(Path::is_file);
    let source: Box<dyn Read> = match path {
        Some(path) => {
            let file = File::open(path)?;
            DOCUMENT_LIMIT.check_size(file.metadata()?.len())?;
            Box::new(file)
        }
        None => Box::new(io::stdin()),
    };
    let max_read_bytes = DOCUMENT_LIMIT.max_bytes + 1;
    let mut source = source.take(max_read_bytes);
    let mut first_bytes = Vec::new();
    (&mut source)
        .take(MAX_RETAINED_INPUT_BYTES)
        .read_to_end(&mut first_bytes)?;
    let result = parse_bundle(&mut decode_to_utf8(
        first_bytes.as_slice().chain(&mut source),
    ));
    // A pipe has no size, and its writer expects it to be read to its end.
    if !is_regular_file {
        io::copy(&mut source, &mut io::sink())?;
    }
    DOCUMENT_LIMIT.check_size(max_read_bytes - source.limit())?;
    match result {
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(_) if (first_bytes.len() as u64) < MAX_RETAINED_INPUT_BYTES => {
            Ok(parse_json(&first_bytes))
        }
        result => Ok(result),
    }
}

fn parse_bundle(source: &mut dyn Read) -> io::Result<Bundle> {
    let mut id = None;
    let mut session = None;
    let mut transcript = None;
    let mut log = None;
    let mut files = None;
    let mut parser = StreamParser::new(source);
    parser.parse_object(|parser, key| {
        let is_duplicate = match key.as_str() {
            "exported_session_id" => id.replace(parser.parse_value()?).is_some(),
            "session" => session.replace(parse_document(parser)?).is_some(),
            "transcript" => transcript.replace(parse_transcript(parser)?).is_some(),
            "events" => log.replace(parse_log(parser)?).is_some(),
            "files" => files.replace(parse_files(parser)?).is_some(),
            _ => return parser.skip_value(/* depth */ 0),
        };
        if is_duplicate {
            return Err(io::Error::other(format!("duplicate field `{key}`")));
        }
        Ok(())
    })?;
    let create_error = |key| io::Error::other(format!("missing field `{key}`"));
    let bundle = Bundle {
        exported_session_id: id.ok_or_else(|| create_error("exported_session_id"))?,
        session: session.ok_or_else(|| create_error("session"))?,
        transcript: transcript.ok_or_else(|| create_error("transcript"))?,
        events: log.unwrap_or_default().into(),
        files: files.unwrap_or_default(),
    };
    parser.expect_end()?;
    Ok(bundle)
}

fn parse_document(parser: &mut BundleParser<'_>) -> io::Result<SessionDocument> {
    let mut messages = Vec::new();
    let document = parse_with_items(parser, "messages", &mut messages)?;
    Ok(SessionDocument {
        messages,
        ..document
    })
}

fn parse_transcript(parser: &mut BundleParser<'_>) -> io::Result<Transcript> {
    let mut entries: Vec<TranscriptEntry> = Vec::new();
    let transcript = parse_with_items(parser, "entries", &mut entries)?;
    Ok(Transcript {
        entries,
        ..transcript
    })
}

/// Parses an object, and moves the items of its array under `array_key` to `items`.
fn parse_with_items<Document: DeserializeOwned, Item: DeserializeOwned>(
    parser: &mut BundleParser<'_>,
    array_key: &str,
    items: &mut Vec<Item>,
) -> io::Result<Document> {
    let object = parser.parse_object_with_array(array_key, |item, _| items.push(item))?;
    Ok(serde_json::from_value(object)?)
}

fn parse_log(parser: &mut BundleParser<'_>) -> io::Result<SpilledLog> {
    let mut log = SpilledLog::default();
    parser.parse_sequence(b'[', b']', |parser| {
        parser.parse_string_parts(&mut |text| log.push_text(text))?;
        log.end_line();
        Ok(())
    })?;
    Ok(log)
}

fn parse_files(parser: &mut BundleParser<'_>) -> io::Result<BundleFiles> {
    let mut files = BundleFiles::default();
    parser.parse_object(|parser, name| {
        let mut encoded_content = String::new();
        parser.parse_string_parts(&mut |text| encoded_content.push_str(text))?;
        files.insert_encoded_file(name, &encoded_content);
        Ok(())
    })?;
    Ok(files)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn create_bundle_json(events: &[String]) -> Value {
        json!({
            "exported_session_id": "a",
            "session": {"session_id": "a", "created_at_ms": 1, "updated_at_ms": 2, "messages": ["x"]},
            "transcript": {
                "session_id": "a",
                "created_at_ms": 1,
                "updated_at_ms": 2,
                "entries": [{"turn_index": 0, "prompt": "x"}],
            },
            "unknown": [{"a": [1, "b", null]}, {}],
            "events": events,
            "files": {"output-1.txt": "/w=="},
        })
    }

    #[test]
    fn long_line_is_split_only_between_characters() {
        // The period is odd, so the ends of the parts fall on different bytes of it.
        let escaped_text = r#"\ud83d\ude00é\\\"€\u0001"#.repeat(40_000);
        for padding_length in [0, 4, 9, 13, 20] {
            let events = ["x".repeat(padding_length) + "LONG", "last".to_owned()];
            let json = create_bundle_json(&events)
                .to_string()
                .replace("LONG", &escaped_text);
            let bundle = parse_bundle(&mut json.as_bytes()).unwrap();
            let expected_bundle: Bundle = serde_json::from_str(&json).unwrap();
            assert!(json!(bundle) == json!(expected_bundle), "{padding_length}");
        }
    }

    #[test]
    fn every_truncation_is_an_error() {
        let json = create_bundle_json(&["line".to_owned()]).to_string();
        assert!(parse_bundle(&mut json.as_bytes()).is_ok());
        for length in 0..json.len() {
            assert!(
                parse_bundle(&mut &json.as_bytes()[..length]).is_err(),
                "{length}"
            );
        }
    }

    #[test]
    fn malformed_values_are_errors() {
        let json = create_bundle_json(&["line".to_owned()]).to_string();
        let long_text = "x".repeat(600_000);
        for (valid_text, invalid_text) in [
            ("\"line\"", "1".to_owned()),
            ("line", format!("{long_text}\\ud83d{long_text}")),
            ("\"unknown\"", "\"events\":[],\"unknown\"".to_owned()),
            ("null", "[".repeat(100_000)),
            ("==\"}}", "==\"}} x".to_owned()),
        ] {
            let invalid_json = json.replace(valid_text, &invalid_text);
            assert!(
                parse_bundle(&mut invalid_json.as_bytes()).is_err(),
                "{valid_text}"
            );
        }
    }
}
