//! Selects the causes and approvals that a replay displays, so that it does not repeat them.

use harness_history::audit::{
    Attribution, AttributionMarker, AttributionMethod, AuditPayload, ConfidenceLevel,
};

/// The start of `approved_by` for a call that the permission mode allowed.
const MODE_PREFIX: &str = "mode ";
/// The starts of `approved_by` for a call that the configuration allowed.
const CONFIGURATION_PREFIXES: [&str; 2] = ["rule ", "hook `"];

/// What to display below one event.
#[derive(Debug, Default, PartialEq)]
pub struct Annotation {
    /// Whether the event's attribution is displayed.
    pub shows_cause: bool,
    /// The remarks on the attribution, and then the approval.
    pub notes: Vec<String>,
}

/// The parts of an attribution that make it differ from the previous one.
#[derive(Debug, PartialEq)]
struct Cause {
    method: AttributionMethod,
    message_ids: Vec<String>,
    markers: Vec<AttributionMarker>,
}

/// Receives the events of a replay in order, and retains the last cause and the last mode.
#[derive(Debug, Default)]
pub struct Annotator {
    previous_cause: Option<Cause>,
    previous_mode: Option<String>,
}

impl Annotator {
    /// Includes a cause that has changed or is uncertain, a mode that has changed, and each
    /// approval by a user, a rule or a hook.
    pub fn annotate_event(
        &mut self,
        payload: &AuditPayload,
        attribution: Option<&Attribution<'_>>,
    ) -> Annotation {
        let mut annotation = Annotation::default();
        if let Some(attribution) = attribution {
            let cause = Some(Cause::from_attribution(attribution));
            annotation.shows_cause = cause != self.previous_cause || is_uncertain(attribution);
            self.previous_cause = cause;
            if annotation.shows_cause {
                let markers = attribution.markers.iter().copied();
                annotation.notes = markers
                    .filter_map(describe_marker)
                    .map(String::from)
                    .collect();
            }
        }
        if let Some(approver) = payload.get_approver() {
            annotation.notes.extend(self.describe_approval(approver));
        }
        annotation
    }

    fn describe_approval(&mut self, approver: &str) -> Option<String> {
        if let Some(mode) = approver.strip_prefix(MODE_PREFIX) {
            let previous_mode = self.previous_mode.replace(mode.to_owned());
            let has_changed = previous_mode.as_deref() != Some(mode);
            return has_changed.then(|| format!("no approval needed in mode {mode}"));
        }
        let is_configured = CONFIGURATION_PREFIXES
            .iter()
            .any(|prefix| approver.starts_with(prefix));
        let verb = if is_configured { "allowed" } else { "approved" };
        Some(format!("{verb} by {approver}"))
    }
}

impl Cause {
    fn from_attribution(attribution: &Attribution<'_>) -> Self {
        let candidates = attribution.candidates.iter();
        let markers = attribution.markers.iter().copied();
        Self {
            method: attribution.method,
            message_ids: candidates
                .map(|message| message.message_id.clone())
                .collect(),
            markers: markers
                .filter(|&marker| describe_marker(marker).is_some())
                .collect(),
        }
    }
}

fn is_uncertain(attribution: &Attribution<'_>) -> bool {
    let is_warning = |&marker: &AttributionMarker| {
        marker != AttributionMarker::ViaCorrection && describe_marker(marker).is_some()
    };
    attribution.get_confidence_level() != ConfidenceLevel::High
        || attribution.markers.iter().any(is_warning)
}

/// Returns `None` for a marker that only the JSON output includes.
fn describe_marker(marker: AttributionMarker) -> Option<&'static str> {
    match marker {
        AttributionMarker::UnresolvedReference => Some("cites a message that is not here"),
        AttributionMarker::PossibleConflict => Some("another message arrived during the turn"),
        AttributionMarker::CrossSegment => Some("ordered by different writers' clocks"),
        AttributionMarker::ViaCorrection => Some("rests on a correction"),
        AttributionMarker::InheritedContested => Some("the failed action's cause was ambiguous"),
        AttributionMarker::CyclicRetryChain => Some("its retries form a loop"),
        AttributionMarker::AfterFailedAction | AttributionMarker::ArrivedMidTurn => None,
    }
}

#[cfg(test)]
mod tests {
    use harness_history::audit::CandidateMessage;

    use super::*;

    fn create_attribution(message_id: &str, confidence: f64) -> Attribution<'static> {
        Attribution {
            method: AttributionMethod::Explicit,
            confidence,
            candidates: vec![CandidateMessage {
                user_id: "ada",
                message_id: message_id.to_owned(),
            }],
            markers: Vec::new(),
            evidence: String::new(),
        }
    }

    fn list_displayed_causes<const COUNT: usize>(
        attributions: [Attribution<'_>; COUNT],
    ) -> [bool; COUNT] {
        let mut annotator = Annotator::default();
        let payload = AuditPayload::Action(Box::default());
        attributions.map(|attribution| {
            annotator
                .annotate_event(&payload, Some(&attribution))
                .shows_cause
        })
    }

    #[test]
    fn cause_is_displayed_when_the_message_changes() {
        let attributions = ["1", "1", "2", "2", "1"].map(|id| create_attribution(id, 1.0));
        assert_eq!(
            list_displayed_causes(attributions),
            [true, false, true, false, true]
        );
    }

    #[test]
    fn cause_with_medium_confidence_is_repeated() {
        let attributions = [0.6, 0.6].map(|confidence| create_attribution("1", confidence));
        assert_eq!(list_displayed_causes(attributions), [true, true]);
    }

    #[test]
    fn conflict_marker_is_repeated_and_correction_marker_is_not() {
        use AttributionMarker::{PossibleConflict, ViaCorrection};
        let markers = [
            ViaCorrection,
            ViaCorrection,
            PossibleConflict,
            PossibleConflict,
        ];
        let attributions = markers.map(|marker| Attribution {
            markers: vec![marker],
            ..create_attribution("1", 1.0)
        });
        assert_eq!(
            list_displayed_causes(attributions),
            [true, false, true, true]
        );
    }

    #[test]
    fn only_an_unchanged_mode_is_omitted() {
        let mut annotator = Annotator::default();
        for (approver, expected) in [
            ("mode ask", Some("no approval needed in mode ask")),
            ("ada", Some("approved by ada")),
            ("ada", Some("approved by ada")),
            ("mode ask", None),
            (
                "rule Bash (session)",
                Some("allowed by rule Bash (session)"),
            ),
            ("hook `check`", Some("allowed by hook `check`")),
            ("mode full", Some("no approval needed in mode full")),
        ] {
            assert_eq!(annotator.describe_approval(approver).as_deref(), expected);
        }
    }
}
