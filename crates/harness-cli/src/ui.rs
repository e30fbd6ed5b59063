//! The standard streams, with the options that control their format.
//!
//! Invariant: stored text never reaches a terminal with its control characters. A closed pipe, as
//! after `| head`, is not an error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use harness_app::{Diagnostic, DiagnosticSink, Severity};
use harness_secrets::Masker;
use harness_session::CorruptSession;
use serde::Serialize;

use crate::command_error::{CommandError, format_repair_hint};
use crate::render::style::{ACCENT, ERROR, WARNING, apply_style};
use crate::render::text::{JsonEscapingWriter, escape_control_characters, transliterate_to_ascii};
use crate::render::wrap::wrap_text;

const STDOUT_BUFFER_BYTES: usize = 64 * 1024;

// These are needed several times for each event of a turn.
static IS_STDERR_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());
static STDERR_COLOR_CHOICE: LazyLock<ColorChoice> =
    LazyLock::new(|| AutoStream::choice(&io::stderr()));

// The global flags that control the format of output.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_display_order = 200)]
#[group(skip)]
pub struct OutputArgs {
    /// Print JSON, also on a terminal
    #[arg(long, global = true)]
    json: bool,
    /// Print no colours
    #[arg(long, global = true)]
    no_color: bool,
    /// Print only ASCII
    #[arg(long, global = true)]
    ascii: bool,
}

/// Writes all output. "Styled" text is already escaped, and may contain ANSI codes.
#[derive(Clone, Debug, Default)]
pub struct Ui {
    options: OutputArgs,
    /// Masks diagnostics, which can quote a URL, a line of configuration or a server's reply.
    masker: Masker,
}

impl Ui {
    pub fn new(options: OutputArgs) -> Self {
        Self {
            options,
            masker: Masker::default(),
        }
    }

    /// Replaces the default masker with one that also knows the user's secrets.
    pub fn set_masker(&mut self, masker: Masker) {
        self.masker = masker;
    }

    /// Returns the masker that knows the user's secrets.
    pub fn get_masker(&self) -> &Masker {
        &self.masker
    }

    /// Whether `--json` was given.
    pub fn is_json(&self) -> bool {
        self.options.json
    }

    pub fn is_stdout_terminal(&self) -> bool {
        io::stdout().is_terminal()
    }

    pub fn is_stderr_terminal(&self) -> bool {
        *IS_STDERR_TERMINAL
    }

    /// Returns the current number of columns, or `None` without a terminal.
    pub fn get_terminal_width(&self) -> Option<usize> {
        harness_os::terminal::get_column_count()
    }

    /// Returns the number of columns, or `None` if stdout is not a terminal.
    pub fn get_stdout_width(&self) -> Option<usize> {
        self.is_stdout_terminal()
            .then(|| self.get_terminal_width())?
    }

    /// Returns the number of columns, or `None` if stderr is not a terminal.
    pub fn get_stderr_width(&self) -> Option<usize> {
        self.is_stderr_terminal()
            .then(|| self.get_terminal_width())?
    }

    /// Wraps styled `text` between words, if stderr is a terminal.
    pub fn wrap_for_stderr(&self, text: &str) -> String {
        self.wrap_to_width(text, self.get_stderr_width())
    }

    fn wrap_to_width(&self, text: &str, width: Option<usize>) -> String {
        match width {
            // The character set is applied first, because it changes widths.
            Some(width) => wrap_text(&self.apply_charset(text), width),
            None => text.to_owned(),
        }
    }

    /// Whether stdout receives ANSI codes.
    pub fn uses_color(&self) -> bool {
        !self.options.no_color && AutoStream::choice(&io::stdout()) != ColorChoice::Never
    }

    /// Applies `--ascii` to `text`.
    pub fn apply_charset<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.options.ascii {
            transliterate_to_ascii(text).into()
        } else {
            text.into()
        }
    }

    /// Calls `write` with a buffered stdout that converts nothing.
    pub fn write_stdout(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut stdout = BufWriter::with_capacity(STDOUT_BUFFER_BYTES, io::stdout().lock());
        match write(&mut stdout).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }

    /// Calls `write` with a stdout for styled text.
    pub fn write_styled(
        &self,
        write: impl FnOnce(&mut StyledWriter<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let uses_color = self.uses_color();
        self.write_stdout(|stdout| {
            write(&mut StyledWriter {
                ui: self,
                stdout,
                uses_color,
            })
        })
    }

    /// Prints styled text and a newline to stdout.
    pub fn print_styled(&self, text: impl Display) -> io::Result<()> {
        self.write_styled(|writer| writer.write_text(&format!("{text}\n")))
    }

    /// Like [`Self::print_styled`], but wraps between words if stdout is a terminal.
    pub fn print_wrapped(&self, text: &str) -> io::Result<()> {
        self.print_styled(self.wrap_to_width(text, self.get_stdout_width()))
    }

    /// Prints unescaped text and a newline to stdout.
    pub fn print_plain(&self, text: &str) -> io::Result<()> {
        self.print_styled(escape_control_characters(text))
    }

    /// Prints `value` as indented JSON.
    pub fn print_json(&self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(|stdout| {
            serde_json::to_writer_pretty(&mut *stdout, value)?;
            writeln!(stdout)
        })
    }

    /// Calls `write` with a stdout for JSON text. Each write must consist of complete characters.
    pub fn write_json(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.is_stdout_terminal() {
            return self.write_stdout(write);
        }
        self.write_stdout(|stdout| write(&mut JsonEscapingWriter(stdout)))
    }

    /// Prints `report` as JSON with `--json`, and otherwise as the styled text from `render`,
    /// wrapped for a terminal.
    pub fn print_report<R: Serialize>(
        &self,
        report: &R,
        render: impl FnOnce(&R) -> String,
    ) -> io::Result<()> {
        if self.is_json() {
            self.print_json(report)
        } else {
            self.print_wrapped(&render(report))
        }
    }

    /// Like [`Self::print_report`], for a `render` that returns unescaped text.
    pub fn print_plain_report<R: Serialize>(
        &self,
        report: &R,
        render: impl FnOnce(&R) -> String,
    ) -> io::Result<()> {
        self.print_report(report, |report| {
            escape_control_characters(&render(report)).into_owned()
        })
    }

    /// Writes styled text to stderr. A failure is ignored, because it cannot be reported.
    pub fn write_stderr(&self, text: &str) {
        let mut text = self.apply_charset(text);
        if self.options.no_color || *STDERR_COLOR_CHOICE == ColorChoice::Never {
            // stderr is unbuffered, so a stripping stream would write each styled part separately.
            text = anstream::adapter::strip_str(&text).to_string().into();
        }
        drop(io::stderr().write_all(text.as_bytes()));
    }

    /// Prints styled text and a newline to stderr.
    pub fn print_stderr(&self, text: impl Display) {
        self.write_stderr(&format!("{text}\n"));
    }

    fn render_message(&self, label_style: Style, label: &str, message: impl Display) -> String {
        let message = self.masker.to_masked(message.to_string());
        let label = apply_style(label_style, label);
        self.wrap_for_stderr(&format!("{label} {}", escape_control_characters(&message)))
    }

    /// Returns the styled lines that [`Self::print_note`] prints.
    pub fn render_note(&self, message: impl Display) -> String {
        self.render_message(WARNING, "note:", message)
    }

    pub fn print_note(&self, message: impl Display) {
        self.print_stderr(self.render_note(message));
    }

    pub fn print_warning(&self, message: impl Display) {
        self.print_stderr(self.render_message(WARNING.bold(), "warning:", message));
    }

    pub fn print_hint(&self, message: impl Display) {
        self.print_stderr(self.render_message(ACCENT.bold(), "hint:", message));
    }

    /// Prints a warning for each of `sessions`, and one hint on how to repair them.
    pub fn print_corrupt_sessions(&self, sessions: &[CorruptSession]) {
        for session in sessions {
            self.print_warning(session);
        }
        match sessions {
            [] => {}
            [session] => self.print_hint(format_repair_hint(&session.id)),
            _ => self.print_hint(format_repair_hint("ID")),
        }
    }

    pub fn print_error(&self, error: &CommandError) {
        self.print_stderr(self.render_message(ERROR.bold(), "error:", &error.source));
        for hint in &error.hints {
            self.print_hint(hint);
        }
    }
}

impl DiagnosticSink for Ui {
    fn report_diagnostic(&self, diagnostic: Diagnostic) {
        match (&diagnostic, diagnostic.get_severity()) {
            (Diagnostic::CorruptSessions(sessions), _) => self.print_corrupt_sessions(sessions),
            (_, Severity::Note) => self.print_note(diagnostic),
            (_, Severity::Warning) => self.print_warning(diagnostic),
        }
    }
}

/// Writes styled text to stdout, with `--ascii` and the colour choice applied.
pub struct StyledWriter<'a> {
    ui: &'a Ui,
    stdout: &'a mut dyn Write,
    uses_color: bool,
}

impl StyledWriter<'_> {
    /// Writes the buffer now, so that the caller notices a closed pipe.
    pub fn flush_output(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }

    pub fn write_text(&mut self, text: &str) -> io::Result<()> {
        let text = self.ui.apply_charset(text);
        if self.uses_color {
            self.stdout.write_all(text.as_bytes())
        } else {
            write!(self.stdout, "{}", anstream::adapter::strip_str(&text))
        }
    }
}
