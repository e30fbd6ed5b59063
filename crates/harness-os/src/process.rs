//! Process groups, signals, and waiting for input.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTTIN, SIGTTOU};
use signal_hook::flag;
use signal_hook::iterator::{Handle, Signals};

/// Observes whether the reader of a pipe has consumed its input. It keeps the pipe open.
#[derive(Debug)]
pub struct PipeMonitor(OwnedFd);

impl PipeMonitor {
    /// Duplicates `pipe`, which is the write end.
    pub fn new(pipe: &impl AsFd) -> io::Result<Self> {
        Ok(Self(pipe.as_fd().try_clone_to_owned()?))
    }

    /// Returns `false` if the system does not report the number of unread bytes.
    pub fn has_unread_bytes(&self) -> bool {
        rustix::io::ioctl_fionread(&self.0).is_ok_and(|byte_count| byte_count > 0)
    }
}

/// The process group of a child process, which its descendants inherit.
#[derive(Clone, Copy, Debug)]
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    /// Starts `command` as the leader of a new process group.
    pub fn spawn_leader(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = Self(Pid::from_child(&child));
        Ok((child, group))
    }

    /// Starts `command`, which itself starts a new session, and waits until it has done so.
    pub fn spawn_session_leader(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut child = command.spawn()?;
        let group = Self(Pid::from_child(&child));
        while !group.has_members() && child.try_wait()?.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok((child, group))
    }

    /// Sends `SIGKILL` to the group. It is not an error if the group is empty.
    pub fn kill_group(self) {
        _ = process::kill_process_group(self.0, Signal::KILL);
    }

    /// Whether the leader was stopped for reading or writing the terminal from the background.
    pub fn is_stopped_on_terminal_io(self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = process::waitid(WaitId::Pid(self.0), options).ok().flatten();
        matches!(
            status.and_then(|status| status.stopping_signal()),
            Some(SIGTTIN | SIGTTOU)
        )
    }

    /// Whether any process of the group still exists.
    pub fn has_members(self) -> bool {
        process::test_kill_process_group(self.0).is_ok()
    }
}

/// Prints the process group id.
impl fmt::Display for ProcessGroup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_raw_nonzero().fmt(formatter)
    }
}

/// Returns the number of the signal that terminated a process, if any.
pub fn get_fatal_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// Whether `host` is the local host name and process `pid` exists.
pub fn is_process_running(host: &str, pid: u64) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    rustix::system::uname().nodename().to_bytes() == host.as_bytes()
        && pid.is_some_and(|pid| process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
}

/// Returns the real user id of this process.
pub fn get_user_id() -> u32 {
    process::getuid().as_raw()
}

/// Waits up to `timeout` for any of `sources` to be readable or closed. Returns a flag for each.
pub fn poll_readable<S: AsFd>(sources: &[S], timeout: Duration) -> io::Result<Vec<bool>> {
    // The `poll` of macOS does not support devices such as `/dev/tty`.
    #[cfg(target_os = "macos")]
    if crate::select::supports_descriptors(sources) {
        return crate::select::select_readable(sources, timeout);
    }
    let mut poll_fds: Vec<_> = sources
        .iter()
        .map(|source| PollFd::new(source, PollFlags::IN))
        .collect();
    let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
    rustix::io::retry_on_intr(|| poll(&mut poll_fds, Some(&timeout)))?;
    Ok(poll_fds
        .iter()
        .map(|poll_fd| !poll_fd.revents().is_empty())
        .collect())
}

/// Waits up to `timeout` for `source` to be readable or closed, and returns whether it is.
pub fn wait_for_input(source: impl AsFd, timeout: Duration) -> bool {
    poll_readable(&[source], timeout).is_ok_and(|readable_flags| readable_flags == [true])
}

/// Blocks until the reader of the pipe or socket `sink` has closed it, which never happens to a
/// file. Returns false if `sink` cannot be polled.
pub fn wait_for_hangup(sink: impl AsFd) -> bool {
    // Unlike Linux, macOS reports a hangup only if it is requested.
    let mut poll_fds = [PollFd::new(&sink, PollFlags::HUP)];
    let result = rustix::io::retry_on_intr(|| poll(&mut poll_fds, /* timeout */ None));
    let events = poll_fds[0].revents();
    result.is_ok() && events.intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Calls `on_signal` on a new thread for each `SIGINT`, `SIGTERM` and `SIGHUP`. The last two first
/// set `shutdown_flag`, and a `SIGTERM` while it is set exits with `exit_status` immediately.
pub fn forward_signals(
    shutdown_flag: Arc<AtomicBool>,
    exit_status: i32,
    on_signal: impl Fn() + Send + 'static,
) -> io::Result<()> {
    // A second `SIGHUP` must not exit: a closing terminal sends one, and so does its shell.
    flag::register_conditional_shutdown(SIGTERM, exit_status, Arc::clone(&shutdown_flag))?;
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    // A signal handler must not take locks, so `on_signal` cannot run in one.
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if signal != SIGINT {
                shutdown_flag.store(true, Ordering::SeqCst);
            }
            on_signal();
        }
    });
    Ok(())
}

/// Ends the subscription of [`handle_first_signal`] when it is dropped. The signals are then
/// ignored until another handler is registered.
pub struct SignalGuard(Handle);

impl Drop for SignalGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Calls `on_signal` on a new thread for the first `SIGINT`, `SIGTERM` or `SIGHUP`.
pub fn handle_first_signal(on_signal: impl FnOnce() + Send + 'static) -> io::Result<SignalGuard> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let guard = SignalGuard(signals.handle());
    std::thread::Builder::new().spawn(move || {
        if signals.forever().next().is_some() {
            on_signal();
        }
    })?;
    Ok(guard)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn killed_group_has_no_members() {
        let (mut child, group) =
            ProcessGroup::spawn_leader(Command::new("sleep").arg("60")).unwrap();
        assert!(group.has_members());
        group.kill_group();
        assert_eq!(get_fatal_signal(child.wait().unwrap()), Some(9));
        assert!(!group.has_members());
    }

    #[test]
    fn process_on_another_host_is_not_running() {
        assert!(!is_process_running(
            "other.invalid",
            std::process::id().into()
        ));
    }

    #[test]
    fn poll_reports_only_readable_sources() {
        let (idle_reader, _idle_writer) = io::pipe().unwrap();
        let (ready_reader, mut ready_writer) = io::pipe().unwrap();
        ready_writer.write_all(b"x").unwrap();
        let readable_flags = poll_readable(&[idle_reader, ready_reader], Duration::ZERO).unwrap();
        assert_eq!(readable_flags, [false, true]);
    }
}
