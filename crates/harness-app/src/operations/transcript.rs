//! Queries about the entries and turn indexes of a transcript. All share one report envelope.

use harness_core::{SessionId, TranscriptEntry};
use harness_session::{
    EntrySelection, IndexedTranscript, ItemList, ListLimit, PromptQuery, Timestamps, TurnIndexGap,
    TurnIndexes,
};
use serde::Serialize;

use super::read::open_session_view;
use crate::app::App;
use crate::diagnostic::DiagnosticSink;
use crate::error::Result;

/// A query that returns entries.
#[derive(Clone, Debug)]
pub enum EntryQuery {
    /// The last entries.
    Tail {
        /// The maximum number of entries.
        count: usize,
    },
    /// The entries whose prompt contains a text, in any case.
    Find {
        /// The literal text.
        text: String,
        /// Limits the matches.
        window: ListLimit,
    },
    /// Consecutive entries.
    Range {
        /// The range starts at the first turn index that is at least this.
        start_index: u64,
        /// The maximum number of entries.
        count: usize,
    },
    /// An entry with its neighbours.
    Context {
        /// The entry's turn index.
        turn_index: u64,
        /// The maximum number of earlier entries.
        before_count: usize,
        /// The maximum number of later entries.
        after_count: usize,
    },
    /// The entry with this turn index.
    Turn(u64),
    /// The first entry.
    First,
    /// The last entry.
    Last,
}

/// A query about turn indexes. A gap is a run of indexes that are missing between two entries.
#[derive(Clone, Copy, Debug)]
pub enum IndexQuery {
    /// Whether an entry has this index.
    TurnExists(u64),
    /// The number of entries.
    EntryCount,
    /// Whether there is any entry.
    HasEntries,
    /// The indexes that are present.
    PresentIndexes(ListLimit),
    /// The lowest and the highest index.
    IndexRange,
    /// Whether there is any gap.
    HasGaps,
    /// The indexes in all gaps.
    MissingIndexes(ListLimit),
    /// The number of indexes in all gaps.
    MissingCount,
    /// The fraction of indexes that are present.
    Density,
    /// The gaps.
    Gaps(ListLimit),
    /// The number of gaps.
    GapCount,
    /// The longest gap.
    LargestGap,
    /// The shortest gap.
    SmallestGap,
}

/// The result of a query.
#[derive(Debug, Serialize)]
pub struct TranscriptReport {
    /// The selector as it was given.
    pub selector: String,
    /// The session that it resolved to.
    pub resolved_session_id: SessionId,
    /// The query's arguments.
    #[serde(flatten)]
    pub arguments: QueryArguments,
    /// When the transcript was created and last updated.
    #[serde(flatten)]
    pub timestamps: Timestamps,
    /// The number of entries in the whole transcript.
    pub total_entries: usize,
    /// The query's result.
    #[serde(flatten)]
    pub result: QueryResult,
}

/// The arguments that a report repeats.
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are documented JSON keys")]
pub enum QueryArguments {
    Empty {},
    Find {
        query: String,
    },
    Range {
        start_turn_index: u64,
        requested_count: usize,
    },
    Context {
        center_turn_index: u64,
        requested_before: usize,
        requested_after: usize,
    },
    Turn {
        turn_index: Option<u64>,
    },
}

/// The result of an [`EntryQuery`] or an [`IndexQuery`].
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are documented JSON keys")]
pub enum QueryResult {
    Entries {
        returned_entries: usize,
        entries: ItemList<TranscriptEntry>,
    },
    Matches {
        match_count: usize,
        matches: ItemList<TranscriptEntry>,
    },
    Entry {
        entry: Option<TranscriptEntry>,
    },
    TurnExists {
        exists: bool,
    },
    /// The envelope already contains the count.
    EntryCount {},
    HasEntries {
        has_entries: bool,
    },
    PresentIndexes {
        turn_indexes: Vec<u64>,
    },
    IndexRange {
        first_turn_index: Option<u64>,
        last_turn_index: Option<u64>,
    },
    HasGaps {
        has_turn_gaps: bool,
    },
    MissingIndexes {
        missing_turn_indexes: Vec<u64>,
    },
    MissingCount {
        missing_turn_count: u64,
    },
    Density {
        span_entry_count: u64,
        missing_turn_count: u64,
        turn_density: f64,
    },
    Gaps {
        gap_ranges: Vec<TurnIndexGap>,
    },
    GapCount {
        gap_count: usize,
    },
    LargestGap {
        largest_gap: Option<TurnIndexGap>,
    },
    SmallestGap {
        smallest_gap: Option<TurnIndexGap>,
    },
}

impl EntryQuery {
    fn to_selection(&self) -> EntrySelection {
        match *self {
            Self::Tail { count } => EntrySelection::Tail { count },
            Self::Find { .. } => EntrySelection::Range {
                start_turn_index: 0,
                count: usize::MAX,
            },
            Self::Range { start_index, count } => EntrySelection::Range {
                start_turn_index: start_index,
                count,
            },
            Self::Context {
                turn_index,
                before_count,
                after_count,
            } => EntrySelection::Around {
                turn_index,
                before_count,
                after_count,
            },
            Self::Turn(turn_index) => EntrySelection::Turn(turn_index),
            Self::First => EntrySelection::First,
            Self::Last => EntrySelection::Last,
        }
    }

    fn to_arguments(&self, result: &QueryResult) -> QueryArguments {
        match *self {
            Self::Tail { .. } => QueryArguments::Empty {},
            Self::Find { ref text, .. } => QueryArguments::Find {
                query: text.clone(),
            },
            Self::Range { start_index, count } => QueryArguments::Range {
                start_turn_index: start_index,
                requested_count: count,
            },
            Self::Context {
                turn_index,
                before_count,
                after_count,
            } => QueryArguments::Context {
                center_turn_index: turn_index,
                requested_before: before_count,
                requested_after: after_count,
            },
            Self::Turn(_) | Self::First | Self::Last => QueryArguments::Turn {
                turn_index: match result {
                    QueryResult::Entry { entry: Some(entry) } => Some(entry.turn_index),
                    _ => None,
                },
            },
        }
    }

    fn compute_result(&self, transcript: &IndexedTranscript) -> Result<QueryResult> {
        let entries = transcript.select_entries(self.to_selection())?;
        Ok(match self {
            Self::Tail { .. } | Self::Range { .. } | Self::Context { .. } => QueryResult::Entries {
                returned_entries: entries.count_items(),
                entries,
            },
            Self::Find { text, window } => {
                let query = PromptQuery::new(text);
                let matches = entries.filter_items(&|entry| query.matches_entry(entry), *window)?;
                QueryResult::Matches {
                    match_count: matches.count_items(),
                    matches,
                }
            }
            Self::Turn(_) | Self::First | Self::Last => QueryResult::Entry {
                entry: entries.iter_items().next().transpose()?,
            },
        })
    }
}

impl IndexQuery {
    fn compute_result(self, indexes: &TurnIndexes) -> Result<QueryResult> {
        Ok(match self {
            Self::TurnExists(turn_index) => QueryResult::TurnExists {
                exists: indexes.contains_index(turn_index),
            },
            Self::EntryCount => QueryResult::EntryCount {},
            Self::HasEntries => QueryResult::HasEntries {
                has_entries: indexes.count_entries() > 0,
            },
            Self::PresentIndexes(window) => QueryResult::PresentIndexes {
                turn_indexes: window.apply_limit(indexes.iter_present_indexes()),
            },
            Self::IndexRange => QueryResult::IndexRange {
                first_turn_index: indexes.get_first_index(),
                last_turn_index: indexes.get_last_index(),
            },
            Self::HasGaps => QueryResult::HasGaps {
                has_turn_gaps: indexes.iter_gaps().next().is_some(),
            },
            Self::MissingIndexes(window) => QueryResult::MissingIndexes {
                missing_turn_indexes: indexes.list_missing_indexes(window)?,
            },
            Self::MissingCount => QueryResult::MissingCount {
                missing_turn_count: indexes.get_missing_count(),
            },
            Self::Density => QueryResult::Density {
                span_entry_count: indexes.get_span(),
                missing_turn_count: indexes.get_missing_count(),
                turn_density: indexes.compute_density(),
            },
            Self::Gaps(window) => QueryResult::Gaps {
                gap_ranges: window.apply_limit(indexes.iter_gaps()),
            },
            Self::GapCount => QueryResult::GapCount {
                gap_count: indexes.iter_gaps().count(),
            },
            Self::LargestGap => QueryResult::LargestGap {
                largest_gap: indexes.find_largest_gap(),
            },
            Self::SmallestGap => QueryResult::SmallestGap {
                smallest_gap: indexes.find_smallest_gap(),
            },
        })
    }
}

/// Returns the entries of a session of any agent that `query` selects.
pub fn query_entries(
    app: &App,
    selector: &str,
    query: &EntryQuery,
    diagnostics: &dyn DiagnosticSink,
) -> Result<TranscriptReport> {
    let view = open_session_view(app, selector, diagnostics)?;
    let transcript = view.open_transcript()?;
    let result = query.compute_result(&transcript)?;
    Ok(TranscriptReport {
        selector: selector.to_owned(),
        resolved_session_id: view.get_id().clone(),
        arguments: query.to_arguments(&result),
        timestamps: transcript.timestamps,
        total_entries: transcript.turn_indexes.count_entries(),
        result,
    })
}

/// Evaluates `query` on the turn indexes of a session of any agent.
pub fn query_indexes(
    app: &App,
    selector: &str,
    query: IndexQuery,
    diagnostics: &dyn DiagnosticSink,
) -> Result<TranscriptReport> {
    let view = open_session_view(app, selector, diagnostics)?;
    let transcript = view.open_transcript()?;
    let arguments = match query {
        IndexQuery::TurnExists(turn_index) => QueryArguments::Turn {
            turn_index: Some(turn_index),
        },
        _ => QueryArguments::Empty {},
    };
    Ok(TranscriptReport {
        selector: selector.to_owned(),
        resolved_session_id: view.get_id().clone(),
        arguments,
        timestamps: transcript.timestamps,
        total_entries: transcript.turn_indexes.count_entries(),
        result: query.compute_result(&transcript.turn_indexes)?,
    })
}
