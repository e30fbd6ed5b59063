//! Runs a process in its own process group, and streams its output.
//!
//! The run ends when the process exits, not when its pipes close, because a background child can
//! keep them open indefinitely.

use std::io::{self, PipeReader, Read, Write};
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use harness_core::CancellationToken;
use harness_os::exit_monitor::ExitMonitor;
use harness_os::process::{ProcessGroup, get_fatal_signal};

use super::watchdog;

/// The maximum capacity of a pipe. After the exit, any further output is from a background child.
const MAX_PIPE_BYTES: usize = 1 << 20;
const READ_BUFFER_BYTES: usize = 16 << 10;
const FLUSH_INTERVAL: Duration = CancellationToken::POLL_INTERVAL.saturating_mul(4);

/// The reason that a process ended. The `Display` text is stored in session logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessExit {
    /// It exited with this status code.
    Exited(i32),
    /// This signal, which harness did not send, terminated it.
    Signalled(i32),
    /// It was killed after this timeout.
    TimedOut(Duration),
    /// It was killed because cancellation was requested.
    Cancelled,
    /// It was killed because it had been stopped for accessing the terminal.
    BlockedOnTerminal,
}

impl ProcessExit {
    fn from_status(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) => Self::Exited(code),
            None => Self::Signalled(get_fatal_signal(status).unwrap_or_default()),
        }
    }
}

impl fmt::Display for ProcessExit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exit status {code}"),
            Self::Signalled(signal) => write!(formatter, "killed by signal {signal}"),
            Self::TimedOut(timeout) => {
                write!(formatter, "timed out after {timeout:?}, and was killed")
            }
            Self::Cancelled => formatter.write_str("interrupted by the user, and killed"),
            Self::BlockedOnTerminal => formatter.write_str(
                "it waited for the terminal, as for a password, and was killed; \
                 the user must run it",
            ),
        }
    }
}

/// Runs `command` until it exits, `timeout` elapses or `cancellation` is requested.
///
/// Standard output is copied to `output`. Standard error is copied to `error_output` or, if that is
/// `None`, to `output` in the order in which it was written.
pub fn run_process(
    mut command: Command,
    timeout: Duration,
    cancellation: &CancellationToken,
    output: &mut dyn Write,
    error_output: Option<&mut dyn Write>,
) -> io::Result<ProcessExit> {
    let mut pipes = vec![connect_output_pipe(&mut command)?];
    let mut sinks: Vec<&mut dyn Write> = vec![output];
    if let Some(sink) = error_output {
        let (pipe, writer) = io::pipe()?;
        command.stderr(writer);
        pipes.push(pipe);
        sinks.push(sink);
    }
    let mut process = RunningProcess::spawn_process(command, pipes, SpawnMode::ProcessGroup)?;
    loop {
        match process.copy_output(timeout, cancellation, &mut sinks)? {
            Some(exit_status) => return Ok(exit_status),
            None => process.kill_process(ProcessExit::TimedOut(timeout)),
        }
    }
}

/// Sends the standard output and standard error of `command` to one pipe, and returns that pipe.
pub fn connect_output_pipe(command: &mut Command) -> io::Result<PipeReader> {
    let (pipe, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    Ok(pipe)
}

/// How a process is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpawnMode {
    /// As the leader of a new process group.
    ProcessGroup,
    /// Like `ProcessGroup`, but by the thread that waits for it. A process with a parent-death
    /// signal is killed when the thread that started it ends.
    DedicatedThread,
    /// The command itself starts a new session.
    Session,
}

/// A started process. Any thread can continue to copy its output.
pub struct RunningProcess {
    streams: Vec<OutputStream>,
    exit_monitor: ExitMonitor,
    group: ProcessGroup,
    kill_reason: Option<ProcessExit>,
}

struct OutputStream {
    pipe: PipeReader,
    sink_index: usize,
}

struct PollResult {
    copied_bytes: usize,
    has_exited: bool,
}

impl RunningProcess {
    /// Starts `command`, whose output streams are connected to `pipes`.
    pub fn spawn_process(
        command: Command,
        pipes: Vec<PipeReader>,
        mode: SpawnMode,
    ) -> io::Result<Self> {
        let (exit_monitor, group) = if mode == SpawnMode::DedicatedThread {
            spawn_on_dedicated_thread(command)?
        } else {
            let (child, group) = if mode == SpawnMode::Session {
                watchdog::spawn_session_process(command)?
            } else {
                watchdog::spawn_process(command)?
            };
            (ExitMonitor::from_child(child)?, group)
        };
        let streams = pipes
            .into_iter()
            .enumerate()
            .map(|(sink_index, pipe)| OutputStream { pipe, sink_index })
            .collect();
        Ok(Self {
            streams,
            exit_monitor,
            group,
            kill_reason: None,
        })
    }

    /// Whether the process has exited. Its output may be unread.
    pub fn has_exited(&self) -> bool {
        self.exit_monitor.has_exited()
    }

    /// Kills the process group. [`Self::copy_output`] then waits for the exit, and returns `reason`.
    pub fn kill_process(&mut self, reason: ProcessExit) {
        self.kill_reason = Some(reason);
        self.group.kill_group();
    }

    /// Copies each pipe to the sink with the same index until the process exits. Returns `None` if
    /// it still runs after `timeout`. It is killed if `cancellation` is requested.
    pub fn copy_output(
        &mut self,
        timeout: Duration,
        cancellation: &CancellationToken,
        sinks: &mut [&mut dyn Write],
    ) -> io::Result<Option<ProcessExit>> {
        let start_time = Instant::now();
        let mut last_flush_time = start_time;
        while !self
            .copy_available_output(CancellationToken::POLL_INTERVAL, sinks)?
            .has_exited
        {
            if self.kill_reason.is_none() {
                if cancellation.is_requested() {
                    self.kill_process(ProcessExit::Cancelled);
                } else if self.group.is_stopped_on_terminal_io() {
                    self.kill_process(ProcessExit::BlockedOnTerminal);
                } else if start_time.elapsed() >= timeout {
                    return Ok(None);
                }
            }
            if last_flush_time.elapsed() >= FLUSH_INTERVAL {
                for sink in &mut *sinks {
                    sink.flush()?;
                }
                last_flush_time = Instant::now();
            }
        }
        self.drain_pipes(sinks)?;
        let status = self.exit_monitor.wait_for_status()?;
        watchdog::remove_exited_groups();
        Ok(self.kill_reason.or(Some(ProcessExit::from_status(status))))
    }

    /// Copies the output that was buffered at the exit, and discards all later output.
    fn drain_pipes(&mut self, sinks: &mut [&mut dyn Write]) -> io::Result<()> {
        let mut drained_bytes = 0;
        while drained_bytes < MAX_PIPE_BYTES && !self.streams.is_empty() {
            match self
                .copy_available_output(Duration::ZERO, sinks)?
                .copied_bytes
            {
                0 => break,
                copied_bytes => drained_bytes += copied_bytes,
            }
        }
        for OutputStream { mut pipe, .. } in self.streams.drain(..) {
            // Closing the pipe would send SIGPIPE to a server that was started with `&`.
            thread::spawn(move || io::copy(&mut pipe, &mut io::sink()));
        }
        Ok(())
    }

    /// Waits up to `timeout` for output or the exit, and reads once from each readable stream.
    /// Streams at end of file are removed.
    fn copy_available_output(
        &mut self,
        timeout: Duration,
        sinks: &mut [&mut dyn Write],
    ) -> io::Result<PollResult> {
        let pipes = self.streams.iter().map(|stream| &stream.pipe);
        let mut is_readable = self.exit_monitor.poll_with_pipes(pipes, timeout)?;
        let has_exited = is_readable.pop() == Some(true);
        let mut copied_bytes = 0;
        let mut buffer = [0; READ_BUFFER_BYTES];
        for index in (0..is_readable.len())
            .rev()
            .filter(|&index| is_readable[index])
        {
            let stream = &mut self.streams[index];
            // A pseudo-terminal reports its end as an error.
            let byte_count = stream.pipe.read(&mut buffer).unwrap_or(0);
            if byte_count == 0 {
                self.streams.remove(index);
            } else {
                sinks[stream.sink_index].write_all(&buffer[..byte_count])?;
                copied_bytes += byte_count;
            }
        }
        Ok(PollResult {
            copied_bytes,
            has_exited,
        })
    }
}

/// Starts `command` on a thread that does not end before the process does.
fn spawn_on_dedicated_thread(command: Command) -> io::Result<(ExitMonitor, ProcessGroup)> {
    let (group_sender, group_receiver) = mpsc::channel();
    let mut exit_monitor = ExitMonitor::from_waiting_task(move || {
        let (mut child, group) = watchdog::spawn_process(command)?;
        _ = group_sender.send(group);
        child.wait()
    })?;
    match group_receiver.recv() {
        Ok(group) => Ok((exit_monitor, group)),
        Err(error) => {
            exit_monitor.wait_for_status()?;
            Err(io::Error::other(error))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST_TIMEOUT: Duration = Duration::from_secs(30);

    fn create_shell_command(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    fn run_script(script: &str, cancellation: &CancellationToken) -> ProcessExit {
        run_process(
            create_shell_command(script),
            TEST_TIMEOUT,
            cancellation,
            &mut io::sink(),
            None,
        )
        .unwrap()
    }

    #[test]
    fn standard_error_is_copied_to_its_own_sink() {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let command = create_shell_command("echo out; echo error >&2");
        run_process(
            command,
            TEST_TIMEOUT,
            &CancellationToken::default(),
            &mut stdout,
            Some(&mut stderr),
        )
        .unwrap();
        assert_eq!(stdout, b"out\n");
        assert_eq!(stderr, b"error\n");
    }

    #[test]
    fn fatal_signal_is_reported() {
        assert_eq!(
            run_script("kill -TERM $$", &CancellationToken::default()),
            ProcessExit::Signalled(15)
        );
    }

    #[test]
    fn cancellation_kills_process() {
        let cancellation = CancellationToken::default();
        cancellation.request_cancellation();
        assert_eq!(
            run_script("sleep 60", &cancellation),
            ProcessExit::Cancelled
        );
    }
}
