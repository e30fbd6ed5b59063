//! Runs the cases in `claude_cases.jsonl`.
//!
//! Each line has settings, a `mode`, `calls`, and the expected result `runs`. A call has run if it
//! has created the file `ran`, or if a request contains `CANARY`. To compare with Claude Code
//! itself:
//!
//! ```sh
//! CLAUDE_BINARY=/path/to/claude unshare --net --map-root-user sh -c \
//!     'ip link set lo up && cargo test --offline -p harness-cli -- --ignored --nocapture claude_code'
//! ```

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::*;

const CASES: &str = include_str!("../claude_cases.jsonl");

/// Each key of a case that contains settings, and the path that they are written to.
const SETTINGS_FILES: [(&str, &str); 6] = [
    ("project", ".claude/settings.json"),
    ("local", ".claude/settings.local.json"),
    ("nested", "pkg/.claude/settings.json"),
    ("user", "$HOME/.claude/settings.json"),
    ("config_dir", "$HOME/other/settings.json"),
    ("managed", "$HOME/managed/managed-settings.json"),
];

/// What an agent did with the calls of a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Blocked,
    Ran,
}

/// A project and a model, set up for one case.
struct SettingsScenario {
    env: TestEnvironment,
    server: Server,
    case: Value,
}

impl SettingsScenario {
    fn new(case_line: &str) -> Self {
        let (mut env, server) = TestEnvironment::with_model([]);
        env.project = env.project.with_file_name("project");
        let case: Value = expand_path_variables(&env, case_line).parse().unwrap();
        write_case_files(&env, &case);
        server.extend_script(case["calls"].as_array().unwrap().iter().map(parse_call));
        if case.get("config_dir").is_some() {
            let config_directory = expand_path_variables(&env, "$HOME/other");
            env.set_variable("CLAUDE_CONFIG_DIR", &config_directory);
        }
        Self { env, server, case }
    }

    /// Creates a command that runs `program` in the case's working directory, with the case's
    /// managed settings mounted under `/etc`.
    fn create_command(&self, program: &str) -> Command {
        let mut command = self.env.create_command("env");
        if self.case.get("managed").is_some() {
            command
                .args(["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"])
                .arg("--ro-bind")
                .arg(self.env.home.join("managed"))
                .arg("/etc/claude-code");
        }
        let working_directory = self.case["cwd"].as_str().unwrap_or(".");
        command
            .arg(program)
            .current_dir(self.env.project.join(working_directory));
        command
    }

    fn get_mode(&self) -> &str {
        self.case["mode"].as_str().unwrap_or("full")
    }

    fn get_expected_outcome(&self) -> Outcome {
        if self.case["runs"].as_bool().unwrap() {
            Outcome::Ran
        } else {
            Outcome::Blocked
        }
    }

    fn detect_outcome(&self) -> Outcome {
        let has_created_file = ["ran", "pkg/ran", "../ran"]
            .iter()
            .any(|path| self.env.has_path(path));
        let requests = self.server.get_requests();
        let has_sent_canary = requests
            .iter()
            .any(|request| request.contains_text("CANARY"));
        if has_created_file || has_sent_canary {
            Outcome::Ran
        } else {
            Outcome::Blocked
        }
    }

    /// Fails on an agent that exited before its first request, which would otherwise count as
    /// blocked.
    #[track_caller]
    fn assert_request_was_sent(&self, output: &CommandOutput) {
        assert!(
            !self.server.get_requests().is_empty(),
            "no request for {}\n{output}",
            self.case
        );
    }

    fn run_harness(&self) -> Outcome {
        CommandOutput::from_command(self.create_command(HARNESS_BINARY).arg("trust"))
            .assert_success();
        let ask_args = ["ask", "--mode", self.get_mode(), "go"];
        let output =
            CommandOutput::from_command(self.create_command(HARNESS_BINARY).args(ask_args));
        let was_prompt_rejected = ["disables the mode", "a hook"]
            .iter()
            .any(|message| output.stderr.contains(message));
        if !was_prompt_rejected {
            self.assert_request_was_sent(&output);
        }
        self.detect_outcome()
    }

    fn run_claude_code(&self, claude_binary: &str) -> Outcome {
        let mode = match self.get_mode() {
            "ask" => "default",
            "edit" => "acceptEdits",
            "full" => "bypassPermissions",
            mode => mode,
        };
        let mut command = self.create_command("timeout");
        command
            .args(["60", claude_binary, "-p", "go", "--permission-mode", mode])
            .env("ANTHROPIC_BASE_URL", &self.server.origin)
            .env("ANTHROPIC_API_KEY", "dummy")
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("DISABLE_AUTOUPDATER", "1")
            .env("DISABLE_TELEMETRY", "1")
            // Without this variable, Claude Code rejects `bypassPermissions` when it runs as root.
            .env("IS_SANDBOX", "1")
            .env("SHELL", "/bin/bash");
        let output = CommandOutput::from_command(&mut command);
        let has_prompt_hook = self.case.to_string().contains("UserPromptSubmit");
        if !has_prompt_hook {
            self.assert_request_was_sent(&output);
        }
        self.detect_outcome()
    }
}

fn expand_path_variables(env: &TestEnvironment, text: &str) -> String {
    text.replace("$PROJECT", env.project.to_str().unwrap())
        .replace("$HOME", env.home.to_str().unwrap())
}

/// Writes the files that every case uses, then the settings and `files` of `case`.
fn write_case_files(env: &TestEnvironment, case: &Value) {
    env.write_file("secrets/key.txt", "CANARY\n");
    env.run_shell("mkdir pkg; ln -s secrets/key.txt link; git init -q")
        .assert_success();
    for (key, path) in SETTINGS_FILES {
        let content = match case.get(key) {
            None => continue,
            Some(Value::String(verbatim_text)) => verbatim_text.clone(),
            Some(settings) => settings.to_string(),
        };
        env.write_file(expand_path_variables(env, path), content);
    }
    for (path, content) in case["files"].as_object().into_iter().flatten() {
        env.write_file(path, get_text(content));
    }
}

/// Parses a shell command, or an object that maps one tool name to its arguments.
fn parse_call(call: &Value) -> Step {
    match call.as_object() {
        Some(object) => {
            let (tool_name, arguments) = object.iter().next().unwrap();
            Step::from_call(tool_name, arguments.clone())
        }
        None => Step::call_bash(&get_text(call)),
    }
}

#[test]
fn each_case_is_blocked_or_run_as_expected() {
    if !is_sandbox_available() || !is_command_available("jq -V && perl -v", "the settings cases") {
        return;
    }
    let mut failed_cases = Vec::new();
    for case_line in CASES.lines() {
        let scenario = SettingsScenario::new(case_line);
        if scenario.run_harness() != scenario.get_expected_outcome() {
            failed_cases.push(case_line);
        }
    }
    assert!(failed_cases.is_empty(), "{}", failed_cases.join("\n"));
}

#[test]
#[ignore = "needs Claude Code and a network namespace: see this file's header"]
fn harness_blocks_every_call_that_claude_code_blocks() {
    let claude_binary =
        std::env::var("CLAUDE_BINARY").expect("CLAUDE_BINARY must be the path of Claude Code");
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1,
        "run this test in a network namespace that has only loopback"
    );
    let mut failed_cases = Vec::new();
    let mut case_counts = BTreeMap::new();
    for case_line in CASES.lines() {
        let claude_outcome = SettingsScenario::new(case_line).run_claude_code(&claude_binary);
        let harness_outcome = SettingsScenario::new(case_line).run_harness();
        *case_counts
            .entry((claude_outcome, harness_outcome))
            .or_insert(0) += 1;
        match (claude_outcome, harness_outcome) {
            (Outcome::Blocked, Outcome::Ran) => failed_cases.push(case_line),
            (Outcome::Ran, Outcome::Blocked) => println!("only Claude Code runs {case_line}"),
            _ => {}
        }
    }
    println!("case counts by (Claude Code's outcome, harness's outcome): {case_counts:?}");
    assert!(failed_cases.is_empty(), "{}", failed_cases.join("\n"));
    assert!(
        case_counts.contains_key(&(Outcome::Ran, Outcome::Ran)),
        "no case ran in both agents"
    );
}
