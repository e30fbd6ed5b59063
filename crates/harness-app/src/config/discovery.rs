//! Finds and reads the settings files outside the project: the user's and an administrator's.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use harness_core::input::CONFIG_FILE_LIMIT;
use harness_session::BoundedRead;

use super::claude::{FileScope, parse_settings};
use super::error::{ConfigError, ConfigErrorKind, ConfigLocation};
use super::layer::{ConfigLayer, ConfigSource, LoadedLayer};
use crate::project_context::ProjectContext;
use crate::project_files::ProjectFile;

type Result<T> = std::result::Result<T, ConfigError>;

#[cfg(target_os = "macos")]
const MANAGED_DIRECTORY: &str = "/Library/Application Support/ClaudeCode";
#[cfg(not(target_os = "macos"))]
const MANAGED_DIRECTORY: &str = "/etc/claude-code";

/// Returns the text of the file at `path`, or `None` if it is absent or blank.
pub fn read_settings_file(path: &Path) -> Result<Option<String>> {
    // A file in a directory without search permission may contain restrictions.
    if let Err(error) = path.metadata()
        && error.kind() == io::ErrorKind::PermissionDenied
        && path.parent().is_some_and(Path::exists)
    {
        return Err(ConfigError::from_file(path, error));
    }
    if !path.is_file() {
        return Ok(None);
    }
    let text = CONFIG_FILE_LIMIT
        .read_file_text(path)
        .map_err(|error| ConfigError::from_file(path, error))?;
    Ok((!text.trim().is_empty()).then_some(text))
}

/// Returns the directory of the user's Claude Code settings.
pub fn find_claude_directory(context: &ProjectContext) -> Option<PathBuf> {
    let variables = context.environment.get_variables();
    match variables.get_text("CLAUDE_CONFIG_DIR") {
        Some(directory) => Some(context.project.resolve_path(directory).lexical),
        None => get_default_claude_directory(context),
    }
}

fn get_default_claude_directory(context: &ProjectContext) -> Option<PathBuf> {
    Some(context.project.user_home.as_ref()?.join(".claude"))
}

fn read_claude_file(path: &Path) -> Result<Option<LoadedLayer>> {
    let Some(text) = read_settings_file(path)? else {
        return Ok(None);
    };
    let source = ConfigSource::ClaudeSettings(path.display().to_string());
    parse_settings(source, path, &text, FileScope::Global).map(Some)
}

/// Reads the restrictions and hooks in the user's Claude Code settings.
pub fn read_claude_user_layers(context: &ProjectContext) -> Result<Vec<LoadedLayer>> {
    let directory = find_claude_directory(context);
    let mut layers = Vec::new();
    // The rules in the default directory apply even if `CLAUDE_CONFIG_DIR` names another.
    if let Some(default_directory) = get_default_claude_directory(context)
        && directory.as_ref() != Some(&default_directory)
        && let Some(layer) = read_claude_file(&default_directory.join("settings.json"))?
    {
        let rules_only = ConfigLayer {
            permissions: layer.config.permissions,
            ..ConfigLayer::default()
        };
        layers.push(LoadedLayer::new(layer.source, rules_only));
    }
    if let Some(directory) = directory {
        layers.extend(read_claude_file(&directory.join("settings.json"))?);
    }
    Ok(layers)
}

/// Reads the settings that an administrator has installed for Claude Code.
pub fn read_managed_layers() -> Result<Vec<LoadedLayer>> {
    let directory = Path::new(MANAGED_DIRECTORY);
    let mut fragment_paths = BTreeSet::new();
    if let Ok(entries) = directory.join("managed-settings.d").read_dir() {
        for path in entries.flatten().map(|entry| entry.path()) {
            if path.extension() == Some("json".as_ref()) {
                fragment_paths.insert(path);
            }
        }
    }
    let mut layers = Vec::new();
    layers.extend(read_claude_file(&directory.join("managed-settings.json"))?);
    for path in fragment_paths {
        layers.extend(read_claude_file(&path)?);
    }
    Ok(layers)
}

/// Returns the path of the user's `config.toml`, which need not exist.
pub fn find_user_config_file(context: &ProjectContext) -> Option<PathBuf> {
    Some(
        context
            .environment
            .get_config_directory()?
            .join("config.toml"),
    )
}

/// Reads the MCP servers that the user added with the scope `local`.
pub fn read_local_servers(context: &ProjectContext) -> Result<Option<LoadedLayer>> {
    let Some(path) = context.find_project_file(ProjectFile::LocalServers) else {
        return Ok(None);
    };
    let Some(text) = read_settings_file(&path)? else {
        return Ok(None);
    };
    let source = ConfigSource::LocalServers(path.display().to_string());
    parse_settings(
        source,
        &path,
        &text,
        FileScope::Project(&context.project.root),
    )
    .map(Some)
}

/// Reads the user's `config.toml`.
pub fn read_user_layer(context: &ProjectContext) -> Result<Option<LoadedLayer>> {
    let Some(path) = find_user_config_file(context) else {
        return Ok(None);
    };
    let Some(text) = read_settings_file(&path)? else {
        return Ok(None);
    };
    let source = ConfigSource::Toml(path.display().to_string());
    Ok(Some(
        LoadedLayer::from_toml(source, &path, &text)?.with_user_scoped_servers(),
    ))
}

/// Reads the rules that the user approved with "always", one per line.
pub fn read_saved_rules(path: &Path) -> Result<LoadedLayer> {
    let text = read_settings_file(path)?.unwrap_or_default();
    let mut config = ConfigLayer::default();
    for (line_index, line) in text.lines().enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let rule = line.parse().map_err(|error| ConfigError {
            location: ConfigLocation::from_line(path, line_index + 1),
            kind: ConfigErrorKind::Rule(error),
        })?;
        config.permissions.allow.push(rule);
    }
    let source = ConfigSource::SavedRules(path.display().to_string());
    Ok(LoadedLayer::new(source, config))
}
