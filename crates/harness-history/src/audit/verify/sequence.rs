//! Checks one segment file: its sequence numbers and its footer.

use std::ops::Range;

use harness_session::{Problem, ProblemCode};
use itertools::Itertools;

use crate::audit::index::AuditIndex;
use crate::audit::indexed_event::EventIndex;
use crate::audit::schema::EventKind;

/// The maximum number of sequence numbers or ranges in one message.
const MAX_LISTED_SEQ_COUNT: usize = 50;

/// Events whose sequence numbers start at `first_seq` and rise by one. An intact segment is one run.
#[derive(Clone, Copy)]
struct SeqRun {
    first_seq: i64,
    first_index: EventIndex,
    length: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SequencedEvent {
    seq: i64,
    event_index: EventIndex,
}

impl SeqRun {
    fn iter_events(self) -> impl Iterator<Item = SequencedEvent> {
        (0..self.length).map(move |offset| SequencedEvent {
            seq: self.first_seq + i64::from(offset),
            event_index: self.first_index + offset,
        })
    }
}

fn find_runs(index: &AuditIndex, segment_range: Range<EventIndex>) -> Vec<SeqRun> {
    let mut runs: Vec<SeqRun> = Vec::new();
    for event in index.get_events().iter_range(segment_range) {
        match runs.last_mut() {
            Some(run) if run.first_seq.checked_add(run.length.into()) == Some(event.seq) => {
                run.length += 1;
            }
            _ => runs.push(SeqRun {
                first_seq: event.seq,
                first_index: event.index,
                length: 1,
            }),
        }
    }
    runs
}

/// Returns at most one problem each for repeated, missing and descending sequence numbers.
pub fn check_sequence(index: &AuditIndex, segment_range: Range<EventIndex>) -> Vec<Problem> {
    let runs = find_runs(index, segment_range);
    let mut problems = Vec::new();
    if runs.len() <= 1 {
        return problems;
    }
    let mut add_problem = |code, event_index, message: String| {
        let event = index.get_events().get_event(event_index);
        problems.push(index.create_problem(code, &event, message));
    };
    if let Some(anomalies) = find_anomalies(&runs, format_duplicate) {
        let message = format!("repeated seq: {}", anomalies.description);
        add_problem(ProblemCode::DuplicateSeq, anomalies.first_index, message);
    }
    if let Some(anomalies) = find_anomalies(&runs, format_gap) {
        let message = format!("missing seq: {}", anomalies.description);
        add_problem(ProblemCode::SeqGap, anomalies.first_index, message);
    }
    for [earlier_run, later_run] in runs.array_windows() {
        let earlier_seq = earlier_run.first_seq + i64::from(earlier_run.length - 1);
        if later_run.first_seq < earlier_seq {
            let message = format!("seq {} follows {earlier_seq}", later_run.first_seq);
            add_problem(ProblemCode::SeqOrder, later_run.first_index, message);
            break;
        }
    }
    problems
}

struct SequenceAnomalies {
    first_index: EventIndex,
    description: String,
}

/// Collects the result of `format_anomaly` for each pair of adjacent sequence numbers.
fn find_anomalies(
    runs: &[SeqRun],
    format_anomaly: fn(i64, i64) -> Option<String>,
) -> Option<SequenceAnomalies> {
    let sorted_events = runs.iter().map(|run| run.iter_events()).kmerge();
    let mut anomalies = sorted_events
        .tuple_windows()
        .filter_map(
            |(lower_event, higher_event): (SequencedEvent, SequencedEvent)| {
                let text = format_anomaly(lower_event.seq, higher_event.seq)?;
                Some((higher_event.event_index, text))
            },
        )
        .take(MAX_LISTED_SEQ_COUNT)
        .peekable();
    let &(first_index, _) = anomalies.peek()?;
    Some(SequenceAnomalies {
        first_index,
        description: anomalies.map(|(_, text)| text).join(", "),
    })
}

fn format_duplicate(lower_seq: i64, higher_seq: i64) -> Option<String> {
    (lower_seq == higher_seq).then(|| lower_seq.to_string())
}

fn format_gap(lower_seq: i64, higher_seq: i64) -> Option<String> {
    match higher_seq.abs_diff(lower_seq) {
        0 | 1 => None,
        2 => Some((lower_seq + 1).to_string()),
        _ => Some(format!("{} to {}", lower_seq + 1, higher_seq - 1)),
    }
}

/// Returns a problem unless the last event in `segment_range` is `writer.end`.
pub fn check_footer(
    index: &AuditIndex,
    segment_index: usize,
    segment_range: Range<EventIndex>,
) -> Option<Problem> {
    let mut events = index.get_events().iter_range(segment_range.clone());
    let Some(last_event) = events.next_back() else {
        let path = index.segments.get_display_path(segment_index);
        let message = "the segment has no events";
        return Some(Problem::from_code(
            ProblemCode::WriterNeverEnded,
            path,
            None,
            message,
        ));
    };
    if last_event.kind == EventKind::WriterEnd {
        return None;
    }
    Some(match index.find_running_writer(segment_range) {
        Some(pid) => index.create_problem(
            ProblemCode::WriterRunning,
            &last_event,
            format!("no footer yet: process {pid} is still running"),
        ),
        None => index.create_problem(
            ProblemCode::WriterNeverEnded,
            &last_event,
            "no footer: its writer crashed, or runs on another machine",
        ),
    })
}
