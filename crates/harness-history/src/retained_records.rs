//! Reads the records of a session that no rewind removed.

use foldhash::HashSet;
use harness_core::{Event, Record};
use harness_session::{ReadReport, RewindFilter, Scope, SourceRecord, remove_rewound_records};

use crate::source_session::SourceSession;

/// A record and its time.
pub struct RetainedRecord {
    pub record: Record,
    /// In Unix milliseconds. `None` if the log has no time for the record.
    pub recorded_ms: Option<u64>,
}

pub struct RetainedRecords {
    pub records: Vec<RetainedRecord>,
    pub read_report: ReadReport,
}

/// Reads `scope` of `session`. `reduce_event` can remove content that the caller does not need,
/// before the event is stored.
pub fn read_retained_records(
    session: &SourceSession<'_>,
    scope: Scope<'_>,
    reduce_event: impl Fn(&mut Event),
) -> RetainedRecords {
    let mut records = Vec::new();
    let mut untimed_seqs = HashSet::default();
    let read_report = session.read_records(scope, &mut |mut source_record| {
        if !source_record.has_recorded_time {
            untimed_seqs.insert(source_record.record.seq);
        }
        reduce_event(&mut source_record.record.event);
        records.push(source_record.record);
    });
    let add_time = |record: Record| RetainedRecord {
        recorded_ms: (!untimed_seqs.contains(&record.seq)).then_some(record.timestamp_ms),
        record,
    };
    let records = remove_rewound_records(records, u64::MAX);
    RetainedRecords {
        records: records.into_iter().map(add_time).collect(),
        read_report,
    }
}

/// Folds the retained records of `session` other than its rewinds, without storing any. If it has a
/// rewind, the first result is discarded and the session is read again.
pub fn fold_retained_records<State: Default>(
    session: &SourceSession<'_>,
    add_record: &dyn Fn(&mut State, SourceRecord),
) -> (State, ReadReport) {
    let mut state = State::default();
    // Each rewind, with the number of records that precede it.
    let mut rewinds = Vec::new();
    let mut record_count = 0_usize;
    let read_report = session.read_records(Scope::Full, &mut |source_record| {
        if matches!(source_record.record.event, Event::Rewound { .. }) {
            rewinds.push((record_count, source_record.record));
        } else if rewinds.is_empty() {
            add_record(&mut state, source_record);
        }
        record_count += 1;
    });
    if rewinds.is_empty() {
        return (state, read_report);
    }
    let mut filter = RewindFilter::new(u64::MAX);
    // Each filter applies to the records before its position. The last one applies first.
    let mut filters = vec![(record_count, filter)];
    for (position, rewind) in rewinds.iter().rev() {
        filter.apply_rewind(rewind);
        filters.push((*position, filter));
    }
    state = State::default();
    let mut position = 0;
    let read_report = session.read_records(Scope::Full, &mut |mut source_record| {
        let is_rewind = filters
            .pop_if(|(end_position, _)| *end_position == position)
            .is_some();
        position += 1;
        if !is_rewind
            && let Some((_, filter)) = filters.last()
            && filter.retain_record(&mut source_record.record)
        {
            add_record(&mut state, source_record);
        }
    });
    (state, read_report)
}
