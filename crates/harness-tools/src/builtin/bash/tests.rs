use serde_json::json;

use super::*;
use crate::policy::decision::{Effect, PolicyDecision};
use crate::policy::mode::Mode;
use crate::shell::command::ShellEnvironment;
use crate::test_support::TestProject;

fn run_line(env: &mut TestProject, line: &str) -> String {
    env.run_tool(&BashTool, json!({"command": line}))
}

fn load_environment(env: &TestProject, script: &str) -> Result<(), String> {
    env.write_file("environment", script);
    let path = env.project.root.join("environment");
    env.shell
        .load_environment_file(&path, &env.project, &env.cancellation)
        .map_err(|error| error.to_string())
}

fn start_spare_shells(env: &TestProject) {
    let environment = ShellEnvironment {
        project: &env.project,
        policy: &env.policy,
        masker: &env.masker,
        shell: &env.shell,
        cancellation: &env.cancellation,
        hidden_variables: &env.hidden_variables,
        output_directory: None,
    };
    environment.start_spare_shells();
}

/// Returns a project that has run a command, and started a spare shell after it.
fn create_project_with_spare_shell() -> TestProject {
    let mut env = TestProject::new();
    assert!(!env.shell.needs_spare_shell());
    run_line(&mut env, "true");
    assert!(env.shell.needs_spare_shell());
    start_spare_shells(&env);
    assert!(!env.shell.needs_spare_shell());
    env
}

#[test]
fn spare_shell_is_not_used_after_variables_change() {
    let mut env = create_project_with_spare_shell();
    env.hidden_variables = vec!["HOME".into()];
    assert_eq!(run_line(&mut env, "echo ${HOME-unset}"), "unset\n");
    start_spare_shells(&env);
    load_environment(&env, "export NAME=value").unwrap();
    assert_eq!(run_line(&mut env, "echo $NAME"), "value\n");
}

#[test]
fn spare_shell_is_not_used_in_another_or_replaced_directory() {
    let mut env = create_project_with_spare_shell();
    std::fs::rename(&env.project.root, env.get_home().join("old")).unwrap();
    env.write_file("new/file", "");
    assert_eq!(run_line(&mut env, "ls"), "new\n");
    start_spare_shells(&env);
    let args = json!({"command": "ls", "workdir": "new"});
    assert_eq!(env.run_tool(&BashTool, args), "file\n");
}

#[test]
fn received_script_has_same_output_as_argument() {
    let mut env = create_project_with_spare_shell();
    for script in [
        "echo $0 $# $? $SECONDS $LINENO ${REPLY-unset} $SHLVL $-; read line; echo $?",
        "  printf '%s|' 'a\\b' \"\té\" \\\n x\n\n",
        "true\nmissing-program",
        "-x",
        "cat <<'END'\n$x \"\nEND",
        "trap 'echo trapped' EXIT; set -e; false; echo unreachable",
        "echo \"$BASH_EXECUTION_STRING\" # comment",
    ] {
        let mut bash = env.project.create_command("bash");
        bash.args(["-c", "--", script]);
        let mut expected = Vec::new();
        let cancellation = &env.cancellation;
        bash.stdin(std::process::Stdio::null());
        let exit_status =
            crate::run_process(bash, DEFAULT_TIMEOUT, cancellation, &mut expected, None).unwrap();
        let mut expected = String::from_utf8(expected).unwrap();
        if exit_status != ProcessExit::Exited(0) {
            expected += &format!("\n[{exit_status}]");
        }
        assert_eq!(run_line(&mut env, script), expected);
        start_spare_shells(&env);
    }
}

#[test]
fn failure_appends_exit_status_to_merged_output() {
    let text = run_line(&mut TestProject::new(), "echo one; echo two >&2; exit 3");
    assert_eq!(text, "one\ntwo\n\n[exit status 3]");
}

#[test]
fn standard_input_is_empty() {
    assert_eq!(run_line(&mut TestProject::new(), "cat; echo end"), "end\n");
}

#[test]
fn command_becomes_job_after_timeout() {
    let mut env = TestProject::new();
    assert_eq!(
        env.run_tool(&BashTool, json!({"command": "sleep 60", "timeout": 20})),
        "\n[timed out after 20ms, and goes on as job 1; wait for it or stop it with Job]"
    );
    assert_eq!(env.shell.jobs.stop_jobs(), 1);
}

#[test]
fn full_job_table_rejects_job_and_kills_command_after_timeout() {
    let mut env = TestProject::new();
    let args = json!({"command": "sleep 60", "timeout": 1});
    for _ in 0..MAX_RUNNING_JOB_COUNT {
        env.run_tool(&BashTool, args.clone());
    }
    assert_eq!(
        env.run_tool(&BashTool, args),
        "\n[timed out after 1ms, and was killed]"
    );
    assert_eq!(
        env.run_failing_tool(&BashTool, json!({"command": "true", "tty": true})),
        "32 jobs are running, which is the limit; stop one with Job"
    );
    assert_eq!(env.shell.jobs.stop_jobs(), MAX_RUNNING_JOB_COUNT);
}

#[test]
fn long_command_runs_unchanged_up_to_the_limit() {
    let mut env = TestProject::new();
    let content = "é $x '\\\n".repeat(MAX_TEXT_BYTES / 10);
    let line = format!("cat > file <<'END'\n{content}END\necho $# $0; cat; exit 3");
    assert_eq!(run_line(&mut env, &line), "0 bash\n\n[exit status 3]");
    assert!(env.read_file("file") == content.as_bytes());
    assert_eq!(
        env.run_failing_tool(&BashTool, json!({"command": line.repeat(2)})),
        "command exceeds 1 MiB; write the content to a file, and pass its path"
    );
}

#[test]
fn each_project_has_its_own_directory_and_variables() {
    let mut projects = [TestProject::new(), TestProject::new()];
    for env in &mut projects {
        let root = env.project.root.display().to_string();
        assert_eq!(
            run_line(env, "echo $PWD $HOME"),
            format!("{root} {}\n", env.get_home().display())
        );
    }
}

#[test]
fn workdir_is_the_working_directory_of_command_and_policy() {
    let mut env = TestProject::with_files(&[("a b/key", "content")]);
    let args = json!({"command": "cat key", "workdir": "a b"});
    assert_eq!(env.run_tool(&BashTool, args.clone()), "content");
    let message = env.run_failing_tool(&BashTool, json!({"command": "ls", "workdir": "c"}));
    assert!(message.starts_with("workdir: "), "{message}");

    env.policy.mode = Mode::Full;
    env.add_rules(Effect::Deny, &["Read(/a b/**)"]);
    let access = BashTool.get_access(&args, &env.project).unwrap();
    let decision = env.policy.evaluate_call("Bash", &args, &access);
    std::assert_matches!(decision, PolicyDecision::Deny { .. });
}

#[test]
fn hidden_variables_are_not_inherited() {
    let mut env = TestProject::new();
    env.hidden_variables = vec!["HOME".into()];
    assert_eq!(run_line(&mut env, "echo ${HOME-unset}"), "unset\n");
}

#[test]
fn environment_file_sets_and_unsets_variables_except_hidden_ones() {
    let mut env = TestProject::new();
    env.hidden_variables = vec!["HIDDEN".into()];
    let script = "echo text; export A=\"it's\n\\$x\" HIDDEN=1; B=2; unset HOME; cd /";
    load_environment(&env, script).unwrap();
    let line = r#"echo "$A" $B ${HOME-unset} ${HIDDEN-unset} ${HARNESS_EXPORTS-unset}; ls"#;
    let expected = "it's\n$x 2 unset unset unset\nenvironment\n";
    assert_eq!(run_line(&mut env, line), expected);

    assert_eq!(
        load_environment(&env, "exit 4").unwrap_err(),
        "the environment file did not run to its end: exit status 4"
    );
    assert_eq!(run_line(&mut env, line), expected);
}

#[test]
fn command_with_placeholder_is_rejected() {
    assert_eq!(
        TestProject::new().run_failing_tool(&BashTool, json!({"command": "echo [REDACTED:token]"})),
        "command: [REDACTED:token] stands for a secret that you cannot see; leave it out"
    );
}

#[test]
fn background_command_returns_job_id() {
    let mut env = TestProject::new();
    let args = json!({"command": "sleep 60", "run_in_background": true});
    assert_eq!(env.run_tool(&BashTool, args), "Started as job 1");
    assert_eq!(env.shell.jobs.stop_jobs(), 1);
}

#[test]
fn wait_for_returns_at_match_exit_or_timeout() {
    let mut env = TestProject::new();
    let mut run_until_ready = |command: &str, timeout_ms: u64| {
        let args = json!({"command": command, "wait_for": "^ready$", "timeout": timeout_ms});
        env.run_tool(&BashTool, args)
    };
    assert_eq!(
        run_until_ready(r"printf '\e[1mReady\e[0m\n'; sleep 60", 0),
        "Ready\n\n[running as job 1]"
    );
    assert_eq!(
        run_until_ready("echo no; exit 2", 0),
        "no\n\n[exit status 2]"
    );
    assert_eq!(
        run_until_ready("sleep 60", 1),
        "\n[running as job 3; wait_for did not match]"
    );
    assert!(env.shell.jobs.take_exits().is_empty());
    assert_eq!(env.shell.jobs.stop_jobs(), 2);
}

#[test]
fn cancellation_stops_job_that_is_being_started() {
    let mut env = TestProject::new();
    env.cancellation.request_cancellation();
    assert_eq!(
        env.run_tool(&BashTool, json!({"command": "sleep 60", "tty": true})),
        "\n[interrupted by the user, and killed]"
    );
    assert_eq!(env.shell.jobs.stop_jobs(), 0);
}
