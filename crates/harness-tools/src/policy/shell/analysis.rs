//! Computes every command that a shell line may run and every path that it may name, through
//! wrappers, variables, braces and globs.
//!
//! Invariant: a static expansion can only restrict a line. The original word stays dynamic, so no
//! rule allows the line because of an expanded value.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{iter, slice};

use itertools::Itertools;

use super::expansion::{self, approximate_path, has_remaining_expansion};
use super::syntax::ParsedLine;
use super::word::{GLOB_CHARACTERS, Word, get_arguments, get_program_name};
use super::wrappers;
use crate::project::{Project, ResolvedPath};

/// The maximum number of inline scripts, such as the argument of `sh -c`, that are parsed.
const MAX_SCRIPT_COUNT: usize = 32;
/// A `cd` after a line has reached this many directories makes the working directory unknown.
const MAX_DIRECTORY_COUNT: usize = 32;
/// Each target of `cd` is stored twice: as written, and with its symlinks resolved.
const MAX_STORED_DIRECTORY_COUNT: usize = 2 * MAX_DIRECTORY_COUNT;
const MAX_GLOB_MATCH_COUNT: usize = 2000;
/// Each glob match from each directory is resolved in every directory. This limits that product.
const MAX_LOOKUP_COUNT: usize = 100_000;

/// An over-approximation of what one shell line does.
pub struct CommandAnalysis<'a> {
    pub project: &'a Project,
    pub source: &'a str,
    pub line: ParsedLine,
    /// Every sequence of words that may run as a command, including those inside wrappers.
    pub candidates: Vec<Vec<Word>>,
    /// Every working directory that a command may have. It is never empty.
    pub directories: Vec<PathBuf>,
    /// Whether the line may change to a directory that is not in `directories`.
    pub has_unknown_cwd: bool,
}

/// The possible working directories at one command, without those of subshells that have ended.
struct DirectoryScope {
    /// Each with the index of the first command after the subshell that changes to it.
    end_indexes: BTreeMap<PathBuf, Option<usize>>,
}

impl DirectoryScope {
    fn new(directories: &[PathBuf]) -> Self {
        let end_indexes = directories
            .iter()
            .map(|path| (path.clone(), None))
            .collect();
        Self { end_indexes }
    }

    /// `command_index` must not be lower than in the previous call.
    fn list_directories(&mut self, command_index: usize) -> Vec<PathBuf> {
        self.end_indexes
            .retain(|_, end_index| end_index.is_none_or(|index| command_index < index));
        self.end_indexes.keys().cloned().collect()
    }

    fn add_directories(&mut self, paths: Vec<PathBuf>, subshell_end_index: Option<usize>) {
        for path in paths {
            // An existing entry is from this subshell or an enclosing one.
            self.end_indexes.entry(path).or_insert(subshell_end_index);
        }
    }
}

impl<'a> CommandAnalysis<'a> {
    /// Analyzes `line`, which is the parsed `source`.
    pub fn new(project: &'a Project, source: &'a str, line: ParsedLine) -> Self {
        Self::from_directories(project, source, line, vec![project.cwd.clone()])
    }

    /// Analyzes a line that starts in any of `directories`, which must not be empty.
    pub fn from_directories(
        project: &'a Project,
        source: &'a str,
        line: ParsedLine,
        directories: Vec<PathBuf>,
    ) -> Self {
        let mut scope = DirectoryScope::new(&directories);
        let source_command_count = line.commands.len();
        let mut analysis = Self {
            project,
            source,
            line,
            candidates: Vec::new(),
            directories,
            has_unknown_cwd: false,
        };
        let mut script_count = 0;
        // Parsing an inline script appends to `commands` during this loop.
        let mut command_index = 0;
        while let Some(command) = analysis.line.commands.get(command_index) {
            let subshell_end_index = command.subshell_end_index;
            for words in wrappers::list_candidate_commands(&command.words) {
                analysis.line.has_unparsed_syntax |= has_unknown_program(&words);
                match wrappers::extract_inline_scripts(&words) {
                    Ok(scripts) if script_count + scripts.len() <= MAX_SCRIPT_COUNT => {
                        script_count += scripts.len();
                        for script in &scripts {
                            analysis.line.append_source(script);
                        }
                    }
                    _ => analysis.line.has_unparsed_syntax = true,
                }
                if is_directory_change(&words) {
                    if command_index < source_command_count {
                        let bases = scope.list_directories(command_index);
                        let paths = analysis.record_directory_change(&words, &bases);
                        scope.add_directories(paths, subshell_end_index);
                    } else {
                        // An inline script can be in any of the subshells.
                        analysis.record_directory_change(&words, &analysis.directories.clone());
                    }
                }
                analysis.candidates.push(words);
            }
            command_index += 1;
        }
        analysis.has_unknown_cwd |= analysis.has_unresolved_change(source_command_count);
        analysis
    }

    /// Whether a `cd` can start in a directory that does not follow from the order of the commands.
    /// Those from `inline_start_index` on are in inline scripts.
    fn has_unresolved_change(&self, inline_start_index: usize) -> bool {
        let change_count = self
            .iter_candidates()
            .filter(|words| is_directory_change(words))
            .count();
        if change_count > 0 && self.source.contains("CDPATH") {
            return true;
        }
        // Their scripts change the directory of the shell that runs the later commands.
        let evaluates_script = self
            .iter_candidates()
            .any(|words| matches!(get_program_name(words), "eval" | "trap"));
        let mut commands = self.line.commands.iter().enumerate();
        change_count > 1
            && commands.any(|(index, command)| {
                (command.is_in_function || (evaluates_script && index >= inline_start_index))
                    && wrappers::list_candidate_commands(&command.words)
                        .iter()
                        .any(|words| is_directory_change(words))
            })
    }

    /// Records the `cd` that is `words`, which runs in one of `bases`. Returns its possible targets.
    fn record_directory_change(&mut self, words: &[Word], bases: &[PathBuf]) -> Vec<PathBuf> {
        let target = get_arguments(words).last().filter(|word| word.text != "-");
        let exceeds_directory_limit = self.directories.len() >= MAX_DIRECTORY_COUNT;
        self.line.is_script |= exceeds_directory_limit || !target.is_some_and(Word::is_literal);
        self.has_unknown_cwd |=
            exceeds_directory_limit || target.is_some_and(|word| self.has_unknown_value(word));
        let mut targets = self.expand_words(target.map_or_default(slice::from_ref));
        targets.retain(|word| !word.is_dynamic);
        if targets.len() * bases.len() > MAX_STORED_DIRECTORY_COUNT {
            self.has_unknown_cwd = true;
            return Vec::new();
        }
        let mut paths = Vec::new();
        for (target, base) in targets.iter().cartesian_product(bases) {
            let directory = self.project.resolve_path_from(base, &target.text);
            paths.extend([directory.lexical, directory.real]);
        }
        self.directories.extend_from_slice(&paths);
        self.directories.sort();
        self.directories.dedup();
        self.directories.truncate(MAX_STORED_DIRECTORY_COUNT);
        paths
    }

    pub fn iter_candidates(&self) -> impl Iterator<Item = &[Word]> {
        self.candidates.iter().map(Vec::as_slice)
    }

    /// Resolves `path` relative to each possible working directory.
    pub fn resolve_in_directories(&self, path: &str) -> Vec<ResolvedPath> {
        self.directories
            .iter()
            .map(|directory| self.project.resolve_path_from(directory, path))
            .collect()
    }

    /// Returns every path that `words` are known to expand to.
    pub fn resolve_paths(&self, words: &[Word]) -> Vec<ResolvedPath> {
        self.expand_words(words)
            .into_iter()
            .filter(|word| !word.is_dynamic)
            .flat_map(|word| self.resolve_in_directories(&word.text))
            .collect()
    }

    /// Whether `word` may have a value that [`Self::expand_words`] does not return.
    pub fn has_unknown_value(&self, word: &Word) -> bool {
        if !word.is_dynamic {
            return word.is_glob && self.expand_glob(word).len() >= self.compute_max_match_count();
        }
        self.expand_static_values(&word.text).is_none_or(|values| {
            values
                .iter()
                .any(|value| value.is_empty() || has_remaining_expansion(value))
        })
    }

    /// Returns each word, followed by its static expansions and by the files that its globs match.
    pub fn expand_words(&self, words: &[Word]) -> Vec<Word> {
        let mut expanded_words = Vec::new();
        for word in words {
            for form in iter::once(word.clone()).chain(self.approximate_word(word)) {
                let glob_matches = if form.is_glob && !form.is_dynamic {
                    self.expand_glob(&form)
                } else {
                    Vec::new()
                };
                expanded_words.push(form);
                expanded_words.extend(glob_matches);
            }
        }
        expanded_words
    }

    pub fn expand_static_values(&self, text: &str) -> Option<Vec<String>> {
        expansion::expand_static_values(text, &self.line, &self.project.root)
    }

    /// Returns the literals and globs that a dynamic `word` may expand to.
    fn approximate_word(&self, word: &Word) -> Vec<Word> {
        if !word.is_dynamic {
            return Vec::new();
        }
        self.expand_static_values(&word.text)
            .unwrap_or_default()
            .iter()
            .filter_map(|value| approximate_path(value))
            .map(|text| Word {
                is_glob: text.contains(GLOB_CHARACTERS),
                text,
                is_dynamic: false,
            })
            .collect()
    }

    /// Returns the limit on the matches of one glob in one directory.
    fn compute_max_match_count(&self) -> usize {
        MAX_GLOB_MATCH_COUNT.min(MAX_LOOKUP_COUNT / self.directories.len().pow(2))
    }

    /// Returns the current matches of the glob `word`, and a dynamic word if there may be more.
    fn expand_glob(&self, word: &Word) -> Vec<Word> {
        // `shopt -s dotglob` makes wildcards match a leading dot.
        let may_set_dotglob = self
            .line
            .commands
            .iter()
            .any(|command| get_program_name(&command.words) == "shopt");
        let mut matches = Vec::new();
        for directory in &self.directories {
            let paths = self.find_glob_matches(&word.text, directory, may_set_dotglob);
            let is_complete = paths
                .as_ref()
                .is_some_and(|paths| paths.len() < self.compute_max_match_count());
            for path in paths.unwrap_or_default() {
                let relative_path = path.strip_prefix(directory).unwrap_or(&path);
                matches.push(Word::from_literal(relative_path.to_string_lossy()));
            }
            if !is_complete {
                matches.push(Word {
                    is_dynamic: true,
                    ..word.clone()
                });
            }
        }
        matches
    }

    /// Returns `None` if the `glob` crate cannot evaluate `pattern` as bash does.
    fn find_glob_matches(
        &self,
        pattern: &str,
        directory: &Path,
        may_set_dotglob: bool,
    ) -> Option<Vec<PathBuf>> {
        // The crate has no named character classes, and differs from bash on `**` and `.*/`.
        if pattern.contains("[:") || pattern.contains("**") || pattern.starts_with(".*/") {
            return None;
        }
        let (base_directory, pattern) = match (&self.project.user_home, pattern.strip_prefix("~/"))
        {
            (Some(home), Some(pattern_in_home)) => (home.as_path(), pattern_in_home),
            _ => (directory, pattern),
        };
        let pattern = pattern.trim_start_matches("./");
        let matches_dot_files = may_set_dotglob
            || pattern
                .split('/')
                .any(|component| component.starts_with('.'));
        let options = glob::MatchOptions {
            require_literal_leading_dot: !matches_dot_files,
            ..glob::MatchOptions::new()
        };
        let escaped_directory = glob::Pattern::escape(&base_directory.to_string_lossy());
        let absolute_pattern = Path::new(&escaped_directory).join(pattern.replace("[^", "[!"));
        let paths = glob::glob_with(&absolute_pattern.to_string_lossy(), options).ok()?;
        Some(
            paths
                .flatten()
                .take(self.compute_max_match_count())
                .collect(),
        )
    }
}

fn is_directory_change(words: &[Word]) -> bool {
    matches!(get_program_name(words), "cd" | "pushd")
}

/// Whether the program's name contains an expansion or a glob. `[` is the `test` builtin.
fn has_unknown_program(words: &[Word]) -> bool {
    words
        .first()
        .is_some_and(|program| program.is_dynamic || (program.is_glob && program.text != "["))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestProject;

    /// Returns the possible working directories of `source`, relative to the project's root.
    fn list_directories(source: &str) -> Vec<String> {
        let project = &TestProject::new().project;
        let analysis = CommandAnalysis::new(project, source, ParsedLine::new(source));
        assert!(!analysis.has_unknown_cwd, "{source}");
        let directories = analysis.directories.iter().skip(1);
        directories
            .map(|path| project.format_root_relative_path(path))
            .collect()
    }

    #[test]
    fn directory_of_a_subshell_does_not_apply_after_it() {
        let source = (10..30)
            .map(|index| format!("(cd {index} && ls)"))
            .join("; ");
        assert_eq!(list_directories(&source).len(), 20);
        assert_eq!(
            list_directories("(cd a; (cd b); cd c); cd d"),
            ["a", "a/b", "a/c", "b", "c", "d"]
        );
    }

    #[test]
    fn change_that_does_not_follow_the_order_of_commands_makes_the_directory_unknown() {
        let project = &TestProject::new().project;
        for source in [
            "eval 'cd a'; cd b",
            "f() { cd b; }; cd a; f",
            "CDPATH=a cd b",
        ] {
            let analysis = CommandAnalysis::new(project, source, ParsedLine::new(source));
            assert!(analysis.has_unknown_cwd, "{source}");
        }
    }

    #[test]
    fn directory_applies_to_later_subshells_and_to_inline_scripts() {
        for source in [
            "cd a; (cd b)",
            "{ cd a; }; cd b",
            "cd a; (cd .); cd b",
            "(cd a && sh -c 'cd b')",
            "x=1; cd a; (cd c); cd b",
        ] {
            assert!(list_directories(source).contains(&"a/b".into()), "{source}");
        }
    }
}
