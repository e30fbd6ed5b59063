//! Extracts the commands that programs such as `env`, `xargs` and `sh -c` run.

use std::ops::Range;

use super::analysis::CommandAnalysis;
use super::syntax::{SimpleCommand, VariableAssignment};
use super::variables::is_safe_assignment;
use super::word::{
    Word, get_arguments, get_program_name, has_option, is_name_character, list_texts,
};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "csh"];
/// Programs that run the command after their options, each with its short options that take a
/// value.
const PREFIX_WRAPPERS: [(&str, &str); 17] = [
    ("builtin", ""),
    ("busybox", ""),
    ("command", ""),
    ("doas", "aCu"),
    ("env", "aCSu"),
    ("exec", "a"),
    ("ionice", "cnpPu"),
    ("nice", "n"),
    ("noglob", ""),
    ("nohup", ""),
    ("setsid", ""),
    ("stdbuf", "eio"),
    ("sudo", "CDghpRrTtUu"),
    ("time", "fo"),
    ("timeout", "ks"),
    ("watch", "nq"),
    ("xargs", "adEILnPs"),
];
/// Programs whose options are not modelled, so that any operand may start the command.
const WRAPPERS_WITH_UNKNOWN_OPTIONS: [&str; 9] = [
    "chroot", "coproc", "flock", "parallel", "script", "strace", "su", "taskset", "unshare",
];
const FIND_EXEC_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
const GIT_OPTIONS_WITH_VALUE: [&str; 8] = [
    "-C",
    "-c",
    "--attr-source",
    "--config-env",
    "--git-dir",
    "--namespace",
    "--super-prefix",
    "--work-tree",
];
/// Tools for which a prefix rule is offered, with the starts of their arguments that name a program
/// to run or a directory to delete.
const ARBITRARY_EFFECT_OPTIONS: [(&str, &[&str]); 7] = [
    ("cargo", &["--config"]),
    ("ctest", &["--test-command"]),
    ("go", &["-exec", "-toolexec", "-vettool"]),
    ("make", &["--eval", "SHELL="]),
    ("npm", &["--node-options", "--script-shell"]),
    ("pnpm", &["--node-options", "--script-shell"]),
    ("pytest", &["--basetemp"]),
];
const MAX_CANDIDATE_COUNT: usize = 64;
/// The longest safe wrapper, `nice -n LEVEL`, and the program after it.
const MAX_SAFE_WRAPPER_WORD_COUNT: usize = 4;

/// A command runs shell code whose text is not in the line.
pub struct UnknownScript;

/// Lists `words`, and recursively every command that it may run.
pub fn list_candidate_commands(words: &[Word]) -> Vec<Vec<Word>> {
    let mut candidates = vec![words.to_vec()];
    let mut index = 0;
    while let Some(words) = candidates.get(index) {
        if candidates.len() > MAX_CANDIDATE_COUNT {
            // A command with an unknown program marks the line as unparsed.
            candidates.push(vec![Word::new_runtime_arguments()]);
            break;
        }
        let mut wrapped_commands: Vec<_> = list_wrapped_commands(words)
            .into_iter()
            .filter(|command| !command.is_empty())
            .take(MAX_CANDIDATE_COUNT)
            .map(<[Word]>::to_vec)
            .collect();
        if matches!(get_program_name(words), "xargs" | "parallel" | "find") {
            for command in &mut wrapped_commands {
                command.push(Word::new_runtime_arguments());
            }
        }
        wrapped_commands.extend(to_lowercase_command(words));
        candidates.extend(wrapped_commands);
        index += 1;
    }
    candidates.into_iter().map(strip_git_options).collect()
}

/// On a file system that ignores case, `RM` runs `rm`. Returns `None` if the program is already in
/// lower case, or is a relative path and so not a standard program.
fn to_lowercase_command(words: &[Word]) -> Option<Vec<Word>> {
    let program = &words.first()?.text;
    let is_relative_path = program.contains('/') && !program.starts_with('/');
    if is_relative_path || !program.contains(|character: char| character.is_ascii_uppercase()) {
        return None;
    }
    let mut words = words.to_vec();
    words.first_mut()?.text.make_ascii_lowercase();
    Some(words)
}

/// Lists the commands that `words` may run directly.
fn list_wrapped_commands(words: &[Word]) -> Vec<&[Word]> {
    let name = get_program_name(words);
    if name == "find" {
        return list_find_commands(words);
    }
    if WRAPPERS_WITH_UNKNOWN_OPTIONS.contains(&name) {
        return iter_operand_indexes(words)
            .map(|index| &words[index..])
            .collect();
    }
    let is_lookup = name == "command"
        && words
            .get(1)
            .is_some_and(|word| word.text.eq_ignore_ascii_case("-v"));
    match PREFIX_WRAPPERS.iter().find(|(wrapper, _)| *wrapper == name) {
        Some((_, options_with_value)) if !is_lookup => {
            list_commands_after_options(words, options_with_value)
        }
        _ => Vec::new(),
    }
}

fn iter_operand_indexes(words: &[Word]) -> impl Iterator<Item = usize> {
    (1..words.len()).filter(|&index| !words[index].is_option())
}

fn list_find_commands(words: &[Word]) -> Vec<&[Word]> {
    let is_terminator = |word: &Word| word.text == ";" || word.text == "+";
    (1..words.len())
        .filter(|&index| FIND_EXEC_ACTIONS.contains(&words[index - 1].text.as_str()))
        .filter_map(|index| words[index..].split(is_terminator).next())
        .collect()
}

/// Lists the commands that one of [`PREFIX_WRAPPERS`] may run. There are several if a word could
/// be either the program or the value of an option.
fn list_commands_after_options<'a>(words: &'a [Word], options_with_value: &str) -> Vec<&'a [Word]> {
    let wrapper = get_program_name(words);
    let mut commands = Vec::new();
    for index in iter_operand_indexes(words) {
        let previous_text = &words[index - 1].text;
        let text = &words[index].text;
        let is_assignment = text
            .split_once('=')
            .is_some_and(|(name, _)| wrapper == "env" || name.chars().all(is_name_character));
        let is_duration = wrapper == "timeout" && could_be_duration(text);
        if is_assignment || is_duration || takes_next_argument(previous_text, options_with_value) {
            continue;
        }
        commands.push(&words[index..]);
        let follows_long_option = previous_text.starts_with("--")
            && previous_text != "--"
            && !previous_text.contains('=');
        if !follows_long_option && !words[index].is_dynamic {
            break;
        }
    }
    commands
}

/// Whether `timeout` may accept `text` as a duration. It parses with `strtod`, which also accepts
/// a sign, hexadecimal digits and infinity.
fn could_be_duration(text: &str) -> bool {
    let number = text.trim_start().trim_prefix('+').to_ascii_lowercase();
    number.starts_with(|character: char| character.is_ascii_digit() || character == '.')
        || matches!(
            number.trim_end_matches(['s', 'm', 'h', 'd']),
            "inf" | "infinity"
        )
}

/// Whether `argument` is a group of short options whose value is the next argument.
fn takes_next_argument(argument: &str, options_with_value: &str) -> bool {
    let Some(letters) = argument.strip_prefix('-') else {
        return false;
    };
    !letters.starts_with('-')
        && letters
            .find(|letter| options_with_value.contains(letter))
            .is_some_and(|index| index + 1 == letters.len())
}

/// Removes git's global options, so that a rule for `git push` matches `git -C path push`.
fn strip_git_options(mut words: Vec<Word>) -> Vec<Word> {
    while get_program_name(&words) == "git" && words.get(1).is_some_and(Word::is_option) {
        let option = words.remove(1);
        if GIT_OPTIONS_WITH_VALUE.contains(&option.text.as_str()) && words.len() > 1 {
            words.remove(1);
        }
    }
    words
}

/// Whether the program is a shell, or a builtin that runs a file of shell code.
pub fn is_shell(words: &[Word]) -> bool {
    let name = get_program_name(words);
    SHELLS.contains(&name) || matches!(name, "source" | ".")
}

/// Returns the arguments that the command runs as shell code.
pub fn extract_inline_scripts(words: &[Word]) -> Result<Vec<String>, UnknownScript> {
    let arguments = get_arguments(words);
    let name = get_program_name(words);
    let takes_script_argument = match name {
        // These change which code a later command name runs.
        "alias" | "hash" | "enable" => return Err(UnknownScript),
        "env" if has_option(words, "S", &["split-string"]) => return Err(UnknownScript),
        "eval" | "trap" | "watch" | "su" | "flock" | "script" | "parallel" => true,
        _ => SHELLS.contains(&name) && has_option(words, "c", &[]),
    };
    if !takes_script_argument {
        if reads_script_from_stream(words) {
            return Err(UnknownScript);
        }
        return Ok(Vec::new());
    }
    if arguments.iter().any(|word| word.is_dynamic) {
        return Err(UnknownScript);
    }
    let join_words = |words: &[Word]| list_texts(words).join(" ");
    Ok(match name {
        "eval" => vec![join_words(arguments)],
        "watch" => list_wrapped_commands(words)
            .into_iter()
            .map(join_words)
            .collect(),
        _ => arguments
            .iter()
            .filter_map(|word| get_script_text(name, word))
            .map(String::from)
            .collect(),
    })
}

/// Returns the part of `argument` that `program` may run: an operand, or the value in
/// `--command=SCRIPT` or `-cSCRIPT`.
fn get_script_text<'a>(program: &str, argument: &'a Word) -> Option<&'a str> {
    let text = argument.text.as_str();
    if !argument.is_option() {
        return Some(text);
    }
    // In a shell's `-ce`, the letters after `c` are further options.
    if SHELLS.contains(&program) && program != "fish" {
        return None;
    }
    let separator = if text.starts_with("--") { '=' } else { 'c' };
    let (_, script) = text.split_once(separator)?;
    (!script.is_empty()).then_some(script)
}

/// Whether the command is a shell that reads its code from standard input, a device or an unknown
/// file.
fn reads_script_from_stream(words: &[Word]) -> bool {
    if !is_shell(words) || has_option(words, "", &["version"]) {
        return false;
    }
    let is_script_file = |&index: &usize| {
        let previous_text = words[index - 1].text.replacen('+', "-", 1);
        let is_option_value = takes_next_argument(&previous_text, "oO")
            || matches!(previous_text.as_str(), "--rcfile" | "--init-file");
        !is_option_value && !words[index].text.starts_with('+')
    };
    let script_file = iter_operand_indexes(words)
        .find(is_script_file)
        .map(|index| &words[index]);
    has_option(words, "s", &[])
        || script_file.is_none_or(|file| file.is_dynamic || file.text.starts_with("/dev/"))
}

/// Whether the command is exactly `sh -c SCRIPT`, which has no effect other than that of its
/// script.
pub fn is_plain_shell_invocation(words: &[Word]) -> bool {
    match list_texts(words)[..] {
        ["sh" | "bash", "-c" | "-ec", script] => !script.starts_with(['-', '+']),
        _ => false,
    }
}

/// Removes the wrappers that do not change what `command` does, such as `timeout 5`.
///
/// Returns `None` if `command` assigns a variable that could change which code runs.
pub fn strip_safe_wrappers(
    command: &SimpleCommand,
    analysis: &CommandAnalysis<'_>,
) -> Option<Vec<Word>> {
    if !command
        .assignments
        .iter()
        .all(|assignment| is_safe_assignment(assignment, analysis))
    {
        return None;
    }
    let mut words = command.words.clone();
    while let Some(range) = find_safe_wrapper_words(&words, analysis) {
        if words[0].text == "xargs" {
            words.push(Word::new_runtime_arguments());
        }
        words.drain(range);
    }
    Some(words)
}

/// Returns the range of `words` to remove next: a safe wrapper, or one safe argument of it.
fn find_safe_wrapper_words(words: &[Word], analysis: &CommandAnalysis<'_>) -> Option<Range<usize>> {
    let literal_prefix: Vec<&str> = words
        .iter()
        .take(MAX_SAFE_WRAPPER_WORD_COUNT)
        .take_while(|word| word.is_literal())
        .map(|word| word.text.as_str())
        .collect();
    match literal_prefix[..] {
        ["nice", "-n", level, _, ..] if is_number_with_unit(level) => Some(0..3),
        ["timeout", duration, _, ..] if is_number_with_unit(duration) => Some(0..2),
        ["stdbuf", "-oL" | "-eL" | "-o0" | "-e0", _, ..] => Some(1..2),
        ["env", argument, _, ..] if is_safe_env_argument(argument, analysis) => Some(1..2),
        [
            "time" | "nice" | "nohup" | "command" | "builtin" | "noglob" | "stdbuf" | "env"
            | "xargs",
            program,
            ..,
        ] if !program.starts_with('-') && !program.contains('=') => Some(0..1),
        _ => None,
    }
}

fn is_safe_env_argument(argument: &str, analysis: &CommandAnalysis<'_>) -> bool {
    argument.split_once('=').is_some_and(|(name, value)| {
        let assignment = VariableAssignment {
            name: name.to_owned(),
            value: Word::from_literal(value),
        };
        is_safe_assignment(&assignment, analysis)
    })
}

/// Whether `text` is a number with an optional time unit, such as `1.5m`.
fn is_number_with_unit(text: &str) -> bool {
    text.trim_end_matches(['s', 'm', 'h'])
        .parse::<f32>()
        .is_ok()
}

/// Whether the command can run any program or delete any file, so that no prefix rule may allow it.
pub fn has_arbitrary_effects(words: &[Word]) -> bool {
    match get_program_name(words) {
        "find" => words.iter().any(|word| {
            word.is_dynamic
                || ["-exec", "-ok", "-delete"]
                    .iter()
                    .any(|prefix| word.text.starts_with(prefix))
        }),
        "watch" | "setsid" | "ionice" | "flock" => true,
        _ => has_arbitrary_effect_option(words),
    }
}

/// The tool can be at any index, because it may follow a launcher such as `uv run`.
fn has_arbitrary_effect_option(words: &[Word]) -> bool {
    ARBITRARY_EFFECT_OPTIONS.iter().any(|(tool, options)| {
        words
            .iter()
            .skip_while(|word| word.text.rsplit('/').next() != Some(tool))
            .any(|word| {
                // Go accepts its options with one dash or two.
                [word.text.as_str(), word.text.trim_prefix('-')]
                    .iter()
                    .any(|text| options.iter().any(|option| text.starts_with(option)))
            })
    })
}
