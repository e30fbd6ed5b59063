//! The directory tree that an agent works in, and the resolution of paths relative to it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use harness_core::Variables;
use harness_core::text::{normalize_path, quote_path};
use harness_os::paths::to_stored_spelling;

/// The number of symlinks that are followed in one path. The kernel has the same limit, so a
/// symlink loop fails when the file is opened.
const MAX_SYMLINK_COUNT: usize = 40;
/// The suffixes of git settings that make a read-only git command run a program or use another
/// work tree.
const COMMAND_CONFIG_SUFFIXES: [&str; 8] = [
    ".external",
    ".textconv",
    ".command",
    ".clean",
    ".smudge",
    ".process",
    ".program",
    "core.worktree",
];

/// A project's directories and environment. Each path is absolute and contains no symlinks.
#[derive(Clone, Debug)]
pub struct Project {
    /// The top directory. The mode decides access inside it.
    pub root: PathBuf,
    /// Other directories that are treated like `root`. None is inside `root` or inside another.
    pub additional_directories: Vec<PathBuf>,
    /// The base of relative paths: `root`, or a directory below it.
    pub cwd: PathBuf,
    /// The directory that `~` expands to.
    pub user_home: Option<PathBuf>,
    /// The environment of the commands that run in the project.
    pub variables: Variables,
}

/// An absolute path, with and without its symlinks resolved. The file may not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedPath {
    /// The path with `.` and `..` removed lexically, and its symlinks unresolved.
    pub lexical: PathBuf,
    /// The path with every symlink resolved.
    pub real: PathBuf,
}

impl ResolvedPath {
    /// Resolves the symlinks in `path`, which must be absolute and contain no `..`.
    pub(crate) fn from_normalized_path(path: &Path) -> Self {
        Self {
            lexical: path.to_owned(),
            real: resolve_real_path(path),
        }
    }

    /// Treats `path` as already resolved, without accessing the file system.
    pub(crate) fn from_real_path(path: &Path) -> Self {
        Self {
            lexical: path.to_owned(),
            real: path.to_owned(),
        }
    }
}

impl Project {
    /// Opens the project whose root is `explicit_root`, else the git work tree that contains
    /// `cwd`, else `cwd`.
    ///
    /// The search for a work tree stops below `home`, so that a home directory under version
    /// control is not one project.
    pub fn from_working_directory(
        cwd: &Path,
        explicit_root: Option<&Path>,
        home: Option<&Path>,
        variables: Variables,
    ) -> io::Result<Self> {
        let mut cwd = to_stored_spelling(cwd.canonicalize()?);
        let home = home.map(|home| resolve_real_path(&cwd.join(home)));
        let root = match explicit_root {
            Some(root) => to_stored_spelling(cwd.join(root).join(".").canonicalize()?),
            None => find_work_tree(&cwd, home.as_deref())
                .unwrap_or(&cwd)
                .to_owned(),
        };
        if !root.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        if !cwd.starts_with(&root) {
            cwd.clone_from(&root);
        }
        Ok(Self {
            root,
            additional_directories: Vec::new(),
            cwd,
            user_home: home,
            variables,
        })
    }

    /// Returns a copy with `root` as its root and working directory, for settings in a
    /// subdirectory.
    pub fn with_root(&self, root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            additional_directories: Vec::new(),
            cwd: root.to_owned(),
            user_home: self.user_home.clone(),
            variables: self.variables.clone(),
        }
    }

    /// Whether a session that starts in the absolute `directory` belongs to this project. That is
    /// false in a nested repository, and in any subdirectory of a root that is not a work tree.
    pub fn owns_directory(&self, directory: &Path) -> bool {
        directory == self.root
            || (directory.starts_with(&self.root)
                && find_work_tree(directory, self.user_home.as_deref()) == Some(&self.root))
    }

    /// Adds `path`, which is relative to the working directory, to `additional_directories`.
    pub fn add_directory(&mut self, path: &Path) -> io::Result<()> {
        let directory = self.resolve_path(&path.to_string_lossy()).real;
        if !directory.metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        if !self.contains_path(&directory) {
            self.additional_directories
                .retain(|other| !other.starts_with(&directory));
            self.additional_directories.push(directory);
        }
        Ok(())
    }

    /// Iterates over the additional directories and then the root, which can be inside one of them.
    pub fn iter_top_directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.additional_directories.iter().chain([&self.root])
    }

    /// Whether `real_path` is inside the root or an additional directory.
    pub fn contains_path(&self, real_path: &Path) -> bool {
        self.iter_top_directories()
            .any(|directory| real_path.starts_with(directory))
    }

    /// Iterates over the directories whose settings apply, from `cwd` up to the root.
    pub fn iter_settings_directories(&self) -> impl Iterator<Item = &Path> {
        self.cwd
            .ancestors()
            .take_while(|directory| directory.starts_with(&self.root))
    }

    /// Resolves `path` relative to the working directory, and expands a leading `~`.
    pub fn resolve_path(&self, path: &str) -> ResolvedPath {
        self.resolve_path_from(&self.cwd, path)
    }

    /// Resolves `path` relative to `directory`, and expands a leading `~`.
    pub fn resolve_path_from(&self, directory: &Path, path: &str) -> ResolvedPath {
        let absolute_path = match (Path::new(path).strip_prefix("~"), &self.user_home) {
            (Ok(path_in_home), Some(home)) => home.join(path_in_home),
            _ => directory.join(path),
        };
        ResolvedPath {
            lexical: normalize_path(&absolute_path),
            real: resolve_real_path(&absolute_path),
        }
    }

    /// Formats `path` relative to the root if it is inside. Session logs name files this way.
    pub fn format_root_relative_path(&self, path: &Path) -> String {
        format_relative_path(path, &self.root)
    }

    /// Formats `path` relative to the working directory, quoted if necessary to fit on one line.
    pub fn format_cwd_relative_path(&self, path: &Path) -> String {
        quote_path(&format_relative_path(path, &self.cwd)).into_owned()
    }

    /// Returns a command that runs `program` in `cwd`, with exactly the project's variables.
    pub fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.cwd);
        // Only the differences are applied. After `env_clear`, or with `PATH` set, the standard
        // library uses `fork`, which is slower than `posix_spawn`.
        let mut inherited_variables: HashMap<_, _> = std::env::vars_os().collect();
        for (name, value) in self.variables.iter() {
            if inherited_variables.remove(name).as_deref() != Some(value) {
                command.env(name, value);
            }
        }
        for name in inherited_variables.keys() {
            command.env_remove(name);
        }
        command
    }

    /// Returns a git command that runs in the root.
    ///
    /// For a command that reads the work tree, pass [`Self::list_executable_git_config_keys`] as
    /// `cleared_config_keys`.
    pub fn create_git_command(&self, cleared_config_keys: &[OsString]) -> Command {
        let git = self.create_command("git");
        harness_os::git::configure_git_command(git, &self.root, cleared_config_keys)
    }

    /// Lists the repository's own settings that would make `git status` or `git diff` run a
    /// program.
    pub fn list_executable_git_config_keys(&self) -> Vec<OsString> {
        let Ok(output) = self
            .create_git_command(&[])
            .args(["config", "--list", "--show-scope", "--name-only"])
            .current_dir(&self.cwd)
            .output()
        else {
            return Vec::new();
        };
        let mut keys = Vec::new();
        // The name of a filter need not be UTF-8.
        for line in output.stdout.split(|byte| *byte == b'\n') {
            if let Some(key) = line
                .strip_prefix(b"local\t")
                .or(line.strip_prefix(b"worktree\t"))
                && COMMAND_CONFIG_SUFFIXES
                    .iter()
                    .any(|suffix| key.ends_with(suffix.as_bytes()))
            {
                keys.push(harness_os::files::bytes_to_path(key).into());
            }
        }
        keys
    }
}

/// Returns the nearest of `directory` and its ancestors that contains `.git`, stopping below
/// `home`.
pub fn find_work_tree<'a>(directory: &'a Path, home: Option<&Path>) -> Option<&'a Path> {
    directory
        .ancestors()
        .take_while(|ancestor| Some(*ancestor) != home)
        .find(|ancestor| ancestor.join(".git").exists())
}

fn format_relative_path(path: &Path, base: &Path) -> String {
    match path.strip_prefix(base) {
        Ok(relative_path) if relative_path.is_empty() => ".".into(),
        Ok(relative_path) => relative_path.to_string_lossy().into_owned(),
        Err(_) => path.to_string_lossy().into_owned(),
    }
}

/// Like `canonicalize`, for an absolute `path` whose last components may not exist.
pub fn resolve_real_path(path: &Path) -> PathBuf {
    to_stored_spelling(if harness_os::files::is_free_of_symlinks(path) {
        normalize_path(path)
    } else {
        resolve_symlinks(path)
    })
}

/// Removes `.` and `..` from `path`, and resolves its first [`MAX_SYMLINK_COUNT`] symlinks.
fn resolve_symlinks(path: &Path) -> PathBuf {
    let mut symlink_count = 0;
    let mut resolved_path = PathBuf::new();
    let mut remaining_path = path.to_owned();
    loop {
        let mut components = remaining_path.components();
        match components.next() {
            None => return resolved_path,
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) => _ = resolved_path.pop(),
            Some(component) => resolved_path.push(component),
        }
        if symlink_count < MAX_SYMLINK_COUNT
            && let Ok(target) = resolved_path.read_link()
        {
            symlink_count += 1;
            resolved_path.pop();
            remaining_path = target.join(components.as_path());
        } else {
            remaining_path = components.as_path().to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use harness_os::files::create_symlink;

    use super::*;

    fn open_project(cwd: &Path, home: Option<&Path>) -> Project {
        Project::from_working_directory(cwd, None, home, Variables::default()).unwrap()
    }

    #[test]
    fn symlink_is_resolved_before_parent_component() {
        let temp_dir = tempfile::tempdir().unwrap();
        let project = open_project(temp_dir.path(), None);
        create_symlink(Path::new("/elsewhere/deep"), &project.root.join("link")).unwrap();
        let resolved_path = project.resolve_path("new/../link/../file");
        assert_eq!(resolved_path.real, Path::new("/elsewhere/file"));
        assert_eq!(resolved_path.lexical, project.root.join("file"));
    }

    #[test]
    fn nested_additional_directories_are_merged() {
        let temp_dir = tempfile::tempdir().unwrap();
        let base = temp_dir.path().canonicalize().unwrap();
        for path in ["app/src", "lib/a", "lib/b"] {
            fs::create_dir_all(base.join(path)).unwrap();
        }
        let mut project = open_project(&base.join("app"), Some(&base));
        for path in ["src", "../lib/a", "~/lib", "../lib/b"] {
            project.add_directory(Path::new(path)).unwrap();
        }
        assert_eq!(project.additional_directories, [base.join("lib")]);
    }

    #[test]
    fn symlink_loop_terminates() {
        let temp_dir = tempfile::tempdir().unwrap();
        let project = open_project(temp_dir.path(), None);
        create_symlink(Path::new("loop"), &project.root.join("loop")).unwrap();
        assert_eq!(project.resolve_path("loop").real, project.root.join("loop"));
    }

    #[test]
    fn home_directory_is_not_used_as_work_tree() {
        let temp_dir = tempfile::tempdir().unwrap();
        let home = temp_dir.path().canonicalize().unwrap();
        for path in [".git", "notes", "code/.git", "code/src"] {
            fs::create_dir_all(home.join(path)).unwrap();
        }
        let find_root = |cwd| open_project(&home.join(cwd), Some(&home)).root;
        assert_eq!(find_root("notes"), home.join("notes"));
        assert_eq!(find_root("code/src"), home.join("code"));
    }

    #[test]
    fn command_receives_only_project_variables() {
        let temp_dir = tempfile::tempdir().unwrap();
        let mut project = open_project(temp_dir.path(), None);
        project.variables = [("NAME", "value")].into_iter().collect();
        let output = project.create_command("/usr/bin/env").output().unwrap();
        assert_eq!(output.stdout, b"NAME=value\n");
    }

    #[test]
    fn project_variables_do_not_override_safe_git_config() {
        let temp_dir = tempfile::tempdir().unwrap();
        let mut project = open_project(temp_dir.path(), None);
        project.variables = Variables::from_iter([("GIT_CONFIG_COUNT", "0"), ("NAME", "value")]);
        let git = project.create_git_command(&[]);
        let variables: HashMap<_, _> = git.get_envs().collect();
        assert_eq!(variables[OsStr::new("NAME")].unwrap(), "value");
        assert_ne!(variables[OsStr::new("GIT_CONFIG_COUNT")].unwrap(), "0");
    }
}
