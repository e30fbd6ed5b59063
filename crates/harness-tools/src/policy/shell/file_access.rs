//! Lists the files that a shell line reads and writes, and applies the path rules to them.

use std::path::{Path, PathBuf};
use std::slice;

use super::analysis::CommandAnalysis;
use super::operands::{self, get_written_operands, list_possible_paths};
use super::programs::reads_only_metadata;
use super::word::{Word, get_program_name};
use crate::policy::decision::{Effect, PolicyDecision};
use crate::policy::mode::Mode;
use crate::policy::paths::PathEvaluator;
use crate::policy::rule::Rule;
use crate::project::{ResolvedPath, resolve_real_path};

/// Returns a decision for each redirect, and for each operand that a rule or a guard restricts.
pub fn evaluate_file_accesses(
    paths: PathEvaluator<'_>,
    analysis: &CommandAnalysis<'_>,
) -> Vec<PolicyDecision> {
    let mut decisions = evaluate_redirects(paths, analysis);
    let mut reads_file = !analysis.line.input_redirects.is_empty();
    let mut writes_file = !analysis.line.output_redirects.is_empty();
    for words in analysis.iter_candidates() {
        for path in list_opened_paths(analysis, words) {
            reads_file |= operands::prints_files(words);
            decisions.extend(paths.check_read_restrictions("Read", &path));
        }
        for path in resolve_written_operands(analysis, words) {
            writes_file = true;
            decisions.extend(paths.check_write_restrictions(&path));
        }
    }
    // A rule that denies a whole file tool also denies the equivalent shell commands.
    if reads_file {
        decisions.extend(
            paths
                .rules
                .decide_by_rule(Effect::Deny, "Read", Rule::is_bare),
        );
    }
    if writes_file {
        decisions.extend(
            paths
                .rules
                .decide_by_rule(Effect::Deny, "Edit", Rule::is_bare),
        );
    }
    decisions
}

fn evaluate_redirects(
    paths: PathEvaluator<'_>,
    analysis: &CommandAnalysis<'_>,
) -> Vec<PolicyDecision> {
    let line = &analysis.line;
    let mut decisions = Vec::new();
    let has_dynamic_target = [&line.output_redirects, &line.input_redirects]
        .into_iter()
        .flat_map(|targets| analysis.expand_words(targets))
        .any(|target| target.is_dynamic);
    if has_dynamic_target {
        decisions.push(paths.rules.decide_by_mode(
            Mode::Full,
            "redirects to an unknown file",
            None,
        ));
    }
    for path in analysis.resolve_paths(&line.output_redirects) {
        decisions.push(evaluate_output_redirect(paths, &path));
    }
    for path in analysis.resolve_paths(&line.input_redirects) {
        decisions.push(paths.evaluate_read("Read", &path));
    }
    decisions
}

/// The bare rule `Bash` allows `tee FILE`, so it also allows a redirect into the project, unless a
/// rule or a guard restricts that write.
fn evaluate_output_redirect(paths: PathEvaluator<'_>, path: &ResolvedPath) -> PolicyDecision {
    let decision = paths.evaluate_write("Write", path);
    let rules = paths.rules;
    let has_bare_restriction = rules
        .iter_restrictions()
        .any(|entry| entry.rule.is_bare() && entry.rule.applies_to_tool("Write"));
    if decision.is_mode_independent()
        || has_bare_restriction
        || !paths.project.contains_path(&path.real)
    {
        return decision;
    }
    rules
        .decide_by_rule(Effect::Allow, "Bash", Rule::is_bare)
        .unwrap_or(decision)
}

/// Resolves each operand that the command writes, and the value in an operand such as `of=FILE`.
fn resolve_written_operands(analysis: &CommandAnalysis<'_>, words: &[Word]) -> Vec<ResolvedPath> {
    let mut paths = Vec::new();
    for operand in analysis.expand_words(get_written_operands(words)) {
        if !operand.text.is_empty() {
            paths.extend(analysis.resolve_in_directories(&operand.text));
        }
        if let Some((_, value)) = operand.text.split_once('=') {
            paths.extend(analysis.resolve_in_directories(value));
        }
    }
    paths
}

/// Lists the files that the command `words` names and may open.
pub fn list_opened_paths(analysis: &CommandAnalysis<'_>, words: &[Word]) -> Vec<ResolvedPath> {
    if reads_only_metadata(words) {
        return Vec::new();
    }
    // Git can print a file that no longer exists.
    let is_git = get_program_name(words) == "git";
    list_possible_paths(&analysis.expand_words(words))
        .into_iter()
        .flat_map(|path| analysis.resolve_in_directories(path))
        .filter(|path| is_git || path.real.exists())
        .collect()
}

/// Lists the real paths that the line names and that may be read only with approval.
pub fn list_paths_requiring_approval(
    paths: PathEvaluator<'_>,
    analysis: &CommandAnalysis<'_>,
) -> Vec<PathBuf> {
    analysis
        .iter_candidates()
        .flat_map(|words| list_opened_paths(analysis, words))
        .chain(analysis.resolve_paths(&analysis.line.input_redirects))
        .chain(analysis.resolve_paths(&analysis.line.output_redirects))
        .filter(|path| {
            matches!(
                paths.check_read_restrictions("Read", path),
                Some(PolicyDecision::Ask { .. })
            )
        })
        .map(|path| path.real)
        .collect()
}

/// Lists the real paths that the line writes, moves or removes.
pub fn list_written_paths(analysis: &CommandAnalysis<'_>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = analysis
        .iter_candidates()
        .map(get_written_operands)
        .chain([analysis.line.output_redirects.as_slice()])
        .flat_map(|operands| analysis.resolve_paths(operands))
        .map(|path| path.real)
        .collect();
    for words in analysis.iter_candidates() {
        paths.extend(list_copy_targets(analysis, words));
    }
    paths
}

/// Lists the real paths that the line opens or writes, and the directories that it changes to.
pub fn list_accessed_paths(analysis: &CommandAnalysis<'_>) -> Vec<PathBuf> {
    let mut paths = list_written_paths(analysis);
    let opened_paths = analysis
        .iter_candidates()
        .flat_map(|words| list_opened_paths(analysis, words))
        .chain(analysis.resolve_paths(&analysis.line.input_redirects));
    paths.extend(opened_paths.map(|path| path.real));
    paths.extend(
        analysis
            .directories
            .iter()
            .map(|directory| resolve_real_path(directory)),
    );
    paths
}

/// Lists the files that a command such as `cp` or `mv` creates in a destination directory.
fn list_copy_targets(analysis: &CommandAnalysis<'_>, words: &[Word]) -> Vec<PathBuf> {
    let Some(operands) = operands::split_copy_operands(words) else {
        return Vec::new();
    };
    let sources = analysis.expand_words(operands.sources);
    let mut targets = Vec::new();
    for destination in analysis.resolve_paths(slice::from_ref(operands.destination)) {
        if destination.real.is_dir() {
            let names = sources
                .iter()
                .filter_map(|source| Path::new(&source.text).file_name());
            targets.extend(names.map(|name| destination.real.join(name)));
        }
    }
    targets
}
