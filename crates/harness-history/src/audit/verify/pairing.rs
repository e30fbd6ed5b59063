//! Checks that every turn has a start and an end, every action a result, and every event its own
//! id.

use foldhash::HashSet;
use harness_session::{Problem, ProblemCode};

use crate::audit::event_table::DuplicateDetector;
use crate::audit::index::AuditIndex;
use crate::audit::indexed_event::{IdHash, IndexedEvent, Symbol};
use crate::audit::schema::EventKind;

/// The maximum length of each list in a [`PairingReport`].
const MAX_PROBLEM_COUNT: usize = 200;

#[derive(Default)]
pub struct PairingReport {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Copy)]
enum PairingDefect {
    DuplicateId,
    WrongWriter,
    TurnRunning,
    TurnNeverEnded,
    CallWithoutResult,
    UnknownTurn,
}

impl PairingDefect {
    fn get_code(self) -> ProblemCode {
        match self {
            Self::DuplicateId => ProblemCode::DuplicateId,
            Self::WrongWriter => ProblemCode::WrongWriter,
            Self::TurnRunning => ProblemCode::TurnRunning,
            Self::TurnNeverEnded => ProblemCode::TurnNeverEnded,
            Self::CallWithoutResult => ProblemCode::CallWithoutResult,
            Self::UnknownTurn => ProblemCode::UnknownTurn,
        }
    }

    fn get_message(self) -> &'static str {
        match self {
            Self::DuplicateId => "an earlier event has the same id",
            Self::WrongWriter => "the event names another writer than its segment's",
            Self::TurnRunning => "this turn is still running",
            Self::TurnNeverEnded => "this turn never ended",
            Self::CallWithoutResult => "this call has no result, and may have run",
            Self::UnknownTurn => "its turn never started",
        }
    }
}

pub fn check_pairing(index: &AuditIndex) -> PairingReport {
    let mut checker = PairingChecker::new(index);
    let mut report = PairingReport::default();
    for segment_range in index.iter_segment_ranges() {
        let mut first_writer = None;
        for event in index.get_events().iter_range(segment_range) {
            let segment_writer = *first_writer.get_or_insert(event.writer);
            let Some(defect) = checker.find_defect(&event, segment_writer) else {
                continue;
            };
            let problems = if checker.is_warning(defect, &event) {
                &mut report.warnings
            } else {
                &mut report.errors
            };
            if problems.len() < MAX_PROBLEM_COUNT {
                problems.push(index.create_problem(
                    defect.get_code(),
                    &event,
                    defect.get_message(),
                ));
            }
        }
    }
    report
}

struct PairingChecker<'a> {
    index: &'a AuditIndex,
    unended_turn_ids: HashSet<IdHash>,
    unstarted_turn_ids: HashSet<IdHash>,
    action_ids_without_result: HashSet<IdHash>,
    last_turn_id: Option<IdHash>,
    duplicate_detector: DuplicateDetector,
}

impl<'a> PairingChecker<'a> {
    fn new(index: &'a AuditIndex) -> Self {
        let events = index.get_events().iter_events();
        // The events of a converted session can share an id.
        let mut unique_ids = Vec::new();
        if index.is_hansard_directory() {
            unique_ids.extend(events.clone().map(|event| event.id));
        }
        let duplicate_detector = DuplicateDetector::from_ids(unique_ids);
        let get_started_turn_id = |event: &IndexedEvent| match event.kind {
            EventKind::TurnStart => event.turn_id,
            _ => None,
        };
        let get_ended_turn_id = |event: &IndexedEvent| match event.kind {
            EventKind::TurnEnd => event.turn_id,
            _ => None,
        };
        let get_containing_turn_id = |event: &IndexedEvent| match event.kind {
            EventKind::Action | EventKind::Output => event.turn_id,
            _ => None,
        };
        let get_started_action_id = |event: &IndexedEvent| match event.kind {
            EventKind::Action => Some(event.id),
            _ => None,
        };
        let get_completed_action_id = |event: &IndexedEvent| match event.kind {
            EventKind::ActionResult => event.get_referenced_id(),
            _ => None,
        };
        Self {
            index,
            unended_turn_ids: find_unmatched_ids(
                events.clone(),
                get_started_turn_id,
                get_ended_turn_id,
            ),
            unstarted_turn_ids: find_unmatched_ids(
                events.clone().rev(),
                get_containing_turn_id,
                get_started_turn_id,
            ),
            action_ids_without_result: find_unmatched_ids(
                events.clone(),
                get_started_action_id,
                get_completed_action_id,
            ),
            last_turn_id: events.rev().find_map(|event| get_started_turn_id(&event)),
            duplicate_detector,
        }
    }

    fn find_defect(
        &mut self,
        event: &IndexedEvent,
        segment_writer: Symbol,
    ) -> Option<PairingDefect> {
        let is_hansard = self.index.is_hansard_directory();
        if self.duplicate_detector.visit_id(event.id) {
            return Some(PairingDefect::DuplicateId);
        }
        if event.writer != segment_writer {
            return Some(PairingDefect::WrongWriter);
        }
        let turn_id = event.turn_id?;
        let is_turn_running = self.index.is_running && Some(turn_id) == self.last_turn_id;
        match event.kind {
            EventKind::TurnStart if !self.unended_turn_ids.contains(&turn_id) => None,
            EventKind::TurnStart if is_turn_running => Some(PairingDefect::TurnRunning),
            EventKind::TurnStart => Some(PairingDefect::TurnNeverEnded),
            EventKind::Action
                if !is_turn_running && self.action_ids_without_result.contains(&event.id) =>
            {
                Some(PairingDefect::CallWithoutResult)
            }
            EventKind::Action | EventKind::Output
                if is_hansard && self.unstarted_turn_ids.contains(&turn_id) =>
            {
                Some(PairingDefect::UnknownTurn)
            }
            _ => None,
        }
    }

    fn is_warning(&self, defect: PairingDefect, event: &IndexedEvent) -> bool {
        match defect {
            PairingDefect::TurnRunning => true,
            // Otherwise a session that was resumed after a crash could never be valid again.
            PairingDefect::TurnNeverEnded => {
                event.turn_id != self.last_turn_id && !self.index.is_hansard_directory()
            }
            _ => false,
        }
    }
}

/// Returns the ids that some event requires and no event provides.
///
/// Choose the direction of `events` so that an id is provided soon after it is required. The set
/// then stays small enough for the processor's cache.
pub fn find_unmatched_ids<Ids: IntoIterator<Item = IdHash>>(
    events: impl Iterator<Item = IndexedEvent> + Clone,
    get_required_ids: impl Fn(&IndexedEvent) -> Ids,
    get_provided_id: impl Fn(&IndexedEvent) -> Option<IdHash>,
) -> HashSet<IdHash> {
    let mut unmatched_ids = HashSet::default();
    for event in events.clone() {
        unmatched_ids.extend(get_required_ids(&event));
        if let Some(id) = get_provided_id(&event) {
            unmatched_ids.remove(&id);
        }
    }
    // The first pass misses an id that is provided before it is required.
    if !unmatched_ids.is_empty() {
        for id in events.filter_map(|event| get_provided_id(&event)) {
            unmatched_ids.remove(&id);
        }
    }
    unmatched_ids
}
