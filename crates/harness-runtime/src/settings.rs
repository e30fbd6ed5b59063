//! The configuration of a session.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_commands::DefinitionLibrary;
use harness_model::{Client, ConnectionPool, Endpoint, ModelSelection, Providers};
use harness_session::Store;
use harness_tools::mcp::{LaunchContext, ServerConfig, ServerFilter, ServerPool, ServerSet};
use harness_tools::{OUTPUT_TOOL_NAME, OutputSchema, Policy, Project, Registry};

use crate::error::Result;
use crate::hooks::config::Hooks;
use crate::project_history::ProjectHistory;
use crate::tool_filter::ToolFilter;

/// The groups of settings and instruction files that are read. The default is all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SettingSources {
    /// The user's files for all projects.
    pub includes_user: bool,
    /// The project's shared files.
    pub includes_project: bool,
    /// The user's files for this project.
    pub includes_local: bool,
}

impl Default for SettingSources {
    fn default() -> Self {
        Self {
            includes_user: true,
            includes_project: true,
            includes_local: true,
        }
    }
}

/// All external inputs of a session. No setting is ever read from a session log.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The directories that tools and hooks run in.
    pub project: Project,
    /// The store of the session. If its directory is absolute, the session does not depend on
    /// the current directory of the process.
    pub store: Store,
    /// The author that is recorded for prompts and approvals.
    pub user: String,
    /// The permission mode and rules for tool calls.
    pub policy: Policy,
    /// The hooks that apply to the whole session.
    pub hooks: Hooks,
    /// The hooks of skills and subagents, keyed by the path of their definition file.
    pub definition_hooks: Arc<BTreeMap<PathBuf, Hooks>>,
    /// The skills, command files and subagent definitions.
    pub library: Arc<DefinitionLibrary>,
    /// The MCP servers, keyed by name.
    pub mcp_servers: BTreeMap<String, ServerConfig>,
    /// Each must permit a server for it to start.
    pub mcp_server_filters: Vec<ServerFilter>,
    /// The project's other sessions, which `Recall` can search.
    pub project_history: Option<Arc<dyn ProjectHistory>>,
    /// The model and its options.
    pub model_selection: ModelSelection,
    /// The providers that `model_selection` can name.
    pub providers: Providers,
    /// The connections and tokens that the session shares with its subagents and searches.
    pub connection_pool: ConnectionPool,
    /// The user's configuration directory, which may contain an `AGENTS.md`.
    pub config_directory: Option<PathBuf>,
    /// The directory of the user's Claude Code files, which may contain a `CLAUDE.md` and rules.
    pub claude_directory: Option<PathBuf>,
    /// Replaces the start of the system prompt, which describes the agent's job.
    pub role_prompt: Option<String>,
    /// Is added to the end of the system prompt.
    pub appended_prompt: Option<String>,
    /// Selects the instruction files.
    pub instruction_sources: SettingSources,
    /// The only built-in tools that the agent and its subagents have. `None` enables all.
    pub enabled_tools: Option<Vec<String>>,
    /// If it is set, each turn must end with a result that satisfies it.
    pub output_schema: Option<OutputSchema>,
    /// The file to which persistently granted rules are appended.
    pub grants_file: Option<PathBuf>,
    /// The maximum number of model requests in one turn.
    pub max_steps: Option<u64>,
    /// The cost in US dollars at which a turn stops. It is finite and positive.
    pub max_cost_usd: Option<f64>,
}

impl Settings {
    /// Returns the endpoint of the selected model, with its API key.
    pub fn resolve_endpoint(&self) -> Result<Endpoint> {
        self.resolve_selection(&self.model_selection)
    }

    /// Returns the endpoint of `selection`, with the providers and variables of these settings.
    pub fn resolve_selection(&self, selection: &ModelSelection) -> Result<Endpoint> {
        let get_variable = |name: &str| self.project.variables.get_text(name).map(String::from);
        Ok(selection.resolve_endpoint(&self.providers, get_variable)?)
    }

    /// Makes the policy, the sandbox and undo treat the directory at `path` like the project's root.
    pub fn add_directory(&mut self, path: &Path) -> io::Result<()> {
        self.project = self.policy.add_directory(path)?.clone();
        Ok(())
    }

    /// Removes the built-in `tools` that are not in `enabled_tools`.
    pub(crate) fn retain_enabled_tools(&self, tools: Registry) -> Registry {
        let filter = ToolFilter {
            allowed_tools: self.enabled_tools.as_deref(),
            denied_tools: &[],
        };
        tools.retain_tools(|name| name == OUTPUT_TOOL_NAME || filter.allows_tool(name))
    }

    /// Denies the shell tool, as offline turns require.
    pub fn into_offline(mut self) -> Self {
        self.policy.denied_prefixes = vec!["bash".into()];
        self
    }

    /// Starts the MCP servers in the background.
    pub(crate) fn start_mcp_servers(&self, pool: &ServerPool) -> io::Result<ServerSet> {
        let context = LaunchContext {
            project: &self.project,
            hidden_variables: &self.providers.list_key_variables(),
            masker: self.store.get_masker(),
        };
        let mut configs = self.mcp_servers.clone();
        configs.retain(|name, config| self.permits_mcp_server(name, config));
        pool.start_servers(&configs, context)
    }

    /// Whether the settings permit a server, which a client may have added after they were loaded.
    pub(crate) fn permits_mcp_server(&self, name: &str, config: &ServerConfig) -> bool {
        let mut filters = self.mcp_server_filters.iter();
        filters.all(|filter| filter.permits_server(name, config, &self.project.variables))
    }

    /// Creates a client for the selected model.
    pub fn create_client(&self) -> Result<Client> {
        let project = &self.project;
        Ok(
            Client::from_pool(self.resolve_endpoint()?, &self.connection_pool)
                .with_masker(self.store.get_masker().clone())
                .with_token_command_environment(project.cwd.clone(), project.variables.clone()),
        )
    }

    /// Returns the client in `cached_client`, which is created if there is none.
    pub(crate) fn ensure_client<'a>(
        &self,
        cached_client: &'a mut Option<Client>,
    ) -> Result<&'a mut Client> {
        match cached_client {
            Some(client) => Ok(client),
            None => Ok(cached_client.insert(self.create_client()?)),
        }
    }
}
