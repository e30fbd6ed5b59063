//! Kills and I/O failures at any point of every command that writes to the store.
//!
//! `HARNESS_SOAK=1000` runs that many random kills, and injects a fault at every system call.

use std::process::Child;
use std::time::Instant;

use crate::support::*;

const SECRET: &str = "swordfish";

/// The arguments of the case that runs after the store has been removed, and restores it.
const RESTORING_ARGUMENTS: &str = "resume main restored";

/// A command that writes to the store. Each runs on a copy of the same store.
struct WriteCase {
    /// The arguments of `harness`, in shell syntax.
    arguments: &'static str,
    /// A script that must succeed if the command exited with 0.
    postcondition: &'static str,
}

const CASES: [WriteCase; 12] = [
    WriteCase {
        arguments: "bootstrap new",
        postcondition: "harness session-find new | grep -q new",
    },
    WriteCase {
        arguments: "resume main more",
        postcondition: "harness session-show main | grep -q more",
    },
    WriteCase {
        arguments: "ask -r main --mode full more",
        postcondition: "harness replay main | grep -q done",
    },
    WriteCase {
        arguments: "session-fork main aside",
        postcondition: "harness session-find aside | grep -q aside",
    },
    WriteCase {
        arguments: "session-import bundle.json",
        postcondition: "harness session-find imported | grep -q imported",
    },
    WriteCase {
        arguments: "session-rename main named",
        postcondition: "harness session-show named",
    },
    WriteCase {
        arguments: "session-delete other",
        postcondition: "! harness session-show other",
    },
    WriteCase {
        arguments: "session-prune --keep 0",
        postcondition: "! harness session-show other",
    },
    WriteCase {
        arguments: "redact main < secret.txt",
        postcondition: "! grep -rs swordfish .sessions ~/.local | grep .",
    },
    WriteCase {
        arguments: "rewind main --to-turn 0 --files --yes",
        postcondition: "! test -e created && ! harness session-show main | grep -q second",
    },
    WriteCase {
        arguments: "repair other",
        postcondition: "harness verify other",
    },
    WriteCase {
        arguments: RESTORING_ARGUMENTS,
        postcondition: "test -e .sessions/other.json",
    },
];

struct FaultScenario {
    env: TestEnvironment,
    server: Server,
}

impl FaultScenario {
    /// Archives a store with two sessions. `main` is pinned, contains `SECRET` and has created a
    /// file. `other` has a torn log.
    fn new() -> Self {
        let (env, server) = TestEnvironment::with_model([Step::call_bash("touch created")]);
        env.write_file("secret.txt", SECRET);
        env.write_file(".gitignore", "*.txt\n*.json\n");
        env.commit_all();
        env.write_session_files("main", 1, &[(0, &format!("first {SECRET}"))]);
        env.write_session_files("other", 1, &[(0, "unpinned")]);
        env.run_script(&[
            "harness session-pin main",
            "harness ask -r main --mode full second",
            "harness resume other x",
            "printf '{\"seq' >> .sessions/other.events.jsonl",
            "harness --store ~/far bootstrap imported",
            "harness --store ~/far session-export latest > bundle.json",
            // A single archive preserves the hard links between the store and its backup.
            "tar -cf ~/start.tar -C .. \"$(basename \"$PWD\")\" home/.local",
        ]);
        Self { env, server }
    }

    /// Restores the archived store and starts `case`. `wrapper` is a command prefix, and may be
    /// empty.
    fn start_case(&self, wrapper: &str, case: &WriteCase) -> Child {
        self.env
            .run_shell(
                "rm -rf .sessions ~/.local new && tar -xf ~/start.tar -C .. && harness repair main",
            )
            .assert_success();
        if case.arguments == RESTORING_ARGUMENTS {
            self.env.run_shell("rm -r .sessions").assert_success();
        }
        self.server.clear_script();
        if case.arguments.starts_with("ask") {
            self.server
                .extend_script([Step::call_bash("echo hi > new")]);
        }
        self.env
            .create_command("sh")
            .args(["-c", &format!("exec {wrapper} harness {}", case.arguments)])
            .spawn()
            .unwrap()
    }

    /// Asserts that no acknowledged write is missing, that every session resumes, and that an
    /// interrupted command can be run again. `output` is that of `case` under `fault`.
    fn check_invariants(&self, case: &WriteCase, output: &CommandOutput, fault: &str) {
        let checker = InvariantChecker {
            env: &self.env,
            case,
            output,
            context: format!("{}, {fault}\n{output}", case.arguments),
        };
        assert!(!output.stderr.contains("panicked"), "{}", checker.context);
        checker.check_acknowledged_write();
        self.server.clear_script();
        checker.check_sessions_resume();
        checker.check_main_session();
        checker.check_verification();
        checker.check_retry();
        checker.check_backup_is_current();
    }
}

/// The checks after one run of a case. They modify the store, so their order matters.
struct InvariantChecker<'a> {
    env: &'a TestEnvironment,
    case: &'a WriteCase,
    output: &'a CommandOutput,
    /// Describes the run in failure messages.
    context: String,
}

impl InvariantChecker<'_> {
    /// Asserts that `script` succeeds, and returns its stdout.
    #[track_caller]
    fn run_check(&self, script: &str) -> String {
        let output = self.env.run_shell(script);
        assert!(
            output.is_success(),
            "{}\n$ {script}\n{output}",
            self.context
        );
        output.stdout
    }

    fn check_acknowledged_write(&self) {
        if !self.output.is_success() {
            return;
        }
        let postcondition = self.case.postcondition;
        self.run_check(postcondition);
        // Unless a backup failure was reported, the backup alone contains the write.
        if !self.output.stderr.contains("not backed up")
            && self.case.arguments != RESTORING_ARGUMENTS
        {
            self.run_check(&format!(
                "mv .sessions ~/removed; {{ {postcondition}; }}; status=$?; \
                 rm -rf .sessions; mv ~/removed .sessions; exit $status"
            ));
        }
    }

    fn check_sessions_resume(&self) {
        let sessions: Value = self.run_check("harness sessions").parse().unwrap();
        for id in get_column(&sessions, "session_id").as_array().unwrap() {
            self.run_check(&format!("harness ask -r {id} after"));
        }
    }

    /// `main` loses content only through a logged rewind or redaction.
    fn check_main_session(&self) {
        let session = self.run_check("harness session-show main");
        let log = self.env.read_log("main");
        let count_events = |event_type: &str| {
            log.iter()
                .filter(|event| event["type"] == event_type)
                .count()
        };
        let context = format!("{}\n{session}", self.context);
        assert!(session.contains("first"), "{context}");
        assert!(session.contains("pinned"), "{context}");
        if count_events("Rewound") == 0 {
            assert!(session.contains("second"), "{context}");
        }
        assert_eq!(
            session.contains(SECRET),
            count_events("Redacted") == 0,
            "{context}"
        );
        assert_eq!(
            count_events("Baseline"),
            1,
            "the JSON files were treated as manually edited: {context}"
        );
    }

    /// `verify` may report an interrupted turn, and no other problem.
    fn check_verification(&self) {
        self.run_check(
            "! harness verify --all | grep -E '\\[[a-z_]+\\]$' | \
             grep -vE 'turn_never_ended|call_without_result'",
        );
    }

    /// An interrupted redaction or rewind completes when it is run again.
    fn check_retry(&self) {
        let WriteCase {
            arguments,
            postcondition,
        } = self.case;
        let is_retryable = arguments.starts_with("redact") || arguments.starts_with("rewind");
        if is_retryable && !self.output.is_success() {
            self.run_check(&format!("harness {arguments}; {postcondition}"));
        }
    }

    fn check_backup_is_current(&self) {
        // An unacknowledged deletion may have been applied to only one of the two copies.
        let is_deletion =
            self.case.arguments.contains("delete") || self.case.arguments.contains("prune");
        let list_command = if is_deletion && !self.output.is_success() {
            "harness sessions > /dev/null"
        } else {
            "harness sessions"
        };
        let queries = format!("{list_command} && harness session-show main && harness replay main");
        let expected_output = self.run_check(&queries);
        self.run_check("rm -r .sessions");
        assert_eq!(
            self.run_check(&queries),
            expected_output,
            "the backup is stale: {}",
            self.context
        );
    }
}

fn get_soak_iteration_count() -> Option<usize> {
    std::env::var("HARNESS_SOAK")
        .ok()
        .map(|count| count.parse().unwrap())
}

#[test]
fn random_kill_loses_no_acknowledged_write() {
    let scenario = FaultScenario::new();
    let mut random = fastrand::Rng::with_seed(7);
    let kills_per_case = get_soak_iteration_count().map_or(1, |count| count.div_ceil(CASES.len()));
    for case in &CASES {
        let child = scenario.start_case("", case);
        let start_time = Instant::now();
        let output = CommandOutput::from_child(child).assert_success();
        let normal_duration = start_time.elapsed();
        scenario.check_invariants(case, &output, "no fault");
        for _ in 0..kills_per_case {
            let mut child = scenario.start_case("", case);
            let delay = normal_duration.mul_f64(random.f64());
            std::thread::sleep(delay);
            child.kill().unwrap();
            let output = CommandOutput::from_child(child);
            scenario.check_invariants(case, &output, &format!("killed after {delay:?}"));
        }
    }
}

/// The system calls that modify the file system. `?` marks those that some architectures lack.
const WRITE_SYSCALLS: &str = "write,pwrite64,copy_file_range,ftruncate,fsync,fdatasync,\
    ?rename,?renameat,renameat2,?unlink,unlinkat,?mkdir,mkdirat,?link,linkat";

/// Injects `fault`, in the syntax of `strace -e inject`, at one of the `WRITE_SYSCALLS` per run: at
/// three random calls of each case, or at every call in a soak.
fn inject_faults(fault: &str, seed: u64) {
    if !is_command_available("strace -o /dev/null true", "a fault injection test") {
        return;
    }
    let scenario = FaultScenario::new();
    let mut random = fastrand::Rng::with_seed(seed);
    let max_faults_per_case = if is_soak_enabled() { usize::MAX } else { 3 };
    for case in &CASES {
        let tracer = format!("strace -o ~/trace -e trace={WRITE_SYSCALLS}");
        CommandOutput::from_child(scenario.start_case(&tracer, case)).assert_success();
        let trace = scenario.env.read_file(scenario.env.home.join("trace"));
        let syscalls: Vec<_> = trace
            .lines()
            .filter_map(|line| Some(line.split_once('(')?.0))
            .filter(|name| WRITE_SYSCALLS.contains(name))
            .collect();
        let mut indexes: Vec<_> = (0..syscalls.len()).collect();
        random.shuffle(&mut indexes);
        for &index in indexes.iter().take(max_faults_per_case) {
            let syscall = syscalls[index];
            let occurrence = syscalls[..=index]
                .iter()
                .filter(|name| **name == syscall)
                .count();
            let injection = format!("{syscall}:{fault}:when={occurrence}");
            let injector = format!("strace -o /dev/null -e inject={injection}");
            let output = CommandOutput::from_child(scenario.start_case(&injector, case));
            scenario.check_invariants(case, &output, &injection);
        }
    }
}

#[test]
fn io_failure_at_any_call_loses_nothing() {
    inject_faults("error=EIO", 1);
}

#[test]
fn kill_before_any_io_call_loses_nothing() {
    inject_faults("signal=KILL", 2);
}

#[test]
fn full_disk_rejects_turn_and_allows_deletion() {
    if !is_command_available(
        "unshare --mount --map-root-user mount -t tmpfs none /mnt",
        "the full disk test",
    ) {
        return;
    }
    let env = TestEnvironment::new();
    let script = r#"set -e
        mkdir .sessions; mount -t tmpfs -o size=128k none .sessions
        harness bootstrap one > ~/out; harness session-rename latest kept > ~/out
        harness bootstrap "$(seq 3000)" > ~/out
        cat /dev/zero > .sessions/filler 2> ~/out || true
        harness resume kept two || harness session-delete latest > ~/out
        harness resume kept three > ~/out; harness verify kept > ~/out; harness session-show kept"#;
    let unshare_args = ["--mount", "--map-root-user", "sh", "-c", script];
    let output = CommandOutput::from_command(env.create_command("unshare").args(unshare_args));
    assert_eq!(
        output.assert_exit(0, "free some space").parse_json()["messages"],
        json!(["one", "three"])
    );
}
