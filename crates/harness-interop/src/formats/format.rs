//! The description of a session format.

use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_session::{DescriptorIterator, SessionDescriptor};

use crate::emitter::RecordEmitter;
use crate::home::HomeLocation;

/// The locations of one format, the functions that read it, and the prefilters that are valid for it.
pub struct SessionFormat {
    /// The current version's home, then those of predecessors. Empty if files are read only by path.
    pub homes: &'static [HomeLocation],
    /// Globs, relative to a home, that match every file that is read. They exclude credentials.
    pub file_patterns: &'static [&'static str],
    /// Globs for the names of those files that the agent never rewrites in place. `backup` links
    /// these, and copies the others.
    pub append_only_names: &'static [&'static str],
    /// A directory is one session if it has one of these entries. `{id}` is the directory's name.
    pub session_directory_entries: &'static [&'static str],
    /// The subdirectories of a home that contain sessions.
    pub session_directories: &'static [&'static str],
    /// Lists the sessions in a home.
    pub discover_sessions: for<'a> fn(&'a Path, &Variables) -> DescriptorIterator<'a>,
    pub read_session: fn(&SessionDescriptor, &mut RecordEmitter<'_>),
    /// Every line that is needed to find prompts contains one of these strings.
    pub prompt_markers: &'static [&'static str],
    /// The same for the title. Empty if the log does not store one.
    pub title_markers: &'static [&'static str],
    /// The same for usage, with its model and working directory.
    pub usage_markers: &'static [&'static str],
    pub search_granularity: SearchGranularity,
    /// Returns the session's own directory of long tool outputs, which its results name.
    pub find_output_directory: Option<fn(&SessionDescriptor) -> Option<PathBuf>>,
    /// Lets summaries be cached. It requires that a session is one JSON Lines file.
    pub incremental: Option<IncrementalFormat>,
}

/// The functions that read a log from any line on.
pub struct IncrementalFormat {
    /// Emits usage, starting from the state that it returned earlier, if any. Returns its own part
    /// of the new state, or `None` if the usage depends on another file.
    pub read_usage: fn(&SessionDescriptor, &mut RecordEmitter<'_>, &[u8]) -> Option<Vec<u8>>,
    /// Every line that is not a [`LineContent::Other`] contains one of these strings.
    pub user_text_markers: &'static [&'static str],
    /// Classifies an unparsed line that contains one of `user_text_markers`.
    pub classify_line: fn(&[u8]) -> LineContent,
}

/// What a line contributes to a search in the user's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineContent {
    /// It can contain a prompt, a command or a comment.
    UserText,
    /// It refers to the part of the conversation that is in another file.
    ExternalHistory,
    Other,
}

/// The largest unit that a search can skip because its raw bytes do not match.
#[derive(Clone, Copy)]
pub enum SearchGranularity {
    /// Each line can be parsed without any other.
    Line,
    /// Each text is within one line, but lines depend on earlier lines.
    File,
    /// A text can span several lines or files, so everything must be parsed.
    Unfiltered,
}
