//! Settings for a temporary project. The crate's unit tests also include this file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use harness_commands::Definition;
use harness_core::Variables;
use harness_session::{SessionFile, Store, layout};
use harness_tools::{Mode, Policy, PolicyConfig, Project, ProtectedStore, UserDirectories};

use super::Settings;

/// Creates the project `directory/project`, and returns settings for it in `Mode::Ask`, with no
/// model. Its home directory and grants file are also in `directory`.
pub fn create_settings(directory: &Path) -> Settings {
    let root = directory.join("project");
    std::fs::create_dir(&root).unwrap();
    let home = directory.join("home");
    let variables = Variables::from_iter([
        ("HOME", home.as_os_str()),
        ("PATH", &std::env::var_os("PATH").unwrap()),
    ]);
    let project =
        Project::from_working_directory(&root, Some(&root), Some(&home), variables).unwrap();
    let store_directory = project.root.join(layout::STORE_DIRECTORY_NAME);
    let policy = Policy::from_config(PolicyConfig {
        mode: Mode::Ask,
        project: project.clone(),
        store: ProtectedStore {
            path: store_directory.clone(),
            directory_name: layout::STORE_DIRECTORY_NAME,
            document_suffix: SessionFile::Document.get_suffix(),
            log_suffix: SessionFile::Log.get_suffix(),
            output_prefix: layout::OUTPUT_FILE_PREFIX,
        },
        user_directories: UserDirectories::default(),
    });
    Settings {
        project,
        store: Store::new(store_directory),
        user: "ada".into(),
        policy,
        hooks: Default::default(),
        definition_hooks: Arc::default(),
        library: Arc::default(),
        mcp_servers: BTreeMap::new(),
        mcp_server_filters: Vec::new(),
        project_history: None,
        model_selection: Default::default(),
        providers: Default::default(),
        config_directory: None,
        claude_directory: None,
        role_prompt: None,
        appended_prompt: None,
        instruction_sources: Default::default(),
        enabled_tools: None,
        output_schema: None,
        grants_file: Some(directory.join("config/allowed")),
        max_steps: None,
        max_cost_usd: None,
        connection_pool: Default::default(),
    }
}

/// Returns a definition without restrictions, which both users and models can invoke.
pub fn create_definition(name: &str) -> Definition {
    Definition {
        name: name.into(),
        description: "description".into(),
        body: "body".into(),
        path: format!("{name}.md").into(),
        is_model_invocable: true,
        is_user_invocable: true,
        ..Definition::default()
    }
}
