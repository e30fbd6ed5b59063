//! Inputs in the session format of Claude Code.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use harness_history::format_iso_time;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::text::{
    START_TIME_MS, TextGenerator, append_members, matches_selective_queries, scale_count,
    write_lines,
};
use crate::environment::{BenchEnvironment, remove_directory};

/// The parameters of a generated session.
#[derive(Clone, Copy)]
struct SessionSpec {
    /// Also the seed of its text.
    index: u64,
    /// A turn is four messages: a prompt, a call, its result and a reply.
    turn_count: u64,
    result_line_count: u64,
}

impl SessionSpec {
    /// Generates the lines of the session, with only the fields that a reader requires.
    fn generate_minimal_lines(self) -> impl Iterator<Item = Value> {
        let mut generator = TextGenerator::new(self.index);
        (0..self.turn_count)
            .flat_map(move |turn_index| self.generate_turn(turn_index, &mut generator))
            .zip(1..)
            .map(move |(message, line_number)| self.wrap_message(&message, line_number))
    }

    fn generate_turn(self, turn_index: u64, generator: &mut TextGenerator) -> [Value; 4] {
        let create_reply = |reply_index: u8, block: Value| {
            json!({
                "role": "assistant",
                "id": format!("msg_{}_{turn_index}_{reply_index}", self.index),
                "model": "claude-sonnet-4-6",
                "content": [block],
                "usage": {"input_tokens": 10, "output_tokens": 20, "cache_read_input_tokens": 300},
            })
        };
        let (tool_name, path) = if matches_selective_queries(self.index) {
            ("Write", "a.txt")
        } else {
            ("Read", "b.txt")
        };
        let call_id = format!("call_{turn_index}");
        let input = json!({"file_path": path});
        let call = json!({"type": "tool_use", "id": call_id, "name": tool_name, "input": input});
        let prompt = generator.generate_prompt(self.index);
        let output = generator.generate_lines(self.result_line_count);
        let result = json!({"type": "tool_result", "tool_use_id": call_id, "content": output});
        [
            json!({"role": "user", "content": prompt}),
            create_reply(0, call),
            json!({"role": "user", "content": [result]}),
            create_reply(
                1,
                json!({"type": "text", "text": generator.generate_lines(8)}),
            ),
        ]
    }

    fn wrap_message(self, message: &Value, line_number: u64) -> Value {
        json!({
            "type": message["role"],
            "uuid": format!("{}-{line_number}", self.index),
            "parentUuid": format!("{}-{}", self.index, line_number - 1),
            "cwd": "/p",
            "timestamp": format_iso_time(START_TIME_MS + self.index * 100_000 + line_number),
            "message": message,
        })
    }
}

/// Expands a minimal line to the lines that Claude Code 2.1 writes for it. As in real sessions,
/// about two fifths of the resulting lines and bytes have usage.
fn expand_line(mut line: Value) -> Vec<Value> {
    let uuid = format!("{:0>36}", line["uuid"].as_str().unwrap_or_default());
    let session_fields = json!({
        "isSidechain": false,
        "userType": "external",
        "entrypoint": "cli",
        "sessionId": "0".repeat(36),
        "version": "2.1.143",
        "gitBranch": "main",
    });
    append_members(&mut line, session_fields);
    let block = line["message"]["content"][0].clone();
    if line["type"] == "user" {
        line["toolUseResult"] = json!({"stdout": block["content"]});
        return vec![line, json!({"type": "last-prompt", "leafUuid": uuid})];
    }
    line["requestId"] = format!("req_{uuid}").into();
    let reply_fields = json!({"type": "message", "stop_reason": "end_turn", "stop_sequence": null});
    append_members(&mut line["message"], reply_fields);
    let usage_fields = json!({
        "cache_creation_input_tokens": 40,
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 40},
        "service_tier": "standard",
    });
    append_members(&mut line["message"]["usage"], usage_fields);
    if block["type"] != "tool_use" {
        return vec![line];
    }
    // Each block of a reply is a separate line, which repeats the message id and the usage.
    let mut thinking_line = line.clone();
    thinking_line["message"]["content"] =
        json!([{"type": "thinking", "thinking": "", "signature": uuid.repeat(20)}]);
    thinking_line["uuid"] = uuid.into();
    vec![thinking_line, line]
}

/// Writes 2,000 sessions at scale 1. `generate_session` takes the index of a session.
fn write_claude_home<I: Iterator<Item = Value>>(
    env: &BenchEnvironment,
    scale: f64,
    generate_session: fn(u64) -> I,
) -> Result<()> {
    (0..scale_count(2000, scale))
        .into_par_iter()
        .try_for_each(|index| write_lines(&get_session_path(env, index), generate_session(index)))
}

fn get_session_path(env: &BenchEnvironment, index: u64) -> PathBuf {
    let path = format!(".claude/projects/p{}/{index:036}.jsonl", index % 20);
    env.home_directory.join(path)
}

/// Appends a turn to the first session of a generated home.
pub fn append_turn(env: &BenchEnvironment) -> Result<()> {
    let mut file = OpenOptions::new()
        .append(true)
        .open(get_session_path(env, 0))?;
    let spec = SessionSpec {
        // The file's size makes the ids of the messages unique.
        index: file.metadata()?.len(),
        turn_count: 1,
        result_line_count: 28,
    };
    for line in spec.generate_minimal_lines().flat_map(expand_line) {
        file.write_all(format!("{line}\n").as_bytes())?;
    }
    Ok(())
}

pub fn write_typical_home(env: &BenchEnvironment, scale: f64) -> Result<()> {
    write_claude_home(env, scale, |index| {
        let spec = SessionSpec {
            index,
            turn_count: 29,
            result_line_count: 28,
        };
        spec.generate_minimal_lines().flat_map(expand_line)
    })
}

pub fn write_output_heavy_home(env: &BenchEnvironment, scale: f64) -> Result<()> {
    write_claude_home(env, scale, |index| {
        let spec = SessionSpec {
            index,
            turn_count: 28,
            result_line_count: 90,
        };
        spec.generate_minimal_lines()
    })
}

/// Writes one long conversation as `talk.jsonl`, as the pinned session `talk`, and as
/// `copy.bundle`, whose session id is `copy`.
pub fn write_conversation(env: &BenchEnvironment, scale: f64) -> Result<()> {
    let spec = SessionSpec {
        index: 1,
        turn_count: scale_count(2500, scale),
        result_line_count: 85,
    };
    let directory = &env.project_directory;
    for id in ["talk", "copy"] {
        write_lines(
            &directory.join(format!("{id}.jsonl")),
            spec.generate_minimal_lines(),
        )?;
        let bundle = env.read_output(&format!("harness session-export {id}.jsonl"))?;
        fs::write(directory.join(format!("{id}.bundle")), bundle)?;
    }
    fs::write(directory.join("secret.txt"), "swordfish")?;
    env.run_command("harness session-import talk.bundle")?;
    env.run_command("harness session-pin talk")
}

/// Imports many sessions into the store, and writes an MCP request that searches them.
pub fn import_many_sessions(env: &BenchEnvironment, scale: f64) -> Result<()> {
    for index in 0..scale_count(500, scale) {
        let spec = SessionSpec {
            index,
            turn_count: 28,
            result_line_count: 85,
        };
        let name = format!("session-{index}.jsonl");
        write_lines(&env.directory.join(&name), spec.generate_minimal_lines())?;
        env.run_command(&format!("harness session-import ../{name}"))?;
        fs::remove_file(env.directory.join(name))?;
    }
    let call = json!({"name": "search_sessions", "arguments": {"query": "zebra"}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call});
    write_lines(&env.project_directory.join("search.jsonl"), [request])
}

/// Writes one session as `claude:big`, as the stored session `big`, and as `big.bundle`.
pub fn write_large_session(env: &BenchEnvironment, scale: f64) -> Result<()> {
    let spec = SessionSpec {
        index: 1,
        turn_count: scale_count(57_000, scale),
        result_line_count: 85,
    };
    let session_path = env.home_directory.join(".claude/projects/p/big.jsonl");
    write_lines(&session_path, spec.generate_minimal_lines())?;
    let bundle = File::create(env.project_directory.join("big.bundle"))?;
    let export_command = "harness session-export ../home/.claude/projects/p/big.jsonl";
    env.run_with_stdout(export_command, bundle.into())?;
    fs::write(env.project_directory.join("secret.txt"), "swordfish")?;
    env.run_command("harness session-import big.bundle")
}

pub fn remove_imported_store(env: &BenchEnvironment) -> Result<()> {
    remove_directory(&env.directory.join("imported"))
}

/// Writes the session `claude:0`, whose only tool result has `result_line_count` lines.
pub fn write_long_line_session(env: &BenchEnvironment, result_line_count: u64) -> Result<()> {
    let spec = SessionSpec {
        index: 0,
        turn_count: 1,
        result_line_count,
    };
    let session_path = env.home_directory.join(".claude/projects/p/0.jsonl");
    write_lines(&session_path, spec.generate_minimal_lines())
}
