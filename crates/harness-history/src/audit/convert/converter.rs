//! The state machine that turns records into audit events.
//!
//! The id of an event is the `seq` of its record. The cause of an action is the set of messages
//! that the model had received in that turn when it made the call. If there were several, all are
//! listed as candidates and none is asserted.

use std::borrow::Cow;
use std::collections::HashMap;

use harness_core::text::truncate_to_line;
use harness_core::{Event, Record, Reply, StopReason, ToolCall};
use harness_session::{SourceRecord, to_timestamp};
use serde_json::{Map, Value};

use super::converted_log::ConvertedEvent;
use super::session_events::{format_note, get_type_name};
use crate::audit::event::{
    Action, ActionResult, AuditPayload, Causes, Correction, Message, Output, Status, TurnEnd,
};
use crate::audit::field::{Field, TextField};
use crate::origin::{AgentKind, Author};

const USAGE_TYPE_NAME: &str = "usage";
const TOOL_ACTION_KIND: &str = "tool";
const MAX_UNMATCHED_OUTPUT_LENGTH: usize = 300;

struct CurrentTurn {
    id: String,
    /// The log records the turn's end, its approvals, and the messages that each reply received.
    /// Only turns that harness ran have this.
    has_complete_log: bool,
    has_ended: bool,
}

/// A message that has not been sent to the model yet.
struct PendingMessage {
    seq: u64,
    event_id: String,
    /// A slash command or a shell escape that started no turn.
    is_local_command: bool,
}

/// A call in a model reply that has not been invoked yet.
struct RequestedCall {
    args: Value,
    causes: Causes,
}

pub struct AuditConverter {
    agent_kind: AgentKind,
    /// The events that the caller has not taken yet.
    pub events: Vec<ConvertedEvent>,
    last_seq: i64,
    /// The time of the record that is being converted.
    timestamp_micros: i64,
    has_recorded_time: bool,
    /// The line of the record that is being converted.
    source_line: Option<u64>,
    current_turn: Option<CurrentTurn>,
    pending_messages: Vec<PendingMessage>,
    /// The event ids of the messages that the model has received in the current turn.
    delivered_message_ids: Vec<String>,
    /// Keyed by call id.
    requested_calls: HashMap<String, RequestedCall>,
    /// The event id of each action that has no result yet, keyed by call id.
    running_action_ids: HashMap<String, String>,
}

impl AuditConverter {
    pub fn new(agent: &str) -> Self {
        Self {
            agent_kind: AgentKind::from_name(agent),
            events: Vec::new(),
            last_seq: 0,
            timestamp_micros: 0,
            has_recorded_time: false,
            source_line: None,
            current_turn: None,
            pending_messages: Vec::new(),
            delivered_message_ids: Vec::new(),
            requested_calls: HashMap::new(),
            running_action_ids: HashMap::new(),
        }
    }

    /// Appends the events that follow the last record.
    pub fn finish_session(&mut self) {
        self.push_implicit_turn_end();
    }

    pub fn convert_record(
        &mut self,
        SourceRecord {
            record,
            line_number: line,
            has_recorded_time,
            ..
        }: SourceRecord,
    ) {
        if matches!(record.event, Event::PromptReceived { .. }) {
            self.push_implicit_turn_end();
        }
        self.timestamp_micros = to_timestamp(record.timestamp_ms).as_microsecond();
        self.has_recorded_time = has_recorded_time;
        self.source_line = line;
        let seq = record.seq;
        let usage = record.event.get_usage();
        match record.event {
            Event::PromptReceived { .. } | Event::MessageReceived { .. } => {
                self.convert_message(record);
            }
            event => self.convert_agent_event(seq.to_string(), record.author, event),
        }
        if usage.get_total_tokens() > 0 {
            let payload = AuditPayload::Usage(usage);
            self.push_named_event(USAGE_TYPE_NAME.into(), format!("{seq}-usage"), payload);
        }
    }

    fn convert_message(&mut self, record: Record) {
        let starts_turn = matches!(record.event, Event::PromptReceived { .. });
        let (Event::PromptReceived { prompt: text } | Event::MessageReceived { text }) =
            record.event
        else {
            return;
        };
        let turn_index = record.turn_index.unwrap_or_default();
        let has_author = Author::from_name(&record.author) != Author::Unknown;
        // Prompts that were adopted from JSON files have no author, and share one `seq`.
        let event_id = if has_author {
            record.seq.to_string()
        } else {
            format!("{}-{turn_index}", record.seq)
        };
        let is_local_command = !starts_turn && text.starts_with(['/', '!']);
        let message = Message {
            user_id: record.author.into(),
            text: text.into(),
        };
        self.push_event(event_id.clone(), AuditPayload::Message(message));
        if starts_turn {
            let turn = CurrentTurn {
                id: format!("turn-{turn_index}"),
                has_complete_log: self.agent_kind == AgentKind::Native && has_author,
                has_ended: false,
            };
            self.start_turn(turn, event_id.clone());
        }
        if has_author {
            self.pending_messages.push(PendingMessage {
                seq: record.seq,
                event_id,
                is_local_command,
            });
        }
    }

    fn start_turn(&mut self, turn: CurrentTurn, prompt_id: String) {
        let payload = AuditPayload::TurnStart {
            turn_id: turn.id.clone().into(),
            context_message_ids: vec![prompt_id].into(),
        };
        self.push_event(turn.id.clone(), payload);
        self.current_turn = Some(turn);
        self.delivered_message_ids.clear();
    }

    fn convert_agent_event(&mut self, event_id: String, author: String, event: Event) {
        match event {
            Event::ModelReplied(reply) => self.convert_reply(event_id, &reply),
            Event::ToolInvoked {
                name,
                call_id,
                args,
                allowed_by,
            } => {
                let mut approved_by = Field::Absent;
                if self.has_complete_turn_log() {
                    approved_by = allowed_by.to_string().into();
                }
                self.push_action(event_id, ToolCall::new(call_id, name, args), approved_by);
            }
            Event::CommandInvoked { name } => {
                let call = ToolCall::new(&name, format!("/{name}"), Map::new().into());
                self.push_action(event_id, call, Field::Absent);
            }
            // Another agent's result does not name its tool, so no action can be derived from it.
            Event::ToolCompleted {
                name,
                call_id,
                output,
                ..
            } if name.is_empty() && !self.has_open_call(&call_id) => {
                let output = truncate_to_line(&output, MAX_UNMATCHED_OUTPUT_LENGTH);
                self.push_note(event_id, author, format!("unmatched tool result: {output}"));
            }
            Event::ToolCompleted {
                name,
                call_id,
                is_success,
                output,
                diff,
                ..
            } => {
                let result = ActionResult {
                    diff: Field::from_nullable(diff),
                    ..create_result(is_success, output)
                };
                self.push_result(event_id, name, call_id, result);
            }
            Event::CommandCompleted {
                name,
                is_success,
                message,
            } => {
                self.push_result(
                    event_id,
                    name.clone(),
                    name,
                    create_result(is_success, message),
                );
            }
            Event::PermissionDenied {
                tool_name,
                reason,
                call_id,
                decided_by,
            } => {
                let result = ActionResult {
                    status: Status::Denied.into(),
                    error: reason.into(),
                    denied_by: decided_by.to_string().into(),
                    ..ActionResult::default()
                };
                self.push_result(event_id, tool_name, call_id, result);
            }
            Event::TurnCompleted {
                stop_reason, error, ..
            } => self.push_turn_end(event_id, stop_reason, error),
            event => self.convert_session_event(event_id, author, event),
        }
    }

    /// Converts an event that is not part of the conversation.
    fn convert_session_event(&mut self, event_id: String, author: String, event: Event) {
        // A message that was rewound before the model received it causes nothing.
        if let Event::Rewound { to_seq, .. } = event {
            self.pending_messages
                .retain(|message| message.seq <= to_seq);
        }
        if let Event::Corrected {
            target_id,
            field,
            value,
            reason,
        } = event
        {
            let correction = Correction {
                target_id: target_id.into(),
                field: field.into(),
                value,
                user_id: author.into(),
                reason: reason.into(),
                rejection_reason: Field::Absent,
            };
            self.push_event(event_id, AuditPayload::Correction(Box::new(correction)));
        } else if let Some(text) = format_note(&author, &event) {
            self.push_note(event_id, author, text);
        } else if let Some(type_name) = get_type_name(&event) {
            let event = Box::new(event);
            self.push_named_event(
                type_name.into(),
                event_id,
                AuditPayload::Native { author, event },
            );
        }
    }

    fn push_note(&mut self, event_id: String, author: String, text: String) {
        let note = Message {
            user_id: author.into(),
            text: text.into(),
        };
        self.push_event(event_id, AuditPayload::Note(note));
    }

    fn has_open_call(&self, call_id: &str) -> bool {
        self.running_action_ids.contains_key(call_id) || self.requested_calls.contains_key(call_id)
    }

    fn convert_reply(&mut self, event_id: String, reply: &Reply) {
        let causes = self.mark_messages_delivered(reply.last_sent_seq);
        for call in reply.iter_calls() {
            let requested_call = RequestedCall {
                args: call.args.clone(),
                causes: causes.clone(),
            };
            self.requested_calls.insert(call.id.clone(), requested_call);
        }
        let text = reply.join_text();
        if !text.is_empty() {
            let output = Output {
                causes,
                turn_id: self.get_turn_id(),
                text: text.into(),
            };
            self.push_event(event_id, AuditPayload::Output(Box::new(output)));
        }
    }

    /// Marks the messages up to `last_seq`, or all, as received by the model. Returns the causes of
    /// the model's next actions and outputs.
    fn mark_messages_delivered(&mut self, last_seq: Option<u64>) -> Causes {
        // Unless the log records that the model received a local command, it causes nothing.
        if last_seq.is_none() {
            self.pending_messages
                .retain(|message| !message.is_local_command);
        }
        let delivered_messages = self
            .pending_messages
            .extract_if(.., |message| last_seq.is_none_or(|seq| message.seq <= seq));
        self.delivered_message_ids
            .extend(delivered_messages.map(|message| message.event_id));
        let mut causes = Causes::default();
        match (&self.current_turn, self.delivered_message_ids.len()) {
            (Some(turn), 1) if turn.has_complete_log => {
                causes.caused_by = self.delivered_message_ids.clone().into();
            }
            // The log does not record the cause, so attribution falls back to the turn's context.
            (Some(_), 1) => {}
            _ => causes.could_be_caused_by = self.delivered_message_ids.clone().into(),
        }
        causes
    }

    fn push_action(&mut self, event_id: String, call: ToolCall, approved_by: TextField) {
        let requested_call = self.requested_calls.remove(&call.id);
        let requested_call = requested_call.unwrap_or_else(|| RequestedCall {
            args: Value::Null,
            causes: self.mark_messages_delivered(None),
        });
        let args = [call.args, requested_call.args]
            .into_iter()
            .find(|args| !args.is_null());
        let action = Action {
            causes: requested_call.causes,
            turn_id: self.get_turn_id(),
            kind: TOOL_ACTION_KIND.to_owned().into(),
            name: call.name.into(),
            args: args.unwrap_or_else(|| Map::new().into()),
            approved_by,
        };
        self.running_action_ids.insert(call.id, event_id.clone());
        self.push_event(event_id, AuditPayload::Action(Box::new(action)));
    }

    /// Appends `result`, preceded by its action if the call was never invoked.
    fn push_result(
        &mut self,
        event_id: String,
        tool_name: String,
        call_id: String,
        mut result: ActionResult,
    ) {
        if !self.running_action_ids.contains_key(&call_id) {
            let call = ToolCall::new(&call_id, tool_name, Value::Null);
            self.push_action(format!("{event_id}-call"), call, Field::Absent);
        }
        result.action_id = Field::from_nullable(self.running_action_ids.remove(&call_id));
        result.turn_id = self.get_turn_id();
        self.push_event(event_id, AuditPayload::ActionResult(Box::new(result)));
    }

    fn push_turn_end(&mut self, event_id: String, stop_reason: StopReason, error: Option<String>) {
        if let Some(turn) = &mut self.current_turn {
            turn.has_ended = true;
        }
        let status = match stop_reason {
            StopReason::Completed => Status::Ok,
            _ => Status::Other(stop_reason.to_string()),
        };
        let turn_end = TurnEnd {
            turn_id: self.get_turn_id(),
            status: status.into(),
            error: Field::from_nullable(error),
        };
        self.push_event(event_id, AuditPayload::TurnEnd(turn_end));
    }

    /// Ends the current turn if its log format has no record for that.
    fn push_implicit_turn_end(&mut self) {
        if let Some(turn) = &self.current_turn
            && !turn.has_complete_log
            && !turn.has_ended
        {
            let turn_end = TurnEnd {
                turn_id: self.get_turn_id(),
                status: Status::Ok.into(),
                error: Field::Absent,
            };
            self.push_event(format!("{}-end", turn.id), AuditPayload::TurnEnd(turn_end));
        }
    }

    fn has_complete_turn_log(&self) -> bool {
        self.current_turn
            .as_ref()
            .is_some_and(|turn| turn.has_complete_log)
    }

    /// Returns the id of the current turn. The field is required, so it is empty before the first.
    fn get_turn_id(&self) -> TextField {
        Field::Valid(
            self.current_turn
                .as_ref()
                .map_or_default(|turn| turn.id.clone()),
        )
    }

    fn push_event(&mut self, event_id: String, payload: AuditPayload) {
        let type_name: &'static str = payload.get_kind().into();
        self.push_named_event(type_name.into(), event_id, payload);
    }

    fn push_named_event(
        &mut self,
        type_name: Cow<'static, str>,
        id: String,
        payload: AuditPayload,
    ) {
        self.last_seq += 1;
        self.events.push(ConvertedEvent {
            seq: self.last_seq,
            id,
            timestamp_micros: self.timestamp_micros,
            has_recorded_time: self.has_recorded_time,
            type_name,
            source_line: self.source_line,
            payload,
        });
    }
}

fn create_result(has_succeeded: bool, output: String) -> ActionResult {
    if output == harness_core::UNRECORDED_RESULT_TEXT {
        return ActionResult {
            status: Status::Unknown.into(),
            ..ActionResult::default()
        };
    }
    let status = if has_succeeded {
        Status::Ok
    } else {
        Status::Error
    };
    ActionResult {
        status: status.into(),
        output: output.into(),
        ..ActionResult::default()
    }
}
