//! Detects repeated records, and references to records that a log does not contain.

use std::path::Path;

use foldhash::HashMap;
use harness_session::{Problem, ProblemCode};

use super::hash_index::HashIndex;
use super::{RecordEmitter, compute_hash};

const MAX_WARNING_COUNT: usize = 200;

#[derive(Default)]
pub struct ReferenceTracker {
    pub(super) node_hashes: HashIndex<()>,
    /// The first line that refers to each parent that has not appeared, keyed by its hash.
    missing_parent_lines: HashMap<u64, Option<u64>>,
    warnings: Vec<Warning>,
}

struct Warning {
    code: ProblemCode,
    line_number: Option<u64>,
    message: &'static str,
}

impl ReferenceTracker {
    pub fn add_warning(
        &mut self,
        code: ProblemCode,
        line_number: Option<u64>,
        message: &'static str,
    ) {
        if self.warnings.len() < MAX_WARNING_COUNT {
            self.warnings.push(Warning {
                code,
                line_number,
                message,
            });
        }
    }

    /// Returns the warnings about the log at `path`, sorted by line.
    pub fn into_problems(mut self, path: &Path) -> Vec<Problem> {
        let mut line_numbers: Vec<_> = self.missing_parent_lines.values().copied().collect();
        line_numbers.sort_unstable();
        for line_number in line_numbers {
            let message = "the parent of this record is not in the log";
            self.add_warning(ProblemCode::MissingParent, line_number, message);
        }
        self.warnings.sort_by_key(|warning| warning.line_number);
        self.warnings
            .iter()
            .map(|warning| {
                Problem::from_code(warning.code, path, warning.line_number, warning.message)
            })
            .collect()
    }
}

impl RecordEmitter<'_> {
    /// Registers a record of a format with parent links. Returns false if an earlier record had
    /// `node_id`, and so the content must be skipped. An empty id means that there is none.
    pub fn accept_node(&mut self, node_id: &str, parent_id: &str) -> bool {
        let is_parent_missing = self.is_node_missing(parent_id);
        let references = &mut self.references;
        if !node_id.is_empty() {
            let node_hash = compute_hash(node_id);
            if references.node_hashes.find_value(node_hash).is_some() {
                return false;
            }
            references.node_hashes.get_or_insert_value(node_hash);
            references.missing_parent_lines.remove(&node_hash);
        }
        if is_parent_missing {
            references
                .missing_parent_lines
                .entry(compute_hash(parent_id))
                .or_insert(self.line_number);
        }
        true
    }

    /// Whether no record so far had `node_id`. False if a filter can have skipped that record.
    pub fn is_node_missing(&self, node_id: &str) -> bool {
        !node_id.is_empty()
            && self.window.filter.is_none()
            && self
                .references
                .node_hashes
                .find_value(compute_hash(node_id))
                .is_none()
    }

    /// Whether [`Self::accept_node`] has registered an id.
    pub fn has_nodes(&self) -> bool {
        !self.references.node_hashes.is_empty()
    }
}
