//! Compares `harness` with other coding agents. Each runs against its own scripted server.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness_testkit::Step;
use serde_json::Value;

use crate::agent_profiles::{AgentProfile, HARNESS_PROFILE, PEER_PROFILES};
use crate::environment::{BenchEnvironment, is_installed, is_peer_available};
use crate::inputs::claude::write_conversation;
use crate::inputs::project::{SMALL_REPOSITORY_FILE_COUNT, write_small_repository};
use crate::inputs::text::write_lines;
use crate::markdown::format_row;
use crate::measurement::{
    MAX_TIME_PER_COMMAND, Measurements, TimedCommand, compute_median, run_interleaved,
    to_milliseconds,
};
use crate::metric::{Goal, Metric};
use crate::options::Options;
use crate::sdk_comparison::{SdkAgent, is_sdk_installed, measure_first_results};

pub const TABLE_NAME: &str = "agents";
const STEPS_PER_TURN: usize = 25;
const STEP_TURN_COUNT: usize = 3;
/// The model's latency in the step rows.
const REPLY_DELAY: Duration = Duration::from_millis(20);
/// A request that contains the entire long conversation is larger than this.
const MIN_FULL_CONVERSATION_BYTES: usize = 15_000_000;
const SYNC_CALLS: &str = "fsync,fdatasync,syncfs,sync";

/// Rows that are measured together. The function takes the start of their titles.
struct Section {
    title: &'static str,
    measure_rows: fn(&str, &[AgentUnderTest]) -> Result<Vec<Metric>>,
}

const SECTIONS: [Section; 5] = [
    Section {
        title: "One prompt",
        measure_rows: measure_one_prompt,
    },
    Section {
        title: "A shell step",
        measure_rows: |title, agents| {
            measure_steps(title, agents, AgentUnderTest::measure_shell_steps, 0.5)
        },
    },
    Section {
        title: "A read step",
        measure_rows: |title, agents| {
            measure_steps(title, agents, AgentUnderTest::measure_read_steps, 0.4)
        },
    },
    Section {
        title: "Agent SDK",
        measure_rows: measure_sdk,
    },
    Section {
        title: "Resume 10,000 messages",
        measure_rows: measure_resume,
    },
];

struct AgentUnderTest {
    /// The heading of the agent's column.
    name: &'static str,
    profile: &'static AgentProfile,
    env: BenchEnvironment,
}

impl AgentUnderTest {
    fn new(
        name: &'static str,
        profile: &'static AgentProfile,
        harness_binary: &Path,
        root_directory: &Path,
    ) -> Result<Self> {
        let directory = root_directory.join(TABLE_NAME).join(name);
        let mut env = BenchEnvironment::create_empty(harness_binary, directory)?;
        let origin = &env.server.origin;
        for assignment in profile.variables.split_whitespace() {
            let (name, value) = assignment
                .split_once('=')
                .context("a variable has no value")?;
            env.variables
                .insert(name.to_owned(), value.replace("ORIGIN", origin));
        }
        if let Some(config_file) = &profile.config_file {
            let content = config_file.content.replace("ORIGIN", origin);
            write_lines(&env.home_directory.join(config_file.path), [content])?;
        }
        write_small_repository(&env)?;
        Ok(Self { name, profile, env })
    }

    fn format_prompt_command(&self) -> String {
        format!("{} hello", self.profile.prompt_command)
    }

    fn create_timed_command(&self, command_line: String) -> TimedCommand<'_> {
        let clear_requests = || {
            self.env.server.take_requests();
            Ok(())
        };
        TimedCommand {
            env: &self.env,
            command_line,
            prepare_run: Box::new(clear_requests),
        }
    }

    /// Counts the sync calls of one prompt, in all of the agent's processes.
    fn count_syncs(&self) -> Result<f64> {
        let command_line = self.format_prompt_command();
        self.env.run_command(&format!(
            "strace -f --seccomp-bpf -qq -z -e signal=none -e trace={SYNC_CALLS} -o ../syncs {command_line}"
        ))?;
        let trace = fs::read_to_string(self.env.directory.join("syncs"))?;
        let completed_calls = trace.lines().filter(|line| line.ends_with("= 0"));
        Ok(completed_calls.count() as f64)
    }

    /// Runs one turn of `steps`, and returns the time from each reply to the next request.
    fn measure_turn(&self, steps: Vec<Step>) -> Result<Vec<Duration>> {
        let step_count = steps.len();
        let server = &self.env.server;
        server.take_requests();
        server.extend_script(steps);
        server.set_reply_delay(Some(REPLY_DELAY));
        self.env.run_command(&self.format_prompt_command())?;
        server.set_reply_delay(None);
        let reply_times = server.take_reply_times();
        let requests = server.take_requests();
        ensure!(
            requests.len() > step_count,
            "{} stopped before its last step",
            self.name
        );
        let mut step_times = Vec::new();
        for request in requests {
            let request_time = request.received_time;
            if let Some(reply_time) = reply_times.iter().rfind(|time| **time < request_time) {
                step_times.push(request_time - *reply_time);
            }
        }
        Ok(step_times)
    }

    /// Each step appends a line to a file, to verify that the agent ran it.
    fn measure_shell_steps(&self) -> Result<Vec<Duration>> {
        let trace_path = self.env.project_directory.join("trace");
        fs::write(&trace_path, "")?;
        let steps = (0..STEPS_PER_TURN)
            .map(|index| (self.profile.create_shell_step)(&format!("echo {index} >> trace")))
            .collect();
        let step_times = self.measure_turn(steps)?;
        let line_count = fs::read_to_string(&trace_path)?.lines().count();
        ensure!(
            line_count + 1 >= STEPS_PER_TURN,
            "{} ran {line_count} of {STEPS_PER_TURN} steps",
            self.name
        );
        fs::remove_file(trace_path)?;
        Ok(step_times)
    }

    fn measure_read_steps(&self) -> Result<Vec<Duration>> {
        let steps = (0..SMALL_REPOSITORY_FILE_COUNT).map(|index| {
            let path = self.env.project_directory.join(format!("{index}.txt"));
            (self.profile.create_read_step)(&path.to_string_lossy())
        });
        self.measure_turn(steps.take(STEPS_PER_TURN).collect())
    }

    /// Writes the long conversation in the agent's format, and returns the command that resumes it.
    fn prepare_resume(&self, resume_arguments: &str) -> Result<String> {
        let scale = 1.0;
        write_conversation(&self.env, scale)?;
        let mut arguments = resume_arguments.to_owned();
        if arguments.contains("ID") {
            let output = self
                .env
                .read_output(&format!("harness handoff talk --json --to {}", self.name))?;
            let report: Value = serde_json::from_slice(&output)?;
            let session_id = report["session_id"]
                .as_str()
                .context("handoff reported no session_id")?;
            arguments = arguments.replace("ID", session_id);
        }
        Ok(format!("{} {arguments} next", self.profile.prompt_command))
    }
}

/// Returns a Markdown table with a column for `harness` and for each installed agent.
pub fn compare_agents(options: &Options, root_directory: &Path) -> Result<Option<String>> {
    let sections: Vec<_> = SECTIONS
        .iter()
        .filter(|section| options.is_row_selected(TABLE_NAME, section.title))
        .collect();
    if sections.is_empty() {
        return Ok(None);
    }
    let agents = create_agents(options, root_directory)?;
    let names: Vec<_> = agents.iter().map(|agent| agent.name).collect();
    let mut lines = vec![
        format_row("", names.iter().chain(&["Ratio to the best", "Goal"])),
        format!("|---|{}--:|---|", "--:|".repeat(agents.len())),
    ];
    for section in sections {
        for metric in (section.measure_rows)(section.title, &agents)? {
            lines.push(metric.format_row(&names));
        }
    }
    Ok(Some(lines.join("\n")))
}

fn create_agents(options: &Options, root_directory: &Path) -> Result<Vec<AgentUnderTest>> {
    let create_agent = |name, profile, harness_binary| {
        AgentUnderTest::new(name, profile, harness_binary, root_directory)
    };
    let harness_binary = &options.harness_binary;
    let mut agents = vec![create_agent("harness", &HARNESS_PROFILE, harness_binary)?];
    if let Some(baseline) = &options.baseline {
        agents.push(create_agent("baseline", &HARNESS_PROFILE, baseline)?);
        return Ok(agents);
    }
    for profile in &PEER_PROFILES {
        if is_peer_available(profile.name) {
            agents.push(create_agent(profile.name, profile, harness_binary)?);
        }
    }
    Ok(agents)
}

/// Returns a row of wall times and a row of peak memory.
fn create_time_and_memory_rows(
    title: &str,
    results: &[Option<Measurements>],
    max_time_ratio: f64,
    max_memory_ratio: f64,
) -> Vec<Metric> {
    let wall_times = results
        .iter()
        .map(|result| result.map(|result| to_milliseconds(result.wall_time)));
    let peak_sizes = results
        .iter()
        .map(|result| result.map(|result| result.peak_mib));
    vec![
        Metric::new(
            &format!("{title}, ms"),
            wall_times,
            Goal::MaxRatio(max_time_ratio),
        ),
        Metric::new(
            &format!("{title}, MiB"),
            peak_sizes,
            Goal::MaxRatio(max_memory_ratio),
        ),
    ]
}

/// Returns an element for each agent: the next of `values` if it `is_measured`, and otherwise `None`.
fn align_to_agents<T>(
    agents: &[AgentUnderTest],
    is_measured: fn(&AgentProfile) -> bool,
    values: Vec<T>,
) -> Vec<Option<T>> {
    let mut values = values.into_iter();
    let get_value = |agent: &AgentUnderTest| is_measured(agent.profile).then(|| values.next())?;
    agents.iter().map(get_value).collect()
}

fn measure_one_prompt(title: &str, agents: &[AgentUnderTest]) -> Result<Vec<Metric>> {
    let mut commands = Vec::new();
    for agent in agents {
        commands.push(agent.create_timed_command(agent.format_prompt_command()));
    }
    let results: Vec<_> = run_interleaved(&commands)?.into_iter().map(Some).collect();
    let mut metrics = create_time_and_memory_rows(title, &results, 0.25, 0.4);
    if is_installed("strace") {
        let mut sync_counts = Vec::new();
        for agent in agents {
            sync_counts.push(Some(agent.count_syncs()?));
        }
        let title = format!("{title}, syncs");
        metrics.push(Metric::new(&title, sync_counts, Goal::MaxCount(3.0)));
    }
    Ok(metrics)
}

/// The agents' turns alternate, so that a period of high system load affects all of them.
fn measure_steps(
    title: &str,
    agents: &[AgentUnderTest],
    measure_turn: fn(&AgentUnderTest) -> Result<Vec<Duration>>,
    max_ratio: f64,
) -> Result<Vec<Metric>> {
    let mut step_times_by_agent = vec![Vec::new(); agents.len()];
    let mut elapsed_times = vec![Duration::ZERO; agents.len()];
    for _ in 0..STEP_TURN_COUNT {
        for (index, agent) in agents.iter().enumerate() {
            if elapsed_times[index] < MAX_TIME_PER_COMMAND {
                let start_time = Instant::now();
                step_times_by_agent[index].extend(measure_turn(agent)?);
                elapsed_times[index] += start_time.elapsed();
            }
        }
    }
    let values = step_times_by_agent
        .into_iter()
        .map(|step_times| Some(to_milliseconds(compute_median(step_times))));
    let title = format!("{title}, ms");
    Ok(vec![Metric::new(&title, values, Goal::MaxRatio(max_ratio))])
}

fn measure_sdk(title: &str, agents: &[AgentUnderTest]) -> Result<Vec<Metric>> {
    if !is_sdk_installed() {
        return Ok(Vec::new());
    }
    let supports_sdk = |profile: &AgentProfile| matches!(profile.name, "harness" | "claude");
    let mut sdk_agents = Vec::new();
    for agent in agents.iter().filter(|agent| supports_sdk(agent.profile)) {
        sdk_agents.push(SdkAgent {
            name: agent.profile.name,
            env: &agent.env,
        });
    }
    let times = measure_first_results(&sdk_agents)?;
    let memory_sizes = sdk_agents.iter().map(SdkAgent::measure_concurrent_memory);
    Ok(vec![
        Metric::new(
            &format!("{title}, first result, ms"),
            align_to_agents(agents, supports_sdk, times),
            Goal::MaxRatio(0.1),
        ),
        Metric::new(
            &format!("{title}, 32 sessions, MiB"),
            align_to_agents(agents, supports_sdk, memory_sizes.collect::<Result<_>>()?),
            Goal::MaxRatio(0.1),
        ),
    ])
}

fn measure_resume(title: &str, agents: &[AgentUnderTest]) -> Result<Vec<Metric>> {
    let mut commands = Vec::new();
    for agent in agents {
        if let Some(resume_arguments) = agent.profile.resume_arguments {
            commands.push(agent.create_timed_command(agent.prepare_resume(resume_arguments)?));
        }
    }
    let results = run_interleaved(&commands)?;
    for command in &commands {
        let requests = command.env.server.take_requests();
        ensure!(
            requests
                .iter()
                .any(|request| request.body_size >= MIN_FULL_CONVERSATION_BYTES),
            "`{}` did not send the entire conversation",
            command.command_line
        );
    }
    let can_resume = |profile: &AgentProfile| profile.resume_arguments.is_some();
    let results = align_to_agents(agents, can_resume, results);
    Ok(create_time_and_memory_rows(title, &results, 0.06, 0.15))
}
