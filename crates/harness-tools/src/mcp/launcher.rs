//! The inputs that one MCP server is started with.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use harness_os::files::create_private_directories;
use harness_secrets::Masker;

use super::config::ServerConfig;
use crate::project::Project;

/// Long enough for `npx` or `docker` to download a server. No request waits for it.
const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// As in Claude Code, a smaller `timeout` is ignored. Other agents give it in seconds.
const MIN_SERVER_TIMEOUT_MS: f64 = 1000.0;
const PROJECT_DIRECTORY_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
/// These use the packages and the settings of their working directory.
const PACKAGE_RUNNERS: [&str; 7] = ["bunx", "npm", "npx", "pnpm", "pnpx", "uv", "yarn"];

/// The inputs, other than its configuration, that a server is started with.
#[derive(Clone, Copy)]
pub struct LaunchContext<'a> {
    /// Provides the default working directory and the environment of a stdio server, and the
    /// values of `${NAME}` references.
    pub project: &'a Project,
    /// The names of the variables that a stdio server must not inherit, such as API keys.
    pub hidden_variables: &'a [String],
    /// Masks secrets in error messages.
    pub masker: &'a Masker,
}

pub(super) struct Launcher {
    /// The server's key in `mcpServers`.
    pub name: String,
    pub config: ServerConfig,
    pub project: Project,
    hidden_variables: Vec<String>,
    /// Also masks the credentials in `config`.
    pub masker: Masker,
}

impl Launcher {
    pub fn new(name: &str, config: &ServerConfig, context: LaunchContext<'_>) -> Self {
        let mut project = context.project.clone();
        let root_variable = (
            OsStr::new(PROJECT_DIRECTORY_VARIABLE),
            context.project.root.as_os_str(),
        );
        project.variables = project.variables.iter().chain([root_variable]).collect();
        let credentials = config.list_credentials(&project.variables);
        Self {
            name: name.to_owned(),
            config: config.clone(),
            project,
            hidden_variables: context.hidden_variables.to_vec(),
            masker: context.masker.with_values(credentials),
        }
    }

    /// Whether `other` starts an identical server, so that sessions can share one.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.name == other.name
            && self.config == other.config
            && self.project.root == other.project.root
            && self.project.variables == other.project.variables
            && self.hidden_variables == other.hidden_variables
    }

    /// Returns the time limit for starting the server, and for listing its tools or prompts.
    pub fn get_start_timeout(&self) -> Duration {
        self.parse_timeout_variable("MCP_TIMEOUT")
            .unwrap_or(DEFAULT_START_TIMEOUT)
    }

    /// Returns the time limit for a tool call, or for reading a resource or a prompt.
    pub fn get_call_timeout(&self) -> Duration {
        match self.config.timeout {
            Some(timeout_ms @ MIN_SERVER_TIMEOUT_MS..) => Duration::from_millis(timeout_ms as u64),
            _ => self
                .parse_timeout_variable("MCP_TOOL_TIMEOUT")
                .unwrap_or(DEFAULT_CALL_TIMEOUT),
        }
    }

    /// Returns the command of a stdio server.
    pub fn create_command(&self) -> Command {
        let config = &self.config;
        let expand_text = |text: &str| config.expand_text(text, &self.project.variables);
        let mut command = self.project.create_command(expand_text(&config.command));
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        for (name, value) in &config.env {
            command.env(name, expand_text(value));
        }
        command
            .args(config.args.iter().map(|argument| expand_text(argument)))
            .current_dir(self.prepare_directory())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command
    }

    /// Returns the working directory of a stdio server. The user's own servers also start in
    /// untrusted projects, whose code they must not load.
    fn prepare_directory(&self) -> PathBuf {
        let config = &self.config;
        if let Some(directory) = &config.neutral_directory
            && self.loads_code_from_working_directory()
        {
            // If this fails, starting the server reports the missing directory.
            drop(create_private_directories(directory));
            return directory.clone();
        }
        config
            .directory
            .as_ref()
            .unwrap_or(&self.project.root)
            .clone()
    }

    fn loads_code_from_working_directory(&self) -> bool {
        let config = &self.config;
        let program = config.expand_text(&config.command, &self.project.variables);
        let name = Path::new(&program)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let mut options = config
            .args
            .iter()
            .take_while(|argument| argument.starts_with('-'));
        PACKAGE_RUNNERS.contains(&&*name)
            || (name.starts_with("python") && options.any(|option| option == "-m"))
    }

    /// Returns `None` unless the variable `name` is a positive number of milliseconds.
    fn parse_timeout_variable(&self, name: &str) -> Option<Duration> {
        let timeout_ms = self.project.variables.get_text(name)?.trim().parse().ok()?;
        (timeout_ms > 0).then(|| Duration::from_millis(timeout_ms))
    }
}

#[cfg(test)]
mod tests {
    use harness_core::Variables;
    use serde_json::json;

    use super::*;

    #[test]
    fn server_timeout_overrides_the_variable_and_invalid_values_are_ignored() {
        for (timeout_ms, variable, expected_ms) in [
            (Some(2000.0), "50", 2000),
            (Some(30.0), "50", 50),
            (None, "0", 600_000),
            (None, "soon", 600_000),
        ] {
            let project = Project {
                root: "/".into(),
                additional_directories: Vec::new(),
                cwd: "/".into(),
                user_home: None,
                variables: Variables::from_iter([("MCP_TOOL_TIMEOUT", variable)]),
            };
            let context = LaunchContext {
                project: &project,
                hidden_variables: &[],
                masker: &Masker::default(),
            };
            let config = serde_json::from_value(json!({"timeout": timeout_ms})).unwrap();
            let timeout = Launcher::new("s", &config, context).get_call_timeout();
            assert_eq!(timeout.as_millis(), expected_ms);
        }
    }
}
