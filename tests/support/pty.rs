//! Runs the binary on a pseudo-terminal, and emulates the screen.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::environment::{HARNESS_BINARY, TestEnvironment};
use super::process::wait_until;

/// The height of a terminal whose whole output stays on the screen.
const TALL_ROW_COUNT: u16 = 200;
/// Patterns for screen contents that differ between runs, each with its replacement.
const SCREEN_FILTERS: [(&str, &str); 6] = [
    (r"\b[0-9A-HJKMNP-TV-Z]{26}\b", "[ID]"),
    (r"\b\d+(\.\d+)?m?s\b", "[TIME]"),
    (r"[⠀-⣿]", "*"),
    (r"tokens [\d.]+k? in", "tokens [COUNT] in"),
    (r"\d+% context", "[N]% context"),
    (r"(?m) +$", ""),
];

/// A `harness` process and its terminal. The process is killed on drop.
pub struct Terminal {
    master: File,
    row_count: u16,
    pub child: Child,
    output: Arc<Mutex<TerminalOutput>>,
}

/// Everything the process has written, both interpreted and raw.
struct TerminalOutput {
    emulator: vt100::Parser,
    raw_bytes: Vec<u8>,
}

impl Terminal {
    pub fn spawn_harness(env: &TestEnvironment, column_count: u16, args: &[&str]) -> Self {
        Self::spawn_with_size(env, TALL_ROW_COUNT, column_count, args)
    }

    /// Runs `harness` on a screen of 80 columns and 24 rows.
    pub fn spawn_screen(env: &TestEnvironment, args: &[&str]) -> Self {
        Self::spawn_with_size(env, 24, 80, args)
    }

    fn spawn_with_size(
        env: &TestEnvironment,
        row_count: u16,
        column_count: u16,
        args: &[&str],
    ) -> Self {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = File::from(rustix::fs::open("/dev/ptmx", flags, Mode::empty()).unwrap());
        let slave = open_slave(&master);
        set_window_size(&master, row_count, column_count);
        let child = env
            .create_command(HARNESS_BINARY)
            .env("TERM", "xterm-256color")
            // Applied again so that a test can override `TERM`.
            .envs(env.variables.clone())
            .args(["--internal-session-leader", HARNESS_BINARY])
            .args(args)
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave)
            .spawn()
            .unwrap();

        let output = Arc::new(Mutex::new(TerminalOutput {
            emulator: vt100::Parser::new(
                row_count.try_into().unwrap(),
                column_count.try_into().unwrap(),
                0,
            ),
            raw_bytes: Vec::new(),
        }));
        let reader = master.try_clone().unwrap();
        let shared_output = Arc::clone(&output);
        std::thread::spawn(move || collect_output(reader, &shared_output));
        Self {
            master,
            row_count,
            child,
            output,
        }
    }

    /// Returns the text on the emulated screen.
    pub fn get_screen(&self) -> String {
        self.output.lock().unwrap().emulator.screen().contents()
    }

    /// Returns everything the process has written, including escape sequences.
    pub fn get_raw_output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap().raw_bytes).into_owned()
    }

    pub fn get_process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn resize_window(&self, column_count: u16) {
        self.output.lock().unwrap().emulator.screen_mut().set_size(
            self.row_count.try_into().unwrap(),
            column_count.try_into().unwrap(),
        );
        set_window_size(&self.master, self.row_count, column_count);
    }

    pub fn press_keys(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("the screen shows {text:?}"), || {
            self.get_screen().contains(text)
        });
        self
    }

    /// Waits until the prompt is idle and empty.
    #[track_caller]
    pub fn wait_for_prompt(&mut self) -> &mut Self {
        wait_until("the prompt is ready", || {
            self.get_screen().trim_end().ends_with("You>")
        });
        self
    }

    /// Returns the zero-based row and column of the cursor.
    pub fn get_cursor_position(&self) -> (usize, usize) {
        let output = self.output.lock().unwrap();
        let (row, column) = output.emulator.screen().cursor_position();
        (row.into(), column.into())
    }

    /// Compares the rows of the screen with the snapshot `name`.
    #[track_caller]
    pub fn assert_screen(&mut self, name: &str) -> &mut Self {
        let output = self.output.lock().unwrap();
        let screen = output.emulator.screen();
        let rows: Vec<_> = screen.rows(0, screen.size().1.get()).collect();
        drop(output);
        let mut settings = insta::Settings::clone_current();
        settings.set_filters(SCREEN_FILTERS);
        settings.set_snapshot_path("../screens/snapshots");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.bind(|| insta::assert_snapshot!(name, rows.join("\n").trim_end()));
        self
    }

    /// Waits for an approval request, then types `response` and presses Enter.
    #[track_caller]
    pub fn respond_to_approval(&mut self, response: &str) -> &mut Self {
        self.wait_for_text("Allow?")
            .press_keys(&format!("{response}\r"))
    }

    /// Waits for an empty prompt, then types `line` and presses Enter.
    #[track_caller]
    pub fn enter_line(&mut self, line: &str) -> &mut Self {
        self.wait_for_prompt();
        let previous_screen = self.get_screen();
        self.press_keys(line).press_keys("\r");
        wait_until("the line is echoed", || {
            self.get_screen() != previous_screen
        });
        self
    }

    /// Waits for the process to exit, asserts that it restored the terminal modes, and returns its
    /// exit code.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_until("the process exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        let modes = tcgetattr(&self.master).unwrap().local_modes;
        assert!(
            modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG),
            "the terminal modes were not restored: {modes:?}"
        );
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("screen contents:\n{}", self.get_screen());
        }
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

fn open_slave(master: &File) -> File {
    grantpt(master).unwrap();
    unlockpt(master).unwrap();
    let path = ptsname(master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    File::from(rustix::fs::open(path, flags, Mode::empty()).unwrap())
}

fn set_window_size(master: &File, row_count: u16, column_count: u16) {
    let size = Winsize {
        ws_row: row_count,
        ws_col: column_count,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    tcsetwinsize(master, size).unwrap();
}

/// Copies from `master` to `output` until the slave side is closed.
fn collect_output(mut master: File, output: &Mutex<TerminalOutput>) {
    let mut buffer = [0; 4096];
    while let Ok(byte_count @ 1..) = master.read(&mut buffer) {
        let bytes = &buffer[..byte_count];
        let mut output = output.lock().unwrap();
        output.emulator.process(bytes);
        output.raw_bytes.extend(bytes);
    }
}
