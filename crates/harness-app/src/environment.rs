//! The working directory and variables that an [`App`](crate::App) is opened with.

use std::io;
use std::path::{Path, PathBuf};

use harness_catalog::ModelCatalog;
use harness_core::Variables;
use harness_tools::KEPT_DIRECTORY_NAME;
use harness_tools::mcp::CREDENTIAL_DIRECTORY_NAME;

/// The inputs that a program normally takes from its process, as values.
#[derive(Clone, Debug)]
pub struct Environment {
    working_directory: PathBuf,
    variables: Variables,
    home_directory: Option<PathBuf>,
    /// Whether the operating system resolves relative paths against `working_directory`.
    is_process_directory: bool,
    /// See [`Self::with_sandbox_launcher`].
    pub(crate) sandbox_launcher: Option<PathBuf>,
}

impl Environment {
    /// Creates an environment that is independent of this process. `working_directory` must be
    /// absolute. Reports contain absolute paths.
    pub fn new(working_directory: PathBuf, variables: Variables) -> Self {
        Self {
            working_directory,
            home_directory: variables.get_path("HOME").map(Path::to_owned),
            variables,
            is_process_directory: false,
            sandbox_launcher: None,
        }
    }

    /// Captures the environment of this process. Reports contain paths as the user typed them.
    pub fn from_process() -> io::Result<Self> {
        Ok(Self {
            working_directory: std::env::current_dir()?,
            variables: std::env::vars_os().collect(),
            home_directory: std::env::home_dir(),
            is_process_directory: true,
            sandbox_launcher: None,
        })
    }

    /// Sets the `harness` executable that sandboxed commands need in order to use Unix sockets.
    pub fn with_sandbox_launcher(mut self, executable: Option<PathBuf>) -> Self {
        self.sandbox_launcher = executable;
        self
    }

    /// Returns these variables with the absolute `working_directory`, which is not the process's.
    pub(crate) fn with_working_directory(&self, working_directory: PathBuf) -> Self {
        Self {
            working_directory,
            is_process_directory: false,
            ..self.clone()
        }
    }

    /// Returns the absolute directory that relative paths start from.
    pub fn get_working_directory(&self) -> &Path {
        &self.working_directory
    }

    /// Returns the environment variables.
    pub fn get_variables(&self) -> &Variables {
        &self.variables
    }

    /// Returns the user's home directory, if there is one.
    pub fn get_home_directory(&self) -> Option<&Path> {
        self.home_directory.as_deref()
    }

    /// Converts a path from the user to one that this process can open.
    pub(crate) fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        if self.is_process_directory {
            path.as_ref().to_owned()
        } else {
            self.working_directory.join(path)
        }
    }

    /// Makes a path below the working directory relative, if this process can open it that way.
    pub(crate) fn shorten_path<'a>(&self, path: &'a Path) -> &'a Path {
        match path.strip_prefix(&self.working_directory) {
            Ok(relative_path) if self.is_process_directory && !relative_path.is_empty() => {
                relative_path
            }
            _ => path,
        }
    }

    /// Rewrites an ancestor of the working directory as `../..`, if this process can open that.
    pub(crate) fn shorten_ancestor_path(&self, path: &Path) -> PathBuf {
        match self.working_directory.strip_prefix(path) {
            Ok(components) if self.is_process_directory => {
                components.iter().map(|_| "..").collect()
            }
            _ => path.to_owned(),
        }
    }

    /// Converts a path from the user to an absolute one without `.` and `..` components.
    pub(crate) fn to_absolute_path(&self, path: impl AsRef<Path>) -> PathBuf {
        harness_core::text::normalize_path(&self.working_directory.join(path))
    }

    /// Returns the directory of `config.toml`, saved rules and trust records.
    pub(crate) fn get_config_directory(&self) -> Option<PathBuf> {
        self.get_xdg_directory("XDG_CONFIG_HOME", ".config")
    }

    /// Returns the directory of backups and of the list of stores.
    pub(crate) fn get_state_directory(&self) -> Option<PathBuf> {
        self.get_xdg_directory("XDG_STATE_HOME", ".local/state")
    }

    /// Returns the directory of data that can be recomputed.
    pub(crate) fn get_cache_directory(&self) -> Option<PathBuf> {
        self.get_xdg_directory("XDG_CACHE_HOME", ".cache")
    }

    /// Returns the directory of the OAuth tokens of MCP servers.
    pub(crate) fn get_credential_directory(&self) -> Option<PathBuf> {
        Some(self.get_state_directory()?.join(CREDENTIAL_DIRECTORY_NAME))
    }

    /// Returns the working directory of MCP servers that must not start in the project.
    pub(crate) fn get_neutral_directory(&self) -> PathBuf {
        self.get_state_directory()
            .map_or_else(|| "/".into(), |directory| directory.join("mcp-work"))
    }

    /// Returns the directory in which `backup` keeps other agents' sessions.
    pub(crate) fn get_kept_directory(&self) -> Option<PathBuf> {
        Some(self.get_state_directory()?.join(KEPT_DIRECTORY_NAME))
    }

    /// Returns the file that `models update` writes.
    pub(crate) fn get_model_list_path(&self) -> Option<PathBuf> {
        Some(self.get_state_directory()?.join("models.jsonl"))
    }

    /// Returns the built-in model figures with the user's saved list. This reads no file.
    pub fn open_model_catalog(&self) -> ModelCatalog {
        self.get_model_list_path()
            .map_or_default(ModelCatalog::from_saved_list)
    }

    fn get_xdg_directory(&self, variable: &str, default_in_home: &str) -> Option<PathBuf> {
        let home_directory = self.home_directory.as_ref()?;
        // The XDG specification requires a relative value to be ignored.
        let base_directory = match self.variables.get_path(variable) {
            Some(path) if path.is_absolute() => path.to_owned(),
            _ => home_directory.join(default_in_home),
        };
        Some(base_directory.join("harness"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_environment(config_home: &str) -> Environment {
        let variables = [("HOME", "/home/ada"), ("XDG_CONFIG_HOME", config_home)];
        Environment::new("/project".into(), variables.into_iter().collect())
    }

    #[test]
    fn absolute_xdg_variable_overrides_the_default() {
        let directory = create_environment("/config").get_config_directory();
        assert_eq!(directory, Some("/config/harness".into()));
    }

    #[test]
    fn relative_xdg_variable_is_ignored() {
        let directory = create_environment("config").get_config_directory();
        assert_eq!(directory, Some("/home/ada/.config/harness".into()));
    }

    #[test]
    fn relative_path_starts_from_the_working_directory() {
        let path = create_environment("").resolve_path("bundle.json");
        assert_eq!(path, Path::new("/project/bundle.json"));
    }
}
