//! Waits for and kills processes, and detects optional programs and test settings.

use std::io::Write;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

const WAIT_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Polls `condition` until it is true, and panics with `description` after `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "timed out waiting until {description}"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Whether `probe_script` succeeds. If it fails, reports that `skipped_tests` are skipped, or
/// panics if `HARNESS_TEST_ALL` is set.
pub fn is_command_available(probe_script: &str, skipped_tests: &str) -> bool {
    let result = Command::new("sh").args(["-c", probe_script]).output();
    if result.is_ok_and(|output| output.status.success()) {
        return true;
    }
    assert!(
        std::env::var_os("HARNESS_TEST_ALL").is_none(),
        "HARNESS_TEST_ALL is set, but `{probe_script}` failed"
    );
    // Unlike `eprintln!`, a direct write bypasses the test runner's output capture.
    let message = format!("skipped {skipped_tests}: `{probe_script}` failed\n");
    std::io::stderr().write_all(message.as_bytes()).unwrap();
    false
}

/// Whether bubblewrap can create a sandbox. See [`is_command_available`].
pub fn is_sandbox_available() -> bool {
    is_command_available(
        "bwrap --unshare-all --ro-bind / / --proc /proc true",
        "a sandbox test",
    )
}

/// Whether `faketime` can shift the clock of a command. See [`is_command_available`].
pub fn is_faketime_available() -> bool {
    is_command_available("faketime -f +1h true", "a test with a shifted clock")
}

/// Sends `SIGKILL` to `child`, and waits for it to exit.
pub fn kill_process(child: &mut Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

/// Whether `HARNESS_SOAK` is set, which makes the randomized tests run many more iterations.
pub fn is_soak_enabled() -> bool {
    std::env::var_os("HARNESS_SOAK").is_some()
}
