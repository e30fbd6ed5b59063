//! Measures agents that the official TypeScript Agent SDK starts.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::environment::{BenchEnvironment, find_program, is_installed};
use crate::measurement::{compute_median, to_milliseconds};

const CLIENTS_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients");
const RUN_COUNT: usize = 9;
const CONCURRENT_SESSION_COUNT: usize = 32;

/// An agent that implements Claude Code's headless protocol.
pub struct SdkAgent<'a> {
    pub name: &'a str,
    pub env: &'a BenchEnvironment,
}

pub fn is_sdk_installed() -> bool {
    is_installed("node") && Path::new(CLIENTS_DIRECTORY).join("node_modules").exists()
}

/// Returns each agent's median time to the first result, in ms. Their runs alternate.
pub fn measure_first_results(agents: &[SdkAgent<'_>]) -> Result<Vec<f64>> {
    let mut times_by_agent = vec![Vec::new(); agents.len()];
    for _ in 0..RUN_COUNT {
        for (agent, times) in agents.iter().zip(&mut times_by_agent) {
            let elapsed_ms = agent.run_sessions(1, "elapsed_ms")?;
            times.push(Duration::from_secs_f64(elapsed_ms / 1000.0));
        }
    }
    let medians = times_by_agent.into_iter().map(compute_median);
    Ok(medians.map(to_milliseconds).collect())
}

impl SdkAgent<'_> {
    /// Returns the memory of the agent's concurrent sessions, in MiB.
    pub fn measure_concurrent_memory(&self) -> Result<f64> {
        self.run_sessions(CONCURRENT_SESSION_COUNT, "memory_mib")
    }

    /// Runs the client program, and returns the figure `key` of its report.
    fn run_sessions(&self, session_count: usize, key: &str) -> Result<f64> {
        let script = format!("{CLIENTS_DIRECTORY}/programs/concurrent_sessions.js");
        // The SDK needs a path. The environment replaces the word `harness` with one.
        let executable = match find_program(Path::new(self.name)) {
            Some(path) if self.name != "harness" => path.to_string_lossy().into_owned(),
            _ => self.name.to_owned(),
        };
        let words = ["node", &script, &executable, &session_count.to_string()];
        let output = self.env.read_output(&shlex::try_join(words)?)?;
        let report: Value = serde_json::from_slice(&output)?;
        report[key]
            .as_f64()
            .with_context(|| format!("the report has no {key}"))
    }
}
