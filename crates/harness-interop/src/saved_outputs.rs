//! Adds the long tool outputs that an agent saved beside its log to the results that name them.
//!
//! Invariant: a log selects only among the regular files in its session's own directory. No path
//! from a log is opened, and no symbolic link is followed.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use harness_core::Role;
use harness_session::TextSearch;
use memchr::memmem::Finder;

use crate::window::LineFilter;

/// Only this many bytes at the start of a saved output are searched.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// The files of one directory that no result has named yet.
pub struct SavedOutputs {
    directory: PathBuf,
    directory_name: String,
    file_names: HashSet<String>,
}

impl SavedOutputs {
    /// Lists `directory`. Returns `None` if it has no files, or it or its parent is a symbolic link.
    pub fn from_directory(directory: PathBuf) -> Option<Self> {
        if !is_real_directory(&directory) || !is_real_directory(directory.parent()?) {
            return None;
        }
        let file_names: HashSet<_> = fs::read_dir(&directory)
            .ok()?
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_file()))
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        let directory_name = directory.file_name()?.to_str()?.to_owned();
        (!file_names.is_empty()).then_some(Self {
            directory,
            directory_name,
            file_names,
        })
    }

    /// Returns the text that every reference to a saved output contains.
    pub fn get_directory_name(&self) -> &str {
        &self.directory_name
    }

    /// Appends to `output` the file that it names, if `filter` finds a match in that file.
    pub fn restore_output(&mut self, output: &mut String, filter: LineFilter<'_>) {
        let file_name = output
            .split(&format!("{}/", self.directory_name))
            .skip(1)
            .find_map(|text| self.file_names.take(extract_file_name(text)));
        if let Some(file_name) = file_name
            && let Ok(bytes) = read_output(&self.directory.join(file_name))
            && filter(&bytes).is_some()
        {
            output.push('\n');
            output.push_str(&String::from_utf8_lossy(&bytes));
        }
    }
}

/// Requests the record of each result that can name a saved output, and otherwise is `search`.
pub struct SavedOutputSearch<'a> {
    pub search: &'a dyn TextSearch,
    pub reference_finder: &'a Finder<'a>,
}

impl TextSearch for SavedOutputSearch<'_> {
    fn find_candidate_offset(&self, json: &[u8]) -> Option<usize> {
        self.search.find_candidate_offset(json)
    }

    fn count_or_exclude_text(&self, role: Role, timestamp_ms: u64, content: &[u8]) -> bool {
        self.reference_finder.find(content).is_none()
            && self
                .search
                .count_or_exclude_text(role, timestamp_ms, content)
    }
}

fn is_real_directory(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
}

/// Returns the file name at the start of `text`, without the punctuation that follows it.
fn extract_file_name(text: &str) -> &str {
    let is_separator =
        |character: char| character.is_whitespace() || "\"'`<>()[],;".contains(character);
    let word = text.split(is_separator).next().unwrap_or_default();
    word.trim_end_matches('.')
}

fn read_output(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_OUTPUT_BYTES) as usize);
    file.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
