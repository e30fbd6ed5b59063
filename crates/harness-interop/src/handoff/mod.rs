//! Writes a conversation as a new session that another agent can resume.

mod claude;
mod codex;
mod conversation;
mod pi;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use harness_core::Record;
use harness_os::files::{create_private_directories, create_private_open_options};
use serde_json::Value;

use self::conversation::{Conversation, ConvertedSession, Message};
use crate::agent::ExternalAgent;
pub use crate::imported_usage::save_imported_usage;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// An agent whose session format can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum HandoffTarget {
    /// Claude Code.
    Claude,
    /// The Codex CLI.
    Codex,
    /// The pi coding agent.
    Pi,
}

impl HandoffTarget {
    /// Every target, in the order of the help text.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Returns the agent that reads the written session.
    pub fn get_agent(self) -> ExternalAgent {
        match self {
            Self::Claude => ExternalAgent::Claude,
            Self::Codex => ExternalAgent::Codex,
            Self::Pi => ExternalAgent::Pi,
        }
    }

    /// Returns the name that selectors and `--to` use.
    pub fn get_name(self) -> &'static str {
        self.get_agent().get_name()
    }

    /// Returns the program and arguments that resume the session `session_id`.
    pub fn format_resume_command(self, session_id: &str) -> Vec<String> {
        let words = self.get_resume_command_prefix().into_iter();
        words.chain([session_id]).map(String::from).collect()
    }

    /// Whether the agent can resume a session from its own files alone. The log of a Codex fork can
    /// refer to that of its parent.
    pub fn has_self_contained_sessions(self) -> bool {
        self != Self::Codex
    }

    /// Returns the command that resumes a session, without the session id.
    fn get_resume_command_prefix(self) -> [&'static str; 2] {
        match self {
            Self::Claude => ["claude", "--resume"],
            Self::Codex => ["codex", "resume"],
            Self::Pi => ["pi", "--session"],
        }
    }
}

/// A session that [`write_handoff`] created.
#[derive(Debug)]
pub struct Handoff {
    /// The new id, in the target's format.
    pub session_id: String,
    /// The new log file.
    pub path: PathBuf,
    /// The program and arguments that resume the session.
    pub resume_command: Vec<String>,
    /// The environment variable that overrides the target's home.
    pub home_variable: &'static str,
}

/// The session file could not be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {source}", .path.display())]
pub struct HandoffError {
    path: PathBuf,
    source: io::Error,
}

/// Writes `records` into `home` as a new session with the working directory `cwd`.
///
/// Each call in `records` must be followed by its result. An existing file is never replaced.
pub fn write_handoff(
    target: HandoffTarget,
    home: &Path,
    cwd: &Path,
    records: &mut dyn Iterator<Item = io::Result<Record>>,
) -> Result<Handoff, HandoffError> {
    let conversation = Conversation::new(cwd);
    let mut session = match target {
        HandoffTarget::Claude => claude::convert_conversation(&conversation),
        HandoffTarget::Codex => codex::convert_conversation(&conversation, home),
        HandoffTarget::Pi => pi::convert_conversation(&conversation),
    };
    let path = home.join(&session.relative_path);
    if let Err(source) = create_session_file(&path, &mut session, records) {
        return Err(HandoffError { path, source });
    }
    let resume_command = target.format_resume_command(&session.session_id);
    Ok(Handoff {
        session_id: session.session_id,
        path,
        resume_command,
        home_variable: target.get_agent().get_home_variable(),
    })
}

fn create_session_file(
    path: &Path,
    session: &mut ConvertedSession<'_>,
    records: &mut dyn Iterator<Item = io::Result<Record>>,
) -> io::Result<()> {
    if let Some(directory) = path.parent() {
        create_private_directories(directory)?;
    }
    let file = create_private_open_options().create_new(true).open(path)?;
    let result = write_lines(&file, session, records);
    if result.is_err() {
        // The target must not find a partial session. The write error is the one to report.
        std::fs::remove_file(path).ok();
    }
    result
}

fn write_lines(
    file: &File,
    session: &mut ConvertedSession<'_>,
    records: &mut dyn Iterator<Item = io::Result<Record>>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    let mut write_line = |line: &Value| {
        serde_json::to_writer(&mut writer, line)?;
        writeln!(writer)
    };
    if let Some(header) = &session.header {
        write_line(header)?;
    }
    for record in records {
        if let Some(message) = Message::from_record(&record?) {
            for line in (session.convert_message)(&message) {
                write_line(&line)?;
            }
        }
    }
    writer.flush()?;
    file.sync_all()
}
