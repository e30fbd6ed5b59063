//! The host directory that contains a session's private `/tmp`.

use std::path::PathBuf;
use std::{env, fs, io};

use harness_os::files::create_private_directories;

use super::mounts::TMP_PATH;
use crate::policy::Policy;
use crate::policy::restrictions::iter_sandbox_directories;
use crate::process::temp_directory::TempDirectory;
use crate::project::{Project, resolve_real_path};

/// A directory that is removed when this value is dropped or this process ends, even by SIGKILL.
pub struct SessionDirectory {
    /// Only the user can open it.
    pub path: PathBuf,
    /// The subdirectory that is the commands' temporary directory.
    pub tmp_path: PathBuf,
    _temp_directory: TempDirectory,
}

impl SessionDirectory {
    pub fn new(project: &Project, policy: &Policy) -> io::Result<Self> {
        // On macOS, the default directory leaves too little of the 104 bytes of a socket's path.
        let temp_path = if cfg!(target_os = "macos") {
            TMP_PATH.into()
        } else {
            env::temp_dir()
        };
        let mut parent = resolve_real_path(&project.cwd.join(temp_path));
        // In the project, a command could replace the directory with a link to any other.
        if iter_sandbox_directories(project).any(|directory| parent.starts_with(directory)) {
            let cache_directory = policy.user_directories.cache.clone();
            parent = cache_directory.ok_or_else(|| {
                io::Error::other("the temporary directory is in the project; set TMPDIR")
            })?;
            create_private_directories(&parent)?;
        }
        let temp_directory = TempDirectory::new(&parent, "harness-")?;
        let path = temp_directory.get_path().join("session");
        let tmp_path = path.join("tmp");
        create_private_directories(&path)?;
        fs::create_dir(&tmp_path)?;
        Ok(Self {
            path,
            tmp_path,
            _temp_directory: temp_directory,
        })
    }
}
