//! The help: a brief page for `--help`, every command for `help --all`, and the manual page.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;
use clap_mangen::Man;
use itertools::Itertools;

use crate::render::style::{BOLD, apply_style};

/// The two forms of the command line.
pub const USAGE: &str = "harness [OPTIONS] [PROMPT]\n       harness COMMAND [ARGUMENTS]";

const MAX_LINE_WIDTH: usize = 80;

/// The start of `--help`. Each row is what the user types, and its effect.
const AGENT_ROWS: [(&str, &str); 8] = [
    ("harness", "Open the prompt"),
    (
        "harness \"fix the bug\"",
        "Open the prompt, and start with this turn",
    ),
    (
        "-p, --print",
        "Print the answer and exit, as without a terminal",
    ),
    ("-c, --continue", "Continue the latest session"),
    (
        "-r, --resume [SELECTOR]",
        "Continue this session, or pick one from a list",
    ),
    ("-n, --name NAME", "Label the session"),
    (
        "-m, --model MODEL",
        "Use PROVIDER/NAME, or a name such as opus",
    ),
    ("--mode MODE", "Start in plan, ask, edit, auto or full mode"),
];

/// The titles and commands of the other sections of `--help`.
const BRIEF_GROUPS: [(&str, &[&str]); 4] = [
    (
        "Work with a model",
        &["ask", "diff", "rewind", "models", "mcp", "trust", "doctor"],
    ),
    (
        "Look across all agents",
        &["search", "restore", "handoff", "usage", "blame", "export"],
    ),
    ("Audit", &["replay", "verify", "inspect"]),
    (
        "Manage sessions",
        &["sessions", "session-*", "transcript-*"],
    ),
];

/// The commands that share one row of `--help`, and the description in that row.
const COMMAND_FAMILIES: [(&str, &str); 2] = [
    (
        "session-*",
        "Show, find, rename, pin, fork, export, import or delete",
    ),
    (
        "transcript-*",
        "Query a session's prompts and their turn indexes",
    ),
];

const BRIEF_FOOTER: &str = "`harness help --all` lists every command and option.
`harness help COMMAND` has a command's options and an example.
A SELECTOR is `latest`, a label, an id, or its first or last six characters.";

/// A section of `help --all`.
struct CommandGroup {
    title: &'static str,
    /// One per command. The first word is the command's name.
    examples: &'static [&'static str],
}

/// Contains each command exactly once.
const COMMAND_GROUPS: [CommandGroup; 8] = [
    CommandGroup {
        title: "Work with a model",
        examples: &[
            "ask -n login \"why does the login test fail?\"",
            "diff latest",
            "rewind latest --to-turn 2 --files",
            "bisect latest -- cargo test",
            "rerun latest --mode auto",
            "models opus",
            "trust",
            "doctor",
            "mcp list",
            "acp --mode edit",
            "completions bash",
            "man",
        ],
    },
    CommandGroup {
        title: "Look across all agents",
        examples: &[
            "restore list --all",
            "handoff latest --to codex",
            "search \"rate limit\"",
            "export latest --format atif > trajectory.json",
            "usage --by model",
            "blame src/main.rs",
            "backup --install-hook",
            "skills install",
        ],
    },
    CommandGroup {
        title: "Audit",
        examples: &[
            "replay latest --html > replay.html",
            "verify latest",
            "inspect latest",
            "say latest \"use tabs\" --as sam",
            "correct latest 2 --field user_id --value '\"sam\"'",
            "redact latest < secret.txt",
        ],
    },
    CommandGroup {
        title: "Run turns without a model",
        examples: &[
            "bootstrap \"read README.md\"",
            "resume latest review",
            "route \"review bash\"",
            "summary",
            "tools",
            "commands",
        ],
    },
    CommandGroup {
        title: "Find and read sessions",
        examples: &[
            "sessions --limit 10",
            "session-find login",
            "session-labels",
            "session-pins",
            "session-show latest",
            "session-compare latest label:login",
            "session-selector-check label:login",
        ],
    },
    CommandGroup {
        title: "Organise sessions",
        examples: &[
            "session-rename latest login",
            "session-retag login auth",
            "session-unlabel auth",
            "session-pin latest",
            "session-unpin latest",
            "session-fork latest \"try another way\"",
            "session-export latest > bundle.json",
            "session-import bundle.json",
            "session-delete label:login",
            "session-prune --keep 20",
            "prune --older-than 30d",
            "repair latest",
        ],
    },
    CommandGroup {
        title: "Read a transcript, which has only the prompts",
        examples: &[
            "transcript-show latest",
            "transcript-tail latest --count 3",
            "transcript-find latest login",
            "transcript-range latest --start 4 --count 2",
            "transcript-context latest --turn 4",
            "transcript-turn-show latest --turn 0",
            "transcript-first-turn latest",
            "transcript-last-turn latest",
            "transcript-turn-exists latest --turn 4",
            "transcript-entry-count latest",
            "transcript-has-entries latest",
        ],
    },
    CommandGroup {
        title: "Check a transcript's turn indexes",
        examples: &[
            "transcript-turn-indexes latest",
            "transcript-turn-index-range latest",
            "transcript-has-turn-gaps latest",
            "transcript-missing-turn-indexes latest --limit 5",
            "transcript-missing-turn-count latest",
            "transcript-turn-density latest",
            "transcript-gap-ranges latest",
            "transcript-gap-count latest",
            "transcript-largest-gap latest",
            "transcript-smallest-gap latest",
        ],
    },
];

const FOOTER: &str = "With no command, harness opens the prompt, and runs PROMPT as its first turn.
With -p or without a terminal, it runs that turn and exits, as `ask` does.
A single word is read as a command, unless it follows -p, -c, -r or `--`.
A SELECTOR is `latest`, a label, an id, or its first or last six characters.
Commands that only read also take AGENT:ID, AGENT:latest or a path.";

fn get_command_name(example: &str) -> &str {
    example.split(' ').next().unwrap_or_default()
}

fn render_heading(title: &str) -> String {
    apply_style(BOLD.underline(), format!("{title}:"))
}

fn render_section(title: &str, rows: &[(&str, impl AsRef<str>)]) -> String {
    let name_width = rows
        .iter()
        .map(|(name, _)| name.len())
        .max()
        .unwrap_or_default();
    let mut section = render_heading(title) + "\n";
    for (name, description) in rows {
        let name = apply_style(BOLD, format!("{name:name_width$}"));
        section += &format!("  {name}  {}\n", description.as_ref());
    }
    section
}

/// Renders a row for each of `names`, which are subcommands of `command` or families of them.
fn render_commands<'a>(
    command: &clap::Command,
    title: &str,
    names: impl Iterator<Item = &'a str>,
) -> String {
    let get_description = |name: &str| {
        if let Some((_, description)) = COMMAND_FAMILIES.iter().find(|family| family.0 == name) {
            return description.to_string();
        }
        let subcommand = command.find_subcommand(name);
        let about = subcommand.and_then(clap::Command::get_about);
        about.map_or_default(ToString::to_string)
    };
    let rows: Vec<_> = names.map(|name| (name, get_description(name))).collect();
    render_section(title, &rows)
}

/// Renders the names of the commands that have no row in `--help`.
fn render_other_commands() -> String {
    let has_row = |name: &str| {
        let mut patterns = BRIEF_GROUPS.iter().flat_map(|(_, patterns)| *patterns);
        patterns.any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *pattern,
        })
    };
    let names = iter_examples().map(get_command_name);
    let text = names.filter(|name| !has_row(name)).sorted().join(", ");
    let options = textwrap::Options::new(MAX_LINE_WIDTH)
        .initial_indent("  ")
        .subsequent_indent("  ");
    let heading = render_heading("Other commands");
    format!("{heading}\n{}\n", textwrap::fill(&text, options))
}

fn iter_examples() -> impl Iterator<Item = &'static str> {
    COMMAND_GROUPS
        .iter()
        .flat_map(|group| group.examples)
        .copied()
}

/// Sets the help of `command` to `body` below the usage, and adds an example to each subcommand.
fn add_help(mut command: clap::Command, body: &str) -> clap::Command {
    let heading = render_heading("Example");
    for example in iter_examples() {
        command = command.mut_subcommand(get_command_name(example), |subcommand| {
            subcommand.after_help(format!("{heading}\n  harness {example}"))
        });
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{body}"
    ))
}

/// Gives `command` the help for `--help`: the agent, and then the most used commands.
pub fn add_brief_help(command: clap::Command) -> clap::Command {
    let mut body = render_section("Run the agent", &AGENT_ROWS) + "\n";
    for (title, names) in BRIEF_GROUPS {
        body += &render_commands(&command, title, names.iter().copied());
    }
    add_help(
        command,
        &format!("{body}{}\n{BRIEF_FOOTER}", render_other_commands()),
    )
}

/// Gives `command` the help for `help --all`: every option and command.
pub fn add_full_help(command: clap::Command) -> clap::Command {
    let mut body = render_heading("Options") + "\n{options}\n\n";
    for CommandGroup { title, examples } in COMMAND_GROUPS {
        let names = examples.iter().map(|example| get_command_name(example));
        body += &render_commands(&command, title, names);
    }
    // A value with a description would make clap refer to `--help` for more.
    let command = command.mut_arg("output", |argument| {
        let values = argument.get_possible_values().into_iter();
        let values = values.map(|value| value.help(None::<&str>));
        argument.value_parser(PossibleValuesParser::new(values))
    });
    add_help(command, &format!("{body}\n{FOOTER}"))
}

/// Writes one manual page for `command`, with a section for each subcommand.
pub fn write_manual(command: clap::Command, writer: &mut dyn Write) -> io::Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(writer)?;
    page.render_name_section(writer)?;
    page.render_synopsis_section(writer)?;
    page.render_options_section(writer)?;
    writeln!(writer, ".SH DESCRIPTION\n{FOOTER}\n.SH COMMANDS")?;
    write_subcommand_sections(&command, writer)
}

/// Writes a section for each command below `parent` that can run.
fn write_subcommand_sections(parent: &clap::Command, writer: &mut dyn Write) -> io::Result<()> {
    for command in parent.get_subcommands() {
        if !command.is_subcommand_required_set() {
            write_command_section(command, writer)?;
        }
        write_subcommand_sections(command, writer)?;
    }
    Ok(())
}

fn write_command_section(command: &clap::Command, writer: &mut dyn Write) -> io::Result<()> {
    let hide_global_argument = |argument: clap::Arg| {
        if argument.is_global_set() || argument.get_id() == "help" {
            argument.hide(true)
        } else {
            argument
        }
    };
    let page = Man::new(command.clone().mut_args(hide_global_argument));
    let mut roff = Vec::new();
    page.render_synopsis_section(&mut roff)?;
    roff.extend(b".PP\n");
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    writeln!(writer, ".SS {}", command.get_bin_name().unwrap_or_default())?;
    for line in String::from_utf8_lossy(&roff).lines() {
        // Each rendered section starts with definitions and a heading, which the page already has.
        let is_preamble = [".SH", ".ie ", ".el "]
            .iter()
            .any(|request| line.starts_with(request));
        if !is_preamble {
            writeln!(writer, "{line}")?;
        }
    }
    Ok(())
}
