//! The cache of `usage`, through the binary. Its validation is tested in `harness-history`.

use std::time::Duration;

use crate::support::*;

/// Returns an environment whose cache has one request of 1,000 tokens, at 23:30 UTC.
fn create_cached_usage() -> TestEnvironment {
    let env = TestEnvironment::new();
    let line = json!({
        "type": "assistant",
        "timestamp": "2026-01-01T23:30:00Z",
        "message": {"model": "m", "content": "-".repeat(300_000), "usage": {"input_tokens": 1000}},
    });
    env.write_file(
        env.home.join(".claude/projects/p/a.jsonl"),
        format!("{line}\n"),
    );
    // A log that has just changed is not cached.
    std::thread::sleep(Duration::from_millis(25));
    env.run_json(&["usage", "--json"]);
    assert!(env.has_path(env.home.join(".cache/harness/history/usage")));
    env
}

#[test]
fn cached_usage_follows_the_time_zone() {
    let mut env = create_cached_usage();
    for (time_zone, expected_day) in [("UTC0", "2026-01-01"), ("JST-9", "2026-01-02")] {
        env.set_variable("TZ", time_zone);
        let report = env.run_json(&["usage", "--json"]);
        assert_eq!(report["rows"][0]["key"], expected_day);
    }
}

#[test]
fn cached_usage_follows_the_prices() {
    let env = create_cached_usage();
    for price in [0.5, 0.25] {
        let prices = json!({"m": {"input_cost_per_token": price, "output_cost_per_token": 0}});
        env.write_file("prices.json", prices.to_string());
        let report = env.run_json(&["usage", "--json", "--prices", "prices.json"]);
        assert_eq!(report["totals"]["cost_usd"], price * 1000.0);
    }
}

#[test]
fn redaction_removes_the_cache() {
    let env = create_cached_usage();
    env.bootstrap_session("the code is 4417-blue");
    env.run_with_input(&["redact", "latest"], b"4417-blue")
        .assert_success();
    assert!(!env.has_path(env.home.join(".cache/harness/history")));
}

#[test]
fn no_cache_is_written_in_a_store() {
    let mut env = create_cached_usage();
    let cache_home = env.project.join(".sessions/cache");
    env.set_variable("XDG_CACHE_HOME", cache_home.to_str().unwrap());
    env.run_json(&["usage", "--json"]);
    assert!(!env.has_path(cache_home));
}
