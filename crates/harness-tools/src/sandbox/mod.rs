//! Confines the shell commands of a session.
//!
//! The project and a private temporary directory are writable. All other paths are read-only or
//! hidden, and the host's network is unreachable. One [`layout`] is computed from the policy, and
//! [`bubblewrap`] or [`seatbelt`] enforces it. Both are compiled and tested on every system.

mod bubblewrap;
pub(crate) mod error;
mod git_objects;
mod home;
pub(crate) mod interface;
mod layout;
mod layout_builder;
mod mounts;
mod placeholders;
pub(crate) mod probe;
mod seatbelt;
mod session_directory;
mod work_tree;

use std::io;
use std::process::Command;
use std::sync::Arc;

use self::bubblewrap::BubblewrapSandbox;
use self::error::SandboxError;
pub use self::git_objects::remove_git_caches;
use self::interface::Sandbox;
use self::mounts::MountList;
use self::seatbelt::SeatbeltSandbox;
use crate::policy::Policy;
use crate::project::Project;

/// The program that enforces the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum SandboxBackend {
    /// Linux namespaces, through `bwrap`.
    #[strum(serialize = "bubblewrap")]
    Bubblewrap,
    /// The sandbox of macOS, through `sandbox-exec`.
    Seatbelt,
}

impl SandboxBackend {
    /// The backend of this operating system.
    pub const NATIVE: Self = if cfg!(target_os = "macos") {
        Self::Seatbelt
    } else {
        Self::Bubblewrap
    };

    /// Creates the sandbox of one session.
    pub(crate) fn start_sandbox(
        self,
        project: &Project,
        policy: &Policy,
    ) -> Result<Arc<dyn Sandbox>, SandboxError> {
        Ok(match self {
            Self::Bubblewrap => Arc::new(BubblewrapSandbox::new(project, policy)?),
            Self::Seatbelt => Arc::new(SeatbeltSandbox::new(project, policy)?),
        })
    }

    /// Returns a command that runs its further arguments with only the base restrictions and `mounts`.
    fn create_probe_command(self, project: &Project, mounts: &MountList) -> io::Result<Command> {
        match self {
            Self::Bubblewrap => bubblewrap::create_probe_command(project, mounts),
            Self::Seatbelt => seatbelt::create_seatbelt_command(project, mounts, None),
        }
    }
}
