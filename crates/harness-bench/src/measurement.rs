//! Measures the wall time, CPU time and peak memory of commands.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::environment::BenchEnvironment;
use crate::markdown::format_rounded;

/// Commands are repeated until each has used this much time and has run `MIN_RUN_COUNT` times.
const MIN_TIME_PER_COMMAND: Duration = Duration::from_millis(400);
const MIN_RUN_COUNT: usize = 5;
const MAX_RUN_COUNT: usize = 31;
/// A command that has used this much time, including its preparation, is not repeated.
pub const MAX_TIME_PER_COMMAND: Duration = Duration::from_millis(2500);

/// The median times of a command, and the peak memory of its largest process.
#[derive(Clone, Copy)]
pub struct Measurements {
    pub wall_time: Duration,
    pub cpu_time: Duration,
    pub peak_mib: f64,
}

impl Measurements {
    pub fn compute_time_ratio(&self, reference: &Self) -> f64 {
        self.wall_time.div_duration_f64(reference.wall_time)
    }
}

impl fmt::Display for Measurements {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wall_ms = format_rounded(to_milliseconds(self.wall_time));
        let cpu_ms = format_rounded(to_milliseconds(self.cpu_time));
        write!(formatter, "{wall_ms} / {cpu_ms} / {:.0}", self.peak_mib)
    }
}

/// A command to measure.
pub struct TimedCommand<'a> {
    pub env: &'a BenchEnvironment,
    pub command_line: String,
    /// Runs before each repetition, and is not timed.
    pub prepare_run: Box<dyn Fn() -> Result<()> + 'a>,
}

/// The samples of one command so far.
#[derive(Default)]
struct Samples {
    wall_times: Vec<Duration>,
    cpu_times: Vec<Duration>,
    peak_mib: f64,
    /// Includes the preparation of each run.
    elapsed_time: Duration,
}

impl Samples {
    /// Prepares `command`, and then times `run_command`.
    fn record_run(
        &mut self,
        command: &TimedCommand<'_>,
        run_command: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let preparation_time = Instant::now();
        (command.prepare_run)()?;
        let initial_cpu_time = read_children_cpu_time()?;
        let start_time = Instant::now();
        run_command()?;
        self.wall_times.push(start_time.elapsed());
        self.cpu_times
            .push(read_children_cpu_time()? - initial_cpu_time);
        self.elapsed_time += preparation_time.elapsed();
        Ok(())
    }

    fn is_over_time_limit(&self) -> bool {
        self.elapsed_time >= MAX_TIME_PER_COMMAND
    }

    fn is_sufficient(&self) -> bool {
        self.is_over_time_limit()
            || (self.elapsed_time >= MIN_TIME_PER_COMMAND && self.wall_times.len() >= MIN_RUN_COUNT)
    }

    fn into_measurements(self) -> Measurements {
        Measurements {
            wall_time: compute_median(self.wall_times),
            cpu_time: compute_median(self.cpu_times),
            peak_mib: self.peak_mib,
        }
    }
}

/// Measures the time and the memory of a single run. The time includes the start of GNU time.
pub fn run_once(command: &TimedCommand<'_>) -> Result<Measurements> {
    let mut samples = Samples::default();
    let mut peak_mib = 0.0;
    samples.record_run(command, &mut || {
        peak_mib = command.env.measure_peak_mib(&command.command_line)?;
        Ok(())
    })?;
    samples.peak_mib = peak_mib;
    Ok(samples.into_measurements())
}

/// Runs `commands` in rotation, so that a period of high system load affects all of them equally.
pub fn run_interleaved(commands: &[TimedCommand<'_>]) -> Result<Vec<Measurements>> {
    let mut samples_by_command = Vec::new();
    for command in commands {
        // This run fills the caches. It can need more memory than later ones, so its figure is
        // used only for a command that is too slow to repeat.
        let warm_up_run = run_once(command)?;
        samples_by_command.push(Samples {
            peak_mib: warm_up_run.peak_mib,
            ..Samples::default()
        });
    }
    for command in commands {
        command.env.sync_filesystem()?;
    }
    for _ in 0..MAX_RUN_COUNT {
        for (command, samples) in commands.iter().zip(&mut samples_by_command) {
            if !samples.is_over_time_limit() {
                let mut run_command = || command.env.run_command(&command.command_line);
                samples.record_run(command, &mut run_command)?;
            }
        }
        if samples_by_command.iter().all(Samples::is_sufficient) {
            break;
        }
    }
    for (command, samples) in commands.iter().zip(&mut samples_by_command) {
        if samples.wall_times.len() >= MIN_RUN_COUNT {
            samples.peak_mib = run_once(command)?.peak_mib;
        }
    }
    let measurements = samples_by_command.into_iter();
    Ok(measurements.map(Samples::into_measurements).collect())
}

fn read_children_cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let total_micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(total_micros.unsigned_abs()))
}

pub fn to_milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Returns zero if there are no `durations`.
pub fn compute_median(mut durations: Vec<Duration>) -> Duration {
    if durations.is_empty() {
        return Duration::ZERO;
    }
    durations.sort();
    (durations[(durations.len() - 1) / 2] + durations[durations.len() / 2]) / 2
}
