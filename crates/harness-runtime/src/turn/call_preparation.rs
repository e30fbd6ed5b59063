//! The work that the calls of a reply need, and that can start before the reply has arrived.

use std::time::Duration;

use harness_core::{Event, Workspace};

use super::background_task::{BackgroundWorker, run_with_background_task};
use super::executor::ToolExecutor;
use super::git_status::GitStatusQuery;
use super::log::TurnLog;
use crate::error::Result;

/// Longer than it takes to send a request on an open connection.
const SHELL_START_DELAY: Duration = Duration::from_millis(3);
/// A turn's first request must also open its connection.
const GIT_START_DELAY: Duration = Duration::from_millis(10);

/// Starts `git status` during a turn's first request, and shells during the later ones.
#[derive(Default)]
pub struct CallPreparation {
    git_status: GitStatusQuery,
    /// False for a subagent, whose shell session belongs to its parent.
    starts_shells: bool,
    shell_worker: BackgroundWorker,
}

impl CallPreparation {
    /// `log` must already have the turn's observation of the workspace.
    pub fn new(executor: &ToolExecutor<'_>, log: &TurnLog, is_subagent: bool) -> Self {
        let mut git_status = GitStatusQuery::default();
        if !log.get_conversation().has_listed_uncommitted_files {
            git_status = GitStatusQuery::from_project(executor.runner.project);
        }
        Self {
            git_status,
            starts_shells: !is_subagent,
            shell_worker: BackgroundWorker::default(),
        }
    }

    /// Runs `request`, and meanwhile starts the processes that its reply is likely to need.
    pub fn run_request<T>(
        &mut self,
        executor: &ToolExecutor<'_>,
        request: impl FnOnce() -> T,
    ) -> T {
        let environment = executor.runner.to_shell_environment(executor.get_policy());
        if self.git_status.needs_start() {
            let task = &mut || self.git_status.start_query(environment.project);
            run_with_background_task(GIT_START_DELAY, task, request)
        } else if self.starts_shells && environment.shell.needs_spare_shell() {
            let task = &mut || environment.start_spare_shells();
            self.shell_worker
                .run_with_task(SHELL_START_DELAY, task, request)
        } else {
            request()
        }
    }

    /// Logs the uncommitted files, if the model needs them. This must precede any call that can
    /// change a file, because the list also describes the project's state before the session.
    pub fn log_uncommitted_files(
        &mut self,
        executor: &ToolExecutor<'_>,
        log: &mut TurnLog,
    ) -> Result<()> {
        let project = executor.runner.project;
        let Some(files) = self.git_status.take_files(project, executor.get_policy()) else {
            return Ok(());
        };
        log.append_event(Event::WorkspaceObserved(Box::new(Workspace {
            uncommitted_files: Some(files),
            ..log.get_conversation().workspace.clone()
        })))
    }
}
