//! A rewind reverts the agent's changes, and not those of the user or of another session.

use std::collections::BTreeMap;

use crate::support::*;

/// Files that have one line for each author.
const SHARED_FILES: [&str; 2] = ["shared", "src/shared"];

#[derive(Clone, Copy, PartialEq)]
enum Author {
    Agent,
    User,
    OtherSession,
}

impl Author {
    const ALL: [Self; 3] = [Self::Agent, Self::User, Self::OtherSession];

    /// The name of the author's own file, and the text of the author's line in each shared file.
    fn get_name(self) -> &'static str {
        match self {
            Self::Agent => "Agent",
            Self::User => "User",
            Self::OtherSession => "OtherSession",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum TurnOutcome {
    KilledInToolCall,
    KilledInRequest,
    Completed,
}

/// One change to the project, in two equivalent forms.
struct Edit {
    shell_command: String,
    tool_call: Step,
}

/// A project that the agent, the user and another session edit at random.
struct Scenario {
    env: TestEnvironment,
    agent_server: Server,
    other_session_server: Server,
    random: fastrand::Rng,
    /// The content of each file if the agent had made no edit.
    expected_files: BTreeMap<String, String>,
    edit_count: usize,
    was_killed_in_tool_call: bool,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let mut expected_files = BTreeMap::new();
        for path in SHARED_FILES {
            let content = "Agent\n1\n2\nUser\n3\n4\nOtherSession\n";
            expected_files.insert(path.to_owned(), content.to_owned());
        }
        for author in Author::ALL {
            expected_files.insert(author.get_name().to_owned(), "initial\n".to_owned());
        }
        if seed % 2 == 1 {
            // With this many files, undo watches the work tree instead of rescanning it.
            expected_files.extend((0..1100).map(|index| (format!("many/{index}"), String::new())));
        }
        let (env, agent_server) = TestEnvironment::with_model([]);
        for (path, content) in &expected_files {
            env.write_file(path, content);
        }
        env.commit_all();
        env.run_harness(&["ask", "-n", "agent", "start"])
            .assert_success();
        Self {
            env,
            agent_server,
            other_session_server: Server::start_server([]).unwrap(),
            random: fastrand::Rng::with_seed(seed),
            expected_files,
            edit_count: 0,
            was_killed_in_tool_call: false,
        }
    }

    /// Generates a file creation, a file deletion or an edit of a shared file. Applies it to
    /// `expected_files` unless `author` is the agent.
    fn generate_edit(&mut self, author: Author) -> Edit {
        self.edit_count += 1;
        let name = author.get_name();
        let marker = format!("{name}{}", self.edit_count);
        let mut files = self.expected_files.clone();
        let mut file_tool_call = None;
        let shell_command = match self.random.usize(..4) {
            0 => {
                let directory = ["src", "new"][self.random.usize(..2)];
                let path = format!("{directory}/{marker}");
                let content = format!("{marker}\n");
                if self.random.bool() {
                    file_tool_call = Some(Step::call_write(&path, &content));
                }
                files.insert(path.clone(), content);
                format!("mkdir -p $(dirname {path}); echo {marker} > {path}")
            }
            1 => {
                files.remove(name);
                format!("rm -f {name}")
            }
            _ => {
                let path = SHARED_FILES[self.random.usize(..2)];
                let content = files.get_mut(path).unwrap();
                *content = content.replacen(name, &format!("{marker} "), 1);
                format!("sed -i 's/{name}/{marker} /' {path}")
            }
        };
        if author != Author::Agent {
            self.expected_files = files;
        }
        Edit {
            tool_call: file_tool_call.unwrap_or_else(|| Step::call_bash(&shell_command)),
            shell_command,
        }
    }

    /// Makes up to two edits, each as the user or as another session.
    fn apply_external_edits(&mut self) {
        for _ in 0..self.random.usize(..3) {
            if self.random.bool() {
                let edit = self.generate_edit(Author::User);
                self.env.run_shell(&edit.shell_command).assert_success();
            } else {
                let edit = self.generate_edit(Author::OtherSession);
                self.other_session_server.extend_script([edit.tool_call]);
                let url = self.other_session_server.get_url();
                self.env
                    .run_harness(&["ask", "--mode", "full", "--base-url", &url, "other"])
                    .assert_success();
            }
        }
    }

    /// Runs a turn of three edits with a random outcome. External edits happen while the turn waits
    /// for each reply, and after it ends.
    fn run_agent_turn(&mut self) {
        let mut steps: Vec<_> = (0..3)
            .map(|_| self.generate_edit(Author::Agent).tool_call)
            .collect();
        let outcome = match self.random.usize(..3) {
            0 => TurnOutcome::KilledInToolCall,
            1 => TurnOutcome::KilledInRequest,
            _ => TurnOutcome::Completed,
        };
        let last_file_name = format!("Agent-last{}", self.edit_count);
        if outcome == TurnOutcome::KilledInToolCall {
            steps.push(Step::call_bash(&format!(
                "touch {last_file_name}; sleep 60"
            )));
        } else {
            steps.push(Step::from_text("done"));
        }
        let gates: Vec<_> = steps.iter().map(|_| Gate::default()).collect();
        self.agent_server.take_requests();
        for (step, gate) in steps.into_iter().zip(&gates) {
            self.agent_server
                .extend_script([step.block_until_gate_opens(gate)]);
        }

        let mut child = self
            .env
            .spawn_harness(&["ask", "-r", "agent", "--mode", "full", "work"]);
        for (index, gate) in gates.iter().enumerate() {
            wait_until("the next request arrives", || {
                self.agent_server.get_requests().len() > index
            });
            self.apply_external_edits();
            if outcome == TurnOutcome::KilledInRequest && index == gates.len() - 1 {
                kill_process(&mut child);
            }
            gate.open_gate();
        }
        if outcome == TurnOutcome::KilledInToolCall {
            self.env.wait_until_change_is_recorded(&last_file_name);
            kill_process(&mut child);
            self.was_killed_in_tool_call = true;
        }
        child.wait().unwrap();
        self.apply_external_edits();
    }

    fn read_files(&self) -> BTreeMap<String, String> {
        let paths = self.env.run_shell("find * -type f").assert_success().stdout;
        paths
            .lines()
            .map(|path| (path.to_owned(), self.env.read_file(path)))
            .collect()
    }
}

#[test]
fn rewind_reverts_exactly_the_agent_changes() {
    let seed_count = if is_soak_enabled() { 100 } else { 6 };
    for seed in 0..seed_count {
        println!("seed: {seed}");
        let mut scenario = Scenario::new(seed);
        scenario.run_agent_turn();
        scenario.run_agent_turn();

        let env = &scenario.env;
        let diff = env.run_harness(&["diff", "agent"]).assert_success().stdout;
        for changed_line in diff.lines().filter(|line| line.starts_with(['+', '-'])) {
            assert_not_contains!(
                changed_line,
                Author::User.get_name(),
                Author::OtherSession.get_name()
            );
        }
        let rewind = env.run_harness(&["rewind", "agent", "--to-start", "--files", "--yes"]);
        assert_eq!(scenario.read_files(), scenario.expected_files, "{rewind}");
        if !scenario.was_killed_in_tool_call {
            rewind.assert_success();
        }
    }
}

#[test]
fn rewind_keeps_changes_made_after_kill_and_reports_unfinished_call() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash("touch created; sleep 60")]);
    let mut child = env.spawn_harness(&["ask", "--mode", "full", "go"]);
    env.wait_until_change_is_recorded("created");
    kill_process(&mut child);
    env.write_file("later", "the user's");
    let rewind = env.rewind_files().assert_exit(1, "");
    assert_contains!(rewind.stdout, "remove created", "did not finish");
    assert_eq!(env.run_shell("ls").stdout, "later\n");
}

#[test]
fn conflicting_edit_prevents_every_file_change() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "one\n");
    env.run_turn(
        &server,
        [
            Step::call_edit("a", "one", "two"),
            Step::call_write("b", "new"),
        ],
    );
    env.write_file("a", "two and three\n");
    let edited_tree = env.describe_tree();
    assert_contains!(env.rewind_files().assert_exit(1, "").stdout, "conflict a");
    assert_eq!(env.describe_tree(), edited_tree);
}

#[test]
fn rewind_does_not_follow_symlink_that_replaced_directory() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("d/a", "one");
    env.run_turn(&server, [Step::call_bash("rm d/a")]);
    env.run_shell("rmdir d; ln -s ~ d").assert_success();
    assert_contains!(env.rewind_files().assert_exit(1, "").stdout, "conflict d/a");
    assert!(!env.home.join("a").exists());
}

#[test]
fn session_order_and_rewind_do_not_depend_on_wall_clock() {
    if !is_faketime_available() {
        return;
    }
    let (mut env, server) = TestEnvironment::with_model([Step::call_bash("touch created")]);
    env.set_variable("NO_FAKE_STAT", "1")
        .set_variable("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    env.run_shell("faketime -f +1h harness ask -n ahead --mode full one")
        .assert_success();
    env.run_harness(&["ask", "-n", "newest", "two"])
        .assert_success();
    let list_labels = || get_column(&env.run_json(&["sessions"]), "label");
    assert_eq!(list_labels(), json!(["newest", "ahead"]));
    assert_eq!(
        env.run_json(&["session-show", "harness:latest"])["label"],
        "newest"
    );
    env.run_harness(&["ask", "-c", "three"]).assert_success();
    assert_last_request_contains!(server, "two");

    env.run_harness(&["rewind", "ahead", "--to-start", "--files", "--yes"])
        .assert_success();
    assert!(!env.has_path("created"));
    env.run_json(&["session-prune", "--keep", "1"]);
    assert_eq!(list_labels(), json!(["newest"]));
}
