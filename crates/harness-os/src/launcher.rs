//! Runs this executable as a launcher, which changes its own process and then executes a program.
//!
//! On Linux, it limits a sandboxed program to the socket files of its sandbox. Landlock forbids
//! mounts, so it must be applied inside the sandbox. On macOS, it starts a session with a terminal.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

const LAUNCHER_FLAG: &str = "--internal-sandbox-launcher";
pub(crate) const SESSION_LEADER_FLAG: &str = "--internal-session-leader";
/// The status with which shells report that a program cannot be executed.
const LAUNCH_FAILURE_STATUS: u8 = 126;

/// Returns the launcher's arguments, which precede the program and its arguments.
///
/// The program can connect to the sockets that it or its descendants create, and to those below
/// `socket_directory`.
pub fn list_launcher_arguments(socket_directory: Option<&Path>) -> [OsString; 2] {
    [
        LAUNCHER_FLAG.into(),
        socket_directory.map_or_default(OsString::from),
    ]
}

/// Executes the requested program if this process was started as a launcher, and then returns only
/// on failure. Returns `None` for any other process.
pub fn run_launcher_if_requested() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let result = match arguments.next()?.to_str()? {
        LAUNCHER_FLAG => restrict_sockets(Path::new(&arguments.next()?)),
        SESSION_LEADER_FLAG => start_terminal_session(),
        _ => return None,
    };
    let program = arguments.next()?;
    let error = match result {
        Ok(()) => Command::new(&program).args(arguments).exec(),
        Err(error) => error,
    };
    eprintln!("cannot launch {}: {error}", program.display());
    Some(LAUNCH_FAILURE_STATUS.into())
}

fn start_terminal_session() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(rustix::process::ioctl_tiocsctty(io::stdin())?)
}

/// Whether the kernel can restrict connections to socket files.
#[cfg(target_os = "linux")]
pub fn is_launcher_supported() -> bool {
    create_ruleset().is_ok()
}

#[cfg(target_os = "linux")]
fn create_ruleset() -> Result<landlock::RulesetCreated, landlock::RulesetError> {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .create()
}

#[cfg(target_os = "linux")]
fn restrict_sockets(socket_directory: &Path) -> io::Result<()> {
    use std::fs::File;

    use landlock::{AccessFs, PathBeneath, RulesetCreatedAttr};

    // Every ruleset denies renames between directories, unless it has a rule for `Refer`.
    let mut rules = vec![PathBeneath::new(File::open("/")?, AccessFs::Refer)];
    if !socket_directory.is_empty() {
        let directory = File::open(socket_directory)?;
        rules.push(PathBeneath::new(directory, AccessFs::ResolveUnix));
    }
    let mut ruleset = create_ruleset().map_err(io::Error::other)?;
    for rule in rules {
        ruleset = ruleset.add_rule(rule).map_err(io::Error::other)?;
    }
    ruleset.restrict_self().map_err(io::Error::other)?;
    Ok(())
}

/// Always `false`: Landlock exists only on Linux.
#[cfg(not(target_os = "linux"))]
pub fn is_launcher_supported() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
fn restrict_sockets(_socket_directory: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
