//! Makes the exit of a child process visible to `poll`, so that one call waits for it and for output.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, ExitStatus};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::process::{poll_readable, wait_for_input};

/// Observes one child process, which is reaped even if this is dropped first.
pub struct ExitMonitor {
    /// Becomes readable when the process has exited.
    descriptor: OwnedFd,
    /// `None` once the status has been read.
    status_source: Option<StatusSource>,
}

enum StatusSource {
    Child(Child),
    /// Waits for the child, and then closes the other end of the descriptor.
    Thread(JoinHandle<io::Result<ExitStatus>>),
}

impl ExitMonitor {
    /// Needs no thread if the system has process descriptors.
    pub fn from_child(mut child: Child) -> io::Result<Self> {
        let Some(descriptor) = open_exit_descriptor(&child) else {
            return Self::from_waiting_task(move || child.wait());
        };
        Ok(Self {
            descriptor,
            status_source: Some(StatusSource::Child(child)),
        })
    }

    /// Runs `wait_for_child` on a new thread. The process counts as exited when that returns.
    pub fn from_waiting_task(
        wait_for_child: impl FnOnce() -> io::Result<ExitStatus> + Send + 'static,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let thread = thread::Builder::new().spawn(move || {
            let status = wait_for_child();
            drop(writer);
            status
        })?;
        Ok(Self {
            descriptor: reader.into(),
            status_source: Some(StatusSource::Thread(thread)),
        })
    }

    /// Whether the process has exited.
    pub fn has_exited(&self) -> bool {
        wait_for_input(&self.descriptor, Duration::ZERO)
    }

    /// Waits up to `timeout` for the exit, or for any of `pipes` to be readable or closed. Returns
    /// a flag for each pipe, followed by one for the exit.
    pub fn poll_with_pipes<'a>(
        &'a self,
        pipes: impl Iterator<Item = &'a PipeReader>,
        timeout: Duration,
    ) -> io::Result<Vec<bool>> {
        let mut descriptors: Vec<_> = pipes.map(AsFd::as_fd).collect();
        descriptors.push(self.descriptor.as_fd());
        poll_readable(&descriptors, timeout)
    }

    /// Waits for the exit. Fails if it is called a second time.
    pub fn wait_for_status(&mut self) -> io::Result<ExitStatus> {
        let result = self.status_source.take().and_then(|source| match source {
            StatusSource::Child(mut child) => Some(child.wait()),
            StatusSource::Thread(thread) => thread.join().ok(),
        });
        result.ok_or_else(|| io::Error::other("the exit status of the command is unavailable"))?
    }
}

impl Drop for ExitMonitor {
    fn drop(&mut self) {
        if let Some(StatusSource::Child(mut child)) = self.status_source.take() {
            drop(thread::Builder::new().spawn(move || child.wait()));
        }
    }
}

#[cfg(target_os = "linux")]
fn open_exit_descriptor(child: &Child) -> Option<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    pidfd_open(Pid::from_child(child), PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn open_exit_descriptor(_child: &Child) -> Option<OwnedFd> {
    None
}
