//! A temporary home directory and project in which tests run the binary.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use harness_testkit::{Server, ServerRules, Step};
use serde_json::{Value, json};

use super::output::CommandOutput;
use super::process::wait_until;
use super::values::{get_column, get_text};

pub const HARNESS_BINARY: &str = env!("CARGO_BIN_EXE_harness");

/// A home directory and a project directory, both deleted on drop.
pub struct TestEnvironment {
    _temp_dir: tempfile::TempDir,
    pub home: PathBuf,
    pub project: PathBuf,
    /// Environment variables for every command. A later entry overrides an earlier one.
    pub variables: Vec<(String, String)>,
}

impl TestEnvironment {
    pub fn new() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path().canonicalize().unwrap();
        let home = root.join("home");
        // The space and the non-ASCII letter test quoting and encoding in every test.
        let project = root.join("my projét");
        std::fs::create_dir(&home).unwrap();
        std::fs::create_dir(&project).unwrap();
        Self {
            _temp_dir: temp_dir,
            home,
            project,
            variables: Vec::new(),
        }
    }

    /// Creates an environment whose model is a loopback server that replies with `script`.
    pub fn with_model(script: impl IntoIterator<Item = Step>) -> (Self, Server) {
        let mut env = Self::new();
        let server = Server::start_server(script).unwrap();
        env.set_variable("HARNESS_BASE_URL", &server.get_url())
            .set_variable("HARNESS_MODEL", "scripted");
        (env, server)
    }

    /// Like [`Self::with_model`], for a `model` of the form `provider/name`. The server takes the
    /// URL of that preset, and enforces its rules.
    pub fn with_provider_model(
        model: &str,
        script: impl IntoIterator<Item = Step>,
    ) -> (Self, Server) {
        let (provider, _) = model.split_once('/').unwrap();
        let mut env = Self::new();
        let server = Server::start_server(script).unwrap();
        server.enforce_rules(ServerRules::from_provider(provider));
        let prefix = provider.to_uppercase();
        env.set_variable(&format!("{prefix}_BASE_URL"), &server.get_url())
            .set_variable(&format!("{prefix}_API_KEY"), "scripted-key")
            .set_variable("HARNESS_MODEL", model);
        (env, server)
    }

    pub fn set_variable(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Creates a command that runs in the project with a cleared environment, `harness` on its
    /// `PATH`, no stdin, and piped stdout and stderr.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let binary_directory = Path::new(HARNESS_BINARY).parent().unwrap().display();
        // To search `PATH` itself, std forks this large process instead of using `posix_spawn`.
        let mut command;
        if Path::new(&program).is_absolute() {
            command = Command::new(program);
        } else {
            command = Command::new("/usr/bin/env");
            command.arg(program);
        }
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("USER", "ada")
            .envs(self.variables.clone());
        command
            .env(
                "PATH",
                format!("{binary_directory}:{}", std::env::var("PATH").unwrap()),
            )
            .current_dir(&self.project);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn_harness(&self, args: &[&str]) -> Child {
        self.create_command(HARNESS_BINARY)
            .args(args)
            .spawn()
            .unwrap()
    }

    pub fn run_harness(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from_child(self.spawn_harness(args))
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> CommandOutput {
        let mut child = self
            .create_command(HARNESS_BINARY)
            .args(args)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        CommandOutput::from_child(child)
    }

    /// Runs a command that must succeed, and parses its stdout as JSON.
    #[track_caller]
    pub fn run_json(&self, args: &[&str]) -> Value {
        self.run_harness(args).assert_success().parse_json()
    }

    pub fn run_shell(&self, script: &str) -> CommandOutput {
        CommandOutput::from_command(self.create_command("bash").args(["-c", script]))
    }

    /// Runs each of `lines` in one shell, stops at the first failure, and asserts that none failed.
    #[track_caller]
    pub fn run_script(&self, lines: &[&str]) -> CommandOutput {
        self.run_shell(&format!("set -e\n{}", lines.join("\n")))
            .assert_success()
    }

    /// Sends `signal`, a name such as `TERM`, to a process that the test started.
    #[track_caller]
    pub fn send_signal(&self, signal: &str, process_id: u32) {
        self.run_shell(&format!("kill -{signal} {process_id}"))
            .assert_success();
    }

    /// Commits every file in the project, and first creates the repository if there is none.
    pub fn commit_all(&self) {
        let script = "git init -qb main . 2>&1; git add -A && \
            git -c user.name=Ada -c user.email=ada@example.com commit -qm work --allow-empty";
        self.run_shell(script).assert_success();
    }

    /// Writes `path`, relative to the project, and creates its parent directories.
    pub fn write_file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read_file(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn has_path(&self, path: impl AsRef<Path>) -> bool {
        self.project.join(path).exists()
    }

    /// Replaces the user's configuration file.
    pub fn write_config(&self, toml: &str) {
        self.write_file(self.home.join(".config/harness/config.toml"), toml);
    }

    /// Creates a session without a model, and returns its id.
    pub fn bootstrap_session(&self, prompt: &str) -> String {
        get_text(&self.run_json(&["bootstrap", prompt])["session"]["session_id"])
    }

    pub fn get_latest_session_id(&self) -> String {
        get_text(&self.run_json(&["session-show", "latest"])["session_id"])
    }

    /// Writes a session's two JSON files and no log. Each of `turns` is a turn index and a prompt.
    pub fn write_session_files(&self, id: &str, updated_at_ms: u64, turns: &[(u64, &str)]) {
        let format_document = |key: &str, items: Value| {
            let document = json!({
                "session_id": id,
                "created_at_ms": 1,
                "updated_at_ms": updated_at_ms,
                key: items,
            });
            document.to_string()
        };
        let prompts = turns.iter().map(|(_, prompt)| *prompt);
        let entries = turns
            .iter()
            .map(|(turn_index, prompt)| json!({"turn_index": turn_index, "prompt": prompt}));
        self.write_file(
            format!(".sessions/{id}.json"),
            format_document("messages", prompts.collect()),
        );
        self.write_file(
            format!(".sessions/{id}.transcript.json"),
            format_document("entries", entries.collect()),
        );
    }

    /// Copies the store `archive/reference_data/<name>` to the project's `.sessions`.
    pub fn copy_archived_store(&self, name: &str) {
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/../../archive/reference_data");
        self.run_shell(&format!("cp -R '{archive}/{name}' .sessions"))
            .assert_success();
    }

    /// Waits until the undo journal contains a change to `file_name` and ends with a
    /// `recorded_until` record, which shows that the running tool call has been idle since.
    pub fn wait_until_change_is_recorded(&self, file_name: &str) {
        let script = format!(
            "journal=$(grep -lF '\"{file_name}\"' .sessions/snapshots/*.jsonl) && \
             tail -n 1 \"$journal\" | grep -q recorded_until"
        );
        wait_until("the change is recorded", || {
            self.run_shell(&script).is_success()
        });
    }

    /// Runs a turn in `full` mode, in the latest session if there is one. The model makes `calls`.
    #[track_caller]
    pub fn run_turn(
        &self,
        server: &Server,
        calls: impl IntoIterator<Item = Step>,
    ) -> CommandOutput {
        server.extend_script(calls);
        let mut args = vec!["ask", "--mode", "full", "work"];
        if self.run_json(&["sessions"]) != json!([]) {
            args.push("-c");
        }
        self.run_harness(&args).assert_success()
    }

    /// Rewinds the latest session and its files to the start.
    pub fn rewind_files(&self) -> CommandOutput {
        self.run_harness(&["rewind", "latest", "--to-start", "--files", "--yes"])
    }

    /// Returns a JSON array of the paths that `diff` reports for the session `selector`.
    #[track_caller]
    pub fn list_changed_paths(&self, selector: &str) -> Value {
        get_column(&self.run_json(&["diff", selector, "--json"]), "path")
    }

    /// Lists the name, type, mode and checksum of every path in the project, except stores and
    /// `.git`.
    pub fn describe_tree(&self) -> String {
        let script = r"find . \( -name .sessions -o -name .git \) -prune \
            -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort";
        self.run_shell(script).assert_success().stdout
    }

    /// Parses each line of the log of session `id`.
    pub fn read_log(&self, id: &str) -> Vec<Value> {
        self.read_file(format!(".sessions/{id}.events.jsonl"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Reads the latest session's events whose `type` is `event_type`.
    pub fn read_events(&self, event_type: &str) -> Vec<Value> {
        self.read_log(&self.get_latest_session_id())
            .into_iter()
            .filter(|event| event["type"] == event_type)
            .collect()
    }

    /// Reads the output of each tool call in the latest session.
    pub fn read_tool_outputs(&self) -> Vec<String> {
        self.read_events("ToolCompleted")
            .iter()
            .map(|event| get_text(&event["output"]))
            .collect()
    }

    /// Whether the process whose id is in `pid_file` has exited. A zombie has exited.
    pub fn has_process_exited(&self, pid_file: &str) -> bool {
        let script = format!(
            "cut -d' ' -f3 /proc/$(cat {pid_file})/stat || ps -o stat= -p $(cat {pid_file})"
        );
        let state = self.run_shell(&script).stdout;
        state.is_empty() || state.starts_with('Z')
    }
}
