//! Decides a tool call, by passing its access to the evaluator for that kind.

use harness_core::DecisionSource;
use serde_json::Value;

use super::decision::{Effect, PolicyDecision, ToolDenial};
use super::equivalent_tools::list_equivalent_tools;
use super::mode::Mode;
use super::rule::Rule;
use super::rule_evaluator::RuleEvaluator;
use super::shell::analysis::CommandAnalysis;
use super::shell::evaluator::ShellEvaluator;
use super::shell::{job_input, rule_matching};
use super::{Policy, patch};
use crate::access::{Access, JobInput};

/// The tools that plan mode decides as [`Mode::Ask`] does, because a plan may need documentation.
const WEB_TOOL_NAMES: [&str; 2] = ["WebFetch", "WebSearch"];

impl Policy {
    /// Returns the denial that applies to every call of `tool`, if there is one.
    pub fn find_tool_denial(&self, tool: &str) -> Option<ToolDenial> {
        let lowercase_name = tool.to_lowercase();
        let denied_prefix = self
            .denied_prefixes
            .iter()
            .find(|prefix| lowercase_name.starts_with(prefix.as_str()));
        let decision_source = match denied_prefix {
            Some(prefix) => DecisionSource::Rule {
                rule: format!("{prefix}*"),
                source: "offline turns".into(),
            },
            None => self
                .as_rule_evaluator()
                .find_rule(Effect::Deny, tool, Rule::is_bare)?
                .to_decision_source(),
        };
        Some(ToolDenial {
            decision_source,
            reason: "tool blocked by permission policy".into(),
        })
    }

    /// Decides a call of `tool` with `args`, for which the tool has declared `access`.
    pub fn evaluate_call(&self, tool: &str, args: &Value, access: &Access) -> PolicyDecision {
        if let Some(denial) = self.find_call_restriction(Effect::Deny, tool, args, access) {
            return denial;
        }
        let decision = self.evaluate_access(tool, access);
        match decision {
            PolicyDecision::Deny { .. }
            | PolicyDecision::Ask {
                decision_source: DecisionSource::Guard(_),
                ..
            } => decision,
            PolicyDecision::Allow { confinement, .. } | PolicyDecision::Ask { confinement, .. } => {
                match self.find_call_restriction(Effect::Ask, tool, args, access) {
                    Some(approval_request) => approval_request.with_confinement(confinement),
                    None => decision,
                }
            }
        }
    }

    /// Returns the decision of a rule with `effect` for `tool`, or for an equivalent tool.
    fn find_call_restriction(
        &self,
        effect: Effect,
        tool: &str,
        args: &Value,
        access: &Access,
    ) -> Option<PolicyDecision> {
        let rules = self.create_tool_rule_evaluator(tool);
        let matches_call =
            |rule: &Rule| matches_named_access(rule, access) || rule.matches_parameter(args);
        let matches_equivalent_call = |rule: &Rule| match access {
            Access::Write(path) => rule.matches_path(path, effect, &self.project),
            _ => matches_call(rule),
        };
        rules
            .decide_by_rule(effect, tool, matches_call)
            .or_else(|| {
                list_equivalent_tools(tool, args, access)
                    .into_iter()
                    .find_map(|name| rules.decide_by_rule(effect, name, matches_equivalent_call))
            })
    }

    /// Whether something other than the mode and the ask rules restricts the call. An ask rule can
    /// match before a guard, so the decision of [`Self::evaluate_call`] does not show this.
    pub fn is_call_guarded(&self, tool: &str, args: &Value, access: &Access) -> bool {
        let mut policy = self.clone();
        policy.rules.retain(|entry| entry.effect != Effect::Ask);
        !matches!(
            policy.evaluate_call(tool, args, access),
            PolicyDecision::Allow { .. }
                | PolicyDecision::Ask {
                    decision_source: DecisionSource::Mode(_),
                    ..
                }
        )
    }

    fn evaluate_access(&self, tool: &str, access: &Access) -> PolicyDecision {
        let rules = self.create_tool_rule_evaluator(tool);
        match access {
            Access::None | Access::JobWait | Access::Delegate { .. } | Access::Skill { .. } => {
                rules.allow_by_mode()
            }
            Access::Read(path) => self.as_path_evaluator().evaluate_read(tool, path),
            Access::Write(path) => self.as_path_evaluator().evaluate_write(tool, path),
            Access::Patch(files) => {
                let decisions = files.iter().map(|file| {
                    let decision =
                        self.evaluate_call(file.tool_name, &file.args, &file.to_access());
                    (
                        self.project.format_cwd_relative_path(&file.path.lexical),
                        decision,
                    )
                });
                patch::combine_decisions(decisions.collect())
                    .unwrap_or_else(|| rules.allow_by_mode())
            }
            Access::Shell {
                line,
                requests_unsandboxed,
            } => ShellEvaluator {
                requests_unsandboxed: *requests_unsandboxed,
                ..self.create_shell_evaluator(self.analyze_line(line))
            }
            .evaluate_line(),
            Access::JobInput(input) => {
                let job = self.create_shell_evaluator(self.analyze_line(&input.job_line));
                // A terminal converts CR to a line break.
                let text = input.text.replace('\r', "\n");
                let directories = job.analysis.directories.clone();
                let line = self.parse_cache.get_or_parse(&text);
                let analysis =
                    CommandAnalysis::from_directories(&self.project, &text, line, directories);
                job_input::evaluate_job_input(input, &job, &self.create_shell_evaluator(analysis))
            }
            Access::External {
                action_description,
                subject,
            } => {
                let suggested_rule = if subject.is_empty() {
                    tool.to_owned()
                } else {
                    format!("{tool}({subject})")
                };
                rules
                    .decide_by_rule(Effect::Allow, tool, |rule| {
                        matches_named_access(rule, access)
                    })
                    .unwrap_or_else(|| {
                        rules.decide_by_mode(Mode::Full, action_description, Some(suggested_rule))
                    })
            }
        }
    }

    /// Whether `rule`, used as the condition of a hook, matches a call.
    pub fn matches_hook_condition(
        &self,
        rule: &Rule,
        tool: &str,
        args: &Value,
        access: &Access,
    ) -> bool {
        if !rule.applies_to_tool(tool) {
            return false;
        }
        if rule.is_bare() || rule.matches_parameter(args) {
            return true;
        }
        match access {
            Access::None | Access::JobWait => false,
            Access::Read(path) | Access::Write(path) => {
                rule.matches_path(path, Effect::Deny, &self.project)
            }
            Access::Patch(files) => files
                .iter()
                .any(|file| rule.matches_path(&file.path, Effect::Deny, &self.project)),
            Access::Shell { line, .. } | Access::JobInput(JobInput { text: line, .. }) => {
                rule_matching::matches_any_command(rule, &self.analyze_line(line))
            }
            Access::External { subject, .. } | Access::Delegate { agent: subject } => {
                rule.matches_subject(subject)
            }
            Access::Skill { .. } => matches_named_access(rule, access),
        }
    }

    pub(super) fn create_shell_evaluator<'a>(
        &'a self,
        analysis: CommandAnalysis<'a>,
    ) -> ShellEvaluator<'a> {
        ShellEvaluator {
            paths: self.as_path_evaluator(),
            sandbox: &self.sandbox,
            sandbox_probe: &self.sandbox_probe,
            analysis,
            requests_unsandboxed: false,
        }
    }

    fn create_tool_rule_evaluator(&self, tool: &str) -> RuleEvaluator<'_> {
        let mut rules = self.as_rule_evaluator();
        if WEB_TOOL_NAMES.contains(&tool) {
            rules.mode = rules.mode.max(Mode::Ask);
        }
        rules
    }
}

/// Whether `rule` is bare, or matches the skill, subagent or external subject that `access` names.
///
/// Patterns for paths and commands are matched by their own evaluators.
fn matches_named_access(rule: &Rule, access: &Access) -> bool {
    match access {
        Access::Skill {
            name,
            alias,
            arguments,
        } => std::iter::once(name)
            .chain(alias)
            .any(|name| rule.matches_skill(name, arguments)),
        Access::External { subject, .. } | Access::Delegate { agent: subject }
            if !subject.is_empty() =>
        {
            rule.matches_subject(subject)
        }
        _ => rule.is_bare(),
    }
}
