//! Determines whether a read-only git command would print a restricted file.
//!
//! Such a command runs outside the sandbox, so it is first run with options that print only names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use harness_core::CancellationToken;

use super::word::{Word, has_option, list_texts};
use crate::policy::paths::PathEvaluator;
use crate::process::runner::{ProcessExit, run_process};
use crate::project::{Project, ResolvedPath, find_work_tree};

/// If the listing takes longer, the command is assumed to print a restricted file.
const LISTING_TIMEOUT: Duration = Duration::from_secs(2);
/// `-S` and `-G` print no content, but they reveal whether a file contains a text.
const SHORT_PATCH_OPTIONS: &str = "puULcmSGW";
const LONG_PATCH_OPTIONS: [&str; 13] = [
    "patch",
    "patch-with-stat",
    "patch-with-raw",
    "dd",
    "diff-merges",
    "remerge-diff",
    "function-context",
    "check",
    "unified",
    "cc",
    "word-diff",
    "color-words",
    "binary",
];
/// With one of these, `diff` and `show` print no patch by default.
const SUMMARY_OPTIONS: [&str; 8] = [
    "--stat",
    "--numstat",
    "--shortstat",
    "--name-only",
    "--name-status",
    "--no-patch",
    "--quiet",
    "-s",
];
const FORMAT_OPTION_PREFIXES: [&str; 3] = ["--format", "--pretty", "--oneline"];
/// These change how file names are printed, so that the listing cannot be parsed.
const NAME_ALTERING_OPTIONS: [&str; 3] = ["graph", "line-prefix", "relative"];
/// After one of these errors, the original command would fail too, and print no file.
const USAGE_ERROR_MESSAGES: [&str; 4] = [
    "bad revision",
    "unknown revision",
    "not a git repository",
    "does not have any commits",
];
/// The shortest abbreviation that git accepts.
const MIN_OBJECT_ID_LENGTH: usize = 4;

/// Whether the git command `words` can print the content of files that it does not name.
pub fn prints_unnamed_files(words: &[Word]) -> bool {
    let texts = list_texts(words);
    let requests_patch = has_option(words, SHORT_PATCH_OPTIONS, &LONG_PATCH_OPTIONS);
    match skip_to_subcommand(&texts) {
        ["status", ..] => has_option(words, "v", &["verbose"]),
        ["log", ..] => requests_patch,
        // An object such as `HEAD:file` is printed regardless of the options.
        ["diff" | "show", ..] => {
            requests_patch
                || texts.iter().any(|text| names_object(text))
                || !texts.iter().any(|text| SUMMARY_OPTIONS.contains(text))
        }
        _ => false,
    }
}

/// Whether the git command `words` may print a file that the model must not read without approval.
pub fn may_print_restricted_file(paths: PathEvaluator<'_>, words: &[Word]) -> bool {
    let Some(printed_paths) = list_printed_paths(paths.project, words) else {
        return true;
    };
    printed_paths.iter().any(|path| {
        paths
            .check_read_restrictions("Read", &ResolvedPath::from_real_path(path))
            .is_some()
    })
}

/// Returns the subcommand and its arguments, or an empty slice if there is no subcommand.
fn skip_to_subcommand<'a>(texts: &'a [&'a str]) -> &'a [&'a str] {
    let index = (1..texts.len()).find(|&index| !texts[index].starts_with('-'));
    index.map_or_default(|index| &texts[index..])
}

fn is_object_id(text: &str) -> bool {
    text.len() >= MIN_OBJECT_ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `argument` may name a blob or a tree: an object id, `REVISION:PATH` or
/// `REVISION^{TYPE}`.
fn names_object(argument: &str) -> bool {
    !argument.starts_with('-') && (is_object_id(argument) || argument.contains([':', '{']))
}

/// Returns a superset of the files that the command prints, or `None` if they cannot be determined.
fn list_printed_paths(project: &Project, words: &[Word]) -> Option<Vec<PathBuf>> {
    let texts = list_texts(words);
    let (&subcommand, arguments) = skip_to_subcommand(&texts).split_first()?;
    if subcommand == "status" || has_option(words, "", &NAME_ALTERING_OPTIONS) {
        return None;
    }
    let base_paths = list_base_paths(project, arguments)?;
    if subcommand == "show" && has_only_path_objects(arguments) {
        return Some(base_paths);
    }
    let listing = read_git_output(project, &build_listing_arguments(subcommand, arguments))?;
    let names: BTreeSet<_> = listing
        .split('\0')
        .map(|name| name.trim_start_matches('\n'))
        .collect();
    let mut paths = Vec::new();
    for name in names {
        paths.extend(base_paths.iter().map(|base_path| base_path.join(name)));
    }
    paths.extend(base_paths);
    Some(paths)
}

/// Lists the paths that the names in git's output may be relative to: the work tree, the working
/// directory, and the path of each `REVISION:PATH`. Returns `None` if an object has no path.
fn list_base_paths(project: &Project, arguments: &[&str]) -> Option<Vec<PathBuf>> {
    let work_tree = find_work_tree(&project.cwd, None).unwrap_or(&project.root);
    let directories = [work_tree, &project.cwd];
    let mut base_paths = directories.map(Path::to_owned).to_vec();
    for object in arguments.iter().filter(|argument| names_object(argument)) {
        let revision = object.split(':').next().unwrap_or_default();
        if is_blob_or_tree(project, revision) {
            return None;
        }
        for (colon_index, _) in object.match_indices(':') {
            let path = &object[colon_index + 1..];
            base_paths.extend(
                directories.map(|directory| project.resolve_path_from(directory, path).lexical),
            );
        }
    }
    Some(base_paths)
}

fn is_blob_or_tree(project: &Project, revision: &str) -> bool {
    (is_object_id(revision) || revision.contains("^{"))
        && read_git_output(project, &["cat-file", "-t", revision])
            .is_some_and(|object_type| matches!(object_type.trim(), "blob" | "tree"))
}

/// Whether there is at least one operand, and each has the form `REVISION:PATH`.
fn has_only_path_objects(arguments: &[&str]) -> bool {
    let mut operands = arguments
        .iter()
        .filter(|argument| !argument.starts_with('-'))
        .peekable();
    operands.peek().is_some()
        && operands.all(|operand| operand.contains(':'))
        && !arguments.contains(&"--")
}

/// Returns the arguments of the same command, changed to print only NUL-terminated file names.
fn build_listing_arguments<'a>(subcommand: &'a str, arguments: &[&'a str]) -> Vec<&'a str> {
    let mut listing_arguments = vec![subcommand, "--name-status", "-z"];
    if subcommand != "diff" {
        listing_arguments.push("--format=");
    }
    for argument in arguments {
        let is_format_option = FORMAT_OPTION_PREFIXES
            .iter()
            .any(|prefix| argument.starts_with(prefix));
        if !is_format_option && !SUMMARY_OPTIONS.contains(argument) {
            listing_arguments.push(argument);
        }
    }
    listing_arguments
}

/// Runs git and returns its standard output, or `None` if it fails for a reason other than
/// [`USAGE_ERROR_MESSAGES`].
fn read_git_output(project: &Project, arguments: &[&str]) -> Option<String> {
    let mut git = project.create_git_command(&[]);
    git.args(arguments)
        .current_dir(&project.cwd)
        .env("LC_ALL", "C");
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let cancellation = CancellationToken::default();
    let exit_status = run_process(
        git,
        LISTING_TIMEOUT,
        &cancellation,
        &mut stdout,
        Some(&mut stderr),
    )
    .ok()?;
    let stderr = String::from_utf8_lossy(&stderr).to_lowercase();
    let is_usage_error = USAGE_ERROR_MESSAGES
        .iter()
        .any(|message| stderr.contains(message));
    if !is_usage_error && !matches!(exit_status, ProcessExit::Exited(0 | 1)) {
        return None;
    }
    Some(String::from_utf8_lossy_owned(stdout))
}
