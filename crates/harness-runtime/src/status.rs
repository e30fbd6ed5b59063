//! The figures of a session that a front end displays continuously.
//!
//! Nothing is read or resolved until the status is requested, so a front end without a status line
//! has no cost.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use harness_session::SessionHandle;
use harness_tools::{JobStatus, JobTable, Mode};

use crate::conversation::loader::load_conversation;
use crate::conversation::state::Conversation;
use crate::cost::{Cost, SharedCost};
use crate::git_head::{GitBranch, read_git_branch};
use crate::session_usage::SessionUsage;
use crate::settings::Settings;

/// A larger session is read on another thread, so that it does not delay a redraw.
const MAX_SYNCHRONOUS_READ_BYTES: u64 = 256 << 10;
/// How long a running turn, whose status is redrawn continuously, reuses the branch.
const MAX_BRANCH_AGE: Duration = Duration::from_secs(1);

/// The state of a session at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionStatus {
    /// The mode of the next tool call.
    pub mode: Mode,
    /// The mode that replaces [`Mode::Plan`] when a plan is accepted.
    pub mode_after_plan: Mode,
    /// `PROVIDER/NAME`, or `None` if no model can be used.
    pub model: Option<String>,
    /// The git branch, or the abbreviated commit of a detached `HEAD`.
    pub branch: Option<String>,
    /// The estimated size of the conversation, with the system prompt and the tools.
    pub context_tokens: u64,
    /// The size of the model's context window. It is meaningless without a `model`.
    pub context_window_tokens: u64,
    /// The estimated size of the conversation divided by the model's context window, at most 1.
    pub context_fraction: f64,
    /// The cost of all turns of the session, with their subagents.
    pub cost: Cost,
    /// The number of background commands that have not ended.
    pub running_job_count: usize,
}

impl SessionStatus {
    /// Returns the mode in which an accepted plan starts.
    pub fn get_implementation_mode(&self) -> Mode {
        match self.mode {
            Mode::Plan => self.mode_after_plan,
            mode => mode,
        }
    }
}

/// The token counts from which the context fraction is computed.
#[derive(Clone, Copy, Debug)]
pub struct ContextLimits {
    /// The size of the system prompt and the tools.
    pub prefix_tokens: u64,
    pub window_tokens: u64,
}

struct ResolvedModel {
    name: Option<String>,
    window_tokens: u64,
}

struct CachedBranch {
    branch: GitBranch,
    read_time: Instant,
}

struct TrackerState {
    settings: Arc<Settings>,
    /// `None` until it is needed.
    model: Option<ResolvedModel>,
    prefix_tokens: u64,
    context_tokens: u64,
    /// The branch that git reported at the start of the last turn.
    observed_branch: Option<String>,
    cached_branch: Option<CachedBranch>,
    /// Excludes the running turn.
    stored_cost: Cost,
    /// Whether `stored_cost` lacks the turns from before the session was opened.
    lacks_earlier_cost: bool,
    /// The session whose log must be read to update `stored_cost` and `context_tokens`.
    unread_session: Option<SessionHandle>,
    is_reading_log: bool,
    is_turn_running: bool,
    /// Changes whenever the result of a running read becomes obsolete.
    revision: u64,
}

impl TrackerState {
    fn resolve_model(&mut self) -> &mut ResolvedModel {
        self.model
            .get_or_insert_with(|| match self.settings.resolve_endpoint() {
                Ok(endpoint) => ResolvedModel {
                    name: Some(endpoint.format_qualified_model_name()),
                    window_tokens: endpoint.get_assumed_context_window(),
                },
                Err(_) => ResolvedModel {
                    name: None,
                    window_tokens: u64::MAX,
                },
            })
    }

    fn read_branch(&mut self) -> GitBranch {
        if self.is_turn_running
            && let Some(cached) = &self.cached_branch
            && cached.read_time.elapsed() < MAX_BRANCH_AGE
        {
            return cached.branch.clone();
        }
        let branch = read_git_branch(&self.settings.project);
        self.cached_branch = Some(CachedBranch {
            branch: branch.clone(),
            read_time: Instant::now(),
        });
        branch
    }

    fn apply_conversation(&mut self, conversation: &Conversation) {
        // The last call may have changed the branch.
        self.cached_branch = None;
        self.context_tokens = conversation.estimate_tokens(self.prefix_tokens);
        if let Some(head) = &conversation.workspace.git {
            self.observed_branch = Some(head.branch.clone());
        }
    }
}

/// Collects the figures of a [`SessionStatus`]. Clones share their state.
#[derive(Clone)]
pub struct StatusTracker {
    state: Arc<Mutex<TrackerState>>,
    turn_cost: SharedCost,
    jobs: JobTable,
}

impl StatusTracker {
    /// Creates the tracker of an empty session.
    pub fn new(settings: &Settings, turn_cost: SharedCost, jobs: JobTable) -> Self {
        let state = TrackerState {
            settings: Arc::new(settings.clone()),
            model: None,
            prefix_tokens: 0,
            context_tokens: 0,
            observed_branch: None,
            cached_branch: None,
            stored_cost: Cost::default(),
            lacks_earlier_cost: false,
            unread_session: None,
            is_reading_log: false,
            is_turn_running: false,
            revision: 0,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            turn_cost,
            jobs,
        }
    }

    /// Returns the status with the given modes. It never waits for a long log.
    pub fn create_status(&self, mode: Mode, mode_after_plan: Mode) -> SessionStatus {
        self.start_reading_log();
        let jobs = self.jobs.list_jobs();
        let running_jobs = jobs.iter().filter(|job| job.status == JobStatus::Running);
        let mut state = self.lock_state();
        let mut cost = state.stored_cost;
        cost.add_cost(self.turn_cost.get_cost());
        cost.is_incomplete |= state.lacks_earlier_cost;
        let branch = match state.read_branch() {
            GitBranch::Known(name) => Some(name),
            GitBranch::InReftable => state.observed_branch.clone(),
            GitBranch::Unknown => None,
        };
        let context_tokens = state.context_tokens;
        let model = state.resolve_model();
        SessionStatus {
            mode,
            mode_after_plan,
            model: model.name.clone(),
            branch,
            context_tokens,
            context_window_tokens: model.window_tokens,
            context_fraction: (context_tokens as f64 / model.window_tokens.max(1) as f64).min(1.0),
            cost,
            running_job_count: running_jobs.count(),
        }
    }

    pub fn get_settings(&self) -> Arc<Settings> {
        Arc::clone(&self.lock_state().settings)
    }

    /// Selects the model of `settings`.
    pub fn set_model(&self, settings: &Settings) {
        let mut state = self.lock_state();
        state.settings = Arc::new(settings.clone());
        state.model = None;
    }

    /// Discards the figures, and takes them from `session`. `None` is a new session.
    pub fn switch_session(&self, session: Option<SessionHandle>) {
        let mut state = self.lock_state();
        state.context_tokens = 0;
        state.stored_cost = Cost::default();
        state.lacks_earlier_cost = session.is_some();
        state.unread_session = session;
        state.revision += 1;
    }

    /// Records that a command has changed the log of `session`.
    pub fn invalidate_figures(&self, session: SessionHandle) {
        let mut state = self.lock_state();
        state.unread_session = Some(session);
        state.revision += 1;
    }

    pub fn begin_turn(&self) {
        let mut state = self.lock_state();
        state.is_turn_running = true;
        state.revision += 1;
    }

    /// Adds the turn's cost to that of `session`, which is `None` if nothing has been stored.
    pub fn finish_turn(&self, session: Option<SessionHandle>) {
        let mut state = self.lock_state();
        state.is_turn_running = false;
        state.stored_cost.add_cost(self.turn_cost.take_cost());
        // The turn may have created a fork of the unread session.
        if state.unread_session.is_some() {
            state.unread_session = session;
        }
    }

    /// Records the size of `conversation`, which the model `model_name` receives.
    pub fn record_context(
        &self,
        conversation: &Conversation,
        model_name: String,
        limits: ContextLimits,
    ) {
        let mut state = self.lock_state();
        state.prefix_tokens = limits.prefix_tokens;
        state.model = Some(ResolvedModel {
            name: Some(model_name),
            window_tokens: limits.window_tokens,
        });
        state.apply_conversation(conversation);
    }

    /// Updates the figures from the log on this thread, if they are out of date.
    pub fn read_log(&self) {
        let state = self.lock_state();
        let Some(session) = state.unread_session.clone() else {
            return;
        };
        if state.is_turn_running {
            return;
        }
        let revision = state.revision;
        let settings = Arc::clone(&state.settings);
        drop(state);

        let usage = SessionUsage::read_usage(&session, settings.providers.get_catalog());
        // The next turn reports an unreadable log.
        let conversation =
            load_conversation(&session, None).map_or_default(|loaded| loaded.conversation);

        let mut state = self.lock_state();
        if state.revision != revision {
            return;
        }
        state.unread_session = None;
        state.stored_cost = usage.compute_total_cost();
        state.lacks_earlier_cost = false;
        state.apply_conversation(&conversation);
        let model = state.resolve_model();
        if let Some(name) = &model.name
            && let Some(window_tokens) = conversation.repairs.find_context_window(name)
        {
            model.window_tokens = window_tokens;
        }
    }

    fn start_reading_log(&self) {
        let mut state = self.lock_state();
        if state.is_reading_log || state.is_turn_running {
            return;
        }
        let Some(session) = state.unread_session.clone() else {
            return;
        };
        state.is_reading_log = true;
        drop(state);
        let tracker = self.clone();
        let read_log = move || {
            tracker.read_log();
            tracker.lock_state().is_reading_log = false;
        };
        if session.compute_size() <= MAX_SYNCHRONOUS_READ_BYTES {
            read_log();
        } else {
            // Without a thread, the cost stays marked as incomplete.
            drop(thread::Builder::new().spawn(read_log));
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, TrackerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
