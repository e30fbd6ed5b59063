//! Decides whether a call runs, needs the user's approval, or is denied.
//!
//! The order of precedence is: deny rules, built-in guards, ask rules, allow rules, and the mode.

mod call_evaluation;
mod command_pattern;
pub mod config;
pub mod decision;
mod equivalent_tools;
pub mod mode;
mod offered_rules;
mod patch;
mod path_pattern;
pub mod path_scan;
mod paths;
pub mod relocation;
pub mod restrictions;
pub mod rule;
mod rule_evaluator;
pub mod sensitive_paths;
pub mod shell;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::config::{PolicyConfig, ProtectedStore, SandboxOptions, UserDirectories};
use self::decision::Effect;
use self::mode::{DisabledMode, Mode};
use self::path_scan::PathScanner;
use self::paths::PathEvaluator;
use self::restrictions::PathRestrictions;
use self::rule::Rule;
pub use self::rule_evaluator::RuleEntry;
use self::rule_evaluator::RuleEvaluator;
use self::shell::analysis::CommandAnalysis;
use self::shell::syntax::ParseCache;
use self::shell::{file_access, store_guard};
use crate::access::Access;
use crate::project::{Project, ResolvedPath, resolve_real_path};
use crate::sandbox::probe::{SandboxProbe, SandboxUnavailable};

/// The mode, rules and guards that authorize tool calls in one project.
///
/// Clones have their own mode and rules, and share the caches of the sandbox.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Decides the calls that no rule or guard matches. Apply the user's selection with
    /// [`Self::set_mode`], which checks `disabled_modes`.
    pub mode: Mode,
    /// A tool is denied if its name, in lower case, starts with one of these.
    pub denied_prefixes: Vec<String>,
    /// Decides when commands are sandboxed, and what the sandbox exposes.
    pub sandbox: SandboxOptions,
    /// The modes that [`Self::set_mode`] rejects.
    pub disabled_modes: Vec<DisabledMode>,
    /// Whether an administrator forbids the user to write allow rules.
    pub allows_only_managed_rules: bool,
    rules: Vec<RuleEntry>,
    project: Project,
    pub(crate) store: ProtectedStore,
    pub(crate) user_directories: UserDirectories,
    pub(crate) path_scanner: Arc<PathScanner>,
    sandbox_probe: Arc<SandboxProbe>,
    parse_cache: Arc<ParseCache>,
}

impl Policy {
    /// The source of the rules from command-line flags. Plan mode ignores all other allow rules,
    /// except those for the web tools.
    pub const FLAGS_SOURCE: &str = rule_evaluator::FLAGS_SOURCE;

    /// Creates a policy with no rules.
    pub fn from_config(config: PolicyConfig) -> Self {
        let to_real_path = |path: PathBuf| resolve_real_path(&config.project.cwd.join(path));
        Self {
            mode: config.mode,
            denied_prefixes: Vec::new(),
            sandbox: SandboxOptions::default(),
            disabled_modes: Vec::new(),
            allows_only_managed_rules: false,
            rules: Vec::new(),
            store: ProtectedStore {
                path: to_real_path(config.store.path),
                ..config.store
            },
            user_directories: UserDirectories {
                config: config.user_directories.config.map(to_real_path),
                state: config.user_directories.state.map(to_real_path),
                cache: config.user_directories.cache.map(to_real_path),
            },
            project: config.project,
            path_scanner: Arc::default(),
            sandbox_probe: Arc::default(),
            parse_cache: Arc::default(),
        }
    }

    /// See [`Project::add_directory`]. Returns the project with that directory.
    pub fn add_directory(&mut self, path: &Path) -> std::io::Result<&Project> {
        self.project.add_directory(path)?;
        Ok(&self.project)
    }

    /// Selects `mode`, unless it is in `disabled_modes`.
    pub fn set_mode(&mut self, mode: Mode) -> Result<(), DisabledMode> {
        if let Some(disabled) = self
            .disabled_modes
            .iter()
            .find(|disabled| disabled.mode == mode)
        {
            return Err(disabled.clone());
        }
        self.mode = mode;
        Ok(())
    }

    /// Adds `rule`. `source` names the file or flag that it came from, and is logged with
    /// decisions.
    pub fn add_rule(&mut self, effect: Effect, rule: Rule, source: &str) {
        let rule = match effect {
            Effect::Allow => rule,
            Effect::Ask | Effect::Deny => rule.widen_undecoded_characters(),
        };
        if effect != Effect::Allow {
            for entry in &mut self.rules {
                if entry.effect == effect && entry.source == source {
                    entry.rule.apply_exception(&rule);
                }
            }
        }
        self.rules.push(RuleEntry {
            effect,
            rule,
            source: source.to_owned(),
        });
    }

    /// Iterates over the rules in the order in which they were added.
    pub fn iter_rules(&self) -> impl Iterator<Item = &RuleEntry> {
        self.rules.iter()
    }

    /// Removes the rules that do not satisfy `predicate`.
    pub fn retain_rules(&mut self, predicate: impl Fn(&RuleEntry) -> bool) {
        self.rules.retain(predicate);
    }

    /// Removes the rules that were added with `source`.
    pub fn remove_rules_by_source(&mut self, source: &str) {
        self.rules.retain(|entry| entry.source != source);
    }

    /// Removes all allow rules, including those from flags.
    pub fn remove_allow_rules(&mut self) {
        self.rules.retain(|entry| entry.effect != Effect::Allow);
    }

    /// Returns the reason that the sandbox cannot be used, or `None` if it can.
    ///
    /// The first call runs a command in it, which must be unable to escape.
    pub fn get_sandbox_unavailable_reason(&self) -> Option<&SandboxUnavailable> {
        self.sandbox_probe.get_unavailable_reason(&self.project)
    }

    /// Whether a file that the project's own files refer to may be sent to the model without
    /// approval.
    ///
    /// It must be inside the project, so that a cloned repository cannot use a symlink or an
    /// include to send one of the user's other files.
    pub fn allows_loading_file(&self, path: &Path) -> bool {
        let resolved_path = self.project.resolve_path(&path.to_string_lossy());
        resolved_path.real.starts_with(&self.project.root) && self.allows_reading(&resolved_path)
    }

    pub(crate) fn get_project(&self) -> &Project {
        &self.project
    }

    /// Whether a file that the user's own files refer to may be sent to the model. It can be
    /// anywhere, unless a rule or the secrets guard restricts it.
    pub fn allows_loading_user_file(&self, path: &ResolvedPath) -> bool {
        self.as_path_evaluator()
            .check_read_restrictions("Read", path)
            .is_none()
    }

    /// Lists the real paths that a call with `access` is known to read, write or run in.
    pub fn list_accessed_paths(&self, access: &Access) -> Vec<PathBuf> {
        match access {
            Access::Read(path) | Access::Write(path) => vec![path.real.clone()],
            Access::Shell { line, .. } => {
                file_access::list_accessed_paths(&self.analyze_line(line))
            }
            _ => Vec::new(),
        }
    }

    /// Whether `path` may be read without approval.
    pub fn allows_reading(&self, path: &ResolvedPath) -> bool {
        self.as_path_evaluator().allows_reading(path)
    }

    /// Whether any deny rule or ask rule applies to reading files.
    pub fn has_read_restrictions(&self) -> bool {
        self.as_rule_evaluator().has_read_restrictions()
    }

    /// Whether a recursive search by `tool` may include the file at `real_path`.
    pub(crate) fn allows_searching_file(&self, tool: &str, real_path: &Path) -> bool {
        !real_path.starts_with(&self.store.path)
            && self
                .as_path_evaluator()
                .check_read_restrictions(tool, &ResolvedPath::from_real_path(real_path))
                .is_none()
    }

    /// Returns a warning if static analysis shows that the shell line `line` modifies the store.
    pub fn detect_store_modification(&self, line: &str) -> Option<String> {
        store_guard::detect_store_modification(&self.analyze_line(line), &self.store)
    }

    /// Lists the real paths that, by static analysis, the shell line `line` writes, moves or
    /// removes.
    pub fn list_written_paths(&self, line: &str) -> Vec<PathBuf> {
        file_access::list_written_paths(&self.analyze_line(line))
    }

    /// Returns the restrictions that the sandbox must enforce for the authorized shell line `line`.
    pub(crate) fn compute_path_restrictions(&self, line: &str) -> PathRestrictions<'_> {
        let paths = self.as_path_evaluator();
        let approved_paths =
            file_access::list_paths_requiring_approval(paths, &self.analyze_line(line));
        PathRestrictions::new(paths, approved_paths)
    }

    fn analyze_line<'a>(&'a self, line: &'a str) -> CommandAnalysis<'a> {
        CommandAnalysis::new(&self.project, line, self.parse_cache.get_or_parse(line))
    }

    fn as_rule_evaluator(&self) -> RuleEvaluator<'_> {
        RuleEvaluator {
            mode: self.mode,
            entries: &self.rules,
        }
    }

    fn as_path_evaluator(&self) -> PathEvaluator<'_> {
        PathEvaluator {
            rules: self.as_rule_evaluator(),
            project: &self.project,
            store: &self.store,
            user_directories: &self.user_directories,
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "mode {}", self.mode)?;
        for prefix in &self.denied_prefixes {
            write!(
                formatter,
                "; in offline turns, tools named {prefix}* are denied"
            )?;
        }
        for entry in &self.rules {
            write!(
                formatter,
                "\n  {} {} ({})",
                entry.effect, entry.rule, entry.source
            )?;
        }
        Ok(())
    }
}
