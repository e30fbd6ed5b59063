//! Finds the script files that the command line of a hook or an MCP server runs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::slice;

use super::analysis::CommandAnalysis;
use super::syntax::ParsedLine;
use super::word::{Word, get_program_name};
use super::wrappers::is_shell;
use crate::project::Project;

/// Programs that run their first file operand. A version may follow the name, as in `python3.12`.
const INTERPRETERS: [&str; 16] = [
    "awk", "bun", "deno", "jq", "lua", "node", "npx", "perl", "php", "pnpm", "poetry", "python",
    "ruby", "ts-node", "tsx", "uv",
];
/// A file is text if this many bytes at its start contain no NUL.
const TEXT_DETECTION_BYTES: u64 = 512;

/// Returns the real paths of the project's scripts that the shell line `line` runs.
///
/// Files that are only the input of a script are not included.
pub fn find_scripts(project: &Project, line: &str) -> Vec<PathBuf> {
    let analysis = CommandAnalysis::new(project, line, ParsedLine::new(line));
    let mut scripts = Vec::new();
    for words in analysis.iter_candidates() {
        let word_count = if runs_file_operand(words) {
            words.len()
        } else {
            1
        };
        let first_files = words
            .iter()
            .take(word_count)
            .filter(|word| !word.is_glob)
            .map(|word| resolve_text_files(&analysis, word))
            .find(|files| !files.is_empty());
        scripts.extend(first_files.unwrap_or_default());
    }
    scripts
}

fn runs_file_operand(words: &[Word]) -> bool {
    let name = get_program_name(words)
        .trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    let runs_module = words.iter().any(|word| word.text == "-m");
    is_shell(words) || (INTERPRETERS.contains(&name) && !runs_module)
}

/// Returns the text files that `word` may name by a relative path or by a path in the project.
fn resolve_text_files(analysis: &CommandAnalysis<'_>, word: &Word) -> Vec<PathBuf> {
    analysis
        .expand_words(slice::from_ref(word))
        .into_iter()
        .map(|word| word.text)
        .filter(|path| {
            !path.starts_with(['/', '~']) || analysis.project.contains_path(Path::new(path))
        })
        .flat_map(|path| analysis.resolve_in_directories(&path))
        .map(|path| path.real)
        .filter(|path| is_text_file(path))
        .collect()
}

fn is_text_file(path: &Path) -> bool {
    let mut prefix = Vec::new();
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(TEXT_DETECTION_BYTES).read_to_end(&mut prefix))
            .is_ok()
        && !prefix.contains(&0)
}
