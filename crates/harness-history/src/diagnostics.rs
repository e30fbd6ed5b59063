//! Collects the files and lines that readers skipped.

use harness_session::{Problem, ReadReport};

/// The input that one or more reads skipped.
#[derive(Debug, Default)]
pub struct ReadDiagnostics {
    /// Unreadable files and corrupt lines.
    pub problems: Vec<Problem>,
    /// The number of valid lines whose type the reader does not recognize.
    pub unknown_line_count: usize,
}

impl ReadDiagnostics {
    /// Adds the problems and unknown lines of one read.
    pub fn add_report(&mut self, read_report: ReadReport) {
        self.problems.extend(read_report.problems);
        self.unknown_line_count += read_report.unknown_line_count;
    }
}
