//! Restores the causal order of lines, because Claude Code can write a line before its parent.
//!
//! Invariant: only the ancestors of the first queued line are moved. All others retain their order.

use std::collections::VecDeque;

/// A parent that is further from its child than either limit is treated as absent.
const MAX_LINE_COUNT: usize = 64;
const MAX_QUEUE_BYTES: usize = 16 << 20;

pub struct QueuedLine {
    pub json: Vec<u8>,
    pub line_number: Option<u64>,
    pub uuid: String,
    pub parent_uuid: String,
}

/// A line whose parent has not been read, and the lines that follow it.
#[derive(Default)]
pub struct LineQueue {
    lines: VecDeque<QueuedLine>,
    byte_count: usize,
    is_closed: bool,
}

impl LineQueue {
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn push_line(&mut self, line: QueuedLine) {
        self.byte_count += line.json.len();
        self.lines.push_back(line);
    }

    /// Records that no line follows, so that no line waits for its parent any more.
    pub fn close_queue(&mut self) {
        self.is_closed = true;
    }

    /// Removes the oldest queued ancestor of the first line, or that line itself. Returns `None`
    /// while its parent `is_missing` and can still appear.
    pub fn pop_line(&mut self, is_missing: impl Fn(&str) -> bool) -> Option<QueuedLine> {
        let mut index = 0;
        let mut parent_uuid = &self.lines.front()?.parent_uuid;
        // The bound ends a cycle of parent links.
        for _ in 0..self.lines.len() {
            if is_missing(parent_uuid)
                && let Some(parent_index) =
                    self.lines.iter().position(|line| line.uuid == *parent_uuid)
            {
                index = parent_index;
                parent_uuid = &self.lines[index].parent_uuid;
            } else {
                break;
            }
        }
        let is_full = self.lines.len() > MAX_LINE_COUNT || self.byte_count > MAX_QUEUE_BYTES;
        if is_missing(parent_uuid) && !self.is_closed && !is_full {
            return None;
        }
        let line = self.lines.remove(index)?;
        self.byte_count -= line.json.len();
        Some(line)
    }
}
