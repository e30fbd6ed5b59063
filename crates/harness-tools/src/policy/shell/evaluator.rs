//! Decides a shell line. It is denied if any command is denied, and allowed only if every command
//! is allowed. A line that cannot be analyzed needs approval.

use harness_core::DecisionSource;

use super::analysis::CommandAnalysis;
use super::approval::{LineCoverage, compute_line_coverage};
use super::file_access::{evaluate_file_accesses, list_opened_paths};
use super::operands::get_written_operands;
use super::programs::{is_filter, is_search};
use super::rule_matching::{could_match_at_run_time, matches_any_command};
use super::store_guard::detect_store_modification;
use super::word::Word;
use crate::policy::config::SandboxOptions;
use crate::policy::decision::{Confinement, Effect, Guard, PolicyDecision};
use crate::policy::mode::Mode;
use crate::policy::paths::PathEvaluator;
use crate::sandbox::probe::SandboxProbe;

/// The inputs of the decision about one `Bash` call.
pub struct ShellEvaluator<'a> {
    pub paths: PathEvaluator<'a>,
    pub sandbox: &'a SandboxOptions,
    pub sandbox_probe: &'a SandboxProbe,
    pub analysis: CommandAnalysis<'a>,
    pub requests_unsandboxed: bool,
}

impl ShellEvaluator<'_> {
    pub fn evaluate_line(&self) -> PolicyDecision {
        if self.requests_unsandboxed && self.sandbox.forbids_opt_out {
            return PolicyDecision::Deny {
                decision_source: Guard::Sandbox.to_decision_source(),
                reason: "the settings forbid commands outside the sandbox".into(),
            };
        }
        let file_decisions = evaluate_file_accesses(self.paths, &self.analysis);
        if let Some(decision) = self
            .find_denial(&file_decisions)
            .or_else(|| self.check_store_guard())
            .or_else(|| self.check_required_sandbox())
        {
            return decision;
        }
        if let Some(approval_request) = self.find_approval_request(&file_decisions) {
            return approval_request.with_confinement(self.select_confinement());
        }
        if !file_decisions.iter().all(PolicyDecision::is_allowed) {
            // A `Bash` rule with a pattern does not allow a redirect, so none is suggested.
            return self.decide_by_mode(None, /* is_read_only_search */ false);
        }
        // In `full`, a search is confined only if a rule requires it.
        let can_confine_search = || {
            self.paths.rules.mode != Mode::Full && self.stays_in_project() && self.can_use_sandbox()
        };
        match compute_line_coverage(self.paths, &self.analysis, can_confine_search) {
            LineCoverage::Allowed(decision) => self.confine_allowed_line(decision),
            LineCoverage::Uncovered {
                suggested_rule,
                is_read_only_search,
            } => self.decide_by_mode(suggested_rule, is_read_only_search),
        }
    }

    fn decide_by_rule(&self, effect: Effect) -> Option<PolicyDecision> {
        self.paths.rules.decide_by_rule(effect, "Bash", |rule| {
            matches_any_command(rule, &self.analysis)
        })
    }

    pub(super) fn find_denial(&self, file_decisions: &[PolicyDecision]) -> Option<PolicyDecision> {
        self.decide_by_rule(Effect::Deny).or_else(|| {
            file_decisions
                .iter()
                .find(|decision| {
                    decision.is_mode_independent()
                        && matches!(decision, PolicyDecision::Deny { .. })
                })
                .cloned()
        })
    }

    pub(super) fn check_store_guard(&self) -> Option<PolicyDecision> {
        let action_description = detect_store_modification(&self.analysis, self.paths.store)?;
        Some(
            self.paths
                .rules
                .require_guard_approval(Guard::SessionStore, &action_description),
        )
    }

    fn check_required_sandbox(&self) -> Option<PolicyDecision> {
        if !self.sandbox.is_required
            || self.requests_unsandboxed
            || self.sandbox_probe.is_available(self.paths.project)
        {
            return None;
        }
        let action_description = "runs a command without the sandbox that the settings require";
        Some(
            self.paths
                .rules
                .require_guard_approval(Guard::Sandbox, action_description),
        )
    }

    /// Returns the approval request of a rule or a guard, which applies in every mode.
    pub(super) fn find_approval_request(
        &self,
        file_decisions: &[PolicyDecision],
    ) -> Option<PolicyDecision> {
        self.find_matching_restriction(file_decisions)
            .or_else(|| self.check_unresolved_expansions())
    }

    /// Like [`Self::find_approval_request`], but only for what the line is known to do.
    pub(super) fn find_matching_restriction(
        &self,
        file_decisions: &[PolicyDecision],
    ) -> Option<PolicyDecision> {
        self.decide_by_rule(Effect::Ask).or_else(|| {
            file_decisions
                .iter()
                .find(|decision| decision.is_mode_independent())
                .cloned()
        })
    }

    /// Requires approval if an expansion could produce a command or a path that a rule restricts.
    fn check_unresolved_expansions(&self) -> Option<PolicyDecision> {
        let rules = self.paths.rules;
        let entry = rules
            .iter_restrictions()
            .find(|entry| could_match_at_run_time(&entry.rule, &self.analysis))?;
        let action_description = format!("cannot be checked against the rule {}", entry.rule);
        Some(rules.require_approval(entry.to_decision_source(), &action_description, None))
    }

    /// An allowed line runs outside the sandbox, unless the settings require the sandbox or a rule
    /// has allowed a recursive search.
    fn confine_allowed_line(&self, decision: PolicyDecision) -> PolicyDecision {
        let is_allowed_by_rule = matches!(
            decision,
            PolicyDecision::Allow {
                decision_source: DecisionSource::Rule { .. },
                ..
            }
        );
        if (self.sandbox.is_required && self.can_use_sandbox())
            || (is_allowed_by_rule && self.should_confine_search())
        {
            decision.with_confinement(Confinement::Sandbox)
        } else {
            decision
        }
    }

    fn decide_by_mode(
        &self,
        suggested_rule: Option<String>,
        is_read_only_search: bool,
    ) -> PolicyDecision {
        let rules = self.paths.rules;
        let action_description = match rules.mode {
            Mode::Auto if self.can_use_sandbox() => {
                return rules.allow_by_mode().with_confinement(Confinement::Sandbox);
            }
            Mode::Auto if self.requests_unsandboxed => "runs a command outside the sandbox",
            Mode::Auto => "runs a command, and there is no sandbox",
            Mode::Plan | Mode::Ask | Mode::Edit
                if is_read_only_search && !self.sandbox_probe.is_available(self.paths.project) =>
            {
                "searches directories, and there is no sandbox to hide secret files"
            }
            _ => "runs a shell command",
        };
        rules
            .decide_by_mode(Mode::Full, action_description, suggested_rule)
            .with_confinement(self.select_confinement())
    }

    /// Selects the confinement of a line that no allow rule covers.
    fn select_confinement(&self) -> Confinement {
        let is_sandbox_enabled = self.paths.rules.mode == Mode::Auto || self.sandbox.is_required;
        if (is_sandbox_enabled && self.can_use_sandbox()) || self.should_confine_search() {
            Confinement::Sandbox
        } else {
            Confinement::None
        }
    }

    /// This can start a process, so callers evaluate it last.
    fn can_use_sandbox(&self) -> bool {
        !self.requests_unsandboxed && self.sandbox_probe.is_available(self.paths.project)
    }

    /// Whether the line only searches the project, which may contain restricted files.
    ///
    /// Allowing or approving `grep -r` does not approve reading those files. The sandbox hides
    /// them, and such a line needs nothing else that the sandbox removes.
    fn should_confine_search(&self) -> bool {
        let rules = self.paths.rules;
        let may_have_restricted_files = rules.mode != Mode::Full || rules.has_read_restrictions();
        may_have_restricted_files
            && self.is_search_only()
            && self.stays_in_project()
            && self.can_use_sandbox()
    }

    fn is_search_only(&self) -> bool {
        let analysis = &self.analysis;
        !analysis.line.has_unparsed_syntax
            && analysis.iter_candidates().any(is_search)
            && analysis.iter_candidates().all(|words| {
                (is_search(words) || is_filter(words)) && get_written_operands(words).is_empty()
            })
    }

    /// Whether every operand, working directory and redirect is in the project.
    fn stays_in_project(&self) -> bool {
        let analysis = &self.analysis;
        let project = analysis.project;
        analysis
            .iter_candidates()
            .all(|words| self.has_only_project_operands(words))
            && analysis
                .directories
                .iter()
                .all(|directory| project.contains_path(directory))
            && [
                &analysis.line.output_redirects,
                &analysis.line.input_redirects,
            ]
            .into_iter()
            .flat_map(|targets| analysis.resolve_paths(targets))
            .all(|path| project.contains_path(&path.real))
    }

    /// Whether every file that the command names is in the project and outside the store.
    fn has_only_project_operands(&self, words: &[Word]) -> bool {
        let has_expansion = words
            .iter()
            .any(|word| word.is_dynamic && !word.text.is_empty());
        !has_expansion
            && list_opened_paths(&self.analysis, words).iter().all(|path| {
                self.paths.project.contains_path(&path.real)
                    && !path.real.starts_with(&self.paths.store.path)
            })
    }
}
