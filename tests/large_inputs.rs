//! Long conversations, transcripts and files are streamed, and give the same results as short ones.

use crate::support::*;

/// Returns numbered lines with characters that JSON escapes, of about 40 bytes each.
fn generate_lines(line_count: usize) -> String {
    (0..line_count)
        .map(|index| format!("{index:07}\t\"école\" \\ 日本語 \u{1} of a text\n"))
        .collect()
}

#[test]
fn streamed_request_is_complete_after_a_retry_and_a_resume() {
    let prompt = generate_lines(12_000) + "end";
    for api in API_DIALECTS {
        let (mut env, server) = TestEnvironment::with_model([
            Step::from_text("first answer"),
            Step::from_http_error(503, "busy").with_header("retry-after", "0"),
            Step::from_text("second answer"),
        ]);
        env.set_variable("HARNESS_API", api)
            .set_variable("HARNESS_CONTEXT_WINDOW", "999999999");
        env.run_with_input(&["ask", "-"], prompt.as_bytes())
            .assert_success();
        env.run_harness(&["ask", "-c", "next"]).assert_success();
        let requests = server.get_requests();
        assert_eq!(requests.len(), 3, "{api}");
        assert!(requests[1].body == requests[2].body, "{api}");
        let encoded_prompt = json!(prompt).to_string();
        let body = requests[2].body.to_string();
        assert!(body.contains(encoded_prompt.trim_matches('"')), "{api}");
        assert!(requests[2].contains_text("first answer"), "{api}");
    }
}

/// Linux applies `ulimit -d` to every private writable mapping.
#[cfg(target_os = "linux")]
#[test]
fn transcript_commands_need_less_memory_than_the_prompts() {
    let env = TestEnvironment::new();
    let prompt = "x".repeat(100_000);
    let mut turns: Vec<_> = (0..200).map(|index| (index, prompt.as_str())).collect();
    turns[150].1 = "the needle";
    env.write_session_files("long", 1, &turns);
    let output = env.run_script(&[
        "ulimit -d 20000",
        "harness transcript-range long --start 150 --count 1",
        "harness transcript-show long --tail 50 | wc -c",
    ]);
    assert_contains!(output.stdout, "the needle");
    let byte_count: usize = output.stdout.lines().last().unwrap().parse().unwrap();
    assert!(byte_count > 49 * prompt.len());
}
