//! The sandbox on Linux. Each command has its own bubblewrap process, whose mounts reflect the
//! current rules and files. The commands share a directory and a network namespace.

mod arguments;
mod network;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_os::files::get_descriptor_path;
use harness_os::launcher::{is_launcher_supported, list_launcher_arguments};
use harness_os::pseudo_terminal::list_session_leader_words;
use harness_os::sockets::{UnixSockets, create_socket_filter};

use self::arguments::{
    ISOLATION_ARGUMENTS, iter_paths_in_tmp, prepare_mount_arguments, prepare_tmp_arguments,
};
use self::network::SharedNetwork;
use super::error::SandboxError;
use super::interface::{CommandRequest, ConfinedCommand, Loopback, Sandbox, SandboxFeatures};
use super::layout::compute_layout;
use super::mounts::{MountList, TMP_PATH};
use super::session_directory::SessionDirectory;
use crate::policy::Policy;
use crate::process::runner::SpawnMode;
use crate::project::Project;

/// Opens `$0` as descriptor 3, which `Command` cannot pass, and executes the other arguments.
const OPEN_FILTER_SCRIPT: &str = r#"exec "$@" 3<"$0""#;
const LAUNCHER_MOUNT_PATH: &str = "/dev/.harness-launcher";

pub struct BubblewrapSandbox {
    directory: SessionDirectory,
    /// If this is `None`, each command has its own loopback.
    network: Option<SharedNetwork>,
    /// The executable that limits a command to the sandbox's own Unix sockets.
    launcher: Option<PathBuf>,
}

impl BubblewrapSandbox {
    pub fn new(project: &Project, policy: &Policy) -> Result<Self, SandboxError> {
        // A command could replace an executable in the project.
        let launcher = policy
            .sandbox
            .launcher
            .clone()
            .filter(|path| !project.contains_path(path) && is_launcher_supported());
        Ok(Self {
            directory: SessionDirectory::new(project, policy)?,
            network: SharedNetwork::new(project).ok(),
            launcher,
        })
    }

    /// Returns a `bwrap` command with the seccomp program in `socket_filter`, and no mounts of the
    /// project.
    fn create_bwrap_command(
        &self,
        socket_filter: &File,
        request: &CommandRequest<'_>,
    ) -> Result<Command, SandboxError> {
        let mut command = request.project.create_command("/bin/sh");
        command
            .args(["-c", OPEN_FILTER_SCRIPT])
            .arg(get_descriptor_path(socket_filter)?);
        match &self.network {
            Some(network) => command.args(&network.bwrap_words),
            None => command.arg("bwrap").args(ISOLATION_ARGUMENTS),
        };
        command.args(["--seccomp", "3"]);
        // `--unsetenv` is not enough: the environment of `bwrap` is readable in the sandbox's
        // `/proc`.
        request.remove_withheld_variables(&mut command);
        Ok(command)
    }
}

impl Sandbox for BubblewrapSandbox {
    fn confine_command(
        &self,
        request: &CommandRequest<'_>,
    ) -> Result<ConfinedCommand, SandboxError> {
        let layout = compute_layout(request, MountList::new(&self.directory.path)?)?;
        let mounts = layout.mounts;
        let launcher = self.launcher.as_ref().filter(|path| path.is_file());
        let socket_filter = create_socket_filter(match launcher {
            Some(_) => UnixSockets::Allowed,
            None => UnixSockets::Denied,
        })?;
        let mut command = self.create_bwrap_command(&socket_filter, request)?;
        for (name, value) in request.iter_sandbox_variables() {
            command.arg("--setenv").args([name, value]);
        }
        command
            .args(prepare_tmp_arguments(&mounts, &self.directory.tmp_path)?)
            .args(prepare_mount_arguments(&mounts)?)
            .args(["--setenv", "TMPDIR", TMP_PATH])
            .args(["--setenv", "XDG_CACHE_HOME", "/tmp/.cache"])
            .arg("--chdir")
            .arg(request.directory);
        if let Some(launcher) = launcher {
            // A rule for `/tmp` would also cover the host's directories that are mounted below it.
            let has_mount_in_tmp = iter_paths_in_tmp(&mounts).next().is_some();
            let socket_directory = (!has_mount_in_tmp).then_some(Path::new(TMP_PATH));
            command
                .arg("--ro-bind")
                .arg(launcher)
                .args([LAUNCHER_MOUNT_PATH, LAUNCHER_MOUNT_PATH])
                .args(list_launcher_arguments(socket_directory));
        }
        if request.has_terminal {
            command.args(list_session_leader_words()?);
        }
        command.arg(request.program);
        Ok(ConfinedCommand {
            command,
            spawn_mode: SpawnMode::DedicatedThread,
            hidden_files: layout.hidden_files,
            allows_unix_sockets: launcher.is_some(),
            temporary_paths: vec![
                mounts.get_temp_directory().to_owned(),
                get_descriptor_path(&socket_filter)?,
            ],
            resources: Box::new((mounts, layout.placeholder_guards, socket_filter)),
        })
    }

    fn get_features(&self) -> SandboxFeatures {
        SandboxFeatures {
            loopback: match self.network {
                Some(_) => Loopback::Shared,
                None => Loopback::PerCommand,
            },
            replaces_tmp: true,
        }
    }
}

pub fn create_probe_command(project: &Project, mounts: &MountList) -> io::Result<Command> {
    let mut command = project.create_command("bwrap");
    command
        .args(ISOLATION_ARGUMENTS)
        .args(prepare_mount_arguments(mounts)?)
        .args(["--seccomp", "0"])
        .stdin(create_socket_filter(UnixSockets::Denied)?);
    Ok(command)
}
