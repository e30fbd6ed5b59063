//! Queries across the sessions of every agent: `search`, `usage` and `blame`.
//!
//! The folds themselves are tested in `harness-history`.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::foreign::{ConversationFixture, Format};
use crate::support::*;

/// Fragments that JSON escapes, that differ only in case, or that resemble an escape.
const TEXT_FRAGMENTS: [&str; 15] = [
    "a", "B", "cd", " ", "\"", "\\", "\n", "/", "é", "É", "ж", "Ж", "😀", "\\u00e9", "n",
];
const QUERY_COUNT: usize = 40;

/// Three sessions of random text in each format, the native one included.
struct RandomCorpus {
    env: TestEnvironment,
    rng: Rng,
    /// The searchable texts of each session, keyed by its id. The first is the prompt.
    session_texts: BTreeMap<String, Vec<String>>,
    prompts: Vec<String>,
}

impl RandomCorpus {
    fn new() -> Self {
        let mut corpus = Self {
            env: TestEnvironment::new(),
            rng: Rng::with_seed(3),
            session_texts: BTreeMap::new(),
            prompts: Vec::new(),
        };
        for _ in 0..3 {
            for format in Format::ALL {
                corpus.add_external_session(format);
            }
            let prompt = corpus.generate_text();
            let session_id = corpus.env.bootstrap_session(&prompt);
            corpus.register_session(session_id, vec![prompt]);
        }
        corpus
    }

    fn add_external_session(&mut self, format: Format) {
        let session_id = format!("session-{}", self.prompts.len());
        let prompt = self.generate_text();
        let tool_output = self.generate_text();
        let reply = self.generate_text();
        let fixture = ConversationFixture {
            session_id: &session_id,
            prompt: &prompt,
            tool_output: &tool_output,
            reply: &reply,
            escapes_unicode: self.rng.bool(),
        };
        fixture.write_conversation(&self.env, format);
        self.register_session(
            session_id,
            vec![prompt, tool_output, reply, "notes.txt".into()],
        );
    }

    fn register_session(&mut self, session_id: String, texts: Vec<String>) {
        self.prompts.push(texts[0].clone());
        self.session_texts.insert(session_id, texts);
    }

    /// The text starts and ends with a letter, because readers trim white space.
    fn generate_text(&mut self) -> String {
        let middle: String = (0..8)
            .map(|_| self.rng.choice(TEXT_FRAGMENTS).unwrap())
            .collect();
        format!("x{middle}x")
    }

    /// Returns a random part of a random prompt, in upper case.
    fn generate_query(&mut self) -> String {
        let prompt = self.rng.choice(&self.prompts).unwrap().to_uppercase();
        let start = self.rng.usize(..8);
        prompt
            .chars()
            .skip(start)
            .take(self.rng.usize(1..6))
            .collect()
    }

    /// Counts the texts that contain `query`, for each session that has any.
    fn count_expected_matches(&self, query: &str) -> BTreeMap<String, u64> {
        let query = query.to_lowercase();
        let mut match_counts = BTreeMap::new();
        for (session_id, texts) in &self.session_texts {
            for text in texts {
                if text.to_lowercase().contains(&query) {
                    *match_counts.entry(session_id.clone()).or_default() += 1;
                }
            }
        }
        match_counts
    }

    fn run_search(&self, flags: &[&str], query: &str) -> Vec<Value> {
        let hits = self
            .env
            .run_json(&[&["search", "--json"], flags, &["--", query]].concat());
        serde_json::from_value(hits).unwrap()
    }

    fn count_reported_matches(&self, flags: &[&str], query: &str) -> BTreeMap<String, u64> {
        let hits = self.run_search(flags, query);
        hits.iter()
            .map(|hit| {
                (
                    get_text(&hit["session_id"]),
                    hit["matches"].as_u64().unwrap(),
                )
            })
            .collect()
    }
}

#[test]
fn literal_search_finds_every_decoded_match() {
    let mut corpus = RandomCorpus::new();
    for _ in 0..QUERY_COUNT {
        let query = corpus.generate_query();
        assert_eq!(
            corpus.count_reported_matches(&[], &query),
            corpus.count_expected_matches(&query),
            "{query:?}"
        );
    }
}

#[test]
fn regex_search_finds_every_decoded_match() {
    let mut corpus = RandomCorpus::new();
    for _ in 0..QUERY_COUNT {
        let query = corpus.generate_query();
        // Rust's `\u{e9}` is also valid in a regular expression.
        let expression = format!("zebra|{}y*", query.escape_unicode());
        assert_eq!(
            corpus.count_reported_matches(&["--regex"], &expression),
            corpus.count_expected_matches(&query),
            "{expression}"
        );
    }
}

#[test]
fn limited_search_returns_the_newest_hits() {
    let mut corpus = RandomCorpus::new();
    for _ in 0..QUERY_COUNT {
        let query = corpus.generate_query();
        let mut expected_hits = corpus.run_search(&[], &query);
        expected_hits.truncate(2);
        assert_eq!(
            corpus.run_search(&["--limit", "2"], &query),
            expected_hits,
            "{query:?}"
        );
    }
}

#[test]
fn search_ignores_argument_names_in_every_format() {
    assert!(RandomCorpus::new().run_search(&[], "file_path").is_empty());
}

#[test]
fn search_finds_the_middle_of_a_truncated_output() {
    let step = Step::call_bash("seq 30000; echo 'mid''dle \"wörd\"'; seq 30000");
    let (env, _server) = TestEnvironment::with_model([step]);
    env.run_harness(&["ask", "--mode", "full", "go"])
        .assert_success();
    assert_not_contains!(env.read_tool_outputs()[0], "middle");
    for query_args in [
        &["middle \"WÖRD"][..],
        &["--regex", r"\w{6} .\w{4}.$"],
        &["29999"],
    ] {
        let hits = env.run_json(&[&["search", "--json"], query_args].concat());
        assert_eq!(get_column(&hits, "matches"), json!([1]), "{query_args:?}");
    }
}

#[test]
fn subagent_of_forked_session_is_one_hit_with_model_role() {
    let (env, _server) =
        TestEnvironment::with_model([Step::from_call("Task", json!({"prompt": "okapi"}))]);
    env.run_harness(&["ask", "--mode", "full", "-n", "parent", "go"])
        .assert_success();
    env.run_json(&["session-fork", "parent", "aside"]);
    assert_eq!(
        env.run_json(&["search", "okapi", "--in", "prompts", "--json"]),
        json!([])
    );
    let hits = env.run_json(&["search", "okapi", "--in", "replies", "--json"]);
    assert_eq!(get_column(&hits, "matches"), json!([1]));
    let replay = env
        .run_harness(&["replay", &get_text(&hits[0]["selector"])])
        .assert_success();
    assert_contains!(replay.stdout, "agent for ada #2");
}

/// Runs a turn that writes `a.txt` and replies `a rare answer`, and then forks the session.
fn run_turn_and_fork(env: &TestEnvironment, server: &Server) {
    server.extend_script([
        Step::call_write("a.txt", "x"),
        Step::from_text("a rare answer"),
    ]);
    env.run_harness(&["ask", "--mode", "edit", "make it"])
        .assert_success();
    env.run_json(&["session-fork", "latest", "a copy"]);
}

#[test]
fn blame_lists_write_of_forked_session_once() {
    let (env, server) = TestEnvironment::with_model([]);
    run_turn_and_fork(&env, &server);
    let writes = env.run_json(&["blame", "a.txt", "--json"]);
    assert_eq!(get_column(&writes, "prompt"), json!(["make it"]));
}

#[test]
fn price_list_prices_forked_session_once() {
    let (env, server) = TestEnvironment::with_model([]);
    run_turn_and_fork(&env, &server);
    let prices = json!({"scripted": {"input_cost_per_token": 0.01, "output_cost_per_token": 0.1}});
    env.write_file("prices.json", prices.to_string());
    let report = env.run_json(&[
        "usage",
        "--by",
        "model",
        "--prices",
        "prices.json",
        "--json",
    ]);
    assert_eq!(report["totals"]["cost_usd"], 4.0);
}

#[test]
fn hit_in_another_project_replays_and_resumes() {
    let (env, server) = TestEnvironment::with_model([]);
    run_turn_and_fork(&env, &server);
    let search_command = r"harness search --regex 'RARE\s' --in replies --since 1h --json";
    let selector = get_text(&env.run_script(&["cd ~", search_command]).parse_json()[0]["selector"]);
    let replay = env.run_script(&["cd ~", &format!("harness replay {selector}")]);
    assert_contains!(replay.stdout, "a rare answer");
    env.run_script(&["cd ~", &format!("harness ask -r {selector} more")]);
    assert_last_request_contains!(server, "a rare answer");
}

#[test]
fn search_in_prompts_ignores_replies() {
    let (env, server) = TestEnvironment::with_model([]);
    run_turn_and_fork(&env, &server);
    let output = env.run_script(&["cd /", "harness search rare --in prompts --json"]);
    assert_eq!(output.parse_json(), json!([]));
}

#[test]
fn identical_usage_in_two_sessions_counts_twice() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask", "hello"]).assert_success();
    let id = env.get_latest_session_id();
    env.run_script(&[&format!(
        "harness session-export {id} | sed s/{id}/twin/g | harness session-import -"
    )]);
    assert_eq!(
        env.run_json(&["usage", "--json"])["totals"]["output_tokens"],
        20
    );
}

#[test]
fn forked_history_is_attributed_to_active_parent() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask", "-n", "parent", "hello"])
        .assert_success();
    env.run_json(&["session-fork", "parent", "aside"]);
    env.run_harness(&["ask", "-r", "parent", "more"])
        .assert_success();
    let report = env.run_json(&["usage", "--by", "session", "--json"]);
    let parent_selector = format!("harness:{}", env.get_latest_session_id());
    assert_eq!(get_column(&report["rows"], "key"), json!([parent_selector]));
}

#[test]
fn external_fork_is_not_credited_with_parent_history() {
    for [parent_id, fork_id] in [["aaa", "zzz"], ["zzz", "aaa"]] {
        let env = TestEnvironment::new();
        let fixture = ConversationFixture {
            session_id: parent_id,
            ..ConversationFixture::default()
        };
        let parent_path = fixture.write_conversation(&env, Format::Claude);
        let parent_log = env.read_file(&parent_path);
        // The parent's file is created last, as can happen when a home is copied.
        std::fs::remove_file(&parent_path).unwrap();
        let fork_start = json!({"type": "queue-operation", "timestamp": "2020-01-03T00:00:00Z"});
        let fork_path = parent_path.with_file_name(format!("{fork_id}.jsonl"));
        env.write_file(fork_path, format!("{fork_start}\n{parent_log}"));
        env.write_file(&parent_path, parent_log);

        let expected_selectors = json!([format!("claude:{parent_id}")]);
        let writes = env.run_json(&["blame", "notes.txt", "--json"]);
        assert_eq!(get_column(&writes, "selector"), expected_selectors);
        let usage = env.run_json(&["usage", "--by", "session", "--json"]);
        assert_eq!(get_column(&usage["rows"], "key"), expected_selectors);
    }
}

/// Runs `command` in a second project, `~/other`, and asserts that it succeeds.
fn run_in_other_project(env: &TestEnvironment, command: &str) -> CommandOutput {
    env.run_script(&["mkdir -p ~/other", "cd ~/other", command])
}

/// Returns the prompts of the writes that `blame` reports in the second project.
fn list_blamed_prompts(env: &TestEnvironment, arguments: &str) -> Value {
    let output = run_in_other_project(env, &format!("harness blame {arguments} --json"));
    get_column(&output.parse_json(), "prompt")
}

/// A shared store is found both through the flag and through the list of known stores.
const SHARED_STORE_FLAGS: [&str; 2] = ["", "--store ~/store"];

/// Runs three turns in `~/store`: `first` in the main project, `second` in a new session in
/// `~/other`, and `third` in the first session, also in `~/other`.
fn create_shared_store() -> TestEnvironment {
    let create_steps = |path| [Step::call_write(path, "x"), Step::from_text("done")];
    let (env, _server) =
        TestEnvironment::with_model(["a.txt", "a.txt", "b.txt"].map(create_steps).concat());
    let ask_command = "harness ask --mode edit --store ~/store";
    env.run_script(&[&format!("{ask_command} -n one first")]);
    run_in_other_project(&env, &format!("{ask_command} second"));
    run_in_other_project(&env, &format!("{ask_command} -r one third"));
    env
}

#[test]
fn blame_in_shared_store_uses_the_project_of_each_turn() {
    let env = create_shared_store();
    for flag in SHARED_STORE_FLAGS {
        let blame_path = |path| list_blamed_prompts(&env, &format!("{path} {flag}"));
        assert_eq!(blame_path("a.txt"), json!(["second"]));
        assert_eq!(blame_path("b.txt"), json!(["third"]));
        assert_eq!(blame_path("../../my*/a.txt"), json!(["first"]));
    }
}

#[test]
fn search_here_in_shared_store_uses_the_project_of_each_session() {
    let env = create_shared_store();
    for flag in SHARED_STORE_FLAGS {
        let output =
            run_in_other_project(&env, &format!("harness search done --here --json {flag}"));
        assert_eq!(get_column(&output.parse_json(), "title"), json!(["second"]));
    }
}

#[test]
fn usage_in_shared_store_has_a_row_for_each_project() {
    let env = create_shared_store();
    for flag in SHARED_STORE_FLAGS {
        let output =
            run_in_other_project(&env, &format!("harness usage --by project --json {flag}"));
        assert_eq!(
            get_column(&output.parse_json()["rows"], "key"),
            json!([env.project, env.home.join("other")])
        );
    }
}

/// Writes `a.txt`, and `b.txt` through a subagent, and then imports the session into `~/other`.
fn import_into_other_project(env: &TestEnvironment, server: &Server) {
    server.extend_script([
        Step::call_write("a.txt", "1"),
        Step::from_call("Task", json!({"prompt": "work"})),
        Step::call_write("b.txt", "2"),
    ]);
    env.run_harness(&["ask", "--mode", "edit", "first"])
        .assert_success();
    let session_id = env.get_latest_session_id();
    run_in_other_project(env, &format!("harness session-import harness:{session_id}"));
}

#[test]
fn cross_project_copy_has_no_changes_of_its_own() {
    let (env, server) = TestEnvironment::with_model([]);
    import_into_other_project(&env, &server);
    assert_eq!(list_blamed_prompts(&env, "a.txt"), json!([]));
    env.run_shell("cd ~/other; harness diff latest")
        .assert_exit(1, "not in this store");
}

#[test]
fn resumed_cross_project_copy_is_credited_only_with_its_own_turn() {
    let (env, server) = TestEnvironment::with_model([]);
    import_into_other_project(&env, &server);
    server.extend_script([Step::call_write("c.txt", "3")]);
    run_in_other_project(&env, "harness ask -c --mode edit second");
    assert_eq!(list_blamed_prompts(&env, "a.txt"), json!([]));
    assert_eq!(list_blamed_prompts(&env, "b.txt"), json!([]));
    assert_eq!(list_blamed_prompts(&env, "c.txt"), json!(["second"]));
    assert_eq!(
        list_blamed_prompts(&env, "../../my*/b.txt"),
        json!(["work"])
    );
    let diff = run_in_other_project(&env, "harness diff latest --json")
        .assert_exit(0, "omits the changes of turn 0");
    assert_eq!(get_column(&diff.parse_json(), "path"), json!(["c.txt"]));
}

#[test]
fn blame_notes_that_an_unwritten_file_is_missing() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_harness(&["blame", "misspelled.rs"])
        .assert_exit(0, "misspelled.rs does not exist");
}
