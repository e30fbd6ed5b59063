//! Writes a replay as hansard's JSON, one event at a time.

use std::io::{self, Write};

use harness_secrets::Masker;
use serde::Serialize;

use crate::audit::replay::{Replay, ReplayEvent, ReplayView};

const REPLAY_VERSION: u32 = 1;

#[derive(Serialize)]
struct SessionHeader<'a> {
    #[serde(rename = "sid")]
    session_id: &'a str,
    writers: Vec<&'a str>,
    participants: Vec<&'a str>,
    view: ReplayView,
}

/// Writes `replay` as one JSON document that has each event on its own line.
pub fn write_replay_json(
    replay: &Replay,
    masker: &Masker,
    output: &mut dyn Write,
) -> io::Result<()> {
    let header = serde_json::to_string(&SessionHeader {
        session_id: &replay.index.session_id,
        writers: replay.list_writers(),
        participants: replay.list_participants(),
        view: replay.get_view(),
    })?;
    write!(
        output,
        "{{\n  \"hansard_replay_version\": {REPLAY_VERSION},"
    )?;
    write!(output, "\n  \"session\": {header},\n  \"events\": [")?;
    let mut separator = "\n    ";
    replay.visit_events(masker, |mut event| {
        output.write_all(separator.as_bytes())?;
        separator = ",\n    ";
        write_event_json(&mut event, output)
    })?;
    output.write_all(b"\n  ]")?;
    if !replay.index.read_problems.is_empty() {
        let problems = serde_json::to_string(&replay.index.read_problems)?;
        write!(output, ",\n  \"damage\": {problems}")?;
    }
    output.write_all(b"\n}\n")
}

/// Writes `event` and its attribution as one JSON object, without a line break.
pub fn write_event_json(event: &mut ReplayEvent<'_, '_>, output: &mut dyn Write) -> io::Result<()> {
    if event.attribution.is_none() {
        return output.write_all(&event.read_json()?);
    }
    output.write_all(event.read_json()?.trim_suffix(b"}"))?;
    output.write_all(br#","attribution":"#)?;
    serde_json::to_writer(&mut *output, &event.attribution)?;
    output.write_all(b"}")
}
