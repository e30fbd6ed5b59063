//! The attribution that a replay reports.

use serde::Serialize;

/// The rule that produced an attribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AttributionMethod {
    /// The event lists its causes.
    Explicit,
    /// The event records an empty list of causes.
    RecordedNoCause,
    /// The start of the turn lists the messages that the agent had received.
    TurnContext,
    /// The start of the turn records an empty list of messages.
    RecordedEmptyContext,
    /// The event retries a failed action, and inherits its cause.
    Cascade,
    /// The cause is the last unconsumed message before the turn.
    Temporal,
    /// Several messages are equally probable causes.
    Contested,
    /// No rule found a message.
    Unattributed,
}

impl AttributionMethod {
    /// Returns a short description for display.
    pub fn get_label(self) -> &'static str {
        match self {
            Self::Explicit => "recorded by the agent",
            Self::RecordedNoCause => "agent recorded no cause",
            Self::TurnContext => "turn context",
            Self::RecordedEmptyContext => "agent recorded it saw nothing",
            Self::Cascade => "retry after a failed action",
            Self::Temporal => "last message before the turn",
            Self::Contested => "ambiguous: several candidates",
            Self::Unattributed => "no cause found",
        }
    }
}

/// A circumstance that qualifies an attribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AttributionMarker {
    /// A cited message id is not in the session.
    UnresolvedReference,
    /// The event directly follows a failed action.
    AfterFailedAction,
    /// The cause of that failed action was ambiguous.
    InheritedContested,
    /// Following the retries leads back to the same action.
    CyclicRetryChain,
    /// The result depends on comparing the clocks of different writers.
    CrossSegment,
    /// A message arrived between the start of the turn and the event.
    ArrivedMidTurn,
    /// That message is newer than a candidate, and may contradict it.
    PossibleConflict,
    /// A correction changed the result or one of its inputs.
    ViaCorrection,
}

/// The cause of one action or output.
#[derive(Clone, Debug, Serialize)]
pub struct Attribution<'a> {
    /// The rule that applied.
    pub method: AttributionMethod,
    /// From 0 to 1.
    pub confidence: f64,
    /// The messages that caused the event, or may have.
    pub candidates: Vec<CandidateMessage<'a>>,
    /// The circumstances that qualify the result.
    pub markers: Vec<AttributionMarker>,
    /// One sentence that explains the result.
    pub evidence: String,
}

/// A message that caused an event, or may have.
#[derive(Clone, Debug, Serialize)]
pub struct CandidateMessage<'a> {
    /// The author of the message.
    pub user_id: &'a str,
    /// The event id of the message.
    pub message_id: String,
}

/// The range that the confidence of an attribution is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfidenceLevel {
    /// At least 0.8.
    High,
    /// At least 0.5.
    Medium,
    /// Less than 0.5. The candidates are alternatives, not joint causes.
    Low,
}

impl<'a> Attribution<'a> {
    /// Classifies `confidence`.
    pub fn get_confidence_level(&self) -> ConfidenceLevel {
        match self.confidence {
            0.8.. => ConfidenceLevel::High,
            0.5.. => ConfidenceLevel::Medium,
            _ => ConfidenceLevel::Low,
        }
    }

    /// Returns the distinct authors of the candidates, in order of first appearance.
    pub fn list_authors(&self) -> Vec<&'a str> {
        list_authors(&self.candidates)
    }

    pub(crate) fn has_candidate_from_user(&self, user_id: &str) -> bool {
        self.candidates
            .iter()
            .any(|candidate| candidate.user_id == user_id)
    }
}

fn list_authors<'a>(candidates: &[CandidateMessage<'a>]) -> Vec<&'a str> {
    let mut listed_authors = foldhash::HashSet::default();
    candidates
        .iter()
        .map(|candidate| candidate.user_id)
        .filter(|user_id| listed_authors.insert(*user_id))
        .collect()
}

/// Returns the sentence for [`Attribution::evidence`].
pub fn describe_evidence(method: AttributionMethod, candidates: &[CandidateMessage<'_>]) -> String {
    let sentence_start = match method {
        AttributionMethod::Explicit => "The agent recorded the cause: ",
        AttributionMethod::TurnContext => "The turn began with the words of ",
        AttributionMethod::Cascade => "It retries a failed action that is put down to ",
        AttributionMethod::Temporal => {
            "No cause was recorded. The last open message before the turn was from "
        }
        AttributionMethod::Contested => "Any of several messages could have caused it, from ",
        AttributionMethod::RecordedNoCause | AttributionMethod::RecordedEmptyContext => {
            return "The agent recorded that no message led to this.".to_owned();
        }
        AttributionMethod::Unattributed => return "No message can be tied to this.".to_owned(),
    };
    let authors = list_authors(candidates).join(", ");
    if authors.is_empty() {
        [sentence_start, "a message that is not in this session."].concat()
    } else {
        [sentence_start, &authors, "."].concat()
    }
}
