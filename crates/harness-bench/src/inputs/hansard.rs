//! Inputs in the format of hansard: a directory for each session, with a file for each writer.

use anyhow::Result;
use harness_history::format_iso_time;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::text::{START_TIME_MS, TextGenerator, append_members, scale_count, write_lines};
use crate::environment::BenchEnvironment;

const WRITER_COUNT: u64 = 3;
const EVENTS_PER_TURN: usize = 6;
const USER_COUNT: u64 = 5;

/// The file of one writer. The turns of a session rotate through its writers.
#[derive(Clone, Copy)]
struct Segment {
    session_id: &'static str,
    /// Whether turns and actions list the messages that caused them.
    has_recorded_causes: bool,
    writer_index: u64,
}

/// An event without its envelope.
struct Event {
    turn_index: u64,
    id: String,
    payload: Value,
}

/// Writes the sessions `caused` and `uncaused`, with and without recorded causes.
pub fn write_sessions(env: &BenchEnvironment, scale: f64) -> Result<()> {
    let mut segments = Vec::new();
    for (session_id, has_recorded_causes) in [("caused", true), ("uncaused", false)] {
        for writer_index in 0..WRITER_COUNT {
            segments.push(Segment {
                session_id,
                has_recorded_causes,
                writer_index,
            });
        }
    }
    let turn_count = scale_count(33_333, scale);
    segments.into_par_iter().try_for_each(|segment| {
        let path = format!("{}/w{}.jsonl", segment.session_id, segment.writer_index);
        write_lines(
            &env.project_directory.join(path),
            segment.generate_lines(turn_count),
        )
    })
}

impl Segment {
    fn generate_lines(self, turn_count: u64) -> impl Iterator<Item = Value> {
        let mut generator = TextGenerator::new(self.writer_index);
        let writer_end = Event {
            turn_index: turn_count,
            id: format!("end{}", self.writer_index),
            payload: json!({"type": "writer.end", "reason": "complete"}),
        };
        (self.writer_index..turn_count)
            .step_by(WRITER_COUNT as usize)
            .flat_map(move |turn_index| self.generate_turn(turn_index, &mut generator))
            .chain([writer_end])
            .enumerate()
            .map(move |(line_index, event)| self.wrap_event(event, line_index))
    }

    fn generate_turn(
        self,
        turn_index: u64,
        generator: &mut TextGenerator,
    ) -> [Event; EVENTS_PER_TURN] {
        let format_id = |prefix: char| format!("{prefix}_{turn_index:026}");
        let create_event = |id_prefix, payload| Event {
            turn_index,
            id: format_id(id_prefix),
            payload,
        };
        let turn_id = format_id('t');
        let cause_ids = self.has_recorded_causes.then(|| [format_id('m')]);
        let message = json!({
            "type": "message",
            "user_id": format!("user{}", turn_index % USER_COUNT),
            "text": generator.generate_line(),
            "client_ts": null,
            "redacted": [],
        });
        let turn_start =
            json!({"type": "turn.start", "turn_id": turn_id, "context_message_ids": cause_ids});
        let action = json!({
            "type": "agent.action",
            "turn_id": turn_id,
            "kind": "tool",
            "name": "run",
            "args": {"path": "a"},
            "caused_by": cause_ids,
            "redacted": [],
        });
        let result = json!({
            "type": "agent.action_result",
            "action_id": format_id('a'),
            "turn_id": turn_id,
            "status": "ok",
            "output": "ok",
            "error": null,
            "duration_ms": 1,
            "redacted": [],
        });
        let output = json!({
            "type": "agent.output",
            "turn_id": turn_id,
            "text": generator.generate_line(),
            "caused_by": null,
            "redacted": [],
        });
        let turn_end = json!({"type": "turn.end", "turn_id": turn_id, "status": "ok"});
        [
            create_event('m', message),
            create_event('t', turn_start),
            create_event('a', action),
            create_event('r', result),
            create_event('o', output),
            create_event('e', turn_end),
        ]
    }

    fn wrap_event(self, event: Event, line_index: usize) -> Value {
        let index_in_turn = (line_index % EVENTS_PER_TURN) as u64;
        let timestamp_ms = START_TIME_MS + event.turn_index * 3000 + index_in_turn * 100;
        let mut line = json!({
            "v": 3,
            "sid": self.session_id,
            "w": format!("w_{:026}", self.writer_index),
            "seq": line_index + 1,
            "id": event.id,
            // hansard writes microseconds.
            "ts": format_iso_time(timestamp_ms).replace('Z', "000Z"),
            "mono": 0.5,
        });
        append_members(&mut line, event.payload);
        line
    }
}
