//! Kills child processes when this process ends, even by SIGKILL.
//!
//! One shell per process waits until its input is closed. It then reads the list of live process
//! groups from a second pipe, and kills them. So a change of the list does not wake it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use harness_os::process::ProcessGroup;
use itertools::Itertools;

/// Its standard output is the reading end of the list's pipe.
const WATCHDOG_SCRIPT: &str = r#"
    read -r line
    while read -r line; do live_groups=$line; done <&1
    for group in $live_groups; do kill -s KILL -- "-$group"; done
"#;

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog {
    shell: None,
    groups: Vec::new(),
});

struct Watchdog {
    shell: Option<WatchdogShell>,
    groups: Vec<ProcessGroup>,
}

impl Watchdog {
    /// Starts a shell if there is none, or if it has been killed.
    fn ensure_shell(&mut self) -> io::Result<()> {
        self.shell
            .take_if(|shell| !matches!(shell.process.try_wait(), Ok(None)));
        if self.shell.is_none() {
            self.shell = Some(WatchdogShell::spawn_shell()?);
        }
        Ok(())
    }

    fn send_group_list(&mut self) {
        if let Some(shell) = &mut self.shell {
            // This process has both ends of the pipe, so no operation fails.
            drop(shell.replace_list(&(self.groups.iter().join(" ") + "\n")));
        }
    }
}

struct WatchdogShell {
    process: Child,
    list_reader: PipeReader,
    list_writer: PipeWriter,
    /// The size of the line that is in the pipe.
    list_bytes: usize,
}

impl WatchdogShell {
    fn spawn_shell() -> io::Result<Self> {
        let (list_reader, list_writer) = io::pipe()?;
        let mut command = create_watchdog_command(WATCHDOG_SCRIPT);
        let (process, _) = ProcessGroup::spawn_leader(command.stdout(list_reader.try_clone()?))?;
        Ok(Self {
            process,
            list_reader,
            list_writer,
            list_bytes: 0,
        })
    }

    /// Adds `line` before it removes the previous one, so that the pipe always ends with a list.
    fn replace_list(&mut self, line: &str) -> io::Result<()> {
        self.list_writer.write_all(line.as_bytes())?;
        let previous_bytes = std::mem::replace(&mut self.list_bytes, line.len());
        self.list_reader.read_exact(&mut vec![0; previous_bytes])
    }
}

fn lock_watchdog() -> MutexGuard<'static, Watchdog> {
    WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner)
}

fn create_watchdog_command(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", script, "sh"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Starts `script` with `arguments`. Its standard input is closed when this process ends.
pub fn spawn_watchdog_shell(script: &str, arguments: &[&Path]) -> io::Result<Child> {
    let (child, _) = ProcessGroup::spawn_leader(create_watchdog_command(script).args(arguments))?;
    Ok(child)
}

/// Starts `command` in a new process group, and registers the group with the watchdog.
pub fn spawn_process(command: Command) -> io::Result<(Child, ProcessGroup)> {
    spawn_and_register(command, ProcessGroup::spawn_leader)
}

/// Like [`spawn_process`], for a `command` that starts a new session.
pub fn spawn_session_process(command: Command) -> io::Result<(Child, ProcessGroup)> {
    spawn_and_register(command, ProcessGroup::spawn_session_leader)
}

fn spawn_and_register(
    mut command: Command,
    spawn_leader: fn(&mut Command) -> io::Result<(Child, ProcessGroup)>,
) -> io::Result<(Child, ProcessGroup)> {
    let mut watchdog = lock_watchdog();
    watchdog.ensure_shell()?;
    let (child, group) = spawn_leader(&mut command).map_err(|error| {
        io::Error::other(format!(
            "cannot run {}: {error}",
            command.get_program().display()
        ))
    })?;
    watchdog.groups.push(group);
    watchdog.send_group_list();
    Ok((child, group))
}

/// Unregisters the groups that have no members, before the system reuses their ids.
pub fn remove_exited_groups() {
    let mut watchdog = lock_watchdog();
    watchdog.groups.retain(|group| group.has_members());
    watchdog.send_group_list();
}
