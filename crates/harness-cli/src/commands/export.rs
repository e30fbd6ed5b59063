//! `harness export`: prints sessions in formats that other programs read.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use harness_app::operations::export::{SessionExportRequest, export_all_sessions, export_session};
use harness_app::{App, Error};
use harness_history::ExportFormat;

use crate::args::selection::SessionFilterArgs;
use crate::args::values::create_choice_parser;
use crate::command_error::{CommandError, CommandResult};
use crate::exit_status::ExitStatus;
use crate::render::text::{JsonEscapingWriter, escape_control_characters};
use crate::scan_progress::ScanProgressBar;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct ExportArgs {
    /// `latest`, a label, an id or six characters from either end of one, AGENT:ID, or a path
    #[arg(required_unless_present = "all")]
    #[arg(conflicts_with_all = ["all", "agent", "here", "since"])]
    selector: Option<String>,
    /// The default is markdown, or jsonl with --all or --json
    #[arg(long, value_parser = create_choice_parser(ExportFormat::ALL, ExportFormat::get_name))]
    format: Option<ExportFormat>,
    /// Put messages, arguments and results into otlp spans
    #[arg(long)]
    include_content: bool,
    /// Export the events of every agent's sessions
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    filter: SessionFilterArgs,
    /// A price list in LiteLLM's format, which overrides the catalog
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

pub fn run_export(ui: &Ui, app: &App, args: &ExportArgs) -> CommandResult {
    let format = select_format(ui, args)?;
    let mut export_result = Ok(());
    ui.write_stdout(|stdout| {
        let mut output = EscapingWriter {
            stdout,
            format,
            is_terminal: ui.is_stdout_terminal(),
        };
        match write_export(ui, app, args, format, &mut output) {
            // `write_stdout` ignores a closed pipe.
            Err(Error::Io(error)) => return Err(error),
            result => export_result = result,
        }
        Ok(())
    })?;
    export_result?;
    Ok(ExitStatus::Success)
}

fn select_format(ui: &Ui, args: &ExportArgs) -> Result<ExportFormat, CommandError> {
    let format = match args.format {
        Some(format) => format,
        None if args.all || ui.is_json() => ExportFormat::Jsonl,
        None => ExportFormat::Markdown,
    };
    let message = if args.all && format != ExportFormat::Jsonl {
        "--all requires --format jsonl"
    } else if args.include_content && format != ExportFormat::Otlp {
        "--include-content requires --format otlp; the other formats always have the content"
    } else if ui.is_json() && format == ExportFormat::Markdown {
        "--json cannot be used with --format markdown"
    } else {
        return Ok(format);
    };
    Err(CommandError::from_usage_error(anyhow!(message)))
}

fn write_export(
    ui: &Ui,
    app: &App,
    args: &ExportArgs,
    format: ExportFormat,
    output: &mut dyn Write,
) -> Result<(), Error> {
    let prices_path = args.prices.as_deref();
    if let Some(selector) = &args.selector {
        let request = SessionExportRequest {
            selector,
            format,
            includes_span_content: args.include_content,
            prices_path,
        };
        return export_session(app, request, output, ui);
    }
    let criteria = args.filter.to_criteria();
    let progress = ScanProgressBar::new(ui);
    let mut scan_options = progress.create_scan_options(args.filter.agent.get_name());
    if ui.is_stdout_terminal() {
        scan_options.progress = None;
    }
    export_all_sessions(app, criteria, prices_path, scan_options, output, ui)
}

/// Escapes control characters: in Markdown always, because it may be printed later, and in JSON on
/// a terminal. Each write must consist of complete characters.
struct EscapingWriter<'a> {
    stdout: &'a mut dyn Write,
    format: ExportFormat,
    is_terminal: bool,
}

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.format == ExportFormat::Markdown {
            let text = String::from_utf8_lossy(bytes);
            self.stdout
                .write_all(escape_control_characters(&text).as_bytes())?;
        } else if self.is_terminal {
            JsonEscapingWriter(self.stdout).write_all(bytes)?;
        } else {
            self.stdout.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}
