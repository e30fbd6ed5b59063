//! Evaluates a read or a write of one path.

use std::path::{Path, PathBuf};

use super::config::{KEPT_DIRECTORY_NAME, ProtectedStore, UserDirectories};
use super::decision::{Effect, Guard, PolicyDecision};
use super::mode::Mode;
use super::rule::Rule;
use super::rule_evaluator::{RuleEntry, RuleEvaluator};
use super::sensitive_paths::{CREDENTIAL_PATHS, PROTECTED_NAMES, is_secret_file};
use crate::mcp::CREDENTIAL_DIRECTORY_NAME;
use crate::project::{Project, ResolvedPath};
use crate::tool_name::get_alias;

/// The parts of a policy that decide access to files.
#[derive(Clone, Copy)]
pub struct PathEvaluator<'a> {
    pub rules: RuleEvaluator<'a>,
    pub project: &'a Project,
    pub store: &'a ProtectedStore,
    pub user_directories: &'a UserDirectories,
}

impl<'a> PathEvaluator<'a> {
    pub fn allows_reading(self, path: &ResolvedPath) -> bool {
        self.evaluate_read("Read", path).is_allowed()
    }

    pub fn evaluate_read(self, tool: &str, path: &ResolvedPath) -> PolicyDecision {
        if let Some(decision) = self
            .check_read_restrictions(tool, path)
            .or_else(|| self.allow_by_rule(tool, path))
        {
            return decision;
        }
        if self.project.contains_path(&path.real) || self.is_saved_output(&path.real) {
            return self.rules.allow_by_mode();
        }
        let suggested_rule = format_exact_path_rule("Read", &path.real);
        self.rules.decide_by_mode(
            Mode::Full,
            "reads outside the project",
            Some(suggested_rule),
        )
    }

    pub fn evaluate_write(self, tool: &str, path: &ResolvedPath) -> PolicyDecision {
        if let Some(decision) = self
            .check_store_guard(path)
            .or_else(|| self.check_write_restrictions(path))
            .or_else(|| self.check_settings_guard(path))
            .or_else(|| self.check_secret_overwrite(tool, path))
            .or_else(|| self.allow_by_rule(tool, path))
        {
            return decision;
        }
        if self.project.contains_path(&path.real) {
            return self
                .rules
                .decide_by_mode(Mode::Edit, "edits a file", Some("Edit(/**)".into()));
        }
        let suggested_rule = format_exact_path_rule("Edit", &path.real);
        self.rules.decide_by_mode(
            Mode::Full,
            "writes outside the project",
            Some(suggested_rule),
        )
    }

    /// Returns the decision of a deny rule, an ask rule or the secrets guard against reading
    /// `path`.
    pub fn check_read_restrictions(
        self,
        tool: &str,
        path: &ResolvedPath,
    ) -> Option<PolicyDecision> {
        self.check_state_guard(path)
            .or_else(|| self.decide_by_path_rule(Effect::Deny, tool, path))
            .or_else(|| self.decide_by_path_rule(Effect::Deny, "Read", path))
            .or_else(|| self.decide_by_path_rule(Effect::Ask, tool, path))
            .or_else(|| self.check_secrets_guard(tool, path))
    }

    /// Returns the decision of a deny rule, an ask rule or the secrets guard against writing
    /// `path`.
    ///
    /// A path rule for either `Edit` or `Write` applies to both tools. Read restrictions apply too,
    /// because the result of an edit quotes the file, and undo may not cover it.
    pub fn check_write_restrictions(self, path: &ResolvedPath) -> Option<PolicyDecision> {
        let decision = self
            .decide_by_path_rule(Effect::Deny, "Write", path)
            .or_else(|| self.decide_by_path_rule(Effect::Deny, "Read", path))
            .or_else(|| self.decide_by_path_rule(Effect::Ask, "Write", path));
        if decision.is_none() && (path.real.exists() || self.is_credential(&path.real)) {
            return self.check_read_restrictions("Read", path);
        }
        decision
    }

    /// Returns the first rule with `effect` whose path pattern matches. Bare rules are skipped.
    pub fn find_path_rule(
        self,
        effect: Effect,
        tool: &str,
        path: &ResolvedPath,
    ) -> Option<&'a RuleEntry> {
        self.rules.find_rule(effect, tool, |rule| {
            self.matches_path_pattern(rule, effect, path)
        })
    }

    fn decide_by_path_rule(
        self,
        effect: Effect,
        tool: &str,
        path: &ResolvedPath,
    ) -> Option<PolicyDecision> {
        self.rules.decide_by_rule(effect, tool, |rule| {
            self.matches_path_pattern(rule, effect, path)
        })
    }

    fn matches_path_pattern(self, rule: &Rule, effect: Effect, path: &ResolvedPath) -> bool {
        rule.has_path_pattern() && rule.matches_path(path, effect, self.project)
    }

    fn allow_by_rule(self, tool: &str, path: &ResolvedPath) -> Option<PolicyDecision> {
        self.rules.decide_by_rule(Effect::Allow, tool, |rule| {
            rule.matches_path(path, Effect::Allow, self.project)
        })
    }

    /// Denies reading the OAuth tokens of MCP servers and kept copies, in every mode. A kept copy
    /// would bypass the rules that name its original.
    fn check_state_guard(self, path: &ResolvedPath) -> Option<PolicyDecision> {
        let state_directory = self.user_directories.state.as_ref()?;
        let path_in_state = path.real.strip_prefix(state_directory).ok()?;
        let reason = if path_in_state.starts_with(CREDENTIAL_DIRECTORY_NAME) {
            "tools never read the tokens of MCP servers"
        } else if path_in_state.starts_with(KEPT_DIRECTORY_NAME) {
            "tools never open the kept copies of other agents' sessions"
        } else {
            return None;
        };
        Some(PolicyDecision::Deny {
            decision_source: Guard::Secrets.to_decision_source(),
            reason: reason.into(),
        })
    }

    /// Requires approval to open a secret file, unless an allow rule has a pattern that matches it.
    fn check_secrets_guard(self, tool: &str, path: &ResolvedPath) -> Option<PolicyDecision> {
        let is_guarded = self.rules.mode != Mode::Full
            && (is_secret_file(&path.lexical)
                || is_secret_file(&path.real)
                || self.is_credential(&path.real));
        if !is_guarded || self.find_path_rule(Effect::Allow, tool, path).is_some() {
            return None;
        }
        Some(self.rules.require_approval(
            Guard::Secrets.to_decision_source(),
            "opens a file that may hold secrets",
            Some(format_exact_path_rule("Read", &path.real)),
        ))
    }

    /// Requires approval to replace a secret file, even if a rule allows reading it. The model sees
    /// only masked values, and undo cannot restore them.
    fn check_secret_overwrite(self, tool: &str, path: &ResolvedPath) -> Option<PolicyDecision> {
        let overwrites_secrets = self.rules.mode != Mode::Full
            && get_alias(tool) == "Write"
            && is_secret_file(&path.real)
            && path.real.exists();
        if !overwrites_secrets {
            return None;
        }
        Some(
            self.rules
                .require_guard_approval(Guard::Secrets, "writes over a file that may hold secrets"),
        )
    }

    /// Denies a write to any session store, or to the backups in the user's state directory.
    fn check_store_guard(self, path: &ResolvedPath) -> Option<PolicyDecision> {
        let is_in_store = is_in_directory(&path.real, self.user_directories.state.as_deref())
            || path.real.starts_with(&self.store.path)
            || self.has_component(path, self.store.directory_name);
        if !is_in_store {
            return None;
        }
        Some(PolicyDecision::Deny {
            decision_source: Guard::SessionStore.to_decision_source(),
            reason: "file tools never write to a session store".into(),
        })
    }

    /// Requires approval to write the settings of git or of any agent.
    fn check_settings_guard(self, path: &ResolvedPath) -> Option<PolicyDecision> {
        let location = match PROTECTED_NAMES
            .into_iter()
            .find(|name| self.has_component(path, name))
        {
            Some(name) => name,
            None if is_in_directory(&path.real, self.user_directories.config.as_deref()) => {
                "harness's own settings"
            }
            None => return None,
        };
        Some(
            self.rules
                .require_guard_approval(Guard::Settings, &format!("writes under {location}")),
        )
    }

    /// Whether either form of `path` has the component `name`, ignoring ASCII case. For a path in
    /// the project, only the components below the root are compared.
    fn has_component(self, path: &ResolvedPath, name: &str) -> bool {
        [&path.lexical, &path.real]
            .into_iter()
            .flat_map(|path| path.strip_prefix(&self.project.root).unwrap_or(path))
            .any(|component| component.eq_ignore_ascii_case(name))
    }

    /// Whether `real_path` is a credential in the home directory that the mode would give access to.
    /// A project that is itself inside such a path is exempt.
    fn is_credential(self, real_path: &Path) -> bool {
        let Some(home) = &self.project.user_home else {
            return false;
        };
        let root = &self.project.root;
        let is_exempt = real_path.starts_with(root) && !home.starts_with(root);
        self.project.contains_path(real_path)
            && !is_exempt
            && real_path.strip_prefix(home).is_ok_and(|path_in_home| {
                let lowercase_path = PathBuf::from(path_in_home.as_os_str().to_ascii_lowercase());
                CREDENTIAL_PATHS
                    .iter()
                    .any(|name| lowercase_path.starts_with(name.to_ascii_lowercase()))
            })
    }

    /// Whether `real_path` is a long tool output in the store, which the model is told to read.
    fn is_saved_output(self, real_path: &Path) -> bool {
        let prefix = self.store.output_prefix.as_bytes();
        real_path.starts_with(&self.store.path)
            && real_path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(prefix))
    }
}

fn is_in_directory(path: &Path, directory: Option<&Path>) -> bool {
    directory.is_some_and(|directory| path.starts_with(directory))
}

/// Formats a rule that matches exactly `real_path`. In a rule, an absolute path starts with `//`.
fn format_exact_path_rule(tool: &str, real_path: &Path) -> String {
    format!("{tool}(/{})", globset::escape(&real_path.to_string_lossy()))
}
