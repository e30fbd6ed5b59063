//! A progress line for scans that take more than a second.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use harness_app::operations::scan::{ScanOptions, ScanProgress};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::ui::Ui;

const DISPLAY_DELAY: Duration = Duration::from_secs(1);
const PROGRESS_TEMPLATE: &str = "Read {decimal_bytes} of {decimal_total_bytes}";

pub struct ScanProgressBar {
    /// Hidden until the delay has passed.
    bar: ProgressBar,
    start_time: Instant,
    is_terminal: bool,
    is_displayed: OnceLock<()>,
}

impl ScanProgressBar {
    pub fn new(ui: &Ui) -> Self {
        Self {
            bar: ProgressBar::hidden(),
            start_time: Instant::now(),
            is_terminal: ui.is_stderr_terminal(),
            is_displayed: OnceLock::new(),
        }
    }

    /// Returns the options for a scan of `agent`, or of all agents, that this bar observes.
    pub fn create_scan_options<'a>(&'a self, agent: Option<&'a str>) -> ScanOptions<'a> {
        ScanOptions {
            agent,
            progress: self.is_terminal.then_some(self),
        }
    }
}

impl ScanProgress for ScanProgressBar {
    fn advance_scan(&self, session_bytes: u64, compute_total_bytes: &dyn Fn() -> u64) {
        self.bar.inc(session_bytes);
        if self.start_time.elapsed() < DISPLAY_DELAY {
            return;
        }
        self.is_displayed.get_or_init(|| {
            if let Ok(style) = ProgressStyle::with_template(PROGRESS_TEMPLATE) {
                self.bar.set_style(style);
            }
            self.bar.set_length(compute_total_bytes());
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        });
    }

    fn finish_scan(&self) {
        self.bar.finish_and_clear();
    }
}
