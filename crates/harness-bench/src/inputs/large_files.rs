//! Inputs that are read as a whole: a prompt, an edited file and one line of a log.

use std::fs::{self, OpenOptions};
use std::io::Write;

use anyhow::Result;
use harness_testkit::Step;

use super::claude::write_long_line_session;
use super::text::{TextGenerator, scale_count};
use crate::environment::BenchEnvironment;

pub const EDITED_FILE_NAME: &str = "large.txt";
/// The edited file starts with this text, and does not contain it elsewhere.
const OLD_TEXT: &str = "old-text";
/// Has the length of `OLD_TEXT`.
const NEW_TEXT: &str = "new-text";

pub fn write_large_files(env: &BenchEnvironment, scale: f64) -> Result<()> {
    let line_count = scale_count(385_000, scale);
    write_long_line_session(env, line_count)?;
    let text = TextGenerator::new(0).generate_lines(line_count);
    let directory = &env.project_directory;
    fs::write(
        directory.join(EDITED_FILE_NAME),
        format!("{OLD_TEXT}\n{text}"),
    )?;
    Ok(fs::write(directory.join("prompt.txt"), text)?)
}

pub fn create_edit_step() -> Step {
    Step::call_edit(EDITED_FILE_NAME, OLD_TEXT, NEW_TEXT)
}

pub fn reset_edited_file(env: &BenchEnvironment) -> Result<()> {
    let path = env.project_directory.join(EDITED_FILE_NAME);
    let mut file = OpenOptions::new().write(true).open(path)?;
    Ok(file.write_all(OLD_TEXT.as_bytes())?)
}
