//! The peak memory of the commands that read a whole session does not include its text.

use crate::support::*;

const REPLY_BYTES: usize = 64 << 10;
const LONG_TURN_COUNT: usize = 128;
/// Three quarters of the long session. The rest of the growth is buffers of a fixed size.
const MAX_GROWTH_KIB: u64 = 6 << 10;

/// In order, because each command uses the result of an earlier one.
const COMMANDS: [&str; 8] = [
    "session-export s.json > bundle",
    "session-import - < bundle",
    "replay s --html",
    "correct s 3 --field user_id --value '\"lee\"'",
    "redact s < secret",
    "verify s",
    "session-export s",
    "handoff s --to pi",
];

/// Returns the peak memory of each of [`COMMANDS`] in KiB, for an ATIF file of `turn_count` turns.
fn measure_commands(turn_count: usize) -> Vec<u64> {
    let env = TestEnvironment::new();
    let reply = "z".repeat(REPLY_BYTES);
    let turn = format!(
        r#"{{"source":"user","message":"swordfish"}},{{"source":"agent","message":"{reply}"}}"#
    );
    let steps = vec![turn; turn_count].join(",");
    env.write_file(
        "s.json",
        format!(
            "{{\"schema_version\":\"ATIF-v1.8\",\n\"steps\":[{}]}}",
            steps.replace("},", "},\n")
        ),
    );
    env.write_file("secret", "swordfish");
    let measure_command = |command: &&str| {
        let script = format!("{{ env time -f %M -o peak harness {command}; }} > /dev/null");
        env.run_shell(&script).assert_success();
        env.read_file("peak").trim().parse().unwrap()
    };
    COMMANDS.iter().map(measure_command).collect()
}

#[test]
fn peak_memory_does_not_grow_with_the_text_of_a_session() {
    if !is_command_available("env time -f %M true", "the test of peak memory") {
        return;
    }
    let short_peaks = measure_commands(1);
    let long_peaks = measure_commands(LONG_TURN_COUNT);
    for (index, command) in COMMANDS.iter().enumerate() {
        assert!(
            long_peaks[index] < short_peaks[index] + MAX_GROWTH_KIB,
            "{command}: {short_peaks:?} KiB grew to {long_peaks:?}"
        );
    }
}
