//! Writes one small conversation in the format of each external agent, into its default home.

mod more_formats;
mod opencode;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::environment::TestEnvironment;

const TIMESTAMP: &str = "2020-01-02T03:04:05.000Z";
const TIMESTAMP_MS: u64 = 1_577_934_245_000;

/// A session format. Kimi and opencode each have two. Cursor is absent, because it records no
/// results, usage or times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Claude,
    Codex,
    Grok,
    Kimi,
    KimiCli,
    Gemini,
    Pi,
    OpencodeDatabase,
    OpencodeJson,
    Copilot,
    Cline,
    Goose,
    Qwen,
}

impl Format {
    pub const ALL: [Self; 13] = [
        Self::Claude,
        Self::Codex,
        Self::Grok,
        Self::Kimi,
        Self::KimiCli,
        Self::Gemini,
        Self::Pi,
        Self::OpencodeDatabase,
        Self::OpencodeJson,
        Self::Copilot,
        Self::Cline,
        Self::Goose,
        Self::Qwen,
    ];

    pub fn get_agent(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Grok => "grok",
            Self::Kimi | Self::KimiCli => "kimi",
            Self::Gemini => "gemini",
            Self::Pi => "pi",
            Self::OpencodeDatabase | Self::OpencodeJson => "opencode",
            Self::Copilot => "copilot",
            Self::Cline => "cline",
            Self::Goose => "goose",
            Self::Qwen => "qwen",
        }
    }

    /// Returns a selector for the default [`ConversationFixture`], by a prefix of its id.
    pub fn format_selector(self) -> String {
        format!("{}:abcdef", self.get_agent())
    }
}

/// A prompt, a call that writes `notes.txt`, its result, and a reply. The conversation uses 10
/// input tokens, 5 output tokens and 3 cached tokens.
#[derive(Clone, Copy)]
pub struct ConversationFixture<'a> {
    pub session_id: &'a str,
    pub prompt: &'a str,
    pub tool_output: &'a str,
    pub reply: &'a str,
    /// Writes each non-ASCII character as a `\u` escape.
    pub escapes_unicode: bool,
}

impl Default for ConversationFixture<'_> {
    fn default() -> Self {
        Self {
            session_id: "abcdef-1",
            prompt: "Write the notes",
            tool_output: "written",
            reply: "Done.",
            escapes_unicode: false,
        }
    }
}

impl ConversationFixture<'_> {
    /// Writes the conversation with the project of `env` as its working directory. Returns the
    /// path of its main file.
    pub fn write_conversation(&self, env: &TestEnvironment, format: Format) -> PathBuf {
        let writer = FixtureWriter {
            fixture: *self,
            env,
            cwd: env.project.to_str().unwrap(),
        };
        match format {
            Format::Claude => writer.write_claude(),
            Format::Codex => writer.write_codex(),
            Format::Grok => writer.write_grok(),
            Format::Kimi => writer.write_kimi(),
            Format::KimiCli => writer.write_kimi_cli(),
            Format::Gemini => writer.write_gemini(),
            Format::Pi => writer.write_pi(),
            Format::OpencodeDatabase => writer.write_opencode_database(),
            Format::OpencodeJson => writer.write_opencode_json(),
            Format::Copilot => writer.write_copilot(),
            Format::Cline => writer.write_cline(),
            Format::Goose => writer.write_goose(),
            Format::Qwen => writer.write_qwen(),
        }
    }

    /// Splits the reply, for the formats that store it in chunks.
    fn split_reply(&self) -> [&str; 2] {
        self.reply
            .split_at(self.reply.floor_char_boundary(self.reply.len() / 2))
            .into()
    }
}

fn create_write_arguments() -> Value {
    json!({"file_path": "notes.txt"})
}

fn escape_unicode(json: &str) -> String {
    let escape_code_unit = |code_unit| match u8::try_from(code_unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{code_unit:04x}"),
    };
    json.encode_utf16().map(escape_code_unit).collect()
}

struct FixtureWriter<'a> {
    fixture: ConversationFixture<'a>,
    env: &'a TestEnvironment,
    cwd: &'a str,
}

impl FixtureWriter<'_> {
    /// Writes `lines` to `path`, which is relative to the user's home. Returns the absolute path.
    fn write_lines(&self, path: impl AsRef<Path>, lines: &[Value]) -> PathBuf {
        let mut content: String = lines.iter().map(|line| line.to_string() + "\n").collect();
        if self.fixture.escapes_unicode {
            content = escape_unicode(&content);
        }
        let path = self.env.home.join(path);
        self.env.write_file(&path, content);
        path
    }

    fn write_claude(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let create_line = |number: u8, line_type: &str, message: Value| {
            json!({
                "type": line_type,
                "uuid": format!("{session_id}-{number}"),
                "parentUuid": (number > 1).then(|| format!("{session_id}-{}", number - 1)),
                "timestamp": TIMESTAMP,
                "cwd": self.cwd,
                "message": message,
            })
        };
        let create_reply = |block: Value, output_tokens: u8| {
            let usage = json!({
                "input_tokens": 10,
                "output_tokens": output_tokens,
                "cache_read_input_tokens": 3,
            });
            json!({"id": session_id, "model": "m", "content": [block], "usage": usage})
        };
        let prompt = format!("<system-reminder>injected</system-reminder>{prompt}");
        let call = json!({
            "type": "tool_use",
            "id": "a.b",
            "name": "Write",
            "input": create_write_arguments(),
        });
        let result = json!({"type": "tool_result", "tool_use_id": "a.b", "content": tool_output});
        let lines = [
            create_line(1, "user", json!({"content": prompt})),
            create_line(2, "assistant", create_reply(call, 1)),
            create_line(3, "user", json!({"content": [result]})),
            create_line(
                4,
                "assistant",
                create_reply(json!({"type": "text", "text": reply}), 5),
            ),
        ];
        self.write_lines(format!(".claude/projects/p/{session_id}.jsonl"), &lines)
    }

    fn write_codex(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let create_line = |line_type: &str, payload: Value| json!({"timestamp": TIMESTAMP, "type": line_type, "payload": payload});
        let create_item = |item: Value| create_line("response_item", item);
        let create_message = |role: &str, text: &str| {
            create_item(json!({"type": "message", "role": role, "content": [{"text": text}]}))
        };
        let usage = json!({"input_tokens": 13, "cached_input_tokens": 3, "output_tokens": 5});
        let token_count = json!({"type": "token_count", "info": {"total_token_usage": usage}});
        let lines = [
            create_line("session_meta", json!({"id": session_id, "cwd": self.cwd})),
            create_message(
                "user",
                "<environment_context>injected</environment_context>",
            ),
            create_message("user", prompt),
            create_line(
                "event_msg",
                json!({"type": "user_message", "message": prompt}),
            ),
            create_item(json!({
                "type": "function_call",
                "call_id": "c",
                "name": "write",
                "arguments": create_write_arguments().to_string(),
            })),
            create_item(
                json!({"type": "function_call_output", "call_id": "c", "output": tool_output}),
            ),
            create_message("assistant", reply),
            create_line("event_msg", token_count.clone()),
            create_line("event_msg", token_count),
        ];
        let file_name = format!("rollout-2020-01-02T03-04-05-{session_id}.jsonl");
        self.write_lines(format!(".codex/sessions/2020/01/02/{file_name}"), &lines)
    }

    fn write_grok(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            ..
        } = self.fixture;
        let create_chunk = |update_type: &str, text: &str| json!({"sessionUpdate": update_type, "content": {"text": text}});
        let [reply_start, reply_end] = self.fixture.split_reply();
        let updates = [
            create_chunk("user_message_chunk", prompt),
            json!({
                "sessionUpdate": "tool_call",
                "toolCallId": "c",
                "title": "write",
                "rawInput": create_write_arguments(),
            }),
            json!({
                "sessionUpdate": "tool_call_update",
                "toolCallId": "c",
                "status": "completed",
                "content": [{"content": {"text": tool_output}}],
            }),
            create_chunk("agent_message_chunk", reply_start),
            create_chunk("agent_message_chunk", reply_end),
            json!({
                "sessionUpdate": "turn_completed",
                "prompt_id": session_id,
                "usage": {"inputTokens": 13, "cachedReadTokens": 3, "outputTokens": 5},
            }),
        ];
        let lines = updates
            .map(|update| json!({"timestamp": TIMESTAMP_MS / 1000, "params": {"update": update}}));
        let directory = Path::new(".grok/sessions/p").join(session_id);
        self.write_lines(
            directory.join("summary.json"),
            &[json!({"info": {"cwd": self.cwd}})],
        );
        self.write_lines(directory.join("updates.jsonl"), &lines)
    }

    fn write_kimi(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let create_event = |event: Value| json!({"type": "context.append_loop_event", "time": TIMESTAMP_MS, "event": event});
        let lines = [
            json!({
                "type": "turn.prompt",
                "time": TIMESTAMP_MS,
                "input": [{"text": "injected"}],
                "origin": {"kind": "cron_job"},
            }),
            json!({"type": "turn.prompt", "time": TIMESTAMP_MS, "input": [{"text": prompt}]}),
            create_event(json!({
                "type": "tool.call",
                "toolCallId": "c",
                "name": "Write",
                "args": create_write_arguments(),
            })),
            create_event(
                json!({"type": "tool.result", "toolCallId": "c", "result": {"output": tool_output}}),
            ),
            create_event(json!({"type": "content.part", "part": {"type": "text", "text": reply}})),
            json!({
                "type": "usage.record",
                "time": TIMESTAMP_MS,
                "usage": {"inputOther": 10, "output": 5, "inputCacheRead": 3},
            }),
        ];
        let directory = Path::new(".kimi-code/sessions/p").join(session_id);
        self.write_lines(directory.join("state.json"), &[json!({"cwd": self.cwd})]);
        self.write_lines(directory.join("agents/main/wire.jsonl"), &lines)
    }

    fn write_kimi_cli(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            ..
        } = self.fixture;
        let create_line = |message_type: &str, payload: Value| {
            let message = json!({"type": message_type, "payload": payload});
            json!({"timestamp": TIMESTAMP_MS / 1000, "message": message})
        };
        let [reply_start, reply_end] = self.fixture.split_reply();
        let function = json!({"name": "WriteFile", "arguments": r#"{"file_path":"#});
        let usage = json!({"input_other": 10, "output": 5, "input_cache_read": 3});
        let lines = [
            create_line("TurnBegin", json!({"user_input": prompt})),
            create_line("ToolCall", json!({"id": "c", "function": function})),
            create_line("ToolCallPart", json!({"arguments_part": r#""notes.txt"}"#})),
            create_line(
                "ToolResult",
                json!({"tool_call_id": "c", "return_value": {"output": tool_output}}),
            ),
            create_line("ContentPart", json!({"type": "text", "text": reply_start})),
            create_line("ContentPart", json!({"type": "text", "text": reply_end})),
            create_line(
                "StatusUpdate",
                json!({"message_id": session_id, "token_usage": usage}),
            ),
        ];
        self.write_lines(
            ".kimi/kimi.json",
            &[json!({"work_dirs": [{"path": self.cwd}]})],
        );
        let project_hash = md5::compute(self.cwd);
        self.write_lines(
            format!(".kimi/sessions/{project_hash:x}/{session_id}/wire.jsonl"),
            &lines,
        )
    }

    fn write_gemini(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let create_message = |id: &str, message_type: &str, content: &str| json!({"id": id, "type": message_type, "timestamp": TIMESTAMP, "content": content});
        let mut call_message = create_message("2", "gemini", "");
        call_message["toolCalls"] = json!([{
            "id": "c",
            "name": "write_file",
            "args": create_write_arguments(),
            "result": [{"functionResponse": {"id": "c", "response": {"output": tool_output}}}],
        }]);
        let mut reply_message = create_message(session_id, "gemini", reply);
        reply_message["tokens"] = json!({"input": 13, "cached": 3, "output": 4, "thoughts": 1});
        let lines = [
            json!({"sessionId": session_id, "lastUpdated": TIMESTAMP}),
            create_message("1", "user", prompt),
            create_message("2", "gemini", ""),
            call_message,
            reply_message,
        ];
        self.write_lines(
            ".gemini/projects.json",
            &[json!({"projects": {self.cwd: "p"}})],
        );
        self.write_lines(
            format!(".gemini/tmp/p/chats/session-{session_id}.jsonl"),
            &lines,
        )
    }

    fn write_pi(&self) -> PathBuf {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let call = json!({
            "type": "toolCall",
            "id": "c",
            "name": "write",
            "arguments": create_write_arguments(),
        });
        let usage = json!({"input": 10, "output": 5, "cacheRead": 3, "cost": {"total": 0.25}});
        let messages = [
            json!({"role": "user", "content": prompt}),
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "toolResult", "toolCallId": "c", "content": [{"text": tool_output}]}),
            json!({"role": "assistant", "content": [{"text": reply}], "usage": usage}),
        ];
        let mut lines = vec![json!({"type": "session", "id": session_id, "cwd": self.cwd})];
        for (index, message) in messages.into_iter().enumerate() {
            lines.push(json!({
                "type": "message",
                "id": format!("{session_id}{}", index + 1),
                "parentId": (index > 0).then(|| format!("{session_id}{index}")),
                "timestamp": TIMESTAMP,
                "message": message,
            }));
        }
        self.write_lines(
            format!(".pi/agent/sessions/p/2020_{session_id}.jsonl"),
            &lines,
        )
    }
}
