//! A session as a front end uses it.

mod servers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use harness_commands::Definition;
use harness_core::{CancellationToken, Event, SessionId, StopReason};
use harness_model::{Client, Endpoint, ModelSelection};
use harness_session::{ExclusiveWriter, SessionHandle, TurnRequest, TurnTarget};
use harness_tools::mcp::{NAME_PREFIX, ServerPool};
use harness_tools::{JobSummary, Mode, Registry};

use crate::agent_state::AgentState;
use crate::commands::dispatch::CommandContext;
use crate::commands::output::{CommandOutput, SlashCommandError};
use crate::commands::{registry, reports};
use crate::controller::{OperationGuard, SessionController};
use crate::conversation::loader::PreloadedConversation;
use crate::cost::check_budget;
use crate::definition_model::select_definition_model;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::event_sink::EventSink;
use crate::frontend::Frontend;
use crate::hooks::config::HookCallback;
use crate::hooks::notification::PendingNotification;
use crate::hooks::warning::HookWarning;
use crate::lifecycle::{self, EndReason, SessionLifecycle};
use crate::prompt::Prompt;
use crate::report::TurnReport;
use crate::resume::{self, ResumeSummary};
use crate::router::{self, RegistryEntry, RouteMatch};
use crate::settings::Settings;
use crate::shell_command::ShellCommandOutput;
use crate::skill_restrictions::SkillRestrictions;
use crate::target::SessionTarget;
use crate::tools::create_session_tools;
use crate::tools::exit_plan_mode::ExitPlanModeTool;
use crate::turn::background_task::run_with_background_task;
use crate::turn::model_turn::{self, ModelTurnInput};
use crate::turn::offline::{self, OfflineTurnInput, OfflineTurnReport};
use crate::turn::request_prefix::prepare_tools;
use crate::{grants, shell_command, skill_restrictions};

const PLAN_ACCEPTANCE_PROMPT: &str = "Implement the plan.";

/// Runs the turns and commands of one session, one at a time, on the calling thread.
///
/// Dropping it stops its background jobs. [`Self::close_session`] also runs `SessionEnd` hooks.
pub struct AgentSession {
    agent: AgentState,
    target: SessionTarget,
    lifecycle: SessionLifecycle,
    /// Retained between turns for its open connection and its cached context window.
    client: Option<Client>,
    /// Events that occurred before the session was locked, to be appended by the next model turn.
    pending_events: Vec<Event>,
    server_pool: Arc<ServerPool>,
    has_pending_plan: bool,
    has_prepared_tools: bool,
}

impl AgentSession {
    pub(crate) fn new(
        settings: Settings,
        target: SessionTarget,
        frontend: Arc<dyn Frontend>,
        server_pool: Arc<ServerPool>,
    ) -> Self {
        let session_id = target.allocate_session_id();
        let events = EventSink::new(frontend, session_id.clone());
        let session = Self {
            agent: AgentState::new(session_id, settings, events),
            target,
            lifecycle: SessionLifecycle::default(),
            client: None,
            pending_events: Vec::new(),
            server_pool,
            has_pending_plan: false,
            has_prepared_tools: false,
        };
        let status = &session.agent.controller.status;
        status.switch_session(session.get_stored_session());
        session
    }

    /// Returns the id under which the next turn is stored. A new session has it before its first
    /// turn, and only [`Self::switch_session`] changes it.
    pub fn get_id(&self) -> &SessionId {
        &self.agent.session_id
    }

    /// Returns the id of the stored session that the next turn continues or forks.
    pub fn get_stored_session_id(&self) -> Option<&SessionId> {
        self.target.get_stored_session_id()
    }

    /// Returns the target of the next turn. After the first turn, it is an existing session.
    pub fn get_target(&self) -> SessionTarget {
        self.target.clone()
    }

    /// Returns the settings, including the changes that commands and approvals have made.
    pub fn get_settings(&self) -> &Settings {
        &self.agent.settings
    }

    /// Returns a handle that controls this session from other threads.
    pub fn get_controller(&self) -> SessionController {
        self.agent.controller.clone()
    }

    /// Adds a hook that the front end runs, and returns the problems of its event and matcher.
    pub fn add_hook_callback(&mut self, callback: HookCallback) -> Vec<HookWarning> {
        self.agent.settings.hooks.add_callback(callback)
    }

    /// Sets the cost in US dollars at which each later turn stops. It must be finite and positive.
    pub fn set_max_cost(&mut self, max_cost_usd: f64) {
        self.agent.settings.max_cost_usd = Some(max_cost_usd);
    }

    /// Lists the background commands in the order of their ids, including those that have ended.
    pub fn list_jobs(&self) -> Vec<JobSummary> {
        self.agent.shell.jobs.list_jobs()
    }

    /// Runs one turn with the model.
    ///
    /// Fails if the prompt or the end of the turn cannot be stored, if no model is configured, or
    /// if a hook blocks the prompt. Any other failure is returned in [`TurnReport::error`].
    pub fn run_turn(&mut self, prompt: Prompt) -> Result<TurnReport> {
        let operation = self.begin_operation();
        let session_selection = prompt
            .skill
            .as_ref()
            .and_then(|skill| self.apply_command(&skill.definition));
        let controller = self.get_controller();
        controller.lock_mode_selection().record_working_mode();
        controller.status.begin_turn();
        let result = self.run_model_turn(prompt, &operation.token);
        controller.status.finish_turn(self.get_stored_session());
        controller.lock_mode_selection().record_working_mode();
        if let Ok(report) = &result {
            self.has_pending_plan = report.stop_reason == StopReason::Completed
                && self.agent.settings.policy.mode == Mode::Plan;
        }
        skill_restrictions::remove_skill_rules(&mut self.agent.settings.policy);
        if let Some(selection) = session_selection {
            self.replace_model_selection(selection);
        }
        self.apply_pending_model();
        result
    }

    /// Whether the last turn completed in plan mode, so that its answer is a plan to accept.
    pub fn has_pending_plan(&self) -> bool {
        self.has_pending_plan
    }

    /// Selects the mode of [`SessionStatus::get_implementation_mode`](crate::SessionStatus::get_implementation_mode),
    /// and returns the prompt that starts the work. Fails unless there is a pending plan.
    pub fn accept_plan(&mut self) -> Result<Prompt, SlashCommandError> {
        if !self.has_pending_plan {
            return Err(SlashCommandError::NoPendingPlan);
        }
        self.agent
            .controller
            .lock_mode_selection()
            .leave_plan_mode()?;
        self.agent.apply_selected_mode();
        self.has_pending_plan = false;
        Ok(Prompt {
            text: PLAN_ACCEPTANCE_PROMPT.into(),
            ..Prompt::default()
        })
    }

    /// Runs the slash command `/name arguments`.
    pub fn run_command(
        &mut self,
        name: &str,
        arguments: &str,
    ) -> Result<CommandOutput, SlashCommandError> {
        let operation = self.begin_operation();
        let mut context = CommandContext {
            agent: &mut self.agent,
            client: &mut self.client,
            target: &self.target,
            has_pending_plan: &mut self.has_pending_plan,
            server_pool: &self.server_pool,
            cancellation: &operation.token,
        };
        let output = context.run_command(name, arguments.trim())?;
        if matches!(output, CommandOutput::Prompt(_)) {
            operation.forward_cancellation();
        }
        Ok(output)
    }

    /// Runs `command_line` in a shell on behalf of the user, and returns its masked output. The
    /// model receives the command and the output in the next turn.
    pub fn run_shell_command(&mut self, command_line: &str) -> Result<ShellCommandOutput> {
        let operation = self.begin_operation();
        shell_command::run_shell_command(
            &self.agent,
            &self.target.kind,
            command_line,
            &mut self.pending_events,
            &operation.token,
        )
    }

    /// Stores `prompt` as a turn, and runs the commands and tools in `matches` without a model.
    pub fn run_offline_turn(
        &mut self,
        prompt: &str,
        matches: Vec<RouteMatch>,
    ) -> Result<OfflineTurnReport> {
        let operation = self.begin_operation();
        let is_new_session = self.target.kind == TurnTarget::New;
        let writer = store_prompt(
            &self.agent,
            &mut self.target,
            prompt.into(),
            &operation.token,
        )?;
        let input = OfflineTurnInput {
            writer,
            is_new_session,
            prompt,
            // This follows `store_prompt`, so that the `agents` report includes this turn.
            command_results: reports::run_routed_commands(&self.agent.settings, &matches),
            matches,
            tools: self.create_complete_registry(None),
        };
        offline::run_offline_turn(&mut self.agent, input, &operation.token)
    }

    /// Returns the commands and tools that share words with `prompt`, best match first.
    pub fn route_prompt(&self, prompt: &str) -> Vec<RouteMatch> {
        let commands = registry::list_routable_commands(&self.agent.settings.library);
        router::route_prompt(prompt, commands, self.list_endpoint_tools(None))
    }

    /// Lists the slash commands: the built-in ones, then skills and command files.
    pub fn list_commands(&self) -> Vec<RegistryEntry> {
        registry::list_commands(&self.agent.settings.library)
    }

    /// Like [`Self::list_commands`], with the descriptions that [`Self::route_prompt`] matches.
    pub fn list_registry_entries(&self) -> Vec<RegistryEntry> {
        registry::list_registry_entries(&self.agent.settings.library)
    }

    /// Whether `/name` is in [`Self::list_commands`], or has the form of an MCP server's prompt.
    pub fn is_command(&self, name: &str) -> bool {
        name.starts_with(NAME_PREFIX) || self.list_commands().iter().any(|entry| entry.name == name)
    }

    /// Whether `/name` runs a built-in command, and not a skill or a command file.
    pub fn is_builtin_command(&self, name: &str) -> bool {
        let command = registry::find_command(&self.agent.settings.library, name);
        matches!(command, Some(registry::Command::Builtin(_)))
    }

    /// Lists the tools, with those of the selected model's provider. Those of MCP servers are
    /// included only once the servers have started.
    pub fn list_tools(&self) -> Vec<RegistryEntry> {
        self.list_endpoint_tools(self.agent.settings.resolve_endpoint().ok().as_ref())
    }

    fn list_endpoint_tools(&self, endpoint: Option<&Endpoint>) -> Vec<RegistryEntry> {
        let mut tools = self.create_complete_registry(endpoint);
        if endpoint.is_some_and(|endpoint| endpoint.profile.uses_patch_tool) {
            tools = tools.prefer_patch_tool();
        }
        tools
            .iter_listed_tools()
            .map(|tool| RegistryEntry {
                name: tool.get_name().into(),
                description: tool.get_summary().into(),
            })
            .collect()
    }

    /// Reads the summary of the stored session that is continued or forked, if there is one.
    pub fn read_resume_summary(&self) -> Result<Option<ResumeSummary>> {
        self.get_stored_session()
            .map(|session| resume::read_resume_summary(&session))
            .transpose()
    }

    /// Schedules the `Notification` hooks for `idle_prompt`. A front end retains the result while
    /// it waits for the user's next prompt.
    pub fn schedule_idle_notification(&mut self) -> PendingNotification {
        self.lifecycle.schedule_idle_notification(&mut self.agent)
    }

    /// Directs later turns to `target`.
    ///
    /// The model, mode, jobs, MCP servers and controller are retained. Session grants and pending
    /// context are retained only by a fork. The previous session's `SessionEnd` hooks run at the
    /// next model turn or at [`Self::close_session`].
    pub fn switch_session(&mut self, target: SessionTarget) {
        let agent = &mut self.agent;
        if !matches!(target.kind, TurnTarget::Fork(_)) {
            self.pending_events.clear();
            grants::remove_session_grants(&mut agent.settings.policy, &agent.settings.user);
        }
        agent.session_id = target.allocate_session_id();
        agent.events = agent.events.with_session_id(agent.session_id.clone());
        self.target = target;
        self.has_pending_plan = false;
        let status = &self.agent.controller.status;
        status.switch_session(self.get_stored_session());
    }

    /// Runs the `SessionEnd` hooks if a model turn was attempted, and stops the background jobs.
    pub fn close_session(mut self, reason: EndReason) {
        // The signal that ends the process must not also cancel its cleanup.
        self.agent.controller.clear_cancellation();
        let operation = self.begin_operation();
        self.lifecycle
            .end_session(&mut self.agent, reason, &operation.token);
    }

    fn get_stored_session(&self) -> Option<SessionHandle> {
        let store = &self.agent.settings.store;
        Some(store.get_session(self.get_stored_session_id()?))
    }

    /// Creates a new cancellation token, and applies the controller's mode and model.
    fn begin_operation(&mut self) -> OperationGuard {
        self.agent.apply_selected_mode();
        self.apply_pending_model();
        self.agent.controller.begin_operation()
    }

    /// Selects a model that the controller has received. Like `/model`, it retains the effort.
    fn apply_pending_model(&mut self) {
        if let Some(mut selection) = self.agent.controller.take_pending_model() {
            selection.effort = self.agent.settings.model_selection.effort.clone();
            self.replace_model_selection(selection);
        }
    }

    /// Applies the rules, hooks and model of the command that starts a turn. Returns the selection
    /// to restore after the turn, if the model has changed.
    fn apply_command(&mut self, definition: &Definition) -> Option<ModelSelection> {
        if definition.is_forked {
            return None;
        }
        let settings = &mut self.agent.settings;
        let restrictions = SkillRestrictions::from_settings(settings);
        restrictions.apply_definition(definition, &mut settings.hooks, &mut settings.policy);
        let name = definition.model.as_deref()?;
        let selection =
            select_definition_model(settings, name, definition.is_trusted, &self.agent.events)?;
        Some(self.replace_model_selection(selection))
    }

    fn replace_model_selection(&mut self, selection: ModelSelection) -> ModelSelection {
        self.client = None;
        let settings = &mut self.agent.settings;
        let previous_selection = std::mem::replace(&mut settings.model_selection, selection);
        self.agent.controller.status.set_model(settings);
        previous_selection
    }

    fn run_model_turn(
        &mut self,
        mut prompt: Prompt,
        cancellation: &CancellationToken,
    ) -> Result<TurnReport> {
        // Without a model, the turn fails before any hook runs or anything is stored.
        let client = self.agent.settings.ensure_client(&mut self.client)?;
        check_budget(&self.agent.settings, client.get_endpoint())?;
        self.agent.hook_state.set_model(client.get_endpoint());
        let start_time = Instant::now();
        let target = self.target.kind.clone();
        let prompt_text = prompt.take_full_text();
        let start_events = self
            .lifecycle
            .start_session(&mut self.agent, &target, cancellation);
        self.pending_events.extend(start_events);
        let prompt_events =
            lifecycle::run_prompt_hooks(&mut self.agent, &prompt_text, cancellation)?;
        self.pending_events.extend(prompt_events);
        self.ensure_mcp_servers(cancellation);

        let client = self.agent.settings.ensure_client(&mut self.client)?;
        let (settings, endpoint) = (&self.agent.settings, client.get_endpoint());
        let tools =
            create_session_tools(&self.agent, Some(endpoint)).with_unlisted_tool(ExitPlanModeTool);
        let stored_session = self
            .target
            .get_stored_session_id()
            .map(|id| settings.store.get_session(id));
        let needs_tool_preparation = !std::mem::replace(&mut self.has_prepared_tools, true);
        let mut preloaded = None;
        // This uses the time in which the store writes its files and waits for its syncs.
        let prepare_request = &mut || {
            if let Some(session) = &stored_session {
                // After an error, the turn reads the log itself and reports it.
                preloaded = PreloadedConversation::read_session(session).ok();
            }
            if needs_tool_preparation {
                prepare_tools(settings, &tools, endpoint);
            }
        };
        let open_turn = || store_prompt(&self.agent, &mut self.target, prompt_text, cancellation);
        let writer = run_with_background_task(Duration::ZERO, prepare_request, open_turn)?;
        let input = ModelTurnInput {
            writer,
            target,
            preloaded,
            prompt,
            pending_events: &mut self.pending_events,
            tools,
            start_time,
        };
        model_turn::run_model_turn(&mut self.agent, input, client, cancellation)
    }

    /// Returns the tools that a listing or an offline turn has, none of which is deferred.
    fn create_complete_registry(&self, endpoint: Option<&Endpoint>) -> Registry {
        let mcp_tools = self
            .agent
            .mcp
            .view
            .list_callable_tools(&self.agent.settings.policy);
        let tools = create_session_tools(&self.agent, endpoint);
        let settings = &self.agent.settings;
        settings.retain_enabled_tools(tools).with_tools(mcp_tools)
    }
}

/// Acquires the session's lease and stores `prompt`. `target` then continues that session.
fn store_prompt(
    agent: &AgentState,
    target: &mut SessionTarget,
    prompt: String,
    cancellation: &CancellationToken,
) -> Result<ExclusiveWriter> {
    let writer = agent.settings.store.open_turn(TurnRequest {
        target: &target.kind,
        new_id: &agent.session_id,
        label: target.label.as_deref(),
        author: &agent.settings.user,
        prompt,
        cancellation_token: Some(cancellation),
    })?;
    *target = TurnTarget::Existing(agent.session_id.clone()).into();
    Ok(writer)
}

impl Drop for AgentSession {
    fn drop(&mut self) {
        self.agent.hook_state.files.remove_files();
        let job_count = self.agent.shell.jobs.stop_jobs();
        if job_count > 0 {
            let diagnostic = Diagnostic::JobsStopped { job_count };
            self.agent.events.emit_diagnostic(&diagnostic);
        }
    }
}
