//! Selects the instructions that apply to the paths that calls have accessed: the files of
//! subdirectories, and rules with `paths`.
//!
//! They are sent as messages, so the provider's prompt cache stays valid. The conversation is the
//! only record of what has been sent, which makes a resume, a rewind and a compaction correct.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use harness_core::Event;
use harness_core::text::quote_path;
use harness_tools::Project;

use super::discovery::list_project_files;
pub use super::loader::LoadContext;
use super::loader::{
    InstructionLoader, LoadHistory, LoadedFile, MAX_INSTRUCTION_BYTES, ScopedRule,
};
use crate::conversation::state::Conversation;
use crate::diagnostic::Diagnostic;
use crate::settings::SettingSources;

/// These directories contain other authors' files, which are not the project's instructions.
const DEPENDENCY_DIRECTORY_NAMES: [&str; 4] = ["node_modules", "site-packages", "vendor", ".git"];

/// What the system prompt contains, and the rules that it omits because they have `paths`.
#[derive(Default)]
pub struct ScopedInstructions {
    pub(super) system_prompt_history: LoadHistory,
    pub(super) rules: Vec<ScopedRule>,
    pub(super) sources: SettingSources,
}

/// The result of [`ScopedInstructions::load_for_paths`].
#[derive(Default)]
pub struct InstructionMessages {
    pub events: Vec<Event>,
    pub diagnostics: Vec<Diagnostic>,
}

impl ScopedInstructions {
    /// Returns a message for each file that applies to one of `real_paths`, unless `conversation`
    /// has its current text. No file is added after `max_bytes` is reached.
    pub fn load_for_paths(
        &self,
        real_paths: &BTreeSet<PathBuf>,
        context: LoadContext<'_>,
        conversation: &Conversation,
        max_bytes: usize,
    ) -> InstructionMessages {
        let max_bytes = max_bytes.min(MAX_INSTRUCTION_BYTES);
        // Each group has its own loader, so that its text does not depend on the other paths.
        let create_loader =
            || InstructionLoader::new(context, self.system_prompt_history.clone(), max_bytes);
        let directory_paths = LazyCell::new(|| {
            let directories = real_paths.iter().filter(|path| path.is_dir());
            directories.collect::<HashSet<_>>()
        });
        let is_selected = |rule: &&ScopedRule| {
            real_paths
                .iter()
                .any(|path| rule.matches_path(path, directory_paths.contains(path)))
        };
        let mut loaders = Vec::new();
        let mut nested_rules = Vec::new();
        for directory in list_nested_directories(real_paths, context.project) {
            let files = list_project_files(directory, self.sources);
            if !files.is_empty() {
                let mut loader = create_loader();
                loader.load_files(files);
                nested_rules.append(&mut loader.scoped_rules);
                loaders.push(loader);
            }
        }
        for rule in self.rules.iter().chain(&nested_rules).filter(is_selected) {
            let mut loader = create_loader();
            loader.load_scoped_rule(rule);
            loaders.push(loader);
        }

        let mut messages = InstructionMessages::default();
        let mut added_paths = HashSet::new();
        let mut added_bytes = 0;
        for loader in loaders {
            messages.diagnostics.extend(loader.diagnostics);
            for file in loader.loaded_files {
                // A call that has accessed the file itself has given the model its text.
                if added_bytes < max_bytes
                    && !real_paths.contains(&file.real_path)
                    && added_paths.insert(file.real_path.clone())
                    && let Some(text) = format_new_message(&file, context.project, conversation)
                {
                    added_bytes += text.len();
                    messages.events.push(Event::ContextAdded { text });
                }
            }
        }
        messages
    }
}

/// Lists the project's directories that contain one of `real_paths`, each before its
/// subdirectories, except those whose files are in the system prompt.
fn list_nested_directories<'a>(
    real_paths: &'a BTreeSet<PathBuf>,
    project: &Project,
) -> BTreeSet<&'a Path> {
    let is_nested = |directory: &&Path| {
        directory.starts_with(&project.root) && !project.cwd.starts_with(directory)
    };
    let is_dependency = |directory: &Path| {
        let name = directory.file_name().unwrap_or_default();
        DEPENDENCY_DIRECTORY_NAMES
            .iter()
            .any(|dependency_name| name == *dependency_name)
    };
    let mut directories = BTreeSet::new();
    for path in real_paths {
        let ancestors: Vec<&Path> = path.ancestors().take_while(is_nested).collect();
        directories.extend(
            ancestors
                .into_iter()
                .rev()
                .take_while(|ancestor| !is_dependency(ancestor)),
        );
    }
    directories.retain(|directory| directory.is_dir());
    directories
}

/// Returns `None` if the last message about `file` in `conversation` has the same text.
fn format_new_message(
    file: &LoadedFile,
    project: &Project,
    conversation: &Conversation,
) -> Option<String> {
    let name = project.format_root_relative_path(&file.real_path);
    let heading_prefix = format!("[Instructions from {}, ", quote_path(&name));
    let previous_message = conversation.find_last_user_text(&heading_prefix);
    let heading_suffix = match previous_message.and_then(|message| message.split_once('\n')) {
        Some((_, previous_text)) if previous_text == file.text => return None,
        Some(_) => "which replace its earlier text",
        None => "for the part of the project that you have just accessed",
    };
    Some(format!("{heading_prefix}{heading_suffix}]\n{}", file.text))
}
