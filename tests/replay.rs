//! The text and the web page that `replay` prints.

use crate::support::pty::Terminal;
use crate::support::*;

const MARKDOWN_REPLY: &str = "## Result\n\n- **Both** files are `empty`, so this sentence is longer \
    than one row of a terminal: 日本語\n\n<script>run()</script>\n\n\
    [link](javascript:run) ![image](https://example.com/a.png)";

/// Stores a turn that reads `file_count` files and ends with [`MARKDOWN_REPLY`].
fn create_session(file_count: usize) -> TestEnvironment {
    let mut calls = Step::call_read("a");
    for _ in 1..file_count {
        calls = calls.with_call("ReadFile", serde_json::json!({"file_path": "a"}));
    }
    let (env, _server) = TestEnvironment::with_model([calls, Step::from_text(MARKDOWN_REPLY)]);
    env.write_file("a", "");
    env.run_harness(&["ask", "read them"]).assert_success();
    env
}

fn render_page(env: &TestEnvironment) -> String {
    env.run_harness(&["replay", "latest", "--html"])
        .assert_success()
        .stdout
}

#[test]
fn text_has_one_cause_and_rendered_markdown() {
    let env = create_session(2);
    let mut terminal = Terminal::spawn_harness(&env, 80, &["replay", "latest"]);
    let screen = terminal.wait_for_text("javascript").get_screen();
    assert_eq!(screen.matches("caused by").count(), 1, "{screen}");
    assert_contains!(
        screen,
        "• Both files are empty",
        "\n            terminal: 日本語",
        "1.00\n            no approval needed in mode ask"
    );
    assert_not_contains!(screen, "##");
}

#[test]
fn page_has_one_cause_and_inert_markdown() {
    let page = render_page(&create_session(2));
    assert_eq!(page.matches(r#"class="cause""#).count(), 1);
    assert_contains!(
        page,
        "<h2>Result</h2>",
        "<strong>Both</strong>",
        "&lt;script&gt;run()"
    );
    assert_not_contains!(page, "javascript:", "<img");
}

#[test]
fn page_divides_a_long_turn_into_chunks() {
    let page = render_page(&create_session(30));
    assert_eq!(page.matches(r#"class="chunk""#).count(), 2);
    assert_eq!(page.matches("<article").count(), 32);
}

#[test]
fn page_mentions_corrections_only_if_one_was_applied() {
    let env = create_session(1);
    assert_not_contains!(render_page(&env), "corrections applied", "corrected view");
    env.run_script(&[r#"harness correct latest 2 --field user_id --value '"lee"'"#]);
    assert_contains!(render_page(&env), "corrections applied");
}

#[test]
fn truncated_json_file_is_rejected_with_the_position() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.write_file(
        "run.json",
        "{\"schema_version\": \"ATIF-v1.4\",\n\"steps\": [",
    );
    env.run_harness(&["replay", "run.json"])
        .assert_exit(1, "EOF while parsing a list at line 2");
}
