//! Times the interactive prompt through a pseudo-terminal.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::environment::BenchEnvironment;
use crate::markdown::{format_goal, format_rounded, format_row};
use crate::measurement::{compute_median, to_milliseconds};
use crate::options::Options;
use crate::prompt_process::PromptProcess;

pub const TABLE_NAME: &str = "prompt";
const DIRECTORY_COUNT: usize = 1000;
const FILES_PER_DIRECTORY: usize = 100;
const RUN_COUNT: usize = 15;
const PLAIN_TEXT: &str = "explain(";
/// Matches most of the generated paths until its last characters.
const FILE_MENTION: &str = "@module777/file77.rs";
/// The interval of a very fast typist.
const KEY_INTERVAL: Duration = Duration::from_millis(20);
const START_GOAL_MS: f64 = 30.0;
const ECHO_GOAL_MS: f64 = 10.0;

/// Types `text` after `earlier_text`, and returns the time until each character was displayed.
fn type_text(process: &mut PromptProcess, earlier_text: &str, text: &str) -> Result<Vec<Duration>> {
    let mut expected_line = format!("You> {earlier_text}");
    let mut echo_times = Vec::new();
    for character in text.chars() {
        std::thread::sleep(KEY_INTERVAL);
        expected_line.push(character);
        let start_time = Instant::now();
        process.write_input(&character.to_string())?;
        process.wait_for_output(&expected_line)?;
        echo_times.push(start_time.elapsed());
    }
    Ok(echo_times)
}

/// Returns a table of the prompt's latencies in a git repository of 100,000 files.
pub fn measure_prompt(options: &Options, root_directory: &Path) -> Result<Option<String>> {
    if !options.is_row_selected(TABLE_NAME, "") {
        return Ok(None);
    }
    let directory = root_directory.join(TABLE_NAME);
    let mut env = BenchEnvironment::create_empty(&options.harness_binary, directory)?;
    env.variables.insert("NO_COLOR".into(), "1".into());
    generate_files(&env)?;
    let mut start_times = Vec::new();
    let mut echo_times = Vec::new();
    let mut menu_echo_times = Vec::new();
    for _ in 0..RUN_COUNT {
        let start_time = Instant::now();
        let mut process = PromptProcess::start_prompt(&env, "")?;
        start_times.push(start_time.elapsed());
        echo_times.extend(type_text(&mut process, "", PLAIN_TEXT)?);
        menu_echo_times.extend(type_text(&mut process, PLAIN_TEXT, FILE_MENTION)?);
    }
    let rows = [
        "| The prompt, ms | Median | 95th percentile | Goal |\n|---|--:|--:|---|".to_owned(),
        format_latency(
            "From the start until it accepts keys",
            start_times,
            START_GOAL_MS,
        ),
        format_latency("A key's echo", echo_times, ECHO_GOAL_MS),
        format_latency(
            "The same with the `@` menu open",
            menu_echo_times,
            ECHO_GOAL_MS,
        ),
    ];
    Ok(Some(rows.join("\n")))
}

fn generate_files(env: &BenchEnvironment) -> Result<()> {
    env.run_command("git init --quiet")?;
    for directory_index in 0..DIRECTORY_COUNT {
        let directory = env
            .project_directory
            .join(format!("src/module{directory_index}"));
        fs::create_dir_all(&directory)?;
        for file_index in 0..FILES_PER_DIRECTORY {
            File::create(directory.join(format!("file{file_index}.rs")))?;
        }
    }
    env.sync_filesystem()
}

/// The goal applies to the 95th percentile.
fn format_latency(title: &str, mut times: Vec<Duration>, goal_ms: f64) -> String {
    times.sort_unstable();
    let percentile_ms = to_milliseconds(times[times.len() * 95 / 100]);
    let cells = [
        format_rounded(to_milliseconds(compute_median(times))),
        format_rounded(percentile_ms),
        format_goal(percentile_ms, Some(goal_ms)),
    ];
    format_row(title, cells)
}
