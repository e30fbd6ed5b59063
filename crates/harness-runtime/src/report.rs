//! The summary of a turn, accumulated from its events.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use harness_core::{
    DecisionSource, Event, ReplyEnd, SessionId, StopReason, Usage, format_primary_argument,
};
use harness_tools::{OUTPUT_TOOL_NAME, OutputSchema};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::cost::Cost;
use crate::error::Error;
use crate::grants::{Grant, GrantScope};

/// A tool call that was denied.
#[derive(Clone, Debug, Serialize)]
pub struct Denial {
    /// The name of the tool.
    pub subject: String,
    /// The primary argument, such as a command or a path, if a model made the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// The id of the call.
    #[serde(skip)]
    pub call_id: String,
    /// The explanation that the model received.
    pub reason: String,
    /// The rule, mode, hook, user or client that denied the call.
    #[serde(skip)]
    pub decision_source: DecisionSource,
}

/// The result of a turn. Its totals include the turn's subagents.
#[derive(Debug, Serialize)]
pub struct TurnReport {
    /// The session that the turn is stored in.
    pub session_id: SessionId,
    /// The zero-based position of the turn in its session.
    pub turn_index: u64,
    /// The text of the model's last reply, after that of any truncated replies that it continues.
    pub answer: String,
    /// The masked result of a turn that has an output schema, if the model finished the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured_output: Option<Value>,
    /// Why the turn ended.
    pub stop_reason: StopReason,
    /// The tokens of all requests, including those for compactions.
    pub usage: Usage,
    /// The cost of `usage`.
    #[serde(rename = "cost_usd")]
    pub cost: Cost,
    /// The calls that were denied, in order.
    pub denials: Vec<Denial>,
    /// The error that ended the turn, if `stop_reason` is `Failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(serialize_with = "serialize_error_message")]
    pub error: Option<Error>,
    /// The number of tool calls that started.
    #[serde(skip)]
    pub call_count: usize,
    /// The paths that the change recorder found to be changed.
    #[serde(skip)]
    pub changed_files: BTreeSet<String>,
    /// The wall-clock duration of the turn.
    #[serde(skip)]
    pub elapsed: Duration,
    /// The estimated size of the conversation divided by the model's context window.
    #[serde(skip)]
    pub context_fraction: f64,
    /// Whether the provider ended the last reply as a refusal.
    #[serde(skip)]
    pub is_reply_refused: bool,
    #[serde(skip)]
    pub(crate) grants: Vec<Grant>,
    /// Whether the last reply called `StructuredOutput`, even with invalid arguments.
    #[serde(skip)]
    pub(crate) has_output_call: bool,
    #[serde(skip)]
    is_answer_continued: bool,
    /// The primary argument of each call of the last reply, keyed by call id.
    #[serde(skip)]
    primary_arguments: HashMap<String, String>,
}

fn serialize_error_message<S: Serializer>(
    error: &Option<Error>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

impl TurnReport {
    pub(crate) fn new(session_id: SessionId, turn_index: u64) -> Self {
        Self {
            session_id,
            turn_index,
            answer: String::new(),
            structured_output: None,
            stop_reason: StopReason::Completed,
            usage: Usage::default(),
            cost: Cost::default(),
            denials: Vec::new(),
            error: None,
            call_count: 0,
            changed_files: BTreeSet::new(),
            elapsed: Duration::ZERO,
            context_fraction: 0.0,
            is_reply_refused: false,
            grants: Vec::new(),
            has_output_call: false,
            is_answer_continued: false,
            primary_arguments: HashMap::new(),
        }
    }

    /// Explains why a turn ended incomplete. A failed turn has an error instead.
    pub fn describe_stop_reason(&self) -> Option<&'static str> {
        Some(match self.stop_reason {
            StopReason::Completed | StopReason::Failed => return None,
            StopReason::ApprovalNeeded => {
                "a call needed approval, and there is no terminal to request it on; see --mode and --allow"
            }
            StopReason::MaxSteps => "stopped at the limit of --max-steps",
            StopReason::MaxCost if self.cost.is_incomplete => {
                "stopped, because --max-cost-usd is set and the cost of a request is unknown"
            }
            StopReason::MaxCost => "stopped at the limit of --max-cost-usd",
            StopReason::OutputLimit => "the answer was truncated at the model's output limit",
            StopReason::Refused if self.is_reply_refused => {
                "the provider refused to complete the reply"
            }
            StopReason::Refused => "a hook stopped the turn",
            StopReason::Interrupted => "interrupted; what happened so far is saved",
        })
    }

    /// Returns whether a call was denied only because the front end has no approver.
    pub(crate) fn has_unapproved_call(&self) -> bool {
        self.denials
            .iter()
            .any(|denial| denial.decision_source == DecisionSource::NoApprover)
    }

    /// Replaces the arguments in `structured_output` with their result, once the turn has ended.
    pub(crate) fn finish_output(&mut self, schema: &OutputSchema) {
        self.structured_output = match (self.stop_reason, &self.structured_output) {
            (StopReason::Completed | StopReason::ApprovalNeeded, Some(args)) => {
                schema.extract_output(args).cloned()
            }
            _ => None,
        };
    }

    pub(crate) fn merge_subagent_report(&mut self, subagent_report: Self) {
        self.usage += subagent_report.usage;
        self.cost.add_cost(subagent_report.cost);
        self.call_count += subagent_report.call_count;
        self.denials.extend(subagent_report.denials);
        self.changed_files.extend(subagent_report.changed_files);
    }

    pub(crate) fn add_event(&mut self, event: &Event) {
        self.usage += event.get_usage();
        match event {
            Event::ModelReplied(reply) => {
                if !self.is_answer_continued {
                    self.answer.clear();
                }
                self.answer += &reply.join_text();
                self.is_reply_refused = reply.end == ReplyEnd::Refused;
                self.is_answer_continued = reply.is_continued();
                self.structured_output = None;
                self.has_output_call = reply.iter_calls().any(|call| call.name == OUTPUT_TOOL_NAME);
                self.primary_arguments.clear();
                for call in reply.iter_calls() {
                    if let Some(argument) = format_primary_argument(&call.name, &call.args) {
                        self.primary_arguments
                            .insert(call.id.clone(), argument.into());
                    }
                }
            }
            Event::ToolInvoked { name, args, .. } => {
                self.call_count += 1;
                // A call with invalid arguments is never invoked.
                if name == OUTPUT_TOOL_NAME {
                    self.structured_output = Some(args.clone());
                }
            }
            Event::PermissionDenied {
                tool_name,
                reason,
                decided_by,
                call_id,
            } => self.denials.push(Denial {
                subject: tool_name.clone(),
                argument: self.primary_arguments.remove(call_id),
                call_id: call_id.clone(),
                reason: reason.clone(),
                decision_source: decided_by.clone(),
            }),
            Event::RuleGranted {
                rule,
                is_persistent,
            } => self.grants.push(Grant {
                rule: rule.clone(),
                scope: if *is_persistent {
                    GrantScope::Persistent
                } else {
                    GrantScope::Session
                },
            }),
            Event::TurnCompleted { stop_reason, .. } => self.stop_reason = *stop_reason,
            _ => {}
        }
    }
}
