//! Classifies commands that only read files or search them.

use super::sed::is_read_only_sed;
use super::word::{
    Word, get_arguments, get_program_name, has_option, is_name_character, list_texts,
};

/// A program that only reads, unless it is given an option that writes, runs another program, or
/// reads files that the line does not name.
struct ReadOnlyProgram {
    name: &'static str,
    unsafe_short_options: &'static str,
    unsafe_long_options: &'static [&'static str],
}

impl ReadOnlyProgram {
    const fn new(name: &'static str) -> Self {
        Self {
            name,
            unsafe_short_options: "",
            unsafe_long_options: &[],
        }
    }

    const fn with_unsafe_options(
        self,
        short_options: &'static str,
        long_options: &'static [&'static str],
    ) -> Self {
        Self {
            name: self.name,
            unsafe_short_options: short_options,
            unsafe_long_options: long_options,
        }
    }
}

const READ_ONLY_PROGRAMS: [ReadOnlyProgram; 35] = [
    ReadOnlyProgram::new("basename"),
    ReadOnlyProgram::new("cat"),
    ReadOnlyProgram::new("cd"),
    ReadOnlyProgram::new("cmp"),
    ReadOnlyProgram::new("column"),
    ReadOnlyProgram::new("comm"),
    ReadOnlyProgram::new("cut"),
    ReadOnlyProgram::new("diff").with_unsafe_options("lr", &["paginate", "recursive"]),
    ReadOnlyProgram::new("dirname"),
    ReadOnlyProgram::new("du").with_unsafe_options("L", &["dereference", "files0-from"]),
    ReadOnlyProgram::new("echo"),
    ReadOnlyProgram::new("false"),
    ReadOnlyProgram::new("fold"),
    ReadOnlyProgram::new("head"),
    ReadOnlyProgram::new("ls").with_unsafe_options("L", &["dereference"]),
    ReadOnlyProgram::new("nl"),
    ReadOnlyProgram::new("nproc"),
    ReadOnlyProgram::new("od"),
    ReadOnlyProgram::new("paste"),
    ReadOnlyProgram::new("pwd"),
    ReadOnlyProgram::new("readlink"),
    ReadOnlyProgram::new("realpath"),
    ReadOnlyProgram::new("rev"),
    ReadOnlyProgram::new("sha256sum").with_unsafe_options("c", &["check"]),
    ReadOnlyProgram::new("sort").with_unsafe_options(
        "oT",
        &[
            "output",
            "compress-program",
            "files0-from",
            "temporary-directory",
        ],
    ),
    ReadOnlyProgram::new("stat"),
    ReadOnlyProgram::new("tac"),
    ReadOnlyProgram::new("tail"),
    ReadOnlyProgram::new("tr"),
    ReadOnlyProgram::new("tree").with_unsafe_options("loR", &[]),
    ReadOnlyProgram::new("true"),
    ReadOnlyProgram::new("uname"),
    ReadOnlyProgram::new("wc").with_unsafe_options("", &["files0-from"]),
    ReadOnlyProgram::new("which"),
    ReadOnlyProgram::new("whoami"),
];
/// Programs that usually only transform their input, but can also write files or run commands.
const FILTER_PROGRAMS: [&str; 6] = ["awk", "egrep", "grep", "jq", "sed", "uniq"];
/// With these, a `jq` filter reads the environment or a file that the line does not name.
const UNSAFE_JQ_IDENTIFIERS: [&str; 5] = ["ENV", "env", "import", "include", "modulemeta"];
const READ_ONLY_GIT_SUBCOMMANDS: [&str; 13] = [
    "blame",
    "check-ignore",
    "describe",
    "diff",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "rev-list",
    "rev-parse",
    "show",
    "show-ref",
    "status",
];
const READ_ONLY_GIT_BRANCH_OPTIONS: [&str; 6] =
    ["-a", "-r", "-v", "-vv", "--list", "--show-current"];
const UNSAFE_GIT_OPTIONS: [&str; 7] = [
    "output",
    "ext-diff",
    "textconv",
    "no-index",
    "show-signature",
    "help",
    "submodule",
];
const UNSAFE_FIND_OPTION_PREFIXES: [&str; 7] = [
    "-delete",
    "-exec",
    "-ok",
    "-fprint",
    "-fls",
    "-files0-from",
    "-follow",
];

fn find_read_only_program(name: &str) -> Option<&'static ReadOnlyProgram> {
    READ_ONLY_PROGRAMS
        .iter()
        .find(|program| program.name == name)
}

/// Whether the command only reads, and only the files that it names.
///
/// The program must be named without a directory, because `./ls` can be any program.
pub fn is_read_only(words: &[Word]) -> bool {
    if words.iter().any(|word| word.is_dynamic) {
        return false;
    }
    match list_texts(words).as_slice() {
        ["git", "branch", options @ ..] => options
            .iter()
            .all(|option| READ_ONLY_GIT_BRANCH_OPTIONS.contains(option)),
        ["git", "reflog" | "remote" | "tag"]
        | ["git", "remote", "-v"]
        | ["git", "stash" | "worktree", "list"]
        | ["git", "tag", "-l" | "--list"]
        | ["command", "-v", _] => true,
        ["git", subcommand, ..] | ["git", "--no-pager", subcommand, ..]
            if READ_ONLY_GIT_SUBCOMMANDS.contains(subcommand) =>
        {
            !has_option(words, "", &UNSAFE_GIT_OPTIONS)
        }
        ["find", arguments @ ..] => !arguments.iter().copied().any(is_unsafe_find_argument),
        ["cd", arguments @ ..] => matches!(arguments, [directory] if !directory.starts_with('-')),
        ["grep" | "egrep" | "fgrep", ..] => !has_unsafe_grep_option(words) && !is_search(words),
        ["jq", arguments @ ..] => {
            !has_option(words, "fL", &["from-file", "library-path", "run-tests"])
                && arguments.iter().copied().all(is_safe_jq_argument)
        }
        ["printf", format, ..] => words[1].is_literal() && is_safe_printf_format(format),
        ["sed", ..] => is_read_only_sed(words),
        // A second operand is the output file.
        ["uniq", arguments @ ..] => {
            let is_option = |text: &&&str| text.starts_with('-') && !matches!(**text, "-" | "--");
            arguments.iter().skip_while(is_option).count() <= 1
        }
        [name, ..] => find_read_only_program(name).is_some_and(|program| {
            !has_option(
                words,
                program.unsafe_short_options,
                program.unsafe_long_options,
            )
        }),
        [] => false,
    }
}

/// Whether the command only reads, and may read the files in directories without following
/// symlinks.
pub fn is_read_only_search(words: &[Word]) -> bool {
    if words.iter().any(|word| word.is_dynamic) {
        return false;
    }
    match list_texts(words).as_slice() {
        ["grep" | "egrep" | "fgrep", ..] => !has_unsafe_grep_option(words) && is_search(words),
        ["rg", ..] => !has_option(
            words,
            "Lz",
            &["follow", "hostname-bin", "pre", "search-zip"],
        ),
        ["git", "grep", ..] | ["git", "--no-pager", "grep", ..] => {
            !has_option(words, "O", &["open-files-in-pager"])
                && !has_option(words, "", &UNSAFE_GIT_OPTIONS)
        }
        _ => false,
    }
}

fn is_unsafe_find_argument(argument: &str) -> bool {
    // BSD's `find` accepts `-L`, which follows symlinks, together with other options.
    (argument.starts_with('-') && argument.contains('L'))
        || UNSAFE_FIND_OPTION_PREFIXES
            .iter()
            .any(|prefix| argument.starts_with(prefix))
}

fn has_unsafe_grep_option(words: &[Word]) -> bool {
    // BSD's `-S` follows symlinks.
    has_option(words, "RSd", &["dereference-recursive", "directories"])
}

fn is_safe_jq_argument(text: &str) -> bool {
    // A filter such as `-1,.` would be taken for an option, and the file after it for the filter.
    let resembles_option = text.strip_prefix('-').is_some_and(|letters| {
        !letters.starts_with('-') && !letters.bytes().all(|byte| byte.is_ascii_alphabetic())
    });
    // A word that starts with `.` is a field, such as `.env`.
    let has_unsafe_identifier = text
        .split(|character| !is_name_character(character) && character != '.')
        .filter_map(|word| word.split('.').next())
        .any(|identifier| UNSAFE_JQ_IDENTIFIERS.contains(&identifier));
    !resembles_option && !has_unsafe_identifier
}

/// The option `-v` and the conversion `%n` assign a variable, such as `PATH`.
fn is_safe_printf_format(format: &str) -> bool {
    !format.starts_with('-')
        && format
            .split('%')
            .skip(1)
            .all(|conversion| conversion.starts_with(['s', 'd']))
}

/// Whether the command reads the metadata of its operands, and not their content.
pub fn reads_only_metadata(words: &[Word]) -> bool {
    matches!(get_program_name(words), "ls" | "stat")
}

/// Whether the command can print the content of files that it does not name, and modifies nothing.
pub fn is_search(words: &[Word]) -> bool {
    match get_program_name(words) {
        "grep" | "egrep" | "fgrep" => {
            has_option(words, "rRd", &["recursive", "dereference-recursive"])
        }
        "rg" | "ag" | "ack" | "find" | "xargs" | "diff" => true,
        "git" => matches!(
            list_texts(get_arguments(words)).trim_prefix(&["--no-pager"]),
            [
                "grep" | "log" | "show" | "diff" | "cat-file" | "whatchanged",
                ..
            ] | ["stash", "show", ..]
        ),
        _ => false,
    }
}

/// Whether the command usually reads only its operands and standard input.
pub fn is_filter(words: &[Word]) -> bool {
    let name = get_program_name(words);
    find_read_only_program(name).is_some() || FILTER_PROGRAMS.contains(&name) || is_read_only(words)
}
