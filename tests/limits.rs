//! Input that is too large or too deeply nested is rejected in bounded memory.

use std::fmt::Write;

use crate::support::foreign::{ConversationFixture, Format};
use crate::support::*;

/// A file that `harness` reads.
struct InputFile {
    path: &'static str,
    /// The arguments of a command that reads the file.
    arguments: &'static str,
    /// The command's exit code if it rejects the file.
    expected_exit_code: i32,
}

impl InputFile {
    /// A file whose rejection fails the command.
    const fn new_required(path: &'static str, arguments: &'static str) -> Self {
        Self {
            path,
            arguments,
            expected_exit_code: 1,
        }
    }

    /// A file whose rejection is only a warning.
    const fn new_optional(path: &'static str, arguments: &'static str) -> Self {
        Self {
            path,
            arguments,
            expected_exit_code: 0,
        }
    }
}

const INPUT_FILES: [InputFile; 11] = [
    InputFile::new_required("bundle.json", "session-import bundle.json"),
    InputFile::new_required("prices.json", "usage --prices prices.json"),
    InputFile::new_required(".mcp.json", "summary"),
    InputFile::new_required(".harness/config.toml", "summary"),
    InputFile::new_optional(".claude/skills/a/SKILL.md", "summary"),
    InputFile::new_required(".sessions/a.json", "session-show a"),
    InputFile::new_required(".sessions/a.transcript.json", "transcript-tail a"),
    InputFile::new_required(".sessions/a.transcript.json", "session-find x"),
    InputFile::new_required(".sessions/a.events.jsonl", "replay a"),
    InputFile::new_required("other/projects/p/a.jsonl", "replay claude:a --home other"),
    InputFile::new_required("audit/a.jsonl", "replay audit"),
];

/// Runs `harness` with about 2 GB of address space. `arguments` may contain shell syntax.
fn run_with_memory_limit(env: &TestEnvironment, arguments: &str) -> CommandOutput {
    env.run_shell(&format!("ulimit -v 2000000; harness {arguments}"))
}

#[test]
fn oversized_file_is_rejected() {
    for file in INPUT_FILES {
        let env = TestEnvironment::new();
        env.write_session_files("a", 1, &[(0, "x")]);
        env.write_file(file.path, "{");
        // The file is sparse, so it uses no disk space.
        env.run_shell(&format!("truncate -s 100G {}", file.path))
            .assert_success();
        run_with_memory_limit(&env, file.arguments)
            .assert_exit(file.expected_exit_code, "must be at most");
    }
}

#[test]
fn oversized_stdin_is_rejected() {
    let (env, _server) = TestEnvironment::with_model([]);
    run_with_memory_limit(&env, "ask - < /dev/zero").assert_exit(1, "at most 32 MiB");
}

#[test]
fn deeply_nested_file_is_rejected_by_name() {
    const DEPTH: usize = 200_000;
    let brackets = "[".repeat(DEPTH);
    for file in INPUT_FILES {
        let env = TestEnvironment::new();
        env.write_session_files("a", 1, &[(0, "x")]);
        let content = match file.path.rsplit('.').next() {
            Some("toml") => format!("model = {brackets}"),
            Some("md") => format!("---\n{}a\n---\n", "- ".repeat(DEPTH)),
            _ => format!("{{\"message\": {{\"content\": {brackets}\n{{\"x\": {brackets}\n"),
        };
        env.write_file(file.path, content);
        // Unparsable lines at the end of a log are a torn tail, which only `verify` fails on.
        let output = run_with_memory_limit(&env, &file.arguments.replace("replay", "verify"))
            .assert_exit(file.expected_exit_code, "");
        let file_name = file.path.rsplit('/').next().unwrap();
        assert_contains!(output.to_string(), file_name);
    }
}

#[test]
fn deeply_nested_shell_command_is_denied() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash(&"$(".repeat(50_000))]);
    run_with_memory_limit(&env, "ask go").assert_exit(3, "Bash denied");
}

#[test]
fn front_matter_aliases_are_rejected() {
    // Each level doubles the size of the expanded document.
    let mut front_matter = String::from("k: &a0 x\n");
    for level in 1..=40 {
        let previous = level - 1;
        writeln!(
            front_matter,
            "k{level}: &a{level} [*a{previous}, *a{previous}]"
        )
        .unwrap();
    }
    let env = TestEnvironment::new();
    env.write_file(".claude/commands/a.md", format!("---\n{front_matter}---\n"));
    run_with_memory_limit(&env, "summary").assert_exit(0, "YAML alias");
}

#[test]
fn tool_arguments_near_json_nesting_limit_leave_log_readable() {
    for depth in [122, 126, 127, 200] {
        let nested_arrays = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let arguments = format!(r#"{{"pattern": "*", "extra": {nested_arrays}}}"#);
        let (mut env, _server) =
            TestEnvironment::with_model([Step::from_call("Glob", arguments.into())]);
        env.set_variable("HARNESS_API", "chat");
        println!("depth: {depth}");
        env.run_script(&[
            "harness ask one",
            "harness ask -c two",
            "harness verify latest",
            "harness replay latest",
            "harness replay latest --json",
            "harness inspect latest",
            "harness session-export latest | harness --store ~/copy session-import -",
            "echo extra | harness redact latest",
            "harness verify latest",
        ]);
    }
}

/// Prepends a sparse line of 257 MiB to the file that matches `log_glob`.
fn prepend_oversized_line(env: &TestEnvironment, log_glob: &str) {
    env.run_script(&[
        &format!("log=$(ls {log_glob})"),
        "mv $log ~/original",
        "truncate -s 257M $log",
        "echo | cat - ~/original >> $log",
    ]);
}

#[test]
fn search_skips_oversized_line_in_external_log() {
    let env = TestEnvironment::new();
    ConversationFixture::default().write_conversation(&env, Format::Claude);
    prepend_oversized_line(&env, "~/.claude/projects/p/*.jsonl");
    let matches = env
        .run_harness(&["search", "notes", "--json"])
        .assert_exit(0, "at most 256 MiB")
        .parse_json();
    assert_eq!(get_column(&matches, "agent"), json!(["claude"]));
}

#[test]
fn repair_recovers_log_with_oversized_line() {
    let env = TestEnvironment::new();
    env.write_config("backup = false");
    env.bootstrap_session("one");
    prepend_oversized_line(&env, ".sessions/*.jsonl");
    let repair_report = env.run_json(&["repair", "latest", "--json"]);
    assert_eq!(repair_report["repaired"], true);
    let resumed = env.run_json(&["resume", "latest", "two"]);
    assert_eq!(resumed["session"]["messages"], json!(["one", "two"]));
}
