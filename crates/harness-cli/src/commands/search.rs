//! `harness search`: searches the text of every agent's sessions.

use std::io;

use anstyle::Style;
use clap::builder::NonEmptyStringValueParser;
use harness_app::App;
use harness_app::operations::scan::{SearchQuery, SessionCriteria, search_sessions};
use harness_core::Role;
use harness_core::text::truncate_to_line;
use harness_history::{SearchHit, Snippet};
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use crate::args::selection::AgentArg;
use crate::args::values::{parse_count, parse_timestamp};
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::session_table::{format_project_name, format_title};
use crate::render::style::{BOLD, DIM, WARNING, apply_style};
use crate::render::text::{truncate_at_word, truncate_to_width};
use crate::render::time::format_local_time;
use crate::render::wrap::{StyledLine, wrap_text};
use crate::scan_progress::ScanProgressBar;
use crate::ui::Ui;

const INDENTATION_WIDTH: usize = 2;
const MIN_PARALLEL_HIT_COUNT: usize = 64;
const MAX_TITLE_WIDTH: usize = 100;
const MAX_CONTEXT_WIDTH: usize = 200;
/// Context of this length may have been truncated, at a character boundary.
const MIN_TRUNCATED_BYTES: usize = Snippet::CONTEXT_BYTES + 1 - char::MAX_LEN_UTF8;

#[derive(Debug, clap::Args)]
pub struct SearchArgs {
    /// Literal text; case is ignored
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    query: String,
    #[command(flatten)]
    agent: AgentArg,
    /// Only this project's sessions
    #[arg(long)]
    here: bool,
    /// Only this part of each session
    #[arg(long = "in", value_name = "PART")]
    scope: Option<SearchScope>,
    /// Treat QUERY as a regular expression
    #[arg(long)]
    regex: bool,
    /// Only events since this time: an age such as 7d, or a date
    #[arg(long, value_name = "WHEN", value_parser = parse_timestamp)]
    since: Option<u64>,
    /// Keep the newest N sessions
    #[arg(long, value_name = "N", value_parser = parse_count)]
    limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum SearchScope {
    Prompts,
    Replies,
    Tools,
}

impl SearchScope {
    fn to_role(self) -> Role {
        match self {
            Self::Prompts => Role::User,
            Self::Replies => Role::Model,
            Self::Tools => Role::Tool,
        }
    }
}

pub fn run_search(ui: &Ui, app: &App, args: &SearchArgs) -> CommandResult {
    let query = SearchQuery {
        text: &args.query,
        is_regex: args.regex,
        role: args.scope.map(SearchScope::to_role),
        criteria: SessionCriteria {
            since_ms: args.since,
            is_project_only: args.here,
            includes_subagents: true,
            limit: args.limit,
        },
    };
    let progress = ScanProgressBar::new(ui);
    let hits = search_sessions(
        app,
        query,
        progress.create_scan_options(args.agent.get_name()),
        ui,
    )?;
    if ui.is_json() {
        ui.print_json(&hits)?;
    } else if hits.is_empty() {
        ui.print_plain("No matches.")?;
    } else {
        print_hits(ui, &hits)?;
    }
    Ok(ExitStatus::Success)
}

/// There can be thousands of hits, so they are rendered in parallel.
fn print_hits(ui: &Ui, hits: &[SearchHit]) -> io::Result<()> {
    let width = ui.get_stdout_width();
    let blocks: Vec<_> = hits
        .par_iter()
        .with_min_len(MIN_PARALLEL_HIT_COUNT)
        .map(|hit| render_hit(hit, width) + "\n")
        .collect();
    ui.write_styled(|writer| {
        for (index, block) in blocks.iter().enumerate() {
            if index > 0 {
                writer.write_text("\n")?;
            }
            writer.write_text(block)?;
        }
        Ok(())
    })
}

fn render_hit(hit: &SearchHit, terminal_width: Option<usize>) -> String {
    let header = &hit.header;
    let details = format!(
        "{}  {}  {} matching",
        format_local_time(header.updated_ms),
        format_project_name(header.cwd.as_deref()),
        hit.match_count
    );
    let selector = apply_style(BOLD, &header.selector);
    let details_width = details.width();
    let details = apply_style(DIM, details);
    let title = truncate_to_line(&format_title(header), MAX_TITLE_WIDTH);
    let Some(width) = terminal_width else {
        let mut lines = vec![
            format!("{selector}  {details}"),
            truncate_to_width(&title, MAX_TITLE_WIDTH),
        ];
        for snippet in &hit.snippets {
            lines.push(render_snippet(snippet));
            lines.extend(render_subagent(snippet));
        }
        return lines.join("\n  ");
    };
    let text_width = width.saturating_sub(INDENTATION_WIDTH);
    let is_one_line = header.selector.width() + details_width <= text_width;
    let separator = if is_one_line { "" } else { "\n" };
    let mut lines = vec![
        wrap_text(&format!("{selector}{separator}  {details}"), width),
        format!("  {}", truncate_at_word(&title, text_width)),
    ];
    for snippet in &hit.snippets {
        lines.push(render_wrapped_snippet(snippet, width));
        lines.extend(render_subagent(snippet).map(|line| format!("  {line}")));
    }
    lines.join("\n")
}

/// Names the subagent whose log contains `snippet`, aligned with the snippet's text.
fn render_subagent(snippet: &Snippet) -> Option<String> {
    let selector = join_lines(snippet.subagent.as_deref()?);
    Some(apply_style(DIM, format!("       in {selector}")))
}

/// Renders `snippet` for a terminal, without the partial words at the ends of its context.
fn render_wrapped_snippet(snippet: &Snippet, width: usize) -> String {
    let mut before = join_lines(&snippet.before);
    if before.len() >= MIN_TRUNCATED_BYTES {
        before.replace_range(..before.find(' ').unwrap_or(0), "…");
    }
    let mut after = join_lines(&snippet.after);
    if after.len() >= MIN_TRUNCATED_BYTES {
        after.replace_range(
            after.rfind(' ').map_or(after.len(), |index| index + 1)..,
            "…",
        );
    }
    let mut line = StyledLine::default();
    line.push_text(Style::new(), &before);
    line.push_text(WARNING.bold(), &join_lines(&snippet.text));
    line.push_text(Style::new(), &after);
    let label = format!("  {:<6} ", snippet.role);
    line.render_after_prefix(&apply_style(DIM, &label), &" ".repeat(label.len()), width)
}

fn join_lines(text: &str) -> String {
    // Bytes are replaced several times faster than characters.
    let bytes = text.bytes().map(|byte| match byte {
        b'\n' | b'\r' | b'\t' => b' ',
        _ => byte,
    });
    String::from_utf8_lossy_owned(bytes.collect())
}

fn render_snippet(snippet: &Snippet) -> String {
    format!(
        "{} {}{}{}",
        apply_style(DIM, format!("{:<6}", snippet.role)),
        truncate_to_width(&join_lines(&snippet.before), MAX_CONTEXT_WIDTH),
        apply_style(WARNING.bold(), join_lines(&snippet.text)),
        truncate_to_width(&join_lines(&snippet.after), MAX_CONTEXT_WIDTH)
    )
}
