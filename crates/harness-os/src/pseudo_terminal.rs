//! Pseudo-terminals for commands that need a terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{self, LocalModes, OptionalActions, Winsize};

use crate::launcher::SESSION_LEADER_FLAG;

/// The window is wide, so that programs wrap few lines.
const WINDOW_SIZE: Winsize = Winsize {
    ws_row: 50,
    ws_col: 200,
    ws_xpixel: 0,
    ws_ypixel: 0,
};

/// Returns the words that, before a program's name, make its standard input its controlling
/// terminal. The process must not be the leader of a process group.
pub fn list_session_leader_words() -> io::Result<Vec<OsString>> {
    Ok(if cfg!(target_os = "macos") {
        // There is no `setsid` program.
        vec![std::env::current_exe()?.into(), SESSION_LEADER_FLAG.into()]
    } else {
        vec!["setsid".into(), "-c".into()]
    })
}

/// A pseudo-terminal that does not echo its input.
#[derive(Debug)]
pub struct PseudoTerminal {
    /// The device for the standard streams of a command.
    pub device: File,
    /// Reads what the command writes. A read fails after the last copy of `device` is closed.
    pub output: PipeReader,
    /// Writes what the command reads.
    pub input: PipeWriter,
}

impl PseudoTerminal {
    /// Allocates a pseudo-terminal.
    pub fn open_terminal() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        // The `posix_openpt` of macOS opens the same device, and does not accept `O_CLOEXEC`.
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let device = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
        let mut modes = termios::tcgetattr(&device)?;
        modes.local_modes -= LocalModes::ECHO;
        termios::tcsetattr(&device, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&device, WINDOW_SIZE)?;
        Ok(Self {
            device: device.into(),
            output: master.try_clone()?.into(),
            input: master.into(),
        })
    }
}
