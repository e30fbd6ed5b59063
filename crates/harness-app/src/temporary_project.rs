//! A private copy of the project, in which commands can run without changing the original.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_core::CancellationToken;
use harness_os::files::bytes_to_path;
pub use harness_os::git::GIT_LOCATION_VARIABLES;
use harness_os::overlay::{create_whiteout, set_opaque_marker};
use harness_session::{CopyMode, ProjectCopy, SessionStates};
use harness_tools::TempDirectory;

use crate::app::App;
use crate::error::{Error, Result, check_cancellation};

const BIND_ALL_ARGUMENTS: [&str; 4] = ["bwrap", "--dev-bind", "/", "/"];

/// The mounts that a command in the copy gets from bubblewrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum MountKind {
    None,
    /// The project's own path leads to the copy, for tools that have stored that path.
    Bind,
    /// Like `Bind`, and ignored files are read from the project through an overlay.
    Overlay,
}

/// The directories of the mounts.
struct MountPaths {
    original_root: PathBuf,
    copy_root: PathBuf,
    overlay_work_directory: PathBuf,
}

impl MountPaths {
    /// Returns the start of a command line that has the mounts of `kind`.
    fn list_arguments(&self, kind: MountKind) -> Vec<OsString> {
        let original_root = self.original_root.as_os_str();
        let copy_root = self.copy_root.as_os_str();
        let mut arguments: Vec<&OsStr> = Vec::new();
        if kind == MountKind::Overlay {
            arguments.extend(BIND_ALL_ARGUMENTS.map(OsStr::new));
            arguments.extend(["--overlay-src".as_ref(), original_root]);
            arguments.extend([
                "--overlay".as_ref(),
                copy_root,
                self.overlay_work_directory.as_os_str(),
                copy_root,
            ]);
        }
        // This is a second process, because bubblewrap cannot bind a mount that it has made.
        if kind != MountKind::None {
            arguments.extend(BIND_ALL_ARGUMENTS.map(OsStr::new));
            arguments.extend(["--bind".as_ref(), copy_root, original_root]);
        }
        arguments.into_iter().map(OsStr::to_owned).collect()
    }

    /// Returns the best mounts that work on this system.
    fn probe_mounts(&self, app: &App) -> MountKind {
        if self.copy_root.starts_with(&self.original_root) {
            return MountKind::None;
        }
        let can_mount = |kind| {
            let mut command = app.get_project().create_command(BIND_ALL_ARGUMENTS[0]);
            command.args(&self.list_arguments(kind)[1..]).arg("true");
            command
                .stdin(Stdio::null())
                .output()
                .is_ok_and(|output| output.status.success())
        };
        if self.probe_overlay_markers().is_ok() && can_mount(MountKind::Overlay) {
            MountKind::Overlay
        } else if can_mount(MountKind::Bind) {
            MountKind::Bind
        } else {
            MountKind::None
        }
    }

    fn probe_overlay_markers(&self) -> io::Result<()> {
        fs::create_dir(&self.overlay_work_directory)?;
        let directory = self.overlay_work_directory.with_extension("probe");
        fs::create_dir(&directory)?;
        set_opaque_marker(&directory)?;
        create_whiteout(&directory.join("whiteout"))
    }
}

/// A copy of the project that is removed when this is dropped or the process ends.
pub struct TemporaryProject {
    copy: ProjectCopy,
    mount_paths: MountPaths,
    mount_kind: MountKind,
    cancellation: CancellationToken,
    temp_directory: TempDirectory,
}

impl TemporaryProject {
    /// Creates a plain directory with the first of `states`, and copies of all ignored files.
    /// `root_name` defaults to the name of the real root.
    pub fn create_copy(
        app: &App,
        states: &SessionStates,
        root_name: Option<&OsStr>,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let mut project =
            Self::open_copy(app, states, root_name, cancellation, |_| MountKind::None)?;
        project.set_state(states, 0)?;
        Ok(project)
    }

    /// Creates a copy that has no state yet, and that only [`Self::create_command`] can use. Where
    /// bubblewrap works, its ignored files are not copied.
    pub(crate) fn open_mounted_copy(
        app: &App,
        states: &SessionStates,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        Self::open_copy(
            app,
            states,
            /* root_name */ None,
            cancellation,
            |paths| paths.probe_mounts(app),
        )
    }

    fn open_copy(
        app: &App,
        states: &SessionStates,
        root_name: Option<&OsStr>,
        cancellation: &CancellationToken,
        select_mounts: impl FnOnce(&MountPaths) -> MountKind,
    ) -> Result<Self> {
        let environment = app.get_environment();
        let variable = environment.get_variables().get_path("TMPDIR");
        let parent = variable
            .filter(|path| path.is_absolute())
            .unwrap_or("/tmp".as_ref());
        let temp_directory = parent
            .canonicalize()
            .and_then(|parent| TempDirectory::new(&parent, "harness-copy-"))
            .map_err(|source| Error::File {
                path: parent.to_owned(),
                source,
            })?;
        let temp_path = temp_directory.get_path();
        let root = app.get_project_root();
        // Some tools derive a name from that of the root.
        let root_name = root_name.or(root.file_name()).unwrap_or("root".as_ref());
        let mount_paths = MountPaths {
            original_root: root.to_owned(),
            copy_root: temp_path.join("project").join(root_name),
            overlay_work_directory: temp_path.join("overlay"),
        };
        fs::create_dir_all(&mount_paths.copy_root)?;
        let mount_kind = select_mounts(&mount_paths);
        let mode = match mount_kind {
            MountKind::Overlay => CopyMode::OverlayUpper,
            MountKind::Bind | MountKind::None => CopyMode::Complete,
        };
        let mut excluded_directories = vec![temp_path.to_owned()];
        excluded_directories.extend(app.store.get_directory().canonicalize());
        excluded_directories.extend(environment.get_state_directory());
        Ok(Self {
            copy: ProjectCopy::open_copy(
                root,
                &mount_paths.copy_root,
                &excluded_directories,
                states,
                mode,
                cancellation,
            )?,
            mount_paths,
            mount_kind,
            cancellation: cancellation.clone(),
            temp_directory,
        })
    }

    /// Returns the canonical root of the copy.
    pub fn get_root(&self) -> &Path {
        self.copy.get_root()
    }

    /// Returns the private directory that contains the copy, below `project/`.
    pub fn get_temp_directory(&self) -> &Path {
        self.temp_directory.get_path()
    }

    /// Returns the object directories of the real repositories, which git must be able to read.
    pub fn list_object_directories(&self) -> Vec<PathBuf> {
        self.copy.get_object_directories().iter().cloned().collect()
    }

    /// See [`ProjectCopy::list_limitations`].
    pub fn list_limitations(&self) -> Vec<String> {
        self.copy.list_limitations()
    }

    /// See [`ProjectCopy::set_state`].
    pub fn set_state(&mut self, states: &SessionStates, state_index: usize) -> Result<()> {
        let result = self.copy.set_state(states, state_index);
        check_cancellation(&self.cancellation)?;
        Ok(result?)
    }

    /// See [`ProjectCopy::apply_step`].
    pub fn apply_step(&mut self, states: &SessionStates, step_index: usize) -> Result<()> {
        let result = self.copy.apply_step(states, step_index);
        check_cancellation(&self.cancellation)?;
        Ok(result?)
    }

    /// See [`ProjectCopy::list_modified_paths`].
    pub fn list_modified_paths(&self) -> Result<Vec<PathBuf>> {
        Ok(self.copy.list_modified_paths()?)
    }

    /// See [`ProjectCopy::read_state_file`].
    pub fn read_state_file(
        &self,
        states: &SessionStates,
        state_index: usize,
        path: &Path,
    ) -> io::Result<Option<Vec<u8>>> {
        self.copy.read_state_file(states, state_index, path)
    }

    /// See [`ProjectCopy::read_copied_file`].
    pub fn read_copied_file(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        self.copy.read_copied_file(path)
    }

    /// See [`ProjectCopy::is_build_output`].
    pub fn is_build_output(&mut self, path: &Path) -> bool {
        self.copy.is_build_output(path)
    }

    /// Whether the project's own path leads to the copy in a command.
    pub(crate) fn is_mounted(&self) -> bool {
        self.mount_kind != MountKind::None
    }

    /// Returns a command that runs `words` in the copy, or `None` if the copy lacks the working
    /// directory. Paths of the project in `words` and in the variables are replaced.
    pub(crate) fn create_command(&self, app: &App, words: &[OsString]) -> Option<Command> {
        let project = app.get_project();
        let relative_directory = project.cwd.strip_prefix(&project.root).ok()?;
        let directory: PathBuf = self.get_root().iter().chain(relative_directory).collect();
        let is_in_lower_directory = self.mount_kind == MountKind::Overlay
            && self.copy.is_in_build_output(relative_directory);
        if !directory.is_dir() && !is_in_lower_directory {
            return None;
        }
        let relocate_value = |value: &OsStr| {
            let bytes = self
                .copy
                .get_relocator()
                .relocate_text(value.as_encoded_bytes())?;
            Some(bytes_to_path(&bytes).as_os_str().to_owned())
        };

        let mut arguments = self.mount_paths.list_arguments(self.mount_kind);
        if self.is_mounted() {
            for object_directory in self.copy.get_object_directories() {
                arguments.extend([
                    "--ro-bind".into(),
                    object_directory.into(),
                    object_directory.into(),
                ]);
            }
        }
        // With a shell, a missing program has the same status and message with and without mounts.
        arguments.extend(
            ["/bin/sh", "-c", r#"cd "$1" && shift && exec "$@""#, "sh"].map(OsString::from),
        );
        arguments.push(directory.into());
        arguments.extend(
            words
                .iter()
                .map(|word| relocate_value(word).unwrap_or_else(|| word.clone())),
        );

        let mut command = project.create_command(&arguments[0]);
        command
            .args(&arguments[1..])
            .current_dir("/")
            .stdin(Stdio::null());
        for (name, value) in project.variables.iter() {
            if let Some(relocated_value) = relocate_value(value) {
                command.env(name, relocated_value);
            }
        }
        for name in GIT_LOCATION_VARIABLES {
            command.env_remove(name);
        }
        // If the root has no repository, git must not find one above it.
        let ceiling_directories = [self.get_root(), &project.root].map(Path::parent);
        if let Ok(value) = std::env::join_paths(ceiling_directories.into_iter().flatten()) {
            command.env("GIT_CEILING_DIRECTORIES", value);
        }
        Some(command)
    }
}
