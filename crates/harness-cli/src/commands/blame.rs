//! `harness blame`: lists the calls that wrote a file, or each of its lines.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use harness_app::App;
use harness_app::operations::blame::agent_trace::create_agent_trace;
use harness_app::operations::blame::{blame_file, blame_lines};
use harness_history::FileWrite;

use crate::args::selection::AgentArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::blamed_lines::{render_authors, render_lines};
use crate::render::table::{is_wide_terminal, render_table};
use crate::render::time::{format_age, format_local_time, format_recorded_time};
use crate::scan_progress::ScanProgressBar;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct BlameArgs {
    /// The file; without --lines, it need not exist any more
    path: PathBuf,
    /// Show the call that wrote each line
    #[arg(long)]
    lines: bool,
    /// Show only these lines; END can be +COUNT or empty. Implies --lines
    #[arg(short = 'L', value_name = "START,END", value_parser = parse_line_range)]
    line_range: Option<RangeInclusive<usize>>,
    /// Print the lines in another JSON format. Implies --lines
    #[arg(long, value_enum)]
    format: Option<BlameFormat>,
    #[command(flatten)]
    agent: AgentArg,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum BlameFormat {
    AgentTrace,
}

/// Parses `START`, `START,`, `START,END` or `START,+COUNT`, as `git blame` does.
fn parse_line_range(text: &str) -> Result<RangeInclusive<usize>, String> {
    let parse_number = |text: &str| match text.parse::<usize>() {
        Ok(number @ 1..) => Ok(number),
        _ => Err(format!("{text:?} is not a positive integer")),
    };
    let (start_text, end_text) = text.split_once(',').unwrap_or((text, ""));
    let start = parse_number(start_text)?;
    let end = match end_text.strip_prefix('+') {
        Some(count_text) => start.saturating_add(parse_number(count_text)? - 1),
        None if end_text.is_empty() => usize::MAX,
        None => parse_number(end_text)?,
    };
    if end < start {
        return Err(format!("the end {end} is before the start {start}"));
    }
    Ok(start..=end)
}

pub fn run_blame(ui: &Ui, app: &App, args: &BlameArgs) -> CommandResult {
    let progress = ScanProgressBar::new(ui);
    let options = progress.create_scan_options(args.agent.get_name());
    if !args.lines && args.line_range.is_none() && args.format.is_none() {
        let writes = blame_file(app, &args.path, options, ui)?;
        if writes.is_empty() && args.path.symlink_metadata().is_err() {
            ui.print_note(format_args!("{} does not exist", args.path.display()));
        }
        ui.print_report(&writes, |writes| {
            render_writes(writes, ui.get_stdout_width())
        })?;
        return Ok(ExitStatus::Success);
    }
    let blame = blame_lines(app, &args.path, args.line_range.clone(), options, ui)?;
    match args.format {
        Some(BlameFormat::AgentTrace) => ui.print_json(&create_agent_trace(app, &blame))?,
        None if ui.is_json() => ui.print_json(&blame.lines)?,
        None => {
            // The file's lines are not wrapped.
            ui.write_styled(|writer| writer.write_text(&render_lines(&blame.lines)))?;
            ui.print_wrapped(&render_authors(&blame.lines))?;
        }
    }
    Ok(ExitStatus::Success)
}

fn render_writes(writes: &[FileWrite], terminal_width: Option<usize>) -> String {
    if writes.is_empty() {
        return "No session wrote it.".into();
    }
    let format_cells = |write: &FileWrite| {
        let tool = write.tool.clone();
        let prompt = write.prompt.clone();
        if is_wide_terminal(terminal_width) {
            [
                format_recorded_time(write.recorded_ms, format_local_time),
                write.selector.clone(),
                tool,
                prompt,
            ]
        } else {
            [
                format_recorded_time(write.recorded_ms, format_age),
                write.short_selector.clone(),
                tool,
                prompt,
            ]
        }
    };
    let header = ["WHEN", "SESSION", "TOOL", "PROMPT"];
    render_table(header, writes.iter().map(format_cells), terminal_width)
}
