//! Computes the mounts that determine what a sandboxed command can read and write.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use harness_secrets::Masker;

use super::error::SandboxError;
use super::git_objects::FilteredObjects;
use super::home;
use super::mounts::{MountList, Redirection, TMP_PATH, remove_descendants};
use super::placeholders::PlaceholderGuard;
use super::work_tree::WorkTree;
use crate::policy::Policy;
use crate::policy::restrictions::{PathRestrictions, iter_sandbox_directories};
use crate::policy::sensitive_paths::{CREDENTIAL_PATHS, PROTECTED_NAMES};
use crate::project::{Project, resolve_real_path};

/// The limit on hidden and read-only paths. Each is a mount, and bubblewrap accepts at most 9,000
/// arguments.
const MAX_RESTRICTED_PATH_COUNT: usize = 1000;
/// The directories in which the system, container runtimes and login sessions store credentials.
const SYSTEM_CREDENTIAL_PATHS: [&str; 4] = [
    "/Library/Keychains",
    "/run/credentials",
    "/run/secrets",
    "/run/user",
];

/// Appends mounts, and tracks which host paths they leave visible.
pub struct LayoutBuilder<'a> {
    project: &'a Project,
    policy: &'a Policy,
    restrictions: &'a PathRestrictions<'a>,
    mounts: MountList,
    hidden_paths: Vec<PathBuf>,
    /// Paths that are visible even if they are below one of `hidden_paths`.
    exposed_paths: Vec<PathBuf>,
    /// The settings that are already mounted read-only.
    protected_paths: Vec<PathBuf>,
}

impl<'a> LayoutBuilder<'a> {
    /// Each of the initial `mounts` must hide its path.
    pub fn new(
        project: &'a Project,
        policy: &'a Policy,
        restrictions: &'a PathRestrictions<'a>,
        mounts: MountList,
    ) -> Self {
        let hidden_paths = mounts
            .as_slice()
            .iter()
            .map(|mount| resolve_real_path(&mount.path))
            .chain([PathBuf::from(TMP_PATH)])
            .collect();
        Self {
            project,
            policy,
            restrictions,
            mounts,
            hidden_paths,
            exposed_paths: iter_sandbox_directories(project).cloned().collect(),
            protected_paths: Vec::new(),
        }
    }

    pub fn into_mounts(self) -> MountList {
        self.mounts
    }

    /// Hides the home directory, except for toolchains, the paths that the settings expose, and the
    /// project's own git directories.
    pub fn hide_home(&mut self, work_trees: &[WorkTree]) {
        let root = &self.project.root;
        let Some(home) = &self.project.user_home else {
            return;
        };
        if !home.is_dir() || home.parent().is_none() || self.is_in_project(home) {
            return;
        }
        let mut required_paths = home::list_toolchain_paths(home, &self.project.variables);
        required_paths.extend_from_slice(&self.policy.sandbox.exposed_paths);
        for work_tree in work_trees {
            if root.starts_with(&work_tree.path) && work_tree.owns_git_directory() {
                required_paths.push(work_tree.path.join(".git"));
                required_paths.push(work_tree.common_directory.clone());
            }
        }
        required_paths.retain(|path| !self.is_in_project(path));
        if required_paths.iter().any(|path| home.starts_with(path)) {
            self.mounts.bind_read_only(home);
            self.exposed_paths.push(home.clone());
        } else {
            let mounted_paths = home::mount_filtered_home(&mut self.mounts, home, required_paths);
            self.exposed_paths.extend(mounted_paths);
            self.hidden_paths.push(home.clone());
        }
    }

    /// Empties the `hidden_directories` of the options, unless they contain the project or the home.
    pub fn hide_directories(&mut self) {
        for directory in &self.policy.sandbox.hidden_directories {
            let mut required_paths = self.project.user_home.iter().chain([&self.project.root]);
            if directory.is_dir()
                && self.is_visible(directory)
                && !required_paths.any(|path| path.starts_with(directory))
            {
                self.mounts.clear_directory(directory);
                self.exposed_paths
                    .retain(|path| !path.starts_with(directory));
                self.hidden_paths.push(directory.clone());
            }
        }
    }

    /// Mounts the `readable_paths` and `writable_paths` of the options.
    pub fn expose_paths(&mut self) {
        for path in &self.policy.sandbox.readable_paths {
            self.expose_if_hidden(path);
        }
        for path in &self.policy.sandbox.writable_paths {
            self.mounts.bind_writable(path);
        }
    }

    fn expose_if_hidden(&mut self, path: &Path) {
        if path.exists() && !self.is_visible(path) {
            self.mounts.bind_read_only(path);
            self.exposed_paths.push(path.to_owned());
        }
    }

    /// Mounts the project writable, and makes each parent of a path that a rule restricts a mount
    /// point. A mount point cannot be renamed, so the rule continues to match after the command.
    pub fn expose_project(&mut self, restricted_paths: &[PathBuf]) {
        let root = &self.project.root;
        for directory in iter_sandbox_directories(self.project) {
            if directory != root && has_protected_component(directory) {
                self.mounts.bind_read_only(directory);
            } else {
                self.mounts.bind_writable(directory);
            }
        }
        let parents: BTreeSet<_> = restricted_paths
            .iter()
            .filter(|path| self.restrictions.matches_rule(path))
            .chain([root])
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|parent| {
                iter_sandbox_directories(self.project)
                    .any(|directory| parent.starts_with(directory) && parent != directory)
                    && (parent.starts_with(root) || !has_protected_component(parent))
                    && !self.restrictions.matches_rule(parent)
            })
            .collect();
        for parent in parents {
            self.mounts.bind_writable(parent);
        }
    }

    /// Makes the settings of agents, `.git` and the stores in the project read-only.
    pub fn protect_settings(&mut self, placeholder_guards: &[PlaceholderGuard]) {
        let git_paths: Vec<_> = iter_sandbox_directories(self.project)
            .map(|directory| directory.join(".git"))
            .collect();
        let real_paths: BTreeSet<_> = placeholder_guards
            .iter()
            .flat_map(|guard| &guard.paths)
            .chain(&git_paths)
            .chain(&self.list_stores())
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        for path in real_paths {
            if self.is_in_project(&path) && !self.is_above_root(&path) {
                self.mounts.bind_read_only(&path);
                self.protected_paths.push(path);
            }
        }
    }

    pub fn mask_home_settings(&mut self, masker: &Masker) -> io::Result<()> {
        match &self.project.user_home {
            Some(home) => home::mask_settings(&mut self.mounts, home, masker),
            None => Ok(()),
        }
    }

    /// Hides the restricted paths or makes them read-only. Returns the real paths that it hides.
    pub fn restrict_paths(
        &mut self,
        scanned_paths: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>, SandboxError> {
        let mut hidden_paths = BTreeSet::new();
        let mut read_only_paths = BTreeSet::new();
        for path in scanned_paths
            .into_iter()
            .chain(self.restrictions.iter_literal_prefixes())
        {
            let Ok(real_path) = path.canonicalize() else {
                continue;
            };
            if self.restrictions.is_file_hidden(&path) {
                hidden_paths.insert(real_path);
            } else if self.is_in_project(&real_path)
                && !self.is_above_root(&real_path)
                && self.restrictions.is_read_only(&path)
            {
                read_only_paths.insert(real_path);
            }
        }
        let read_only_paths = remove_descendants(read_only_paths);
        let hidden_paths = remove_descendants(hidden_paths);
        if hidden_paths.len() + read_only_paths.len() > MAX_RESTRICTED_PATH_COUNT {
            return Err(SandboxError::TooManyRestrictedPaths {
                max_path_count: MAX_RESTRICTED_PATH_COUNT,
            });
        }
        for path in &read_only_paths {
            // Otherwise the mounts would depend on whether another sandbox has placeholders.
            if !self.protected_paths.contains(path) {
                self.mounts.bind_read_only(path);
            }
        }
        for path in &hidden_paths {
            self.hide_if_visible(path);
        }
        Ok(hidden_paths)
    }

    /// Replaces the git objects of `work_tree` with a copy that omits the content of hidden files.
    /// If the copy cannot be created, all objects are hidden.
    pub fn filter_git_history(&mut self, work_tree: &WorkTree) {
        let objects_directory = work_tree.get_objects_directory();
        if !self.is_visible(&objects_directory) {
            return;
        }
        match self.update_filtered_objects(work_tree) {
            Ok(None) => {
                for directory in &self.policy.sandbox.alternate_object_directories {
                    if work_tree.borrows_objects_from(directory) {
                        self.expose_if_hidden(directory);
                    }
                }
                return;
            }
            Ok(Some(copy_directory)) => {
                self.mounts.replace_path(
                    &objects_directory,
                    &copy_directory.join("objects"),
                    Redirection::SearchPath("GIT_ALTERNATE_OBJECT_DIRECTORIES"),
                );
                let index_path = work_tree.git_directory.join("index");
                let copied_index_path = copy_directory.join("index");
                if index_path.is_file() && copied_index_path.is_file() {
                    self.mounts.replace_path(
                        &index_path,
                        &copied_index_path,
                        Redirection::Unnecessary,
                    );
                }
            }
            Err(_) => self.hide_if_visible(&objects_directory),
        }
        self.hide_if_visible(&work_tree.common_directory.join("lfs"));
    }

    fn update_filtered_objects(&self, work_tree: &WorkTree) -> io::Result<Option<PathBuf>> {
        let cache_directory = self
            .policy
            .user_directories
            .cache
            .as_ref()
            .ok_or(io::ErrorKind::NotFound)?;
        let cache_key = format!(
            "{}\n{}",
            work_tree.path.display(),
            self.restrictions.compute_digest()
        );
        let is_hidden = |path: &Path| self.restrictions.is_history_hidden(path);
        FilteredObjects::new(work_tree, cache_directory, &cache_key, &is_hidden).update_copy()
    }

    /// Hides the known credential paths that the settings do not expose, and the user directories
    /// of harness.
    pub fn hide_credentials(&mut self) {
        let mut paths = Vec::new();
        if let Some(home) = &self.project.user_home {
            paths.extend(CREDENTIAL_PATHS.map(|name| home.join(name)));
        }
        if let Some(cargo_home) = self.project.variables.get_value("CARGO_HOME") {
            paths.push(self.project.cwd.join(cargo_home).join("credentials.toml"));
        }
        paths.extend(SYSTEM_CREDENTIAL_PATHS.map(PathBuf::from));
        let exposed_paths = &self.policy.sandbox.exposed_paths;
        paths.retain(|path| {
            !exposed_paths
                .iter()
                .any(|exposed_path| exposed_path.starts_with(path))
        });

        let directories = &self.policy.user_directories;
        let user_paths = [&directories.config, &directories.state, &directories.cache];
        for path in paths.iter().chain(user_paths.into_iter().flatten()) {
            self.hide_if_visible(path);
        }
    }

    /// Hides the stores, because logs and undo data can contain files that were restricted later.
    /// `output_directory` stays readable, because the model is told to read its saved outputs.
    pub fn hide_stores(&mut self, output_directory: Option<&Path>) {
        let stores: BTreeSet<_> = self
            .list_stores()
            .iter()
            .filter_map(|store| store.canonicalize().ok())
            .collect();
        for store in stores {
            if !self.is_visible(&store) || self.project.root.starts_with(&store) {
                continue;
            }
            self.mounts.clear_directory(&store);
            let ignore_file = store.join(".gitignore");
            if ignore_file.is_file() && !ignore_file.is_symlink() {
                self.mounts.bind_read_only(&ignore_file);
            }
        }
        if let Some(directory) = output_directory
            && let Ok(real_directory) = directory.canonicalize()
            && real_directory.starts_with(&self.policy.store.path)
        {
            self.mounts.bind_read_only(&real_directory);
        }
    }

    /// Returns the store that is in use and the default store of each of the project's directories.
    fn list_stores(&self) -> Vec<PathBuf> {
        let store = &self.policy.store;
        iter_sandbox_directories(self.project)
            .map(|directory| directory.join(store.directory_name))
            .chain([store.path.clone()])
            .collect()
    }

    fn is_in_project(&self, real_path: &Path) -> bool {
        iter_sandbox_directories(self.project).any(|directory| real_path.starts_with(directory))
    }

    /// Whether a mount at `real_path`, in an additional directory, would cover the project's root.
    fn is_above_root(&self, real_path: &Path) -> bool {
        let root = &self.project.root;
        root.starts_with(real_path) && root != real_path
    }

    /// Whether the mounts so far leave `real_path` visible. Its nearest hidden or exposed ancestor
    /// decides.
    fn is_visible(&self, real_path: &Path) -> bool {
        let find_longest_prefix_length = |prefixes: &[PathBuf]| {
            prefixes
                .iter()
                .filter(|prefix| real_path.starts_with(prefix))
                .map(|prefix| prefix.as_os_str().len())
                .max()
        };
        find_longest_prefix_length(&self.hidden_paths).is_none_or(|hidden_length| {
            find_longest_prefix_length(&self.exposed_paths) >= Some(hidden_length)
        })
    }

    /// Hides `path`, unless it does not exist, is already hidden, or contains the project.
    fn hide_if_visible(&mut self, path: &Path) {
        if let Ok(real_path) = path.canonicalize()
            && self.is_visible(&real_path)
            && !self.project.root.starts_with(&real_path)
        {
            self.mounts.hide_path(&real_path);
            self.exposed_paths
                .retain(|exposed_path| !exposed_path.starts_with(&real_path));
            self.hidden_paths.push(real_path);
        }
    }
}

/// Whether `path` is, or is inside, a settings directory of git or of an agent.
fn has_protected_component(path: &Path) -> bool {
    path.iter().any(|component| {
        PROTECTED_NAMES
            .iter()
            .any(|name| component.eq_ignore_ascii_case(name))
    })
}
