//! The configuration of one hook.

use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::truncate_to_line;
use harness_session::BoundedRead;
use harness_tools::{Project, Rule, find_scripts};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::event::HookEvent;
use super::warning::HookWarning;

/// The variable that contains the project root, or the hook's own `project_directory`.
pub const PROJECT_DIRECTORY_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
const MAX_CALLBACK_ID_CHARACTERS: usize = 100;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Hook {
    #[serde(rename = "type")]
    type_name: Option<String>,
    #[serde(default)]
    pub command: String,
    /// If present, `command` is a program that runs with these arguments, without a shell.
    pub args: Option<Vec<String>>,
    #[serde(rename = "timeout")]
    timeout_seconds: Option<f64>,
    /// How long a `Notification` hook waits for the user to respond before it runs.
    #[serde(rename = "delay")]
    delay_seconds: Option<f64>,
    /// The hook runs only for calls that this rule covers.
    #[serde(rename = "if")]
    pub condition: Option<Rule>,
    #[serde(default, rename = "async")]
    is_async: bool,
    /// The hook is from one of Claude Code's files, so its exit status has the same meaning as
    /// there.
    #[serde(skip)]
    pub is_claude_hook: bool,
    /// Set if `if` or the group's matcher was not usable as written. The hook may then run for
    /// calls that it was not written for, so it must not allow them.
    #[serde(skip)]
    pub ignores_allow_decision: bool,
    /// The value of [`PROJECT_DIRECTORY_VARIABLE`]. `None` means the project root.
    #[serde(skip)]
    pub project_directory: Option<PathBuf>,
    /// If present, the front end runs the hook, and `command` only describes it.
    #[serde(skip)]
    pub callback_id: Option<String>,
    /// The entry could not be parsed, which has its own warning.
    #[serde(skip)]
    is_invalid: bool,
    #[serde(skip)]
    pinned_scripts: Vec<PinnedScript>,
}

/// A project script that a hook's command names.
#[derive(Clone, Debug)]
struct PinnedScript {
    path: PathBuf,
    /// The digest when the settings were loaded. `None` if the file could not be read.
    digest: Option<blake3::Hash>,
}

impl Hook {
    pub fn from_callback(callback_id: String, timeout: Option<Duration>) -> Self {
        let logged_id = truncate_to_line(&callback_id, MAX_CALLBACK_ID_CHARACTERS);
        Self {
            command: format!("callback {logged_id}"),
            timeout_seconds: timeout.map(|timeout| timeout.as_secs_f64()),
            is_claude_hook: true,
            callback_id: Some(callback_id),
            ..Self::default()
        }
    }

    /// Parses an entry of a Claude Code file. An invalid entry becomes a hook without a command,
    /// so that the calls that it was meant to check require approval.
    pub fn from_claude_value(
        value: &Value,
        project_directory: Option<&Path>,
        warnings: &mut Vec<HookWarning>,
    ) -> Self {
        let mut value = value.clone();
        let mut has_invalid_condition = false;
        if let Some(members) = value.as_object_mut()
            && let Some(Err(error)) = members.get("if").map(Option::<Rule>::deserialize)
        {
            warnings.push(HookWarning::InvalidCondition(error));
            members.shift_remove("if");
            has_invalid_condition = true;
        }
        let hook = serde_path_to_error::deserialize(&value).unwrap_or_else(|error| {
            warnings.push(HookWarning::InvalidHook(error));
            Self {
                is_invalid: true,
                ..Self::default()
            }
        });
        Self {
            is_claude_hook: true,
            ignores_allow_decision: has_invalid_condition,
            project_directory: project_directory.map(Path::to_owned),
            ..hook
        }
    }

    /// Returns whether the hook has the only supported type, and a command to run.
    pub fn is_command(&self) -> bool {
        matches!(self.type_name.as_deref(), None | Some("command")) && !self.command.is_empty()
    }

    /// `async` is ignored in native configuration, so that such a hook can always deny a call.
    pub fn runs_in_background(&self) -> bool {
        self.is_async && self.is_claude_hook
    }

    pub fn get_timeout(&self, event: HookEvent) -> Duration {
        self.timeout_seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or(event.get_default_timeout())
    }

    pub fn get_delay(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.delay_seconds?).ok()
    }

    pub fn format_command_line(&self) -> String {
        std::iter::once(&self.command)
            .chain(self.args.iter().flatten())
            .join(" ")
    }

    /// Returns whether running `other` would have the same effect as running this hook.
    pub fn is_equivalent_to(&self, other: &Self) -> bool {
        self.command == other.command
            && self.args == other.args
            && self.callback_id == other.callback_id
            && self.get_delay() == other.get_delay()
            && self.runs_in_background() == other.runs_in_background()
            && self.is_claude_hook == other.is_claude_hook
            && self.ignores_allow_decision == other.ignores_allow_decision
            && (self.project_directory == other.project_directory
                || !self
                    .format_command_line()
                    .contains(PROJECT_DIRECTORY_VARIABLE))
    }

    /// Returns a warning if the hook cannot run at the event `event_name`.
    pub fn find_unsupported_warning(&self, event_name: &str) -> Option<HookWarning> {
        match event_name.parse() {
            Ok(_) if self.is_command() => None,
            Ok(HookEvent::PreToolUse) => Some(HookWarning::UnsupportedPreToolUseHook),
            Ok(_) if self.is_invalid => None,
            _ => Some(HookWarning::UnsupportedHook {
                event_name: event_name.into(),
            }),
        }
    }

    /// Records the current digest of each script of `project` that the command names.
    pub fn pin_scripts(&mut self, project: &Project) {
        let mut hook_project = project.clone();
        if let Some(project_directory) = &self.project_directory {
            hook_project.root.clone_from(project_directory);
        }
        self.pinned_scripts = find_scripts(&hook_project, &self.format_command_line())
            .into_iter()
            .map(|path| PinnedScript {
                digest: compute_digest(&path),
                path,
            })
            .collect();
    }

    /// Iterates over the absolute paths of the pinned scripts.
    pub fn iter_script_paths(&self) -> impl Iterator<Item = &Path> {
        self.pinned_scripts
            .iter()
            .map(|script| script.path.as_path())
    }

    /// Applies `relocate_text` to the command, its arguments and its directory.
    pub fn relocate_command(&mut self, relocate_text: &dyn Fn(&str) -> String) {
        for word in self.args.iter_mut().flatten().chain([&mut self.command]) {
            *word = relocate_text(word);
        }
        if let Some(directory) = &mut self.project_directory {
            *directory = relocate_text(&directory.to_string_lossy()).into();
        }
    }

    /// Returns a pinned script whose content has changed, possibly by the model's own edit.
    pub fn find_changed_script(&self) -> Option<&Path> {
        let mut scripts = self.pinned_scripts.iter();
        let script = scripts.find(|script| compute_digest(&script.path) != script.digest)?;
        Some(&script.path)
    }
}

fn compute_digest(path: &Path) -> Option<blake3::Hash> {
    Some(blake3::hash(&DOCUMENT_LIMIT.read_file(path).ok()?))
}
