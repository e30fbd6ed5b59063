//! Matches deny rules and ask rules against every command that a shell line may run.

use itertools::Itertools;

use super::analysis::CommandAnalysis;
use super::operands::{get_written_operands, list_nontext_arguments, prints_files};
use super::word::{Word, get_program_name};
use crate::policy::rule::Rule;

/// Whether `rule` matches the whole line, or any command in it.
pub fn matches_any_command(rule: &Rule, analysis: &CommandAnalysis<'_>) -> bool {
    // The candidates have git's global options removed, and a rule may name one.
    let parsed_commands = analysis
        .line
        .commands
        .iter()
        .map(|command| command.words.as_slice());
    rule.as_command_pattern()
        .matches_command(analysis.source.trim())
        || analysis
            .iter_candidates()
            .chain(parsed_commands)
            .any(|words| matches_words(rule, words))
}

/// Whether `rule` matches the command, with or without the directory of its program.
fn matches_words(rule: &Rule, words: &[Word]) -> bool {
    let texts: Vec<&str> = words
        .iter()
        .map(|word| word.text.as_str())
        .filter(|text| !text.is_empty())
        .collect();
    let command = texts.join(" ");
    let name_offset = texts
        .first()
        .and_then(|program| program.rfind('/'))
        .map_or(0, |index| index + 1);
    let pattern = rule.as_command_pattern();
    pattern.matches_ignoring_quotes(&command)
        || pattern.matches_ignoring_quotes(&command[name_offset..])
}

/// Whether `rule` could match after expansions whose values are unknown before the line runs.
pub fn could_match_at_run_time(rule: &Rule, analysis: &CommandAnalysis<'_>) -> bool {
    let line = &analysis.line;
    if rule.has_path_pattern() {
        line.has_unparsed_syntax || could_access_unknown_path(rule, analysis)
    } else {
        rule.applies_to_tool("Bash")
            && (line.has_unparsed_syntax
                || analysis
                    .iter_candidates()
                    .any(|words| could_match_expanded_command(rule, words)))
    }
}

/// Whether the words before the first expansion or glob are the start of a command that `rule`
/// matches.
fn could_match_expanded_command(rule: &Rule, words: &[Word]) -> bool {
    // An unknown program, at index 0, has already marked the line as unparsed.
    let Some(literal_count @ 1..) = words.iter().position(|word| !word.is_literal()) else {
        return false;
    };
    let literal_arguments = words[1..literal_count]
        .iter()
        .map(|word| word.text.as_str());
    let prefix = std::iter::once(get_program_name(words))
        .chain(literal_arguments)
        .join(" ");
    rule.as_command_pattern()
        .could_match_prefix(&format!("{prefix} "))
}

fn could_access_unknown_path(rule: &Rule, analysis: &CommandAnalysis<'_>) -> bool {
    // The arguments that `xargs` or `find` append have no text. They are evaluated in the earlier
    // command that names them.
    let is_unknown_path = |word: &Word| !word.text.is_empty() && analysis.has_unknown_value(word);
    let has_unknown_operand = |words: &[Word]| {
        let accesses_operands = (rule.applies_to_tool("Read") && prints_files(words))
            || !get_written_operands(words).is_empty();
        accesses_operands
            && list_nontext_arguments(words)
                .into_iter()
                .any(is_unknown_path)
    };
    analysis.has_unknown_cwd
        || analysis.line.output_redirects.iter().any(is_unknown_path)
        || analysis.line.input_redirects.iter().any(is_unknown_path)
        || analysis.iter_candidates().any(has_unknown_operand)
}
