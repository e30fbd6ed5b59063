//! The sandbox's self-test, and the parts that also apply to macOS.

use std::io::{BufRead, BufReader};

use super::create_project_in_home;
use crate::support::*;

#[cfg(target_os = "linux")]
#[test]
fn auto_mode_requires_approval_without_sandbox() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash("touch created")]);
    let run_without_bubblewrap = |arguments| {
        env.run_shell(&format!(
            "PATH=$(dirname $(which harness)) harness {arguments}"
        ))
    };
    run_without_bubblewrap("ask --mode auto go").assert_exit(3, "there is no sandbox");
    let setup = run_without_bubblewrap("bootstrap setup").assert_success();
    assert_contains!(setup.stdout, "install bubblewrap");
}

#[cfg(target_os = "linux")]
#[test]
fn auto_mode_requires_approval_if_sandbox_fails_its_own_test() {
    let skip_options = r#"while [ "$1" != bash ]; do shift; done"#;
    for (script, expected_reason) in [
        (r#"exec "$@""#, "a write outside the project"),
        (r#""$@"; rm "$5/outside""#, "a network connection"),
        (
            r#""$@" | grep -v connected; rm "$5/outside""#,
            "reading a hidden file",
        ),
    ] {
        let (env, _server) = TestEnvironment::with_model([Step::call_bash("touch created")]);
        env.write_file(
            "bin/bwrap",
            format!("#!/bin/sh\n{skip_options}\n{script}\n"),
        );
        let run_with_broken_sandbox = |arguments| {
            env.run_shell(&format!(
                "chmod +x bin/bwrap; PATH=$PWD/bin:$PATH harness {arguments}"
            ))
        };
        run_with_broken_sandbox("ask --mode auto go").assert_exit(3, "there is no sandbox");
        assert!(!env.project.join("created").exists());
        let setup = run_with_broken_sandbox("bootstrap setup").assert_success();
        assert_contains!(setup.stdout, &format!("did not prevent {expected_reason}"));
    }
}

/// Unlike the other tests of the sandbox, this one also runs under Seatbelt.
#[test]
fn sandbox_of_this_system_confines_a_command() {
    if cfg!(target_os = "linux") && !is_sandbox_available() {
        return;
    }
    let (env, server, home) = create_project_in_home();
    env.write_file("config/.env", "NAME=CANARY\n");
    env.write_file(home.path().join("notes"), "CANARY\n");
    env.commit_all();
    server.extend_script([Step::call_bash(
        "cat public; git log -p; mv config moved; grep -r CANA . ~; \
         touch ~/escaped created \"$TMPDIR/file\"; ls \"$TMPDIR\"",
    )]);
    env.run_harness(&["ask", "--mode", "auto", "go"])
        .assert_success();
    let output = env.read_tool_outputs().concat();
    for expected_text in ["visible", "+visible", "file"] {
        assert!(output.lines().any(|line| line == expected_text), "{output}");
    }
    assert!(!output.contains("CANARY"), "{output}");
    assert!(env.has_path("created") && !home.path().join("escaped").exists());
}

#[test]
fn session_leader_gives_program_a_controlling_terminal() {
    let terminal = harness_os::pseudo_terminal::PseudoTerminal::open_terminal().unwrap();
    let output = TestEnvironment::new()
        .create_command(HARNESS_BINARY)
        .args([
            "--internal-session-leader",
            "sh",
            "-c",
            "echo typed >/dev/tty",
        ])
        .stdin(terminal.device.try_clone().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let mut line = String::new();
    BufReader::new(terminal.output)
        .read_line(&mut line)
        .unwrap();
    assert_eq!(line.trim(), "typed");
}
