//! Fuzz targets. Each passes arbitrary bytes to a parser, and panics if an invariant does not hold.

#![allow(clippy::unwrap_used, reason = "a target fails by panicking")]

mod application;
mod audit;
mod external;
mod input_directory;
mod parsers;
mod patch;
mod store;

use harness_interop::ExternalAgent;

use crate::external::fuzz_session_file;

/// One fuzz target.
pub struct FuzzTarget {
    /// The value of `HARNESS_FUZZ` that selects it, and the name of its directory in `seeds/`.
    pub name: &'static str,
    /// Processes one input.
    pub run_input: fn(&[u8]),
}

impl FuzzTarget {
    const fn new(name: &'static str, run_input: fn(&[u8])) -> Self {
        Self { name, run_input }
    }
}

/// All the targets.
pub const TARGETS: &[FuzzTarget] = &[
    FuzzTarget::new("log", store::fuzz_log),
    FuzzTarget::new("bundle", store::fuzz_bundle),
    FuzzTarget::new("transcript", store::fuzz_transcript),
    FuzzTarget::new("selector", store::fuzz_selector),
    FuzzTarget::new("stream", parsers::fuzz_stream),
    FuzzTarget::new("rules", parsers::fuzz_rules),
    FuzzTarget::new("mask", parsers::fuzz_mask),
    FuzzTarget::new("markdown", parsers::fuzz_markdown),
    FuzzTarget::new("patch", patch::fuzz_patch),
    FuzzTarget::new("settings", application::fuzz_settings),
    FuzzTarget::new("acp", application::fuzz_acp),
    FuzzTarget::new("claude-protocol", application::fuzz_claude_protocol),
    FuzzTarget::new("mcp-server", application::fuzz_mcp_server),
    FuzzTarget::new("atif", |input| {
        fuzz_session_file(ExternalAgent::Atif, "a.json", input)
    }),
    FuzzTarget::new("hansard", external::fuzz_hansard),
    FuzzTarget::new("opencode", external::fuzz_opencode),
    FuzzTarget::new("claude", |input| {
        fuzz_session_file(ExternalAgent::Claude, "a.jsonl", input)
    }),
    FuzzTarget::new("codex", |input| {
        fuzz_session_file(ExternalAgent::Codex, "a.jsonl", input)
    }),
    FuzzTarget::new("gemini", |input| {
        fuzz_session_file(ExternalAgent::Gemini, "a.jsonl", input)
    }),
    FuzzTarget::new("grok", |input| {
        fuzz_session_file(ExternalAgent::Grok, "chat_history.jsonl", input)
    }),
    FuzzTarget::new("kimi", |input| {
        fuzz_session_file(ExternalAgent::Kimi, "wire.jsonl", input)
    }),
    FuzzTarget::new("copilot", |input| {
        fuzz_session_file(ExternalAgent::Copilot, "events.jsonl", input)
    }),
    FuzzTarget::new("cursor", |input| {
        fuzz_session_file(ExternalAgent::Cursor, "a.jsonl", input)
    }),
    FuzzTarget::new("cline", |input| {
        fuzz_session_file(ExternalAgent::Cline, "a.messages.json", input)
    }),
    FuzzTarget::new("goose", |input| {
        fuzz_session_file(ExternalAgent::Goose, "a.jsonl", input)
    }),
    FuzzTarget::new("qwen", |input| {
        fuzz_session_file(ExternalAgent::Qwen, "a.jsonl", input)
    }),
    FuzzTarget::new("pi", |input| {
        fuzz_session_file(ExternalAgent::Pi, "a.jsonl", input)
    }),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::TARGETS;

    #[test]
    fn seed_inputs_pass_their_targets() {
        let seeds_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
        for target in TARGETS {
            for entry in seeds_directory.join(target.name).read_dir().unwrap() {
                (target.run_input)(&fs::read(entry.unwrap().path()).unwrap());
            }
        }
    }
}
