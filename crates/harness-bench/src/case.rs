//! The description of a benchmark case, and how it is measured.

use anyhow::Result;
use harness_testkit::Step;

use crate::environment::BenchEnvironment;
use crate::measurement::{Measurements, TimedCommand, run_interleaved, run_once};

/// Cases that share one generated input.
pub struct CaseGroup {
    pub name: &'static str,
    /// Describes the input at scale 1.
    pub input_description: &'static str,
    /// Takes the scale factor.
    pub generate_input: fn(&BenchEnvironment, f64) -> Result<()>,
    /// Whether the cases measure the same work when they run again on the input.
    pub is_input_reusable: bool,
    pub cases: &'static [Case],
}

/// One invocation of `harness`.
#[derive(Clone, Copy)]
pub struct Case {
    pub arguments: &'static str,
    /// Distinguishes the title from that of another case with the same arguments.
    condition: Option<&'static str>,
    setup: Option<Setup>,
    /// Creates the scripted model's call in each run.
    create_step: Option<fn() -> Step>,
    /// Whether another case does the same work, so that this one runs only with `--all`.
    pub is_similar: bool,
    pub reference: Option<Reference>,
    /// The goal: the largest acceptable ratio of the result to `reference`.
    pub max_ratio: Option<f64>,
}

/// Resets the input before each run, including those of a peer.
#[derive(Clone, Copy)]
enum Setup {
    /// The arguments of an invocation of `harness`, which may fail.
    Arguments(&'static str),
    Function(fn(&BenchEnvironment) -> Result<()>),
}

/// What a case is compared with.
#[derive(Clone, Copy)]
pub enum Reference {
    /// The wall time of this command line, which does comparable work.
    Peer(&'static str),
    /// The case's wall time at the first scale.
    FirstScale,
    /// This peak memory, in MiB. The case runs once, because memory use barely varies.
    MemoryLimit(f64),
    /// The size of this file in the project, as a measure of the peak memory.
    FileSize(&'static str),
}

pub struct CaseResult {
    pub harness: Measurements,
    pub peer: Option<Measurements>,
}

impl Case {
    pub const fn new(arguments: &'static str) -> Self {
        Self {
            arguments,
            condition: None,
            setup: None,
            create_step: None,
            is_similar: false,
            reference: None,
            max_ratio: None,
        }
    }

    /// Creates a case that does the same work as another one.
    pub const fn new_similar(arguments: &'static str) -> Self {
        let mut case = Self::new(arguments);
        case.is_similar = true;
        case
    }

    pub const fn with_condition(mut self, condition: &'static str) -> Self {
        self.condition = Some(condition);
        self
    }

    pub const fn with_setup(mut self, arguments: &'static str) -> Self {
        self.setup = Some(Setup::Arguments(arguments));
        self
    }

    pub const fn with_reset(mut self, reset_input: fn(&BenchEnvironment) -> Result<()>) -> Self {
        self.setup = Some(Setup::Function(reset_input));
        self
    }

    /// Removes the caches of `harness` before each run.
    pub const fn with_empty_cache(self) -> Self {
        self.with_condition("first run")
            .with_reset(BenchEnvironment::remove_harness_cache)
    }

    pub const fn with_model_step(mut self, create_step: fn() -> Step) -> Self {
        self.create_step = Some(create_step);
        self
    }

    /// Compares with `command_line`, with no goal.
    pub const fn with_peer(mut self, command_line: &'static str) -> Self {
        self.reference = Some(Reference::Peer(command_line));
        self
    }

    pub const fn with_goal(mut self, max_ratio: f64, reference: Reference) -> Self {
        self.reference = Some(reference);
        self.max_ratio = Some(max_ratio);
        self
    }

    pub fn format_title(&self) -> String {
        match self.condition {
            Some(condition) => format!("`{}`, {condition}", self.arguments),
            None => format!("`{}`", self.arguments),
        }
    }

    /// Measures `harness`, and as its peer `peer_command` if there is one.
    pub fn measure_case(
        &self,
        env: &BenchEnvironment,
        peer_command: Option<&str>,
    ) -> Result<CaseResult> {
        let mut commands = vec![self.create_timed_command(env, "harness")];
        if let Some(command_line) = peer_command {
            commands.push(TimedCommand {
                env,
                command_line: command_line.to_owned(),
                prepare_run: Box::new(|| self.run_setup(env)),
            });
        }
        self.run_commands(&commands)
    }

    /// Measures `harness`, and as its peer `baseline_program`, which is another build of it.
    pub fn compare_with_baseline(
        &self,
        env: &BenchEnvironment,
        baseline_program: &str,
    ) -> Result<CaseResult> {
        let programs = ["harness", baseline_program];
        self.run_commands(&programs.map(|program| self.create_timed_command(env, program)))
    }

    fn create_timed_command<'a>(
        &'a self,
        env: &'a BenchEnvironment,
        program: &str,
    ) -> TimedCommand<'a> {
        let prepare_run = move || {
            self.run_setup(env)?;
            let step = self.create_step.map(|create_step| create_step());
            env.server.extend_script(step);
            Ok(())
        };
        TimedCommand {
            env,
            command_line: format!("{program} {}", self.arguments),
            prepare_run: Box::new(prepare_run),
        }
    }

    fn run_commands(&self, commands: &[TimedCommand<'_>]) -> Result<CaseResult> {
        let results = if matches!(self.reference, Some(Reference::MemoryLimit(_))) {
            commands.iter().map(run_once).collect::<Result<_>>()?
        } else {
            run_interleaved(commands)?
        };
        Ok(CaseResult {
            harness: results[0],
            peer: results.get(1).copied(),
        })
    }

    fn run_setup(&self, env: &BenchEnvironment) -> Result<()> {
        match self.setup {
            Some(Setup::Arguments(arguments)) => {
                drop(env.run_command(&format!("harness {arguments}")));
            }
            Some(Setup::Function(reset_input)) => reset_input(env)?,
            None => {}
        }
        Ok(())
    }
}
