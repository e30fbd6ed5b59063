//! Matches paths against the ignore rules of git. Undo saves less content for ignored paths,
//! because they are usually build output.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use harness_os::files::bytes_to_path;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// Whether a path is a directory. A pattern that ends with `/` matches only those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Directory,
}

/// The ignore rules of one project, whose paths are relative to `root`. Each rule file is read when
/// it is first needed.
#[derive(Debug)]
pub struct IgnoreRules {
    root: PathBuf,
    /// The rules of each directory.
    matchers: HashMap<PathBuf, Gitignore>,
    /// The cached results of `find_matched_ancestor` for directories.
    matched_ancestors: HashMap<PathBuf, Option<PathBuf>>,
    /// The files that git tracks although a rule matches them, and their directories.
    tracked_paths: Option<HashSet<PathBuf>>,
}

impl IgnoreRules {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            matchers: HashMap::new(),
            matched_ancestors: HashMap::new(),
            tracked_paths: None,
        }
    }

    /// If git ignores `path`, returns the outermost ignored path that is `path` or contains it.
    pub fn find_ignored_ancestor(&mut self, path: &Path, kind: EntryKind) -> Option<PathBuf> {
        let matched_path = self.find_matched_ancestor(path, kind)?;
        let tracked_paths = self
            .tracked_paths
            .get_or_insert_with(|| list_tracked_paths(&self.root));
        path.ancestors()
            .take_while(|ancestor| ancestor.starts_with(&matched_path))
            .filter(|ancestor| !tracked_paths.contains(*ancestor))
            .last()
            .map(Path::to_owned)
    }

    /// Returns the outermost ancestor of `path`, or `path` itself, that a rule matches.
    fn find_matched_ancestor(&mut self, path: &Path, kind: EntryKind) -> Option<PathBuf> {
        let parent = path.parent()?;
        let matched_parent = match self.matched_ancestors.get(parent) {
            Some(cached_ancestor) => cached_ancestor.clone(),
            None => {
                let matched_parent = self.find_matched_ancestor(parent, EntryKind::Directory);
                self.matched_ancestors
                    .insert(parent.to_owned(), matched_parent.clone());
                matched_parent
            }
        };
        if matched_parent.is_none() && self.is_matched(path, kind) {
            return Some(path.to_owned());
        }
        matched_parent
    }

    /// Whether an ignore rule matches `path` itself. The innermost rule file with a pattern for
    /// `path` takes precedence.
    fn is_matched(&mut self, path: &Path, kind: EntryKind) -> bool {
        for directory in path.ancestors().skip(1) {
            if !self.matchers.contains_key(directory) {
                self.matchers.insert(
                    directory.to_owned(),
                    load_matcher(&self.root.join(directory)),
                );
            }
            let relative_path = path.strip_prefix(directory).unwrap_or(path);
            let pattern_match =
                self.matchers[directory].matched(relative_path, kind == EntryKind::Directory);
            if !pattern_match.is_none() {
                return pattern_match.is_ignore();
            }
        }
        false
    }
}

fn load_matcher(directory: &Path) -> Gitignore {
    let mut rule_files = Vec::new();
    if directory.join(".git").exists() {
        rule_files.extend(ignore::gitignore::gitconfig_excludes_path());
        rule_files.push(directory.join(".git/info/exclude"));
    }
    rule_files.push(directory.join(".gitignore"));
    let mut builder = GitignoreBuilder::new(".");
    for path in rule_files.into_iter().filter(|path| path.is_file()) {
        // An invalid pattern is skipped, as in git.
        drop(builder.add(path));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn list_tracked_paths(root: &Path) -> HashSet<PathBuf> {
    let output = harness_os::git::create_git_command(root, /* cleared_keys */ &[])
        .args([
            "ls-files",
            "-z",
            "--cached",
            "--ignored",
            "--exclude-standard",
        ])
        .output()
        .map_or_default(|output| output.stdout);
    let files = output.split(|&byte| byte == 0).map(bytes_to_path);
    files
        .flat_map(Path::ancestors)
        .map(Path::to_owned)
        .collect()
}
