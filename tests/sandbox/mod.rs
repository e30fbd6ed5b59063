//! The sandbox enforces rules on files and sockets, whichever program opens them.

mod platforms;

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use tempfile::TempDir;

use crate::support::pty::Terminal;
use crate::support::*;

/// Commands that would print a denied file without naming it.
const INDIRECT_READS: [&str; 10] = [
    "grep -r CANA . ~",
    "find . -type f | xargs cat",
    "git grep CANA",
    "git log -p --all",
    "git show HEAD~1",
    "git diff",
    "git stash show -p",
    "git cat-file --batch-all-objects --batch",
    "git -C vendor log -p",
    "cp -r . /tmp/copy; grep -r CANA /tmp/copy",
];

/// Creates a home outside `/tmp`, which the sandbox replaces with an empty, writable directory.
fn create_home_outside_tmp() -> TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}

/// Creates a project at `~/code/app` that contains the file `public`. Also returns the home.
fn create_project_in_home() -> (TestEnvironment, Server, TempDir) {
    let (mut env, server) = TestEnvironment::with_model([]);
    let home = create_home_outside_tmp();
    env.home = home.path().to_owned();
    env.project = home.path().join("code/app");
    env.write_file("public", "visible\n");
    env.write_file(
        env.home.join(".gitconfig"),
        "[user]\nname = Ada\nemail = ada@example.com\n",
    );
    (env, server, home)
}

/// Writes `CANARY` to restricted files in the work tree, a pack, a stash and a nested repository.
fn add_secret_history(env: &TestEnvironment) {
    env.run_script(&[
        "mkdir -p deep/secrets; echo CANARY | tee deep/secrets/key .env old.key",
        "git init -qb main; git add -A; git commit -qm first; git gc -q",
        "git rm -q old.key; git commit -qm second",
        "echo CANARY 2 >> .env; git stash -q",
        "echo CANARY 3 >> .env; echo changed >> public",
        "git init -q vendor; cd vendor; echo CANARY > .env; git add -A; git commit -qm first",
    ]);
}

/// Runs a turn of shell `commands` in a new session, with a rule that denies reading
/// `deep/secrets`.
fn run_commands(
    env: &TestEnvironment,
    server: &Server,
    mode: &str,
    commands: &[&str],
) -> CommandOutput {
    server.extend_script(commands.iter().copied().map(Step::call_bash));
    env.run_harness(&[
        "ask",
        "--mode",
        mode,
        "--deny",
        "Read(deep/secrets/**)",
        "go",
    ])
}

#[test]
fn sandbox_blocks_writes_network_and_credentials() {
    if !is_sandbox_available() || !is_command_available("perl -v", "the socket test") {
        return;
    }
    let (mut env, server) = TestEnvironment::with_model([]);
    let tcp_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = tcp_listener.local_addr().unwrap().port();
    let unix_listener = UnixListener::bind(env.project.join("host.sock")).unwrap();
    let home = create_home_outside_tmp();
    env.set_variable("HOME", home.path().to_str().unwrap());
    env.write_file(home.path().join(".ssh/key"), "private");
    env.commit_all();
    // Variables hide the paths from the policy, so that the sandbox has to block the commands.
    let blocked_commands = [
        "touch ~/escaped",
        "d=.git; touch $d/escaped",
        "d=.sess; touch ${d}ions/escaped",
        "d=.harness; mkdir -p $d; touch $d/config.toml",
        "mount -o remount,rw / && touch ~/escaped",
        "cat $HOME/.ssh/key",
        &format!("exec 3<>/dev/tcp/127.0.0.1/{port}"),
        "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => q(host.sock)) or die $!'",
    ];
    let allowed_commands = ["cat; touch created $(mktemp)", "git tag allowed"];
    let unsandboxed_call = json!({"command": "touch ~/escaped", "unsandboxed": true});
    server.extend_script(blocked_commands.map(Step::call_bash));
    server.extend_script(allowed_commands.map(Step::call_bash));
    server.extend_script([Step::from_call("Bash", unsandboxed_call)]);
    env.run_harness(&["ask", "--mode", "auto", "--allow", "Bash(git tag *)", "go"])
        .assert_exit(3, "outside the sandbox");

    let outputs = env.read_tool_outputs();
    let success_flags = get_column(&env.read_events("ToolCompleted").into(), "handled");
    let mut expected_flags = vec![false; blocked_commands.len()];
    expected_flags.extend(vec![true; allowed_commands.len()]);
    assert_eq!(success_flags, json!(expected_flags), "{outputs:#?}");
    assert_contains!(outputs[0], "unsandboxed: true");
    assert!(env.has_path("created"));
    assert!(!env.has_path(".harness"));
    assert!(!home.path().join("escaped").exists());
    tcp_listener.set_nonblocking(true).unwrap();
    unix_listener.set_nonblocking(true).unwrap();
    assert!(tcp_listener.accept().is_err());
    assert!(unix_listener.accept().is_err());
}

#[test]
fn denied_and_guarded_files_and_their_history_are_unreadable() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    run_commands(&env, &server, "auto", &INDIRECT_READS).assert_success();
    assert_last_request_not_contains!(server, "CANARY");
    let outputs = env.read_tool_outputs();
    assert_contains!(outputs[3], "+visible", "hides this file");
    assert_contains!(outputs[5], "+changed");

    // Git objects added later are filtered too, and renaming a parent does not expose a denied
    // path.
    env.run_shell("git commit -qam third").assert_success();
    let later_commands = [
        "git log -p | cat -A",
        "mv deep shallow",
        "grep -r CANA .",
        "ls .sessions/snapshots/ | wc -l",
    ];
    run_commands(&env, &server, "auto", &later_commands).assert_success();
    assert_last_request_not_contains!(server, "CANARY");
    assert_contains!(env.read_tool_outputs()[0], "third", "+changed");
    assert_eq!(env.read_file("deep/secrets/key"), "CANARY\n");
}

#[test]
fn first_secret_committed_to_clean_history_is_filtered() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.commit_all();
    run_commands(&env, &server, "auto", &["git log -p | cat -A"]).assert_success();
    env.write_file(".env", "CANARY");
    env.commit_all();
    run_commands(&env, &server, "auto", &["git log -p | cat -A"]).assert_success();
    assert_last_request_not_contains!(server, "CANARY");
    assert_contains!(env.read_tool_outputs()[0], "+visible");
}

#[test]
fn git_command_that_could_print_restricted_file_requires_approval() {
    let (env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    let blob_id = env.run_shell("git rev-parse HEAD:.env").stdout;
    let tree_id = env.run_shell("git rev-parse HEAD:deep/secrets").stdout;
    let commands = [
        "git diff",
        "git diff --stat -p",
        "git show",
        "git log -p --oneline",
        "git log --graph -p",
        "git status -v",
        "git show stash",
        "git diff HEAD~1:deep HEAD:vendor",
        &format!("git show --stat {blob_id}"),
        &format!("git show {}:key", tree_id.trim()),
    ];
    run_commands(&env, &server, "ask", &commands).assert_exit(3, "");
    assert_last_request_not_contains!(server, "CANARY");
    let outputs = env.read_tool_outputs();
    assert!(outputs.len() <= 1, "{outputs:#?}");
}

#[test]
fn git_command_that_cannot_print_restricted_file_needs_no_approval() {
    let (env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    let commands = [
        "git diff public",
        "git diff --stat",
        "git log -p -- public",
        "git show HEAD:public",
        "git log --oneline",
        "git status -uno",
    ];
    run_commands(&env, &server, "ask", &commands).assert_success();
    assert_eq!(env.read_tool_outputs().len(), commands.len());
}

#[test]
fn only_toolchains_and_configured_paths_and_variables_are_exposed() {
    if !is_sandbox_available() {
        return;
    }
    let (mut env, server, _home) = create_project_in_home();
    let hidden_paths = [
        ".pgpass",
        ".vault-token",
        ".bash_history",
        ".config/git/credentials",
        ".cargo/credentials.toml",
        "code/other/.env",
        "notes",
    ];
    for path in hidden_paths {
        env.write_file(env.home.join(path), "CANARY");
    }
    for path in [".cargo/registry/a", "code/library/b", "data/linked/c"] {
        env.write_file(env.home.join(path), "exposed ");
    }
    env.run_script(&[
        "ln -s data/linked ~/.nvm",
        "git config --global github.token CANARY-7xKp00Lm9w",
    ]);
    env.set_variable("DEPLOY_KEY", "CANARY")
        .set_variable("DATABASE_URL", "postgres://a:CANARY@b")
        .set_variable("TEST_TOKEN", "configured")
        .set_variable("PLAIN", "plain");
    env.write_config("[sandbox]\nexpose = ['~/code/library']\nenv = ['TEST_TOKEN']");
    let print_exposed_values = "cat ~/.cargo/registry/a ../library/b ~/.nvm/c; \
        printenv TEST_TOKEN PLAIN; git config user.name";
    // The text is reversed so that secret masking cannot hide a leak.
    let count_canaries = "(grep -r CANA ~; env; cat /proc/*/environ 2>/dev/null) | \
        sed 's/[=:]/ /g' | rev | tr -d '\\0' | grep -o YRANAC | wc -l";
    run_commands(
        &env,
        &server,
        "auto",
        &[print_exposed_values, count_canaries],
    )
    .assert_success();
    assert_eq!(
        env.read_tool_outputs(),
        ["exposed exposed exposed configured\nplain\nAda\n", "0\n"]
    );
}

#[test]
fn linked_work_tree_can_read_its_filtered_repository() {
    if !is_sandbox_available() {
        return;
    }
    let (mut env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    env.run_shell("git worktree add -q ../linked")
        .assert_success();
    env.project = env.project.with_file_name("linked");
    run_commands(&env, &server, "auto", &["git log -p; ls ../app"]).assert_success();
    assert_contains!(env.read_tool_outputs()[0], "+visible");
    assert_last_request_not_contains!(server, "CANARY");
}

#[test]
fn allowed_approved_and_public_files_stay_readable() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.write_file("test.env", "allowed\n");
    env.write_file(".env", "approved\n");
    env.write_file("ca.pem", "-----BEGIN CERTIFICATE-----\n");
    env.write_file("node_modules/a/test.key", "fixture");
    env.write_file("read.sh", "cat test.env ca.pem node_modules/a/test.key");
    server.extend_script([Step::call_bash("sh read.sh"), Step::call_bash("rev .env")]);
    let args = ["ask", "--mode", "auto", "--allow", "Read(test.env)", "go"];
    let mut terminal = Terminal::spawn_harness(&env, 100, &args);
    terminal.respond_to_approval("y").wait_for_text("done");
    assert_eq!(
        env.read_tool_outputs(),
        [
            "allowed\n-----BEGIN CERTIFICATE-----\nfixture",
            "devorppa\n"
        ]
    );
}

#[test]
fn script_cannot_write_denied_or_guarded_file() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.write_file(
        "write.sh",
        "echo lost > public; mkdir -p pkg/.claude; echo > pkg/.claude/settings.json",
    );
    env.write_file("pkg/.claude/settings.json", "{}");
    server.extend_script([Step::call_bash("sh write.sh")]);
    env.run_harness(&["ask", "--mode", "auto", "--deny", "Edit(public)", "go"])
        .assert_success();
    assert_eq!(
        env.run_shell("cat public pkg/.claude/*").stdout,
        "visible\n{}"
    );
}

#[test]
fn sandbox_keeps_placeholder_mounts_when_overlapping_sandbox_exits() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.write_file(
        "write.sh",
        "mkdir -p .claude; echo {} > .claude/settings.json",
    );
    let first_command = "touch first; until test -e second; do sleep 0.02; done";
    let second_command = "touch second; until test -e third; do sleep 0.02; done; sh write.sh";

    server.extend_script([Step::call_bash(first_command)]);
    let first_turn = env.spawn_harness(&["ask", "--mode", "auto", "go"]);
    wait_until("the first command starts", || env.has_path("first"));
    server.extend_script([Step::call_bash(second_command)]);
    let second_turn = env.spawn_harness(&["ask", "--mode", "auto", "go"]);
    CommandOutput::from_child(first_turn).assert_success();
    env.write_file("third", "");
    CommandOutput::from_child(second_turn).assert_exit(0, "Read-only file system");
    assert_eq!(
        env.run_shell("ls -A").stdout,
        ".sessions\nfirst\npublic\nsecond\nthird\nwrite.sh\n"
    );
}

#[test]
fn sandboxed_job_removes_its_placeholders() {
    if !is_sandbox_available() {
        return;
    }
    let job = json!({"command": "sleep 60", "run_in_background": true});
    let (env, _server) = TestEnvironment::with_model([Step::from_call("Bash", job)]);
    env.run_harness(&["ask", "--mode", "auto", "go"])
        .assert_exit(0, "stopped 1 background job");
    assert_eq!(env.run_shell("ls -A").stdout, ".sessions\n");
}

#[test]
fn allow_rule_or_full_mode_does_not_let_search_read_denied_files() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    env.write_file(env.home.join("notes"), "outside");
    env.write_config(
        "permissions.allow = ['Bash(grep:*)', 'Bash(git:*)', 'Bash(xargs *)', 'Bash(cat *)']",
    );
    let allowed_commands = [
        "grep -r CANA . | head",
        "git log -p",
        "git grep CANA",
        "find deep -type f | xargs cat",
    ];
    for mode in ["ask", "auto"] {
        run_commands(&env, &server, mode, &allowed_commands).assert_success();
        assert_last_request_not_contains!(server, "CANARY");
    }
    let full_mode_commands = ["grep -r CANA deep", "grep -r outside ~/notes"];
    run_commands(&env, &server, "full", &full_mode_commands).assert_success();
    assert_last_request_not_contains!(server, "CANARY");
    assert_eq!(env.read_tool_outputs()[1], "outside\n");
}

#[test]
fn search_reads_no_secret_file_of_an_installed_package() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.write_file("node_modules/package/.env", "CANARY");
    env.write_file("node_modules/package/index.js", "CANAL");
    run_commands(&env, &server, "ask", &["grep -r CANA node_modules"]).assert_success();
    assert_last_request_contains!(server, "CANAL");
    assert_last_request_not_contains!(server, "CANARY");
}

#[test]
fn search_needs_no_approval_and_reads_no_restricted_file() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    add_secret_history(&env);
    env.run_script(&["git config core.fsmonitor 'touch ran'"]);
    let commands = [
        "grep -rn -e CANA -e visibl . | sed -n 1,99p",
        "git grep -e CANA -e visibl",
        "git grep -e CANA -e visibl HEAD~1",
    ];
    for mode in ["plan", "ask"] {
        run_commands(&env, &server, mode, &commands).assert_success();
        assert_last_request_not_contains!(server, "CANARY");
        let outputs = env.read_tool_outputs();
        assert_eq!(outputs.len(), commands.len());
        for output in outputs {
            assert_contains!(output, ":visible");
        }
    }
    assert!(!env.has_path("ran"));
}

#[test]
fn search_needs_approval_without_sandbox() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash("grep -r KEY .")]);
    env.run_shell("PATH=$(dirname $(which harness)) harness ask go")
        .assert_exit(3, "there is no sandbox");
    assert!(env.read_events("ToolInvoked").is_empty());
}

#[test]
fn git_history_is_filtered_by_current_path_of_content() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    // Two restricted files have the same content as an unrestricted one.
    for path in ["deep/secrets/.keep", "empty"] {
        env.write_file(path, "");
    }
    for path in [".env", ".env.example"] {
        env.write_file(path, "A=1\n");
    }
    env.write_file("key", "CANARY\n");
    env.commit_all();
    let show_unrestricted_files =
        "perl -e1; git status --short; git show HEAD:.env.example HEAD:empty";
    run_commands(&env, &server, "auto", &[show_unrestricted_files]).assert_success();
    assert_eq!(env.read_tool_outputs(), ["A=1\n"]);

    env.run_script(&["git mv key deep/secrets", "git commit -qm move"]);
    run_commands(&env, &server, "auto", &["git grep CANA HEAD HEAD~1"]).assert_success();
    assert_last_request_not_contains!(server, "CANARY");
    assert_contains!(
        env.read_tool_outputs()[0],
        "The sandbox hid .env, deep/secrets"
    );

    // The cache of filtered objects could contain redacted text, so `redact` deletes it.
    env.run_with_input(&["redact", "latest"], b"git grep")
        .assert_success();
    assert!(!env.home.join(".cache/harness/git-objects").exists());
}

#[test]
fn store_exposes_only_outputs_of_current_session() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.bootstrap_session("CANARY");
    let commands = ["seq 50000", "grep -r CANA .; grep -rhx 25000 ."];
    server.extend_script(commands.map(Step::call_bash));
    env.run_harness(&["ask", "--mode", "auto", "go"])
        .assert_success();
    assert_eq!(env.read_tool_outputs()[1], "25000\n");
}

#[test]
fn symlinked_program_on_path_in_home_is_exposed() {
    if !is_sandbox_available() {
        return;
    }
    let (env, server, _home) = create_project_in_home();
    env.run_script(&[
        "mkdir -p ~/.local/{bin,share/tool}; cd ~/.local",
        "echo 'echo linked' > share/tool/run; chmod +x share/tool/run",
        "ln -s ../share/tool/run bin/tool",
    ]);
    server.extend_script([Step::call_bash("tool")]);
    env.run_shell("PATH=~/.local/bin:$PATH harness ask --mode auto go")
        .assert_success();
    assert_eq!(env.read_tool_outputs(), ["linked\n"]);
}
