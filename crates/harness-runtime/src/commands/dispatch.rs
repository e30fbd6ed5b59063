//! Runs a slash command by name.

use std::sync::Arc;

use harness_core::CancellationToken;
use harness_model::{Client, Endpoint};
use harness_session::{SessionHandle, TurnTarget};
use harness_tools::mcp::{NAME_PREFIX, ServerPool, ServerSet};

use super::output::{CommandOutput, CommandResult, SlashCommandError};
use super::registry::{self, BuiltinCommand, Command};
use super::rewind::{RewindRequest, list_rewind_choices};
use super::{
    context_report, diff, init, jobs, model, permissions, reports, review, session_info,
    status_reports,
};
use crate::agent_state::AgentState;
use crate::conversation::loader::load_conversation;
use crate::conversation::state::Conversation;
use crate::prompt::{Prompt, SkillInvocation};
use crate::router::RegistryEntry;
use crate::settings::Settings;
use crate::target::SessionTarget;
use crate::tools::create_session_tools;
use crate::turn::manual_compaction::compact_session;

/// The parts of a session that slash commands use.
pub struct CommandContext<'a> {
    pub agent: &'a mut AgentState,
    pub client: &'a mut Option<Client>,
    pub target: &'a SessionTarget,
    pub has_pending_plan: &'a mut bool,
    pub server_pool: &'a ServerPool,
    pub cancellation: &'a CancellationToken,
}

impl CommandContext<'_> {
    pub fn run_command(&mut self, name: &str, arguments: &str) -> CommandResult {
        let library = Arc::clone(&self.agent.settings.library);
        let output = match registry::find_command(&library, name) {
            Some(Command::Builtin(command)) => self.run_builtin_command(command, arguments)?,
            Some(Command::Defined(definition)) => {
                let invocation = SkillInvocation {
                    definition: definition.clone(),
                    arguments: arguments.into(),
                };
                CommandOutput::Prompt(invocation.into_prompt(&self.agent.session_id))
            }
            None if name.starts_with(NAME_PREFIX) => self.fetch_mcp_prompt(name, arguments)?,
            None => return Err(SlashCommandError::UnknownCommand { name: name.into() }),
        };
        Ok(output)
    }

    fn run_builtin_command(&mut self, command: BuiltinCommand, arguments: &str) -> CommandResult {
        let settings = &self.agent.settings;
        let message = match command {
            BuiltinCommand::Agents => reports::describe_agents(settings),
            BuiltinCommand::Setup => reports::describe_setup(settings),
            BuiltinCommand::Help => self.format_help(),
            BuiltinCommand::Session => {
                session_info::describe_session(&self.require_stored_session()?)?
            }
            BuiltinCommand::History => {
                session_info::format_history(&self.require_stored_session()?)?
            }
            BuiltinCommand::Status => {
                status_reports::describe_status(self.agent, self.get_stored_session().as_ref())
            }
            BuiltinCommand::Cost => {
                status_reports::describe_usage(settings, self.get_stored_session().as_ref())
            }
            BuiltinCommand::Context => self.describe_context()?,
            BuiltinCommand::Mcp => self.describe_mcp_servers(),
            BuiltinCommand::Jobs => jobs::run_jobs_command(&self.agent.shell.jobs, arguments)?,
            BuiltinCommand::Permissions => {
                permissions::run_permissions_command(&mut self.agent.settings, arguments)?
            }
            BuiltinCommand::Model => return self.change_model(arguments),
            BuiltinCommand::Effort => return self.change_effort(arguments),
            BuiltinCommand::Mode => self.change_mode(arguments)?,
            BuiltinCommand::Compact => self.compact_conversation(arguments)?,
            BuiltinCommand::Review => return review::create_review_prompt(settings, arguments),
            BuiltinCommand::Init => {
                return Ok(CommandOutput::Prompt(init::create_init_prompt(arguments)));
            }
            BuiltinCommand::Diff => {
                return diff::create_patch(settings, &self.require_stored_session()?, arguments);
            }
            BuiltinCommand::Copy => {
                let answer = session_info::find_last_answer(&self.load_conversation()?)?;
                return Ok(CommandOutput::Copy(answer));
            }
            BuiltinCommand::Undo => {
                let session = self.require_writable_session()?;
                return self.run_rewind(RewindRequest::parse_undo(arguments, &session)?);
            }
            BuiltinCommand::Redo => return self.run_rewind(RewindRequest::parse_redo(arguments)?),
            BuiltinCommand::Rewind if arguments.is_empty() => {
                let choices = list_rewind_choices(&self.require_writable_session()?)?;
                return Ok(CommandOutput::Choices(choices));
            }
            BuiltinCommand::Rewind => {
                return self.run_rewind(RewindRequest::parse_arguments(arguments)?);
            }
            BuiltinCommand::Fork => {
                let source_id = self.require_stored_session()?.get_id().clone();
                return Ok(create_switch_output(TurnTarget::Fork(source_id), arguments));
            }
            BuiltinCommand::New => return Ok(create_switch_output(TurnTarget::New, arguments)),
            BuiltinCommand::Resume => {
                return Ok(CommandOutput::Resume {
                    query: arguments.into(),
                });
            }
            BuiltinCommand::Exit => return Ok(CommandOutput::Exit),
        };
        let masker = self.agent.settings.store.get_masker();
        Ok(CommandOutput::Message(masker.to_masked(message)))
    }

    fn format_help(&mut self) -> String {
        let mut entries = registry::list_commands(&self.agent.settings.library);
        for prompt in self.start_mcp_servers().fetch_prompts(self.cancellation) {
            entries.push(RegistryEntry {
                description: prompt.format_description(),
                name: prompt.command_name,
            });
        }
        registry::format_help(&entries)
    }

    fn fetch_mcp_prompt(&mut self, name: &str, arguments: &str) -> CommandResult {
        let servers = self.start_mcp_servers();
        let Some(prompt) = servers.find_prompt(name, self.cancellation) else {
            let agent = &self.agent;
            agent
                .mcp
                .report_problems(&servers.create_snapshots(), &agent.events);
            return Err(SlashCommandError::UnknownCommand { name: name.into() });
        };
        Ok(CommandOutput::Prompt(Prompt {
            // Unlike `text`, this attaches no file if the server has written `@path`.
            piped_input: Some(prompt.fetch_text(arguments, self.cancellation)?),
            ..Prompt::default()
        }))
    }

    fn start_mcp_servers(&mut self) -> ServerSet {
        let agent = &mut *self.agent;
        agent.mcp.start_servers(
            &agent.settings,
            self.server_pool,
            &agent.events,
            self.cancellation,
        );
        agent.mcp.get_servers().clone()
    }

    fn describe_mcp_servers(&mut self) -> String {
        let servers = self.start_mcp_servers();
        // A user at the prompt can repeat the command, but a script needs the final state.
        if !self.agent.events.is_interactive() {
            servers.wait_for_servers(None, self.cancellation);
        }
        status_reports::describe_mcp_servers(servers.list_states())
    }

    fn describe_context(&mut self) -> CommandResult<String> {
        self.start_mcp_servers();
        let conversation = self.load_conversation()?;
        let client = self.agent.settings.ensure_client(self.client)?;
        Ok(context_report::describe_context(
            self.agent,
            client,
            conversation,
            self.cancellation,
        ))
    }

    fn run_rewind(&mut self, request: RewindRequest) -> CommandResult {
        let session = self.require_writable_session()?;
        let is_confirmed = request.is_confirmed();
        let result = request.run_rewind(&self.agent.settings, &session);
        if is_confirmed {
            *self.has_pending_plan = false;
            self.agent.controller.status.invalidate_figures(session);
        }
        result
    }

    /// Selects the model `name`. If `name` is empty, a script gets only the current model's name.
    fn change_model(&mut self, name: &str) -> CommandResult {
        let settings = &self.agent.settings;
        let endpoint = if !name.is_empty() {
            self.apply_model_settings(model::select_model(settings, name))?
        } else if self.agent.events.is_interactive() {
            return Ok(CommandOutput::Choices(model::list_model_choices(settings)?));
        } else {
            settings.resolve_endpoint()?
        };
        Ok(CommandOutput::Message(model::describe_model(&endpoint)))
    }

    fn change_effort(&mut self, level: &str) -> CommandResult {
        let settings = &self.agent.settings;
        if level.is_empty() {
            let choices = model::list_effort_choices(&settings.resolve_endpoint()?);
            return Ok(CommandOutput::Choices(choices));
        }
        let endpoint = self.apply_model_settings(model::select_effort(settings, level)?)?;
        Ok(CommandOutput::Message(model::describe_effort(&endpoint)))
    }

    /// Changes nothing unless `settings` resolve to an endpoint.
    fn apply_model_settings(&mut self, settings: Settings) -> CommandResult<Endpoint> {
        let endpoint = settings.resolve_endpoint()?;
        self.agent.controller.status.set_model(&settings);
        self.agent.settings = settings;
        *self.client = None;
        Ok(endpoint)
    }

    /// Sets the permission mode to `name` unless it is empty.
    fn change_mode(&mut self, name: &str) -> CommandResult<String> {
        if !name.is_empty() {
            let mode = name
                .parse()
                .map_err(|source| SlashCommandError::InvalidMode {
                    name: name.into(),
                    source,
                })?;
            self.agent.controller.set_mode(mode)?;
            self.agent.apply_selected_mode();
        }
        Ok(format!("Mode: {}", self.agent.settings.policy.mode))
    }

    fn compact_conversation(&mut self, focus: &str) -> CommandResult<String> {
        let session = self.require_writable_session()?;
        let client = self.agent.settings.ensure_client(self.client)?;
        let tools = create_session_tools(self.agent, Some(client.get_endpoint()));
        let estimate = compact_session(self.agent, tools, client, focus, self.cancellation)?;
        self.agent.controller.status.invalidate_figures(session);
        Ok(format!(
            "Compacted from about {} tokens to {}. The log keeps everything.",
            estimate.tokens_before, estimate.tokens_after
        ))
    }

    fn load_conversation(&self) -> CommandResult<Conversation> {
        match self.get_stored_session() {
            Some(session) => Ok(load_conversation(&session, None)?.conversation),
            None => Ok(Conversation::default()),
        }
    }

    fn get_stored_session(&self) -> Option<SessionHandle> {
        let id = self.target.get_stored_session_id()?;
        Some(self.agent.settings.store.get_session(id))
    }

    fn require_stored_session(&self) -> CommandResult<SessionHandle> {
        self.get_stored_session()
            .ok_or(SlashCommandError::SessionNotStored)
    }

    /// Like [`Self::require_stored_session`], but never returns the source of a pending fork.
    fn require_writable_session(&self) -> CommandResult<SessionHandle> {
        match self.target.kind {
            TurnTarget::Fork(_) => Err(SlashCommandError::ForkNotStored),
            TurnTarget::New | TurnTarget::Existing(_) => self.require_stored_session(),
        }
    }
}

/// An empty `label` means none.
fn create_switch_output(kind: TurnTarget, label: &str) -> CommandOutput {
    let label = (!label.is_empty()).then(|| label.into());
    CommandOutput::SwitchSession(SessionTarget {
        kind,
        label,
        new_id: None,
    })
}
