//! `blame --lines`: the call that wrote each line of a file.

use crate::support::*;

const GIT_COMMAND: &str = "git -c user.name=Ada -c user.email=ada@example.com";

/// Runs a turn in which the model makes `calls`. `args` end with the prompt.
fn run_prompt(
    env: &TestEnvironment,
    server: &Server,
    args: &[&str],
    calls: impl IntoIterator<Item = Step>,
) {
    server.extend_script(calls);
    env.run_harness(&[&["ask", "--mode", "full"], args].concat())
        .assert_success();
}

fn blame_lines(env: &TestEnvironment, path: &str) -> Value {
    env.run_json(&["blame", path, "--lines", "--json"])
}

/// Returns the prompt of each line of `path`, or `-` if it has none, separated by spaces.
fn format_prompts(env: &TestEnvironment, path: &str) -> String {
    let lines = blame_lines(env, path);
    let lines = lines.as_array().unwrap().iter();
    let prompts = lines.map(|line| line["prompt"].as_str().unwrap_or("-"));
    prompts.collect::<Vec<_>>().join(" ")
}

/// Writes a Claude Code session in which each of `calls` has its own prompt: its index.
fn write_claude_session(env: &TestEnvironment, year: u32, calls: &[(&str, Value)]) {
    let mut log = String::new();
    for (index, (tool_name, input)) in calls.iter().enumerate() {
        let id = format!("toolu_{year}_{index}");
        let call = json!({"type": "tool_use", "id": id, "name": tool_name, "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": "done"});
        for (role, content) in [
            ("user", json!(index.to_string())),
            ("assistant", json!([call])),
            ("user", json!([result])),
        ] {
            let usage = json!({"output_tokens": 1});
            let line = json!({
                "type": role,
                "cwd": env.project,
                "timestamp": format!("{year}-01-01T00:00:0{index}Z"),
                "message": {"id": id, "model": "claude-test", "content": content, "usage": usage},
            });
            log += &format!("{line}\n");
        }
    }
    let path = format!(".claude/projects/project/session-{year}.jsonl");
    env.write_file(env.home.join(path), log);
}

#[test]
fn lines_have_the_call_that_wrote_them() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "mine\ntypo\n");
    run_prompt(
        &env,
        &server,
        &["fix"],
        [Step::call_edit("a", "typo", "fixed")],
    );
    let command = r"printf 'red \033[31m\npassword = \x22Zx81kQp0Lm4vTn7w\x22\n' >> a";
    run_prompt(&env, &server, &["-c", "add"], [Step::call_bash(command)]);
    let id = env.get_latest_session_id();
    let call_seq = env.read_events("ToolInvoked")[0]["seq"].clone();

    let mut lines = blame_lines(&env, "a");
    assert!(lines[1]["at"].take().is_string());
    let expected_line = json!({
        "line": 2, "text": "fixed", "agent": "harness", "session_id": id,
        "selector": format!("harness:{id}"), "turn_index": 0, "seq": call_seq, "at": null,
        "prompt": "fix", "user": "ada", "model": "scripted", "tool": "EditFile",
        "approval": "mode full", "subagent_id": null, "inferred": false,
    });
    assert_eq!(lines[1], expected_line);
    for key in expected_line.as_object().unwrap().keys().skip(2) {
        assert_eq!(lines[0].get(key), Some(&Value::Null), "{key}");
    }
    assert_contains!(get_text(&lines[3]["text"]), "[REDACTED:");

    let text = env.run_harness(&["blame", "a", "-L", "1,+3"]).stdout;
    insta::assert_snapshot!(text.replace(&id, "ID").replace(&id[18..], "SHORT_ID"), @r"
                        1  mine
    harness:SHORT_ID:0  2  fixed
    harness:SHORT_ID:1  3  red \u{1b}[31m

    harness:ID turn 0, by ada: fix
      line 2: EditFile, model scripted, allowed by mode full
    harness:ID turn 1, by ada: add
      line 3: Bash, model scripted, allowed by mode full
    ");
    let writes = env.run_json(&["blame", "a", "--json"]);
    assert_eq!(get_column(&writes, "tool"), json!(["Bash", "EditFile"]));
}

#[test]
fn invalid_ranges_and_files_are_rejected() {
    let env = TestEnvironment::new();
    env.run_script(&[r"printf 'a\nb' > a", r"printf '\0' > binary", "mkfifo pipe"]);
    for (path, range, exit_code, message) in [
        ("a", "0,1", 2, "not a positive integer"),
        ("a", "2,1", 2, "before the start"),
        ("a", "3", 2, "which has 2 lines"),
        ("binary", "1", 1, "binary file"),
        ("pipe", "1", 1, "not a regular file"),
        ("missing", "1", 1, "missing: No such file"),
    ] {
        env.run_harness(&["blame", path, "-L", range])
            .assert_exit(exit_code, message);
    }
    let lines = env.run_json(&["blame", "a", "-L", "2,9", "--json"]);
    assert_eq!(get_column(&lines, "text"), json!(["b"]));
}

#[test]
fn lines_are_followed_through_renames_by_calls_and_by_the_user() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "the user's line\n");
    run_prompt(
        &env,
        &server,
        &["one"],
        [Step::call_bash("echo first line >> a")],
    );
    let command = "mv a b && echo second >> b";
    run_prompt(&env, &server, &["two"], [Step::call_bash(command)]);
    assert_eq!(format_prompts(&env, "b"), "- one two");

    env.run_script(&["mv b c", "sed -i '1i top' c"]);
    assert_eq!(format_prompts(&env, "c"), "- - one two");
    let patch = "*** Update File: c\n*** Move to: d\n@@\n second\n+third";
    run_prompt(&env, &server, &["three"], [Step::call_patch(patch)]);
    env.commit_all();
    env.run_script(&["git mv d e", "echo another file > d"]);
    assert_eq!(format_prompts(&env, "e"), "- - one two three");
    env.run_script(&[&format!("{GIT_COMMAND} commit -qm rename")]);
    assert_eq!(format_prompts(&env, "e"), "- - one two three");
    assert_eq!(format_prompts(&env, "d"), "-");
}

#[test]
fn forks_rewinds_and_git_commands_take_no_credit() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "the user's line\nb\n");
    env.commit_all();
    run_prompt(
        &env,
        &server,
        &["one"],
        [Step::call_bash("echo first line >> a")],
    );
    let original_id = env.get_latest_session_id();
    let command = "sed -i 's/line/LINE/' a";
    run_prompt(
        &env,
        &server,
        &["-c", "--fork", "two"],
        [Step::call_bash(command)],
    );
    assert_eq!(format_prompts(&env, "a"), "two - two");

    env.run_harness(&["rewind", "latest", "--to-turn", "0", "--files", "--yes"])
        .assert_success();
    let expected_ids = json!([null, null, original_id]);
    assert_eq!(
        get_column(&blame_lines(&env, "a"), "session_id"),
        expected_ids
    );
    env.run_harness(&["rewind", "latest", "--undo", "--files", "--yes"])
        .assert_success();
    assert_eq!(format_prompts(&env, "a"), "two - two");

    let commands = ["stash", "stash pop"].map(|args| format!("{GIT_COMMAND} {args}"));
    run_prompt(
        &env,
        &server,
        &["three"],
        commands.iter().map(|line| Step::call_bash(line)),
    );
    assert_eq!(format_prompts(&env, "a"), "two - two");
}

#[test]
fn subagent_line_has_the_parent_prompt_and_the_subagent_call() {
    let (env, server) = TestEnvironment::with_model([]);
    let task = json!({"description": "write", "prompt": "write a"});
    let calls = [Step::from_call("Task", task), Step::call_bash("echo x > a")];
    run_prompt(&env, &server, &["delegate"], calls);
    let line = &blame_lines(&env, "a")[0];
    assert_eq!(line["session_id"], env.get_latest_session_id());
    assert_eq!(line["prompt"], "delegate");
    assert_eq!(line["tool"], "Bash");
    let writes = env.run_json(&["blame", "a", "--json"]);
    assert_eq!(
        get_column(&writes, "session_id"),
        json!([line["subagent_id"]])
    );
}

#[test]
fn command_that_writes_more_files_than_its_result_lists_is_blamed() {
    let (env, server) = TestEnvironment::with_model([]);
    let command = "for name in {100..200} z; do echo x > $name; done";
    run_prompt(&env, &server, &["all"], [Step::call_bash(command)]);
    assert_eq!(
        get_array_length(&env.run_json(&["blame", "z", "--json"])),
        1
    );
}

#[test]
fn lines_of_another_agent_are_inferred_from_its_text() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "committed by the user\n");
    env.commit_all();
    let content = "committed by the user\nwritten by the agent\n";
    let create_edit = |old_text, new_text| json!({"file_path": "a", "old_string": old_text, "new_string": new_text});
    let calls = [
        ("Write", json!({"file_path": "a", "content": content})),
        ("Edit", create_edit("agent\n", "agent\nadded in an edit\n")),
        ("Edit", create_edit("x", "}")),
    ];
    write_claude_session(&env, 2999, &calls);
    env.write_file("a", format!("{content}added in an edit\nmine\n}}\n"));
    assert_eq!(format_prompts(&env, "a"), "- 0 1 - -");
    let line = &blame_lines(&env, "a")[1];
    assert_eq!(line["inferred"], true);
    assert_eq!(line["model"], "claude-test");
    assert_eq!(line["approval"], Value::Null);

    write_claude_session(
        &env,
        2020,
        &[("Write", json!({"file_path": "b", "content": content}))],
    );
    env.write_file("b", content);
    run_prompt(
        &env,
        &server,
        &["ours"],
        [Step::call_edit("b", "user", "model")],
    );
    assert_eq!(format_prompts(&env, "b"), "ours 0");
}

#[test]
fn agent_trace_has_a_revision_only_if_the_file_is_committed() {
    let (env, server) = TestEnvironment::with_model([]);
    env.commit_all();
    run_prompt(
        &env,
        &server,
        &["one"],
        [Step::call_write("src/a", "a\nb\nc\n")],
    );
    env.write_file("src/a", "a\nb\nmine\nc\n");
    let args = ["blame", "src/a", "--format", "agent-trace"];
    let trace = env.run_json(&args);
    let conversation = json!({
        "url": format!("harness:{}", env.get_latest_session_id()),
        "contributor": {"type": "ai", "model_id": "scripted"},
        "ranges": [{"start_line": 1, "end_line": 2}, {"start_line": 4, "end_line": 4}],
    });
    assert_eq!(
        trace["files"],
        json!([{"path": "src/a", "conversations": [conversation]}])
    );
    assert_eq!(trace.get("vcs"), None);

    env.commit_all();
    let head = env.run_shell("git rev-parse HEAD").stdout;
    assert_eq!(
        env.run_json(&args)["vcs"],
        json!({"type": "git", "revision": head.trim()})
    );
}

/// The library's property test has many more edits. This one covers their recording.
#[test]
fn random_edits_in_several_sessions_have_no_wrong_author() {
    let (env, server) = TestEnvironment::with_model([]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut texts: Vec<String> = Vec::new();
    let mut prompts: Vec<String> = Vec::new();
    for edit_index in 0..16 {
        let is_agent = edit_index == 0 || rng.bool();
        let prompt = if is_agent {
            edit_index.to_string()
        } else {
            "-".into()
        };
        if edit_index % 4 == 3 {
            let index = rng.usize(..texts.len());
            texts[index] = format!("replaced {edit_index}");
            prompts[index].clone_from(&prompt);
        }
        let index = rng.usize(..=texts.len());
        let mut block = [
            format!("first {edit_index}"),
            format!("last {edit_index}"),
            "}".into(),
        ];
        rng.shuffle(&mut block);
        texts.splice(index..index, block);
        prompts.splice(index..index, vec![prompt.clone(); 3]);
        let content = texts.join("\n") + "\n";
        if !is_agent {
            env.write_file("a", content);
        } else if edit_index > 0 && rng.bool() {
            let calls = [Step::call_read("a"), Step::call_write("a", &content)];
            run_prompt(&env, &server, &["-c", &prompt], calls);
        } else {
            let command = format!("printf '{content}' > a");
            run_prompt(&env, &server, &[&prompt], [Step::call_bash(&command)]);
        }
    }
    let actual_prompts = format_prompts(&env, "a");
    assert_eq!(actual_prompts.split(' ').count(), texts.len());
    for (index, actual_prompt) in actual_prompts.split(' ').enumerate() {
        if actual_prompt != "-" || texts[index] != "}" {
            assert_eq!(actual_prompt, prompts[index], "line index {index}");
        }
    }
}

#[test]
fn copied_lines_have_the_authors_of_their_source() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a", "the user's line\n");
    env.write_file("template", "a line of the template\n");
    env.commit_all();
    let command = "git show HEAD:a | head -1; echo first line >> a";
    run_prompt(&env, &server, &["one"], [Step::call_bash(command)]);
    let commands = ["cp a b; cp template c", "rm a", "echo second line >> b"];
    run_prompt(&env, &server, &["two"], commands.map(Step::call_bash));
    assert_eq!(format_prompts(&env, "b"), "- one two");
    assert_eq!(format_prompts(&env, "c"), "-");

    run_prompt(
        &env,
        &server,
        &["three"],
        [Step::call_bash("echo new line > d; cp d e")],
    );
    assert_eq!(format_prompts(&env, "d"), "three");
    assert_eq!(format_prompts(&env, "e"), "three");
}
