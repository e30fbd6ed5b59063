//! Random logs in each format that has cached summaries.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use harness_history::format_iso_time;
use serde_json::{Value, json};

use crate::support::START_MS;

/// The words have equal lengths, so that a replacement does not change the size of a log.
pub const WORDS: [&str; 6] = ["okapi", "zebra", "tapir", "lemur", "bison", "gecko"];
/// The size from which the words of a log are cached.
pub const PADDING_BYTES: usize = 16 << 10;
/// The lookup of these prices is fast, unlike that of an unknown model in an unoptimized build.
const MODELS: [&str; 2] = ["anthropic/claude-haiku-4-5", "anthropic/claude-sonnet-4-6"];
/// Ids repeat, within a log and among logs, so that requests are deduplicated.
const ID_COUNT: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Claude,
    Codex,
    Pi,
    Native,
}

impl LogFormat {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Pi, Self::Native];

    pub fn get_path(self, root: &Path, id: &str) -> PathBuf {
        root.join(match self {
            Self::Claude => format!("claude/projects/p/{id}.jsonl"),
            Self::Codex => format!("codex/sessions/rollout-2026-01-01T00-00-00-{id}.jsonl"),
            Self::Pi => format!("pi/sessions/p/0_{id}.jsonl"),
            Self::Native => format!(".sessions/{id}.events.jsonl"),
        })
    }

    /// Generates a log that is large enough to be extended, in which no prompt has a word yet.
    pub fn generate_log(self, id: &str) -> String {
        let time = format_iso_time(START_MS);
        let header = match self {
            Self::Claude => json!({"type": "summary"}),
            Self::Codex => {
                json!({"type": "session_meta", "timestamp": time, "payload": {"id": id, "cwd": "/c"}})
            }
            Self::Pi => json!({"type": "session", "timestamp": time, "cwd": "/pi"}),
            Self::Native => create_native_line(
                START_MS,
                json!({"type": "SessionStarted", "session_id": id, "format": 1, "project": "/n"}),
            ),
        };
        let padding = json!({"type": "ContextAdded", "text": "-".repeat(PADDING_BYTES)});
        let mut log = format!("{header}\n{}\n", create_native_line(START_MS, padding));
        if self == Self::Codex {
            let context = json!({"type": "turn_context", "payload": {"model": MODELS[0]}});
            log += &format!("{context}\n");
        }
        log
    }

    /// Generates a prompt that contains `word`, and a reply with usage.
    pub fn generate_turn(self, word: &str, rng: &mut Rng) -> String {
        let timestamp_ms = START_MS + rng.u64(..3) * 86_400_000;
        let time = rng.bool().then(|| format_iso_time(timestamp_ms));
        let id = format!("id{}", rng.u32(..ID_COUNT));
        let model = rng.choice(MODELS).unwrap();
        let count = rng.u32(100..1000);
        let usage = json!({"input_tokens": 700, "output_tokens": count});
        let mut lines = match self {
            Self::Claude => vec![
                json!({"type": "user", "timestamp": time, "message": {"content": word}}),
                json!({"type": "assistant", "timestamp": time, "cwd": format!("/{id}"),
                    "message": {"id": id, "model": model, "usage": usage}}),
            ],
            Self::Codex => vec![
                json!({"type": "event_msg", "payload": {"type": "user_message", "message": word}}),
                json!({"type": "event_msg", "timestamp": time,
                    "payload": {"type": "token_count", "info": {"total_token_usage": usage}}}),
            ],
            Self::Pi => vec![
                json!({"type": "message", "message": {"role": "user", "content": word}}),
                json!({"type": "message", "id": id, "timestamp": time, "message": {"role": "assistant",
                    "model": model, "usage": {"input": 700, "output": count}}}),
            ],
            Self::Native => vec![
                create_native_line(
                    timestamp_ms,
                    json!({"type": "PromptReceived", "prompt": word}),
                ),
                create_native_line(
                    timestamp_ms + rng.u64(..4),
                    json!({"type": "ModelReplied", "model": model, "api": "chat", "blocks": [],
                        "usage": usage, "seen_seq": 1}),
                ),
            ],
        };
        if self == Self::Codex && rng.bool() {
            lines.push(json!({"type": "turn_context", "payload": {"model": model, "turn_id": id}}));
        }
        lines.iter().map(|line| format!("{line}\n")).collect()
    }
}

fn create_native_line(timestamp_ms: u64, event: Value) -> Value {
    let mut line = json!({"seq": 1, "ts_ms": timestamp_ms, "turn": 0, "by": "agent"});
    for (key, value) in event.as_object().unwrap() {
        line[key] = value.clone();
    }
    line
}
