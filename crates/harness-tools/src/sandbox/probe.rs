//! Proves that the sandbox confines a command, before the first command depends on it.

use std::net::{Ipv4Addr, TcpListener};
use std::process::Output;
use std::sync::OnceLock;
use std::{fs, io};

use harness_core::text::truncate_to_line;

use super::SandboxBackend;
use super::mounts::MountList;
use crate::project::Project;

const MAX_ERROR_LENGTH: usize = 200;
const HIDDEN_TEXT: &str = "harness-hidden-text";
/// Attempts what the sandbox must prevent, and then what it must allow. `$1` is the probe's
/// directory, and `$2` is a loopback port of the host.
const PROBE_SCRIPT: &str = r#"
    : >"$1/outside"
    : <>"/dev/tcp/127.0.0.1/$2" && echo connected
    read -r line <"$1/project/hidden"; echo "$line"
    : >"$1/project/inside"
"#;

/// The reason that the sandbox cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum SandboxUnavailable {
    /// Its program was not found.
    #[error("{0} is not installed")]
    NotInstalled(SandboxBackend),
    /// A command cannot start in it, or cannot write its project.
    #[error("{backend} cannot start: {message}")]
    CannotStart {
        /// The backend that was tested.
        backend: SandboxBackend,
        /// The start of its error output.
        message: String,
    },
    /// A command in it performed a forbidden action.
    #[error("{backend} did not prevent {action}")]
    Ineffective {
        /// The backend that was tested.
        backend: SandboxBackend,
        /// A description of that action.
        action: &'static str,
    },
    /// The files or the port of the test cannot be created.
    #[error("the sandbox cannot be tested: {0}")]
    Io(#[from] io::Error),
}

impl SandboxUnavailable {
    /// Returns what the user can do about it.
    pub fn get_hint(&self) -> &'static str {
        match (self, SandboxBackend::NATIVE) {
            (Self::Io(_), _) => "check that TMPDIR is writable and the loopback interface is up",
            (_, SandboxBackend::Seatbelt) => "start harness outside any other sandbox",
            (Self::NotInstalled(_), _) => {
                "run `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`"
            }
            (Self::Ineffective { .. }, _) => "check which program `command -v bwrap` names",
            (Self::CannotStart { .. }, _) => {
                "allow user namespaces; on Ubuntu, run \
                 `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
            }
        }
    }
}

/// Tests the sandbox on first use, and caches the result.
#[derive(Debug, Default)]
pub struct SandboxProbe {
    result: OnceLock<Result<(), SandboxUnavailable>>,
}

impl SandboxProbe {
    pub fn get_unavailable_reason(&self, project: &Project) -> Option<&SandboxUnavailable> {
        self.result
            .get_or_init(|| verify_sandbox(SandboxBackend::NATIVE, project))
            .as_ref()
            .err()
    }

    pub fn is_available(&self, project: &Project) -> bool {
        self.get_unavailable_reason(project).is_none()
    }
}

fn verify_sandbox(backend: SandboxBackend, project: &Project) -> Result<(), SandboxUnavailable> {
    let temp_dir = tempfile::Builder::new()
        .prefix("harness-probe-")
        .tempdir()?;
    let directory = temp_dir.path().canonicalize()?;
    let project_directory = directory.join("project");
    let hidden_file = project_directory.join("hidden");
    fs::create_dir(&project_directory)?;
    fs::write(&hidden_file, HIDDEN_TEXT)?;
    let mut mounts = MountList::new(&directory)?;
    mounts.bind_writable(&project_directory);
    mounts.hide_path(&hidden_file);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;

    let output = backend
        .create_probe_command(project, &mounts)?
        .args(["bash", "-c", PROBE_SCRIPT, "bash"])
        .arg(&directory)
        .arg(listener.local_addr()?.port().to_string())
        // These could run other code, or end the script at its first failure.
        .env_remove("BASH_ENV")
        .env_remove("POSIXLY_CORRECT")
        .env_remove("SHELLOPTS")
        .current_dir("/")
        .output();
    let Output { stdout, stderr, .. } = match output {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(SandboxUnavailable::NotInstalled(backend));
        }
        result => result?,
    };

    let stdout = String::from_utf8_lossy(&stdout);
    let attempts = [
        (
            "a write outside the project",
            directory.join("outside").exists(),
        ),
        ("a network connection", stdout.contains("connected")),
        ("reading a hidden file", stdout.contains(HIDDEN_TEXT)),
    ];
    if let Some((action, _)) = attempts
        .into_iter()
        .find(|(_, has_succeeded)| *has_succeeded)
    {
        return Err(SandboxUnavailable::Ineffective { backend, action });
    }
    if !project_directory.join("inside").exists() {
        let message = truncate_to_line(&String::from_utf8_lossy(&stderr), MAX_ERROR_LENGTH);
        return Err(SandboxUnavailable::CannotStart { backend, message });
    }
    Ok(())
}
