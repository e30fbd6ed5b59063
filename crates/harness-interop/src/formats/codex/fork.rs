//! Finds the turns that a fork or a subagent copied from its parent.
//!
//! A copy has the time of the fork. It is recognized by a turn id that is older than the thread, or
//! else by the running token totals that the parent had reached.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use harness_core::Usage;
use harness_core::text::LazyValue;
use harness_session::SessionDescriptor;

use super::{SESSION_DIRECTORIES, USAGE_KEYS};
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::iter_matching_paths;
use crate::formats::json::{get_nonblank_text, parse_timestamp_ms};
use crate::lines::visit_values;
use crate::window::{Window, create_marker_filter};

const UUID_TIMESTAMP_LENGTH: usize = "00000000-0000".len();

/// The running totals of the parent at the time of the fork.
enum ParentTotals {
    Unread,
    /// The parent's file does not exist.
    Missing,
    /// The totals that the fork has not repeated yet, oldest first.
    Remaining(VecDeque<Usage>),
}

/// The threads from which one thread can have copied turns.
pub struct Ancestry {
    path: PathBuf,
    thread_id: String,
    created_ms: Option<u64>,
    /// The parent is first.
    ancestor_ids: Vec<String>,
    parent_totals: ParentTotals,
    last_total: Option<Usage>,
    is_last_total_inherited: bool,
}

impl Ancestry {
    /// Creates the ancestry of a thread without ancestors, whose file is at `path`.
    pub fn new(thread_id: String, path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            thread_id,
            created_ms: None,
            ancestor_ids: Vec::new(),
            parent_totals: ParentTotals::Unread,
            last_total: None,
            is_last_total_inherited: false,
        }
    }

    /// `line` is the first header of the file at `path`.
    pub fn from_header(line: &LazyValue<'_>, path: &Path) -> Self {
        let header = &line["payload"];
        let mut ancestor_ids = Vec::new();
        // A fork with a `history_base` copies nothing.
        if !header["history_base"].is_object() {
            ancestor_ids.extend(get_nonblank_text(&header["forked_from_id"]));
        }
        Self {
            created_ms: parse_timestamp_ms(&line["timestamp"]),
            ancestor_ids,
            ..Self::new(header["id"].get_text().to_owned(), path)
        }
    }

    /// Returns the id of the thread, unless it has an ancestor.
    pub fn into_independent_thread_id(self) -> Option<String> {
        self.ancestor_ids.is_empty().then_some(self.thread_id)
    }

    /// Adds a header after the first. It is an ancestor's, unless the thread repeated its own.
    pub fn add_copied_header(&mut self, header: &LazyValue<'_>) {
        if let Some(id) = get_nonblank_text(&header["id"])
            && id != self.thread_id
        {
            self.ancestor_ids.push(id);
        }
    }

    /// Returns the id of the oldest ancestor, if the parent's file was needed and does not exist.
    /// All forks of that ancestor then use it as the key of the requests that they share.
    pub fn get_missing_root_id(&self) -> Option<&str> {
        match self.parent_totals {
            ParentTotals::Missing => self.ancestor_ids.last().map(String::as_str),
            ParentTotals::Unread | ParentTotals::Remaining(_) => None,
        }
    }

    /// Whether the next records of the turn `turn_id` are copies.
    pub fn is_turn_inherited(&mut self, turn_id: Option<&str>, window: Window<'_>) -> bool {
        if self.ancestor_ids.is_empty() {
            return false;
        }
        self.is_older_than_thread(turn_id).unwrap_or_else(|| {
            self.load_parent_totals(window)
                .is_some_and(|totals| !totals.is_empty())
        })
    }

    /// Advances to the running total `total`, and returns whether it is a copy.
    pub fn consume_total(
        &mut self,
        turn_id: Option<&str>,
        total: Usage,
        window: Window<'_>,
    ) -> bool {
        if self.ancestor_ids.is_empty() {
            return false;
        }
        if let Some(is_older) = self.is_older_than_thread(turn_id) {
            return is_older;
        }
        if self.last_total.replace(total) != Some(total) {
            self.is_last_total_inherited = self.remove_parent_totals_through(total, window);
        }
        self.is_last_total_inherited
    }

    /// Returns whether the parent has `total`. If not, the copy has ended, and none remains.
    fn remove_parent_totals_through(&mut self, total: Usage, window: Window<'_>) -> bool {
        let Some(totals) = self.load_parent_totals(window) else {
            return false;
        };
        while let Some(parent_total) = totals.pop_front() {
            if parent_total == total {
                return true;
            }
        }
        false
    }

    /// Returns `None` unless both ids contain a time.
    fn is_older_than_thread(&self, turn_id: Option<&str>) -> Option<bool> {
        Some(get_uuid_timestamp(turn_id?)? < get_uuid_timestamp(&self.thread_id)?)
    }

    /// Reads the parent at the first call, unless `window` is too partial to need its totals.
    fn load_parent_totals(&mut self, window: Window<'_>) -> Option<&mut VecDeque<Usage>> {
        let is_complete_read = window.start_offset == 0
            && window.end_offset.is_none()
            && (window.filter.is_none() || window.is_usage_only);
        if is_complete_read && matches!(self.parent_totals, ParentTotals::Unread) {
            self.parent_totals = match find_parent_file(&self.path, self.ancestor_ids.first()?) {
                Some(path) => ParentTotals::Remaining(read_totals(&path, self.created_ms)),
                None => ParentTotals::Missing,
            };
        }
        match &mut self.parent_totals {
            ParentTotals::Remaining(totals) => Some(totals),
            ParentTotals::Unread | ParentTotals::Missing => None,
        }
    }
}

/// Returns the distinct running totals that the file at `path` had recorded by `end_ms`.
fn read_totals(path: &Path, end_ms: Option<u64>) -> VecDeque<Usage> {
    let filter = create_marker_filter(&["\"total_token_usage\""]);
    let window = Window {
        filter: Some(&filter),
        ..Window::FULL_FILE
    };
    let mut sink = drop;
    let mut emitter = RecordEmitter::new(&SessionDescriptor::default(), window, &mut sink);
    let mut totals = VecDeque::new();
    visit_values(path, &mut emitter, |line, _| {
        let counts = &line["payload"]["info"]["total_token_usage"];
        let total = USAGE_KEYS.parse_cache_inclusive_usage(counts);
        let is_after_end = end_ms.is_some() && parse_timestamp_ms(&line["timestamp"]) > end_ms;
        if counts.is_object() && !is_after_end && totals.back() != Some(&total) {
            totals.push_back(total);
        }
        LineStatus::Known
    });
    totals
}

/// Returns the prefix of a version 7 UUID, which sorts by creation time.
fn get_uuid_timestamp(id: &str) -> Option<&str> {
    let (timestamp, suffix) = id.split_at_checked(UUID_TIMESTAMP_LENGTH)?;
    suffix.starts_with("-7").then_some(timestamp)
}

/// Returns the file of the thread `parent_thread_id`, in the home that contains `fork_path`.
pub fn find_parent_file(fork_path: &Path, parent_thread_id: &str) -> Option<PathBuf> {
    let home = fork_path
        .ancestors()
        .find(|directory| {
            SESSION_DIRECTORIES
                .iter()
                .any(|name| directory.ends_with(name))
        })?
        .parent()?;
    let escaped_id = glob::Pattern::escape(parent_thread_id);
    iter_matching_paths(home, &format!("*sessions/**/rollout-*{escaped_id}.jsonl*"))
        .find(|path| path != fork_path)
}
