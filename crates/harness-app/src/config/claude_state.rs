//! Reads the user's MCP servers from Claude Code's `.claude.json`.
//!
//! Claude Code owns that file, rewrites it often, and keeps megabytes of history in it. So it is
//! never written, only the needed values are parsed, and any problem with it is a warning.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_core::input::CLAUDE_STATE_LIMIT;
use harness_session::BoundedRead;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::claude::parse_server;
use super::error::{ConfigLocation, ConfigWarning};
use super::layer::{ConfigLayer, ConfigSource, LoadedLayer};
use crate::project_context::ProjectContext;

const FILE_NAME: &str = ".claude.json";
const MAX_RETRY_COUNT: usize = 3;
const RETRY_INTERVAL: Duration = Duration::from_millis(25);
/// An incomplete file that was modified longer ago is not being written.
const MAX_WRITE_DURATION: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateFile<'a> {
    mcp_servers: Option<Map<String, Value>>,
    #[serde(borrow)]
    projects: Option<HashMap<String, &'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProjectEntry {
    mcp_servers: Option<Map<String, Value>>,
    disabled_mcp_servers: Option<Vec<String>>,
    disabled_mcpjson_servers: Option<Vec<String>>,
}

/// The layers of the file. A project's `.mcp.json` has a precedence between the two.
#[derive(Default)]
pub struct ClaudeServers {
    /// The scope `user`.
    pub user_layer: Option<LoadedLayer>,
    /// The scope `local`, and the servers that are disabled in this project.
    pub project_layer: Option<LoadedLayer>,
}

impl ClaudeServers {
    pub fn contains_server(&self, name: &str) -> bool {
        self.user_layer
            .iter()
            .chain(&self.project_layer)
            .any(|layer| layer.config.mcp_servers.contains_key(name))
    }
}

/// Reads the servers that apply to the project of `context`.
pub fn read_claude_servers(context: &ProjectContext) -> ClaudeServers {
    let Some(path) = find_state_file(context).filter(|path| path.is_file()) else {
        return ClaudeServers::default();
    };
    let reader = StateReader {
        context,
        path: &path,
    };
    let mut retry_count = 0;
    loop {
        match reader.read_servers() {
            Ok(servers) => return servers,
            Err(_) if retry_count < MAX_RETRY_COUNT && is_recently_modified(&path) => {
                retry_count += 1;
                std::thread::sleep(RETRY_INTERVAL);
            }
            Err(error) => {
                let mut layer = reader.create_layer(None);
                let warning = reader.create_warning(format!("skipped its MCP servers: {error}"));
                layer.warnings.push(warning);
                return ClaudeServers {
                    user_layer: Some(layer),
                    project_layer: None,
                };
            }
        }
    }
}

fn find_state_file(context: &ProjectContext) -> Option<PathBuf> {
    let project = &context.project;
    let directory = match project.variables.get_text("CLAUDE_CONFIG_DIR") {
        Some(directory) => project.resolve_path(directory).lexical,
        None => project.user_home.clone()?,
    };
    Some(directory.join(FILE_NAME))
}

fn is_recently_modified(path: &Path) -> bool {
    let modification_time = path.metadata().and_then(|metadata| metadata.modified());
    modification_time.is_ok_and(|time| time.elapsed().unwrap_or_default() < MAX_WRITE_DURATION)
}

struct StateReader<'a> {
    context: &'a ProjectContext,
    path: &'a Path,
}

impl StateReader<'_> {
    fn read_servers(&self) -> io::Result<ClaudeServers> {
        let bytes = CLAUDE_STATE_LIMIT.read_file(self.path)?;
        let state: StateFile<'_> =
            serde_json::from_slice(bytes.trim_prefix("\u{feff}".as_bytes()))?;
        let projects = state.projects.unwrap_or_default();
        let entry: ProjectEntry = match projects.get(&*self.get_project_key().to_string_lossy()) {
            Some(raw_entry) => serde_json::from_str(raw_entry.get())?,
            None => ProjectEntry::default(),
        };
        let mut project_layer = self.create_layer(entry.mcp_servers);
        let options = &mut project_layer.claude_options;
        options.disabled_claude_servers = entry.disabled_mcp_servers.unwrap_or_default();
        options.disabled_servers = entry.disabled_mcpjson_servers.unwrap_or_default();
        Ok(ClaudeServers {
            user_layer: Some(
                self.create_layer(state.mcp_servers)
                    .with_user_scoped_servers(),
            ),
            project_layer: Some(project_layer),
        })
    }

    /// Claude Code identifies a repository by its main work tree, also in a linked one.
    fn get_project_key(&self) -> &Path {
        let Some(repository) = &self.context.identity.repository else {
            return &self.context.project.root;
        };
        match repository.common_directory.parent() {
            Some(work_tree) if repository.common_directory.ends_with(".git") => work_tree,
            _ => &repository.work_tree,
        }
    }

    fn create_layer(&self, entries: Option<Map<String, Value>>) -> LoadedLayer {
        let source = ConfigSource::ClaudeState(self.path.display().to_string());
        let mut layer = LoadedLayer::new(source, ConfigLayer::default());
        for (name, entry) in entries.unwrap_or_default() {
            match parse_server(entry) {
                Ok(mut server) => {
                    server.directory = Some(self.context.project.cwd.clone());
                    layer.config.mcp_servers.insert(name, server);
                }
                Err(error) => {
                    let message = format!("skipped the MCP server {name}: {error}");
                    layer.warnings.push(self.create_warning(message));
                }
            }
        }
        layer
    }

    fn create_warning(&self, message: String) -> ConfigWarning {
        ConfigWarning {
            location: ConfigLocation::from_path(self.path),
            message,
        }
    }
}
