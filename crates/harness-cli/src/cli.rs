//! Parses the command line, which is either a subcommand or the arguments of the agent.
//!
//! The two are separate definitions, so that no subcommand depends on the agent's variables.
//!
//! Invariant: a word that may be a mistyped subcommand is a usage error, and never a prompt.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use harness_runtime::SlashCommand;

use crate::args::claude::ClaudeArgs;
use crate::args::claude_flag_lists::{explain_unsupported_flag, iter_ignored_flags};
use crate::args::project::ProjectArgs;
use crate::args::request::ADD_DIR_ID;
use crate::commands::Command;
use crate::commands::ask::{AskArgs, AskOptions};
use crate::help;
use crate::ui::OutputArgs;

const MAX_SUGGESTION_COUNT: usize = 3;
/// Words that users try, and the subcommands that do that work. Spelling would suggest others.
const SUBCOMMAND_SYNONYMS: [(&str, &str); 4] = [
    ("history", "sessions"),
    ("log", "replay"),
    ("status", "doctor"),
    ("undo", "rewind"),
];
/// A word resembles a subcommand if it differs by at most one edit in this many characters.
const CHARACTERS_PER_EDIT: usize = 3;
/// The first arguments that clap handles, besides the names of subcommands.
const BUILT_IN_ARGUMENTS: [&str; 5] = ["help", "-h", "--help", "-V", "--version"];
/// The ids of the options after which any word is a prompt.
const PROMPT_OPTION_IDS: [&str; 3] = ["print", "continue_latest", "resume"];
/// The scripts that are written without spaces between words.
const UNSPACED_SCRIPTS: [RangeInclusive<char>; 5] = [
    '\u{0e00}'..='\u{109f}', // Thai, Lao, Tibetan and Myanmar
    '\u{1780}'..='\u{17ff}', // Khmer
    '\u{3040}'..='\u{30ff}', // Hiragana and Katakana
    '\u{3400}'..='\u{9fff}', // Han
    '\u{ac00}'..='\u{d7a3}', // Hangul, in which one word can be a sentence
];

/// A terminal coding agent that never loses a turn
#[derive(Debug, Parser)]
#[command(name = "harness", bin_name = "harness", version)]
#[command(override_usage = help::USAGE)]
pub struct Cli {
    #[command(flatten)]
    pub project: ProjectArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(subcommand)]
    pub command: Command,
}

// A command line without a subcommand.
#[derive(Debug, Parser)]
#[command(name = "harness", bin_name = "harness", version)]
#[command(override_usage = help::USAGE)]
struct AgentCli {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    ask: AskArgs,
    #[command(flatten)]
    claude: ClaudeArgs,
}

/// Builds the definition of [`AgentCli`], which also has Claude Code's syntax: a repeated option
/// replaces the earlier one, and `--add-dir` takes several values.
fn build_agent_command() -> clap::Command {
    AgentCli::command()
        .args(iter_ignored_flags())
        .args_override_self(true)
        .mut_arg(ADD_DIR_ID, |option| option.num_args(1..))
}

/// Builds one definition with every option and subcommand, for documentation and completions.
pub fn build_command() -> clap::Command {
    // It omits the prompt, because a positional argument would break the completion of subcommands.
    let command = AskOptions::augment_args(Cli::command()).subcommand_required(false);
    help::add_full_help(command)
}

/// Parses `arguments`, which start with the program's name. The error is also how clap returns
/// help and the version.
pub fn parse_arguments(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let command = Cli::command();
    let operands = skip_global_options(&command, arguments.get(1..).unwrap_or_default());
    match operands {
        [first, options @ ..] if first == "help" && options.contains(&"--all".into()) => {
            Err(create_help_error(build_command()))
        }
        [first, ..] if let Some(subcommand) = command.find_subcommand(first) => {
            // Clap copies the global options to every subcommand, so it receives only this one.
            let root = ProjectArgs::augment_args(clap::Command::new("harness"));
            let root = OutputArgs::augment_args(root).subcommand(subcommand.clone());
            drop(command);
            parse_subcommand(root, arguments)
        }
        [first, ..] if BUILT_IN_ARGUMENTS.iter().any(|name| first == name) => {
            parse_subcommand(command, arguments)
        }
        _ => parse_agent_arguments(&command, arguments, operands),
    }
}

/// Returns `arguments` from the first that is neither a global option nor the value of one.
fn skip_global_options<'a>(command: &clap::Command, arguments: &'a [OsString]) -> &'a [OsString] {
    let mut index = 0;
    while let Some(argument) = arguments.get(index).map(|text| text.to_string_lossy())
        && let Some(text) = argument.strip_prefix("--")
        && let Some(option) = command
            .get_arguments()
            .find(|option| option.get_long() == text.split('=').next())
    {
        let has_separate_value = option.get_action().takes_values() && !text.contains('=');
        index += 1 + usize::from(has_separate_value);
    }
    arguments.get(index..).unwrap_or_default()
}

fn parse_subcommand(command: clap::Command, arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let mut matches = match command.try_get_matches_from(arguments) {
        Err(error) if error.kind() == ErrorKind::DisplayVersion => Err(error),
        // Building the help takes as long as most commands, so it is done only after an error.
        Err(_) => help::add_brief_help(Cli::command()).try_get_matches_from(arguments),
        result => result,
    }
    .map_err(limit_suggestions)?;
    Cli::from_arg_matches_mut(&mut matches)
}

/// `operands` is the end of `arguments`, from [`skip_global_options`].
fn parse_agent_arguments(
    command: &clap::Command,
    arguments: &[OsString],
    operands: &[OsString],
) -> Result<Cli, clap::Error> {
    let matches = match build_agent_command().try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) => return Err(improve_agent_error(command, error, operands)),
    };
    if let Some(word) = find_mistyped_subcommand(command, &matches, operands) {
        return Err(create_subcommand_error(command, word.as_ref()));
    }
    let mut cli = AgentCli::from_arg_matches(&matches)?;
    if cli.claude.get_mode().is_some()
        && matches.value_source("mode") == Some(ValueSource::CommandLine)
    {
        let message =
            "--mode cannot be used with --permission-mode or --dangerously-skip-permissions\n";
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
    }
    cli.ask.is_top_level = true;
    cli.ask.claude = cli.claude;
    Ok(Cli {
        project: cli.project,
        output: cli.output,
        command: Command::Ask(Box::new(cli.ask)),
    })
}

fn improve_agent_error(
    command: &clap::Command,
    error: clap::Error,
    operands: &[OsString],
) -> clap::Error {
    // The rejected option may belong to the subcommand that the user meant.
    if let Some(word) = operands.first()
        && let Some(text) = word.to_str()
        && resembles_subcommand(command, text)
        && !text.starts_with('-')
    {
        return create_subcommand_error(command, word);
    }
    match error.kind() {
        ErrorKind::DisplayHelp => create_help_error(help::add_brief_help(Cli::command())),
        ErrorKind::UnknownArgument => explain_unsupported_flag(&error).unwrap_or(error),
        _ => error,
    }
}

/// Returns the first argument of the prompt, unless the command line shows that it is a prompt.
fn find_mistyped_subcommand<'a>(
    command: &clap::Command,
    matches: &'a ArgMatches,
    operands: &[OsString],
) -> Option<&'a str> {
    let word = matches.get_one::<String>("prompt")?.as_str();
    let is_given = |id: &str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let follows_separator = operands
        .array_windows()
        .any(|[first, second]| first == "--" && second == word);
    let follows_prompt_option = operands.first().is_some_and(|first| first != word)
        && PROMPT_OPTION_IDS.into_iter().any(is_given);
    if is_prompt_text(word) || follows_separator || follows_prompt_option {
        return None;
    }
    let agent_options = AskOptions::augment_args(clap::Command::new("harness"));
    let agent_options = ClaudeArgs::augment_args(agent_options).args(iter_ignored_flags());
    let has_agent_option = agent_options
        .get_arguments()
        .any(|option| is_given(option.get_id().as_str()));
    (!has_agent_option || resembles_subcommand(command, word)).then_some(word)
}

/// Whether `text` cannot have been meant as the name of a subcommand.
fn is_prompt_text(text: &str) -> bool {
    let is_unspaced = |character| {
        UNSPACED_SCRIPTS
            .iter()
            .any(|range| range.contains(&character))
    };
    text.trim().contains(char::is_whitespace)
        || text.contains(is_unspaced)
        || text == "-"
        || text.starts_with('@')
        || SlashCommand::from_line(text).is_some()
}

fn resembles_subcommand(command: &clap::Command, word: &str) -> bool {
    let word = word.to_lowercase();
    let mut names = command.get_subcommands().map(clap::Command::get_name);
    names.any(|name| {
        let max_edit_count = name.len() / CHARACTERS_PER_EDIT;
        word.len().abs_diff(name.len()) <= max_edit_count
            && strsim::osa_distance(&word, name) <= max_edit_count
    })
}

fn create_subcommand_error(command: &clap::Command, word: &OsStr) -> clap::Error {
    let mut command = command.clone();
    if command.find_subcommand(word).is_some() {
        let message = format!(
            "the options of the agent cannot precede the subcommand '{}'; \
             to send it as a prompt, put `--` before it",
            word.display()
        );
        return command.error(ErrorKind::ArgumentConflict, message);
    }
    let result = command.try_get_matches_from_mut(["harness".as_ref(), word]);
    let mut error = result
        .err()
        .unwrap_or_else(|| clap::Error::new(ErrorKind::InvalidSubcommand));
    if let Some((_, name)) = SUBCOMMAND_SYNONYMS
        .iter()
        .find(|(synonym, _)| word == *synonym)
    {
        let names = ContextValue::Strings(vec![(*name).into()]);
        error.insert(ContextKind::SuggestedSubcommand, names);
    }
    let suggestion = "to send this as a prompt, put `--` before it".into();
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![suggestion]),
    );
    limit_suggestions(error)
}

/// Returns the error that makes clap print the help of `command`, and exit with status 0.
fn create_help_error(command: clap::Command) -> clap::Error {
    let result = command.try_get_matches_from(["harness", "-h"]);
    result
        .err()
        .unwrap_or_else(|| clap::Error::new(ErrorKind::DisplayHelp))
}

fn limit_suggestions(mut error: clap::Error) -> clap::Error {
    // clap lists every similar name, with the most similar last.
    if let Some(ContextValue::Strings(names)) = error.get(ContextKind::SuggestedSubcommand) {
        let best_names = names
            .iter()
            .rev()
            .take(MAX_SUGGESTION_COUNT)
            .cloned()
            .collect();
        error.insert(
            ContextKind::SuggestedSubcommand,
            ContextValue::Strings(best_names),
        );
    }
    error
}
