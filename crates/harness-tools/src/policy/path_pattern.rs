//! The path in a rule such as `Read(secrets/**)`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet};
use harness_os::paths::resolve_top_level_link;
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::decision::Effect;
use crate::project::Project;

/// The directory that a pattern is relative to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    FileSystemRoot,
    Home,
    ProjectRoot,
    WorkingDirectory,
    /// The directory `level_count` levels above the working directory.
    Ancestor {
        level_count: usize,
    },
}

/// The first prefix that matches selects the anchor.
const ANCHOR_PREFIXES: [(&str, Anchor); 6] = [
    ("//", Anchor::FileSystemRoot),
    ("~/", Anchor::Home),
    ("$HOME/", Anchor::Home),
    ("${HOME}/", Anchor::Home),
    ("/", Anchor::ProjectRoot),
    ("./", Anchor::WorkingDirectory),
];
const PARENT_PREFIX: &str = "../";

/// A glob with an anchor. It matches more paths in a deny or ask rule than in an allow rule.
#[derive(Clone, Debug)]
pub struct PathPattern {
    anchor: Anchor,
    /// The pattern without its anchor prefix.
    relative_pattern: String,
    /// Replaces the project's root as the directory of [`Anchor::ProjectRoot`].
    pub base_directory: Option<PathBuf>,
    /// If it is set, paths are in a copy of this project, and match as their originals do.
    pub original_project: Option<Arc<Project>>,
    allow_globs: LazyGlobSet,
    /// These ignore case and Unicode normalization, also match brackets literally and, without an anchor, match at any depth.
    restriction_globs: LazyGlobSet,
    /// The paths that a restriction exempts. They match as in an allow rule.
    exceptions: Vec<Self>,
}

impl PathPattern {
    pub fn new(pattern: &str) -> Result<Self, globset::Error> {
        let pattern = &resolve_root_anchor(pattern);
        let (anchor, relative_pattern) = split_anchor(pattern);
        let relative_pattern = relative_pattern.trim_end_matches('/').trim_suffix("/**");

        let is_file_name = !pattern.trim_end_matches('/').contains('/');
        let depth_prefix = if is_file_name { "**/" } else { "" };
        let allow_glob =
            create_glob_builder(&format!("{depth_prefix}{relative_pattern}")).build()?;

        let depth_prefix = if anchor == Anchor::WorkingDirectory {
            "**/"
        } else {
            ""
        };
        // On macOS, the composed and the decomposed form of a name are the same file.
        let restriction_globs = [
            relative_pattern.to_owned(),
            escape_brackets(relative_pattern),
        ]
        .into_iter()
        .flat_map(|pattern| [pattern.nfc().collect(), pattern.nfd().collect(), pattern])
        .unique()
        .map(|pattern| format!("{depth_prefix}{pattern}"))
        .map(|pattern| create_glob_builder(&pattern).case_insensitive(true).build())
        .collect::<Result<_, _>>()?;

        Ok(Self {
            anchor,
            relative_pattern: relative_pattern.to_owned(),
            base_directory: None,
            original_project: None,
            allow_globs: LazyGlobSet::new(vec![allow_glob]),
            restriction_globs: LazyGlobSet::new(restriction_globs),
            exceptions: Vec::new(),
        })
    }

    /// Exempts the paths that match `exception`, if neither pattern has an anchor. As in a
    /// `.gitignore`, a path stays restricted if one of its ancestors is.
    pub fn add_exception(&mut self, exception: Self) {
        if self.anchor == Anchor::WorkingDirectory && exception.anchor == Anchor::WorkingDirectory {
            self.exceptions.push(exception);
        }
    }

    /// Whether the paths that match with `effect` depend on the working directory.
    pub fn depends_on_working_directory(&self, effect: Effect) -> bool {
        !self.exceptions.is_empty()
            || matches!(
                (self.anchor, effect),
                (Anchor::Ancestor { .. }, _) | (Anchor::WorkingDirectory, Effect::Allow)
            )
    }

    /// Returns the absolute path up to the first component that contains a glob character.
    pub fn find_literal_prefix(&self, project: &Project) -> Option<PathBuf> {
        let original_project = self.original_project.as_deref().unwrap_or(project);
        let mut prefix = self.find_anchor_directory(original_project)?.to_owned();
        prefix.extend(
            self.relative_pattern
                .split('/')
                .take_while(|component| !component.contains(['*', '?', '[', '{', '\\'])),
        );
        match prefix.strip_prefix(&original_project.root) {
            Ok(relative_prefix) if self.original_project.is_some() => {
                Some(project.root.iter().chain(relative_prefix).collect())
            }
            _ => Some(prefix),
        }
    }

    /// Whether the absolute `path`, or one of its ancestors, matches in a rule with `effect`.
    ///
    /// A pattern that is too large to compile allows nothing and restricts everything.
    pub fn matches_path(&self, path: &Path, effect: Effect, project: &Project) -> bool {
        let Some(original_project) = &self.original_project else {
            return self.matches_project_path(path, effect, project);
        };
        let original_path: PathBuf = match path.strip_prefix(&project.root) {
            Ok(relative_path) => original_project.root.iter().chain(relative_path).collect(),
            Err(_) => path.to_owned(),
        };
        self.matches_project_path(&original_path, effect, original_project)
    }

    fn matches_project_path(&self, path: &Path, effect: Effect, project: &Project) -> bool {
        let path = match self.anchor {
            Anchor::FileSystemRoot => &resolve_top_level_link(path),
            _ => path,
        };
        let find_anchored_path = || path.strip_prefix(self.find_anchor_directory(project)?).ok();
        if effect == Effect::Allow {
            return find_anchored_path()
                .is_some_and(|path| self.allow_globs.match_ancestors(path).unwrap_or(false));
        }
        let is_restricted =
            |path: &Path| self.restriction_globs.match_ancestors(path).unwrap_or(true);
        match self.anchor {
            Anchor::WorkingDirectory => self.restricts_at_any_depth(path, project),
            // In the user's settings, `/x` is relative to that file, but users often intend the
            // project's root. A restriction applies to both.
            Anchor::ProjectRoot => {
                find_anchored_path().is_some_and(is_restricted)
                    || path.strip_prefix(&project.root).is_ok_and(is_restricted)
            }
            _ => find_anchored_path().is_some_and(is_restricted),
        }
    }

    /// Whether the absolute `path`, or one of its ancestors, matches and is not exempt.
    fn restricts_at_any_depth(&self, path: &Path, project: &Project) -> bool {
        let relative_path = path.strip_prefix(&project.root).unwrap_or(path);
        let mut relative_ancestors = relative_path.ancestors().enumerate();
        relative_ancestors.any(|(level, relative_ancestor)| {
            let is_exempt = |ancestor| self.is_exempt(ancestor, project);
            self.restriction_globs
                .match_path(relative_ancestor)
                .unwrap_or(true)
                && !path.ancestors().nth(level).is_some_and(is_exempt)
        })
    }

    fn is_exempt(&self, path: &Path, project: &Project) -> bool {
        self.exceptions.iter().any(|exception| {
            path.strip_prefix(&project.cwd)
                .is_ok_and(|path| exception.allow_globs.match_path(path).unwrap_or(false))
        })
    }

    fn find_anchor_directory<'a>(&'a self, project: &'a Project) -> Option<&'a Path> {
        match self.anchor {
            Anchor::FileSystemRoot => Some(Path::new("/")),
            Anchor::Home => project.user_home.as_deref(),
            Anchor::ProjectRoot => Some(self.base_directory.as_ref().unwrap_or(&project.root)),
            Anchor::WorkingDirectory => Some(&project.cwd),
            Anchor::Ancestor { level_count } => {
                project.cwd.ancestors().take(level_count + 1).last()
            }
        }
    }
}

/// Rewrites a pattern such as `//tmp/**` for a system on which `/tmp` is a symbolic link.
fn resolve_root_anchor(pattern: &str) -> String {
    match pattern
        .strip_prefix('/')
        .filter(|path| path.starts_with('/'))
    {
        Some(path) => format!("/{}", resolve_top_level_link(Path::new(path)).display()),
        None => pattern.to_owned(),
    }
}

fn split_anchor(pattern: &str) -> (Anchor, &str) {
    let (anchor, relative_pattern) = ANCHOR_PREFIXES
        .iter()
        .find_map(|(prefix, anchor)| Some((*anchor, pattern.strip_prefix(prefix)?)))
        .unwrap_or((Anchor::WorkingDirectory, pattern));
    if anchor != Anchor::WorkingDirectory || !relative_pattern.starts_with(PARENT_PREFIX) {
        return (anchor, relative_pattern);
    }
    let after_parents = relative_pattern.trim_start_matches(PARENT_PREFIX);
    let level_count = (relative_pattern.len() - after_parents.len()) / PARENT_PREFIX.len();
    (Anchor::Ancestor { level_count }, after_parents)
}

fn create_glob_builder(pattern: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true);
    builder
}

/// Escapes brackets and braces, so that `pattern` matches a directory such as `app/[id]`.
pub fn escape_brackets(pattern: &str) -> String {
    let mut escaped = String::new();
    for character in pattern.chars() {
        if "[]{}".contains(character) && !escaped.ends_with('\\') {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Globs that are compiled on first use. Compiling is slower than parsing, and a process never
/// evaluates most of its rules.
#[derive(Clone, Debug)]
struct LazyGlobSet {
    globs: Vec<Glob>,
    compiled: OnceLock<Option<GlobSet>>,
}

impl LazyGlobSet {
    fn new(globs: Vec<Glob>) -> Self {
        Self {
            globs,
            compiled: OnceLock::new(),
        }
    }

    /// Returns whether `path` matches, or `None` if the globs are too large to compile.
    fn match_path(&self, path: &Path) -> Option<bool> {
        let glob_set = self
            .compiled
            .get_or_init(|| GlobSet::new(&self.globs).ok())
            .as_ref()?;
        Some(!path.is_empty() && glob_set.is_match(path))
    }

    /// Like [`Self::match_path`], for `path` and each of its ancestors.
    fn match_ancestors(&self, path: &Path) -> Option<bool> {
        for ancestor in path.ancestors() {
            if self.match_path(ancestor)? {
                return Some(true);
            }
        }
        Some(false)
    }
}
