//! Summary statistics of a session.

use std::collections::BTreeSet;

use foldhash::HashSet;
use harness_core::Usage;
use harness_session::Problem;
use serde::{Serialize, Serializer};

use super::attribution::report::AttributionMethod;
use super::attribution::resolver::AttributionResolver;
use super::event_order::EventOrder;
use super::event_table::DuplicateDetector;
use super::index::AuditIndex;
use super::indexed_event::{IdHash, IndexedEvent, Symbol};
use super::replay::{Replay, ReplayView};
use super::schema::EventKind;
use super::segment::Segments;

const REPORT_VERSION: u32 = 1;
/// The minimum number of attributions on which a recommendation is based.
const MIN_RECOMMENDATION_SAMPLE_COUNT: usize = 3;

/// The result of [`inspect_session`]. It serializes as hansard's report, with additional keys.
#[derive(Debug, Serialize)]
pub struct Inspection<'a> {
    #[serde(rename = "hansard_inspect_version")]
    report_version: u32,
    /// The path of the directory or log.
    #[serde(rename = "session_dir")]
    pub display_path: &'a str,
    /// The id that the events declare.
    #[serde(rename = "sid")]
    pub session_id: &'a str,
    /// Whether corrections are applied.
    pub view: ReplayView,
    /// The users who joined or sent a message, sorted.
    pub participants: Vec<&'a str>,
    /// The editors and SDK programs that approved or denied a call.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub clients: BTreeSet<&'a str>,
    /// The distinct writers, sorted.
    pub writers: Vec<&'a str>,
    /// The number of events of each type, in order of first appearance.
    #[serde(serialize_with = "serialize_counts")]
    pub event_counts: Vec<NamedCount<'a>>,
    /// The sum of `event_counts`.
    #[serde(rename = "total_events")]
    pub event_count: usize,
    /// The time from the earliest event to the latest. `None` if the events have no times.
    pub duration_seconds: Option<f64>,
    /// The number of actions and outputs with distinct ids.
    pub attributable_count: usize,
    /// The number of attributions by each method, in order of first appearance.
    #[serde(serialize_with = "serialize_counts")]
    pub method_counts: Vec<NamedCount<'a>>,
    /// The mean confidence of the attributions, or 0 if there are none.
    pub average_confidence: f64,
    /// Advice to record causes, if the majority had to be inferred from timestamps.
    #[serde(rename = "nudge")]
    pub recommendation: Option<String>,
    /// The number of actions.
    pub tool_call_count: usize,
    /// The number of results with a status other than `ok`.
    pub tool_error_count: usize,
    /// The tokens of a converted session. A hansard log records none.
    pub usage: Usage,
    /// The files of the edits and writes that did not fail.
    #[serde(rename = "files_touched")]
    pub written_paths: BTreeSet<String>,
    /// The lines and files that were skipped.
    #[serde(rename = "damage", skip_serializing_if = "<[_]>::is_empty")]
    pub read_problems: &'a [Problem],
}

/// One entry of a histogram.
#[derive(Debug, PartialEq, Eq)]
pub struct NamedCount<'a> {
    /// The event type or attribution method, as JSON spells it.
    pub name: &'a str,
    /// The number of occurrences.
    pub count: usize,
}

fn serialize_counts<S: Serializer>(
    counts: &[NamedCount<'_>],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(counts.iter().map(|entry| (entry.name, entry.count)))
}

/// Counts keys in order of first appearance. A linear search is fastest for so small a key set.
struct Histogram<K>(Vec<(K, usize)>);

impl<K: PartialEq> Histogram<K> {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn increment_count(&mut self, key: K) {
        match self.0.iter_mut().find(|(known_key, _)| *known_key == key) {
            Some((_, count)) => *count += 1,
            None => self.0.push((key, 1)),
        }
    }

    fn into_named_counts<'a>(self, get_name: impl Fn(K) -> &'a str) -> Vec<NamedCount<'a>> {
        let create_entry = |(key, count)| NamedCount {
            name: get_name(key),
            count,
        };
        self.0.into_iter().map(create_entry).collect()
    }
}

struct AttributionStatistics {
    methods: Histogram<AttributionMethod>,
    attributable_count: usize,
    confidence_sum: f64,
    inferred_count: usize,
    recorded_count: usize,
}

impl AttributionStatistics {
    fn from_replay(replay: &Replay, mut duplicate_detector: DuplicateDetector) -> Self {
        let events = replay.index.get_events();
        let causal_order = EventOrder::from_writers(&replay.index);
        let resolver = AttributionResolver::new(events, &causal_order, &replay.corrections);
        let mut statistics = Self {
            methods: Histogram::new(),
            attributable_count: 0,
            confidence_sum: 0.0,
            inferred_count: 0,
            recorded_count: 0,
        };
        for event_index in causal_order.iter_event_indexes() {
            let event = events.get_event(event_index);
            if !event.kind.is_attributable() || duplicate_detector.visit_id(event.id) {
                continue;
            }
            let cause = resolver.resolve_cause(&event);
            statistics.methods.increment_count(cause.method);
            statistics.attributable_count += 1;
            statistics.confidence_sum += cause.confidence;
            match cause.method {
                AttributionMethod::Cascade => {}
                AttributionMethod::Temporal
                | AttributionMethod::Contested
                | AttributionMethod::Unattributed
                    if !event.flags.has_ambiguous_cause =>
                {
                    statistics.inferred_count += 1;
                }
                _ => statistics.recorded_count += 1,
            }
        }
        statistics
    }

    fn create_recommendation(&self) -> Option<String> {
        let inferred_count = self.inferred_count;
        let sample_count = inferred_count + self.recorded_count;
        if sample_count < MIN_RECOMMENDATION_SAMPLE_COUNT || inferred_count <= self.recorded_count {
            return None;
        }
        Some(format!(
            "{inferred_count}/{sample_count} causes had to be guessed. \
             Have the agent record which message led to each action."
        ))
    }
}

/// The statistics that one pass over the events computes.
struct EventTotals {
    type_names: Histogram<Symbol>,
    first_micros: Option<i64>,
    last_micros: Option<i64>,
    call_count: usize,
    error_count: usize,
    attributable_ids: Vec<IdHash>,
    failed_action_ids: HashSet<IdHash>,
    has_possible_write: bool,
}

impl EventTotals {
    fn from_index(index: &AuditIndex) -> Self {
        let mut totals = Self {
            type_names: Histogram::new(),
            first_micros: None,
            last_micros: None,
            call_count: 0,
            error_count: 0,
            attributable_ids: Vec::new(),
            failed_action_ids: HashSet::default(),
            has_possible_write: false,
        };
        for event_index in EventOrder::from_segments(index).iter_event_indexes() {
            totals.add_event(&index.get_events().get_event(event_index));
        }
        totals
    }

    fn add_event(&mut self, event: &IndexedEvent) {
        self.type_names.increment_count(event.type_name);
        if let Some(micros) = event.get_recorded_micros() {
            self.first_micros = Some(micros.min(self.first_micros.unwrap_or(micros)));
            self.last_micros = self.last_micros.max(Some(micros));
        }
        if event.kind == EventKind::Action {
            self.call_count += 1;
        }
        if event.kind.is_attributable() {
            self.attributable_ids.push(event.id);
        }
        if event.is_failed_result() {
            self.error_count += 1;
            self.failed_action_ids.extend(event.get_referenced_id());
        }
        self.has_possible_write |= event.flags.may_write_files;
    }

    fn compute_duration_seconds(&self) -> Option<f64> {
        if self.type_names.0.is_empty() {
            return Some(0.0);
        }
        Some((self.last_micros? - self.first_micros?) as f64 / 1e6)
    }

    fn collect_written_paths(&self, index: &AuditIndex) -> BTreeSet<String> {
        let mut paths = BTreeSet::new();
        if !self.has_possible_write {
            return paths;
        }
        let mut reader = index.create_reader();
        for event in index.get_events().iter_events() {
            if event.flags.may_write_files && !self.failed_action_ids.contains(&event.id) {
                paths.extend(reader.read_written_paths(&event).unwrap_or_default());
            }
        }
        paths
    }
}

/// Computes the statistics of all events of `replay`, regardless of its user filter.
pub fn inspect_session(replay: &Replay) -> Inspection<'_> {
    let index = &replay.index;
    let mut totals = EventTotals::from_index(index);
    let duplicate_detector =
        DuplicateDetector::from_ids(std::mem::take(&mut totals.attributable_ids));
    let statistics = AttributionStatistics::from_replay(replay, duplicate_detector);
    let converted_log = match &index.segments {
        Segments::Converted(log) => Some(log),
        Segments::Files(_) => None,
    };
    Inspection {
        report_version: REPORT_VERSION,
        display_path: &index.display_path,
        session_id: &index.session_id,
        view: replay.get_view(),
        participants: replay.list_participants(),
        clients: converted_log
            .map_or_default(|log| log.clients.iter().map(String::as_str).collect()),
        writers: replay.list_writers(),
        event_count: index.get_events().get_event_count(),
        duration_seconds: totals.compute_duration_seconds(),
        attributable_count: statistics.attributable_count,
        average_confidence: statistics.confidence_sum / statistics.attributable_count.max(1) as f64,
        recommendation: statistics.create_recommendation(),
        method_counts: statistics.methods.into_named_counts(Into::into),
        tool_call_count: totals.call_count,
        tool_error_count: totals.error_count,
        usage: converted_log.map_or_default(|log| log.usage),
        written_paths: totals.collect_written_paths(index),
        event_counts: totals
            .type_names
            .into_named_counts(|name| index.interner.get_string(name)),
        read_problems: &index.read_problems,
    }
}
