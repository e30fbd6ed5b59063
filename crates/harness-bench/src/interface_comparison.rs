//! Times the same turns through each interface of `harness`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::environment::BenchEnvironment;
use crate::inputs::project::write_small_repository;
use crate::markdown::{format_rounded, format_row};
use crate::measurement::{compute_median, to_milliseconds};
use crate::options::Options;
use crate::prompt_process::PromptProcess;
use crate::protocol_client::ProtocolClient;
use crate::workloads::{WORKLOADS, Workload};

pub const TABLE_NAME: &str = "interfaces";
const RUN_COUNT: usize = 3;

struct Interface {
    name: &'static str,
    /// Starts a process, runs one turn in it, and returns the time at which the turn ended.
    run_turn: fn(&BenchEnvironment) -> Result<Instant>,
}

const INTERFACES: [Interface; 4] = [
    Interface {
        name: "`ask`",
        run_turn: run_ask_turn,
    },
    Interface {
        name: "The prompt",
        run_turn: run_prompt_turn,
    },
    Interface {
        name: "ACP",
        run_turn: run_acp_turn,
    },
    Interface {
        name: "SDK protocol",
        run_turn: run_sdk_turn,
    },
];

/// Returns a table of the time from the start of the process to the end of its first turn.
pub fn compare_interfaces(options: &Options, root_directory: &Path) -> Result<Option<String>> {
    let mut rows = Vec::new();
    for workload in &WORKLOADS {
        if options.is_row_selected(TABLE_NAME, workload.title) {
            let directory = root_directory.join(TABLE_NAME);
            let env = BenchEnvironment::create_empty(&options.harness_binary, directory)?;
            rows.push(measure_workload(workload, &env)?);
        }
    }
    if rows.is_empty() {
        return Ok(None);
    }
    let heading = format_row("One turn, ms", INTERFACES.map(|interface| interface.name));
    let separator = format!("|---|{}", "--:|".repeat(INTERFACES.len()));
    Ok(Some([heading, separator, rows.join("\n")].join("\n")))
}

fn measure_workload(workload: &Workload, env: &BenchEnvironment) -> Result<String> {
    write_small_repository(env)?;
    (workload.generate_input)(env)?;
    env.sync_filesystem()?;
    let mut times_by_interface = vec![Vec::new(); INTERFACES.len()];
    for _ in 0..RUN_COUNT {
        for (interface, times) in INTERFACES.iter().zip(&mut times_by_interface) {
            times.push(measure_turn(workload, interface, env)?);
        }
    }
    let cells = times_by_interface
        .into_iter()
        .map(|times| format_rounded(to_milliseconds(compute_median(times))));
    Ok(format_row(workload.title, cells))
}

fn measure_turn(
    workload: &Workload,
    interface: &Interface,
    env: &BenchEnvironment,
) -> Result<Duration> {
    let steps = (workload.create_steps)();
    let step_count = steps.len();
    env.server.extend_script(steps);
    let start_time = Instant::now();
    let end_time = (interface.run_turn)(env)?;
    let request_count = env.server.take_requests().len();
    ensure!(
        request_count >= step_count,
        "{} made {request_count} of the {step_count} requests of \"{}\"",
        interface.name,
        workload.title
    );
    Ok(end_time - start_time)
}

fn run_ask_turn(env: &BenchEnvironment) -> Result<Instant> {
    env.run_command("harness ask --mode full go")?;
    Ok(Instant::now())
}

fn run_prompt_turn(env: &BenchEnvironment) -> Result<Instant> {
    let mut process = PromptProcess::start_prompt(env, "--mode full")?;
    process.write_input("go\r")?;
    process.wait_for_output("Summary:")?;
    Ok(Instant::now())
}

fn run_acp_turn(env: &BenchEnvironment) -> Result<Instant> {
    let mut client = ProtocolClient::start_server(env, "acp --mode full")?;
    client.call_method("initialize", &json!({"protocolVersion": 1}))?;
    let parameters = json!({"cwd": env.project_directory, "mcpServers": []});
    let session = client.call_method("session/new", &parameters)?;
    let prompt = json!([{"type": "text", "text": "go"}]);
    let parameters = json!({"sessionId": session["sessionId"], "prompt": prompt});
    client.call_method("session/prompt", &parameters)?;
    Ok(Instant::now())
}

fn run_sdk_turn(env: &BenchEnvironment) -> Result<Instant> {
    let arguments = "-p --mode full --input-format stream-json --output-format stream-json \
                     --verbose --include-partial-messages";
    let mut client = ProtocolClient::start_server(env, arguments)?;
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "go"}});
    let result = client.exchange_messages(&prompt, r#"{"type":"result""#)?;
    ensure!(result["is_error"] == false, "the turn failed: {result}");
    Ok(Instant::now())
}
