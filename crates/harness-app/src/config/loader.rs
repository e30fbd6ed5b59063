//! Builds the runtime's [`Settings`] from all layers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use harness_commands::DefinitionLibrary;
use harness_model::{ConnectionPool, Providers};
use harness_runtime::{Hooks, ParsedHooks, SettingSources, Settings};
use harness_session::layout::{OUTPUT_FILE_PREFIX, STORE_DIRECTORY_NAME};
use harness_session::{SessionFile, Store};
use harness_tools::{
    Effect, Mode, Policy, PolicyConfig, Project, ProtectedStore, Rule, UserDirectories,
};

use super::claude_flags::{ClaudeFlags, FlagLayers};
use super::discovery;
use super::error::{ConfigLocation, ConfigWarning};
use super::file_layers::{FileLayers, read_file_layers};
use super::layer::{ConfigLayer, ConfigSource, LoadedLayer};
use super::plugin::Plugin;
use super::stack::LayerStack;
use super::trust::{PROJECT_CONFIG_FILE, ProjectSettings};
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::error::{Error, Result};
use crate::project_context::ProjectContext;
use crate::project_files::ProjectFile;

/// The settings that are needed to open the store.
pub struct StoreSettings {
    /// The providers whose API keys are masked.
    pub providers: Providers,
    pub is_backup_enabled: bool,
}

/// Reads only the files that can contain [`StoreSettings`]. An invalid file is skipped, so that
/// store commands keep working; [`load_settings`] reports it.
pub fn load_store_settings(context: &ProjectContext) -> StoreSettings {
    let mut stack = LayerStack::default();
    if let Ok(user_layer) = discovery::read_user_layer(context) {
        stack.unmanaged_layers.extend(user_layer);
    }
    // Most projects have no such file, which saves reading and hashing their other settings.
    let has_project_config = context
        .project
        .iter_settings_directories()
        .any(|directory| directory.join(PROJECT_CONFIG_FILE).is_file());
    if has_project_config && let Ok(project_settings) = ProjectSettings::read_settings(context) {
        let layers = project_settings.into_effective_settings().layers;
        stack.unmanaged_layers.extend(layers);
    }
    StoreSettings {
        providers: stack.merge_providers(),
        is_backup_enabled: stack.find_value(|config| config.backup).unwrap_or(true),
    }
}

/// The settings of a session, with what only its front end can apply.
pub struct LoadedSettings {
    /// The argument of [`open_session`](crate::operations::turn::open_session).
    pub settings: Settings,
    /// The servers of `--mcp-config` with the type `sdk`, which run in the client's process.
    pub in_process_server_names: Vec<String>,
}

/// The layers and definitions of all files and flags.
struct SettingsInputs {
    stack: LayerStack,
    project_library: DefinitionLibrary,
    plugin_library: DefinitionLibrary,
    additional_directories: Vec<PathBuf>,
    in_process_server_names: Vec<String>,
}

fn read_inputs(
    context: &ProjectContext,
    overrides: ConfigLayer,
    flags: &ClaudeFlags,
    diagnostics: &dyn DiagnosticSink,
) -> Result<SettingsInputs> {
    let FileLayers {
        mut layers,
        project_library,
    } = read_file_layers(context, flags.sources, diagnostics)?;
    let mut plugin_library = DefinitionLibrary::default();
    for directory in &flags.plugins {
        let plugin = Plugin::read_plugin(directory, &context.project)?;
        layers.extend(plugin.layers);
        plugin_library = plugin_library.merge_library(plugin.library);
    }
    let flag_layers = FlagLayers::read_flags(flags, &context.project)?;
    layers.extend(flag_layers.settings_layers);
    if flags.is_mcp_config_strict {
        for layer in &mut layers {
            layer.config.mcp_servers.clear();
        }
    }
    layers.extend(flag_layers.server_layers);
    layers.push(LoadedLayer::new(ConfigSource::Overrides, overrides));
    let mut managed_layers = flag_layers.managed_layers;
    managed_layers.extend(discovery::read_managed_layers()?);
    let stack = LayerStack {
        unmanaged_layers: layers,
        managed_layers,
    };
    for warning in stack.iter_layers().flat_map(|layer| &layer.warnings) {
        diagnostics.report_diagnostic(Diagnostic::Config(warning.clone()));
    }
    Ok(SettingsInputs {
        stack,
        project_library,
        plugin_library,
        additional_directories: flag_layers.additional_directories,
        in_process_server_names: flag_layers.in_process_server_names,
    })
}

/// Reads the layers that `flags` select, and merges them with `overrides` on top.
pub fn load_settings(
    context: &ProjectContext,
    store: &Store,
    author: &str,
    overrides: ConfigLayer,
    flags: &ClaudeFlags,
    diagnostics: &dyn DiagnosticSink,
) -> Result<LoadedSettings> {
    let inputs = read_inputs(context, overrides, flags, diagnostics)?;
    let stack = inputs.stack;
    let project = &context.project;
    let mut policy = create_base_policy(context, store);
    stack.configure_policy(&mut policy, project)?;
    let mut library = load_library(context, inputs.project_library, flags.sources, &policy)
        .merge_library(inputs.plugin_library);
    for problem in &library.warnings {
        diagnostics.report_diagnostic(Diagnostic::Definition(problem.clone()));
    }
    if stack.allows_only_managed_rules() {
        for definition in library.iter_definitions_mut() {
            definition.allow_rules.clear();
        }
    }
    allow_user_skill_files(&mut policy, &library, &project.root);
    let mut hooks = stack.merge_hooks();
    hooks.pin_scripts(project);
    let definition_hooks = if stack.are_claude_hooks_enabled() {
        parse_definition_hooks(&library, project, diagnostics)
    } else {
        BTreeMap::new()
    };
    let catalog = context.environment.open_model_catalog();
    let providers = stack.merge_providers().with_catalog(catalog);
    let mut settings = Settings {
        library: library.into(),
        mcp_servers: stack.merge_servers(&context.environment, diagnostics),
        mcp_server_filters: stack.list_server_filters(),
        project: project.clone(),
        store: store.clone(),
        user: author.to_owned(),
        policy,
        hooks,
        definition_hooks: definition_hooks.into(),
        model_selection: stack.merge_model_selection(&providers),
        providers,
        connection_pool: ConnectionPool::default(),
        config_directory: context.environment.get_config_directory(),
        claude_directory: discovery::find_claude_directory(context),
        role_prompt: None,
        project_history: None,
        appended_prompt: None,
        instruction_sources: flags.sources,
        enabled_tools: None,
        output_schema: None,
        grants_file: context.find_project_file(ProjectFile::AllowedRules),
        max_steps: stack.find_value(|config| config.max_steps),
        max_cost_usd: stack.find_value(|config| config.max_cost_usd),
    };
    for path in inputs.additional_directories {
        settings
            .add_directory(&path)
            .map_err(|source| Error::File { path, source })?;
    }
    Ok(LoadedSettings {
        settings,
        in_process_server_names: inputs.in_process_server_names,
    })
}

/// Creates a policy without rules that protects the store and the user's directories.
pub fn create_base_policy(context: &ProjectContext, store: &Store) -> Policy {
    let environment = &context.environment;
    let mut policy = Policy::from_config(PolicyConfig {
        mode: Mode::default(),
        project: context.project.clone(),
        store: ProtectedStore {
            path: environment
                .get_working_directory()
                .join(store.get_directory()),
            directory_name: STORE_DIRECTORY_NAME,
            document_suffix: SessionFile::Document.get_suffix(),
            log_suffix: SessionFile::Log.get_suffix(),
            output_prefix: OUTPUT_FILE_PREFIX,
        },
        user_directories: UserDirectories {
            config: environment.get_config_directory(),
            state: environment.get_state_directory(),
            cache: environment.get_cache_directory(),
        },
    });
    policy.sandbox.launcher = environment.sandbox_launcher.clone();
    policy
}

/// Merges the user's commands, skills and subagents with those in `project_library`.
fn load_library(
    context: &ProjectContext,
    mut project_library: DefinitionLibrary,
    sources: SettingSources,
    policy: &Policy,
) -> DefinitionLibrary {
    // A file in a cloned project can be a symbolic link to any path.
    project_library.skip_definitions(
        "it leads outside the project, or is protected",
        |definition| !policy.allows_loading_file(&definition.path),
    );
    if !sources.includes_user {
        return project_library;
    }
    let project = &context.project;
    let claude_directory = discovery::find_claude_directory(context);
    let mut user_library = project.user_home.as_ref().map_or_default(|home| {
        DefinitionLibrary::read_directory(home, claude_directory.as_deref(), &project.root)
    });
    user_library.mark_trusted();
    project_library.with_user_library(user_library)
}

/// Allows reading the Markdown files next to each skill outside `project_root`, which skills cite.
fn allow_user_skill_files(policy: &mut Policy, library: &DefinitionLibrary, project_root: &Path) {
    for skill in &library.skills {
        if !skill.path.starts_with(project_root)
            && let Some(rule) = skill.path.parent().and_then(Rule::from_markdown_directory)
        {
            policy.add_rule(Effect::Allow, rule, &skill.path.display().to_string());
        }
    }
}

/// Returns the hooks of skills and subagents, by the path of their definition.
fn parse_definition_hooks(
    library: &DefinitionLibrary,
    project: &Project,
    diagnostics: &dyn DiagnosticSink,
) -> BTreeMap<PathBuf, Hooks> {
    let mut hooks_by_path = BTreeMap::new();
    for definition in library.iter_definitions() {
        let Some(front_matter) = &definition.hooks else {
            continue;
        };
        let ParsedHooks {
            mut hooks,
            warnings,
        } = Hooks::from_front_matter(front_matter);
        for warning in warnings {
            diagnostics.report_diagnostic(Diagnostic::Config(ConfigWarning {
                location: ConfigLocation::from_path(&definition.path),
                message: warning.to_string(),
            }));
        }
        hooks.pin_scripts(project);
        hooks_by_path.insert(definition.path.clone(), hooks);
    }
    hooks_by_path
}
