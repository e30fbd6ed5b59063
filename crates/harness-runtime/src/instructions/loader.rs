//! Reads instruction files and their includes, within a size limit and without repeating text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use harness_commands::{InstructionDocument, PathScope};
use harness_secrets::Masker;
use harness_tools::{Policy, Project, ResolvedPath};

use super::discovery::{FileOrigin, InstructionFile};
use crate::diagnostic::Diagnostic;

pub const MAX_INSTRUCTION_BYTES: usize = 64 << 10;
/// More than can be sent, so that a secret at the limit is masked before it is truncated.
const MAX_READ_BYTES: u64 = 2 * MAX_INSTRUCTION_BYTES as u64;
const MAX_INCLUDE_DEPTH: usize = 4;

/// The values that decide which files are read, and how they are masked.
#[derive(Clone, Copy)]
pub struct LoadContext<'a> {
    pub project: &'a Project,
    pub policy: &'a Policy,
    pub masker: &'a Masker,
}

/// The masked text of one file.
pub struct LoadedFile {
    pub real_path: PathBuf,
    pub text: String,
}

/// A rule that is loaded only when a file in its `scope` is accessed.
pub struct ScopedRule {
    pub file: InstructionFile,
    pub scope: PathScope,
}

impl ScopedRule {
    pub fn matches_path(&self, path: &Path, is_directory: bool) -> bool {
        let base_directory = self.file.rule_base_directory.as_deref();
        base_directory
            .and_then(|directory| path.strip_prefix(directory).ok())
            .is_some_and(|relative_path| self.scope.matches_path(relative_path, is_directory))
    }
}

/// The files and the sections of text that have been loaded.
#[derive(Clone, Default)]
pub struct LoadHistory {
    real_paths: HashSet<PathBuf>,
    section_hashes: HashSet<blake3::Hash>,
}

pub struct InstructionLoader<'a> {
    context: LoadContext<'a>,
    max_bytes: usize,
    loaded_bytes: usize,
    pub history: LoadHistory,
    pub loaded_files: Vec<LoadedFile>,
    /// The rules that were not loaded, because they have `paths`.
    pub scoped_rules: Vec<ScopedRule>,
    /// One for each file that was skipped or truncated.
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> InstructionLoader<'a> {
    /// Creates a loader that omits what is in `history`, and loads at most `max_bytes`.
    pub fn new(context: LoadContext<'a>, history: LoadHistory, max_bytes: usize) -> Self {
        Self {
            context,
            max_bytes,
            loaded_bytes: 0,
            history,
            loaded_files: Vec::new(),
            scoped_rules: Vec::new(),
            diagnostics: Vec::new(),
        }
    }

    /// Loads each of `files`, except that a rule with `paths` is added to `scoped_rules`.
    pub fn load_files(&mut self, files: Vec<InstructionFile>) {
        for file in files {
            let Some(mut document) = self.read_document(&file) else {
                continue;
            };
            match document.scope.take() {
                Some(scope) => self.scoped_rules.push(ScopedRule { file, scope }),
                None => self.add_document(&file, &document, 0),
            }
        }
    }

    /// Loads `rule` regardless of its scope.
    pub fn load_scoped_rule(&mut self, rule: &ScopedRule) {
        if let Some(document) = self.read_document(&rule.file) {
            self.add_document(&rule.file, &document, 0);
        }
    }

    fn resolve_file(&self, file: &InstructionFile) -> ResolvedPath {
        self.context
            .project
            .resolve_path(&file.path.to_string_lossy())
    }

    /// Returns `None` if `file` is already loaded, is not text, or cannot be read.
    fn read_document(&mut self, file: &InstructionFile) -> Option<InstructionDocument> {
        let LoadContext {
            project,
            policy,
            masker,
        } = self.context;
        let resolved_path = self.resolve_file(file);
        if self.history.real_paths.contains(&resolved_path.real) {
            return None;
        }
        let is_permitted = match file.origin {
            FileOrigin::User => true,
            FileOrigin::UserInclude => policy.allows_loading_user_file(&resolved_path),
            FileOrigin::Project => policy.allows_loading_file(&file.path),
        };
        let path = project.format_cwd_relative_path(&resolved_path.lexical);
        if !is_permitted {
            self.diagnostics
                .push(Diagnostic::InstructionFileProtected { path });
            return None;
        }
        let text = match read_text_start(&resolved_path.real) {
            // An instruction file can mention an image as `@logo.png`.
            Ok(text) if text.contains('\0') && !is_markdown_file(&resolved_path.lexical) => {
                return None;
            }
            Ok(text) => masker.to_masked(text.replace('\0', "")),
            Err(source) => {
                self.diagnostics
                    .push(Diagnostic::InstructionFileUnreadable { path, source });
                return None;
            }
        };
        Some(match file.rule_base_directory {
            Some(_) => InstructionDocument::from_rule_text(&text),
            None => InstructionDocument::from_text(&text),
        })
    }

    /// Adds the text of `document`, followed by the files that it includes.
    fn add_document(
        &mut self,
        file: &InstructionFile,
        document: &InstructionDocument,
        include_depth: usize,
    ) {
        let resolved_path = self.resolve_file(file);
        self.history.real_paths.insert(resolved_path.real.clone());
        let mut text = self.remove_loaded_sections(document);
        let remaining_bytes = self.max_bytes - self.loaded_bytes;
        let is_truncated = text.len() > remaining_bytes;
        if is_truncated {
            text.truncate(text.floor_char_boundary(remaining_bytes));
            self.diagnostics.push(Diagnostic::InstructionFileTruncated {
                path: self
                    .context
                    .project
                    .format_root_relative_path(&resolved_path.real),
                max_bytes: self.max_bytes,
            });
        }
        self.loaded_bytes += text.len();
        if !text.is_empty() {
            let real_path = resolved_path.real.clone();
            self.loaded_files.push(LoadedFile { real_path, text });
        }
        if is_truncated || include_depth == MAX_INCLUDE_DEPTH {
            return;
        }
        for path in document.list_included_paths() {
            if let Some(included_file) = self.find_included_file(&resolved_path, file.origin, &path)
                && let Some(included_document) = self.read_document(&included_file)
            {
                self.add_document(&included_file, &included_document, include_depth + 1);
            }
        }
    }

    /// Returns the sections of `document` that no earlier file has. `CLAUDE.md` is often a copy of
    /// `AGENTS.md` with another title, so a title that names a file is not compared.
    fn remove_loaded_sections(&mut self, document: &InstructionDocument) -> String {
        let mut text = String::new();
        let mut new_hashes = Vec::new();
        for section in document.split_sections() {
            let (first_line, after_first_line) = section.split_once('\n').unwrap_or((section, ""));
            let names_file = first_line.starts_with("# ") && first_line.ends_with(".md");
            let compared_text = if names_file {
                after_first_line
            } else {
                section
            };
            let hash = blake3::hash(compared_text.trim().as_bytes());
            if !self.history.section_hashes.contains(&hash) {
                text += section;
                new_hashes.push(hash);
            }
        }
        self.history.section_hashes.extend(new_hashes);
        text.trim().to_owned()
    }

    /// Resolves `path` next to `including_file`, or else next to the symlink that leads to it.
    fn find_included_file(
        &self,
        including_file: &ResolvedPath,
        including_origin: FileOrigin,
        path: &str,
    ) -> Option<InstructionFile> {
        let project = self.context.project;
        let included_path = [&including_file.real, &including_file.lexical]
            .into_iter()
            .filter_map(|file_path| Some(project.resolve_path_from(file_path.parent()?, path)))
            .find(|included_path| included_path.real.is_file())?;
        // A user's file that includes one of the project's must not extend what the project can read.
        let contains_home = project
            .user_home
            .as_ref()
            .is_some_and(|home| home.starts_with(&project.root));
        let is_in_project = [&included_path.lexical, &included_path.real]
            .iter()
            .any(|path| path.starts_with(&project.root));
        let origin = if including_origin == FileOrigin::Project || (is_in_project && !contains_home)
        {
            FileOrigin::Project
        } else {
            FileOrigin::UserInclude
        };
        Some(InstructionFile::new(included_path.lexical, origin))
    }
}

fn is_markdown_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

fn read_text_start(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_READ_BYTES)
        .read_to_end(&mut bytes)?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}
