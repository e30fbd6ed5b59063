//! Text generation and file output, shared by all inputs.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

/// The earliest timestamp in any input: 2026-01-01T00:00:00Z.
pub const START_TIME_MS: u64 = 1_767_225_600_000;
const COMMON_WORDS: &str =
    "fix the login test cache parser error école review deploy 日本語 config";
const RARE_WORDS: &str = " zebra éléphant";
/// One session in this many contains `RARE_WORDS`.
const RARE_WORD_INTERVAL: u64 = 400;
const WORDS_PER_LINE: usize = 12;

pub struct TextGenerator {
    rng: fastrand::Rng,
    words: Vec<&'static str>,
}

impl TextGenerator {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: fastrand::Rng::with_seed(seed),
            words: COMMON_WORDS.split(' ').collect(),
        }
    }

    /// Generates `line_count` lines of about 75 bytes each.
    pub fn generate_lines(&mut self, line_count: u64) -> String {
        (0..line_count).map(|_| self.generate_line()).join("\n")
    }

    pub fn generate_line(&mut self) -> String {
        (0..WORDS_PER_LINE).map(|_| self.generate_word()).join(" ")
    }

    pub fn generate_word(&mut self) -> &'static str {
        self.words[self.rng.usize(..self.words.len())]
    }

    pub fn generate_prompt(&mut self, session_index: u64) -> String {
        let mut prompt = self.generate_line();
        if matches_selective_queries(session_index) {
            prompt += RARE_WORDS;
        }
        prompt
    }
}

/// Whether the session matches the selective queries of the search and blame cases.
pub fn matches_selective_queries(session_index: u64) -> bool {
    session_index.is_multiple_of(RARE_WORD_INTERVAL)
}

pub fn scale_count(count: u64, scale: f64) -> u64 {
    (count as f64 * scale).ceil() as u64
}

/// Creates the file at `path` and its parent directories.
pub fn write_lines(path: &Path, lines: impl IntoIterator<Item = impl Display>) -> Result<()> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    let mut file = BufWriter::new(File::create(path)?);
    for line in lines {
        writeln!(file, "{line}")?;
    }
    Ok(file.flush()?)
}

/// Moves the members of the JSON object `source` to the end of the object `target`.
pub fn append_members(target: &mut Value, source: Value) {
    if let Value::Object(target_members) = target
        && let Value::Object(source_members) = source
    {
        target_members.extend(source_members);
    }
}
