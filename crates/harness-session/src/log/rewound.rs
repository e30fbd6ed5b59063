//! Selects the live records of a log: those that no rewind has removed from the conversation.

use harness_core::{Event, Record};

/// Selects the records that the later rewinds keep. Those are applied newest first, because a
/// rewind can itself be rewound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RewindFilter {
    last_live_seq: u64,
    /// `None` after a rewind to before the first turn.
    last_live_turn_index: Option<u64>,
}

impl RewindFilter {
    /// Creates a filter that keeps the records up to `last_seq`.
    pub fn new(last_seq: u64) -> Self {
        Self {
            last_live_seq: last_seq,
            last_live_turn_index: Some(u64::MAX),
        }
    }

    /// Returns whether `record` is live, and removes the rewound turns from a baseline.
    pub fn retain_record(self, record: &mut Record) -> bool {
        if let Event::Baseline(baseline) = &mut record.event {
            baseline
                .entries
                .retain(|entry| Some(entry.turn_index) <= self.last_live_turn_index);
        }
        self.is_live(record)
    }

    pub(crate) fn is_live(self, record: &Record) -> bool {
        self.contains_position(record.seq, record.turn_index)
    }

    /// Whether a record with this `seq` and `turn_index` is live.
    pub fn contains_position(self, seq: u64, turn_index: Option<u64>) -> bool {
        seq <= self.last_live_seq && turn_index <= self.last_live_turn_index
    }

    /// Changes the filter to that of the records before `record`.
    pub fn apply_rewind(&mut self, record: &Record) {
        if let Event::Rewound {
            to_seq, to_turn, ..
        } = record.event
            && self.is_live(record)
        {
            self.last_live_seq = to_seq;
            self.last_live_turn_index = self.last_live_turn_index.min(to_turn);
        }
    }
}

/// Returns the `records` up to `last_seq` that no rewind has removed from the conversation.
pub fn remove_rewound_records(mut records: Vec<Record>, last_seq: u64) -> Vec<Record> {
    let mut filter = RewindFilter::new(last_seq);
    records.reverse();
    records.retain_mut(|record| {
        let is_live = filter.retain_record(record);
        filter.apply_rewind(record);
        is_live
    });
    records.reverse();
    records
}
