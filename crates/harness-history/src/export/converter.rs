//! Turns the records of any agent's session into export events.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use harness_core::text::{normalize_path, truncate_middle};
use harness_core::{
    Block, DecisionSource, Event, Record, Reply, SUBAGENT_AUTHOR, ToolCall,
    format_primary_argument, get_written_paths, is_denial_text,
};
use harness_session::SourceRecord;
use serde_json::Value;

use super::event::{
    Call, CallResult, ExportEvent, Input, Note, NoteKind, Payload, ResultStatus, TurnEnd,
};
use super::requests::{RequestQueue, TimedRequest, parse_model_name};
use super::subagents::SubagentList;
use crate::audit::format_note;
use crate::origin::{Author, is_imported_call_id};

/// A call retains its primary argument until its result, which may never come.
const MAX_PRIMARY_ARGUMENT_BYTES: usize = 4 << 10;
/// The author that readers give to the prompts of a log that names no user.
const UNNAMED_USER_AUTHOR: &str = "user";

/// Returns the command, path or pattern of a call.
pub fn summarize_arguments(tool_name: &str, arguments: &Value) -> Option<String> {
    let argument = format_primary_argument(tool_name, arguments)?;
    Some(truncate_middle(&argument, MAX_PRIMARY_ARGUMENT_BYTES).into())
}

/// A message that the model has not received yet.
struct PendingMessage {
    seq: u64,
    user: Arc<str>,
}

/// A call that has no result yet.
struct PendingCall {
    /// The fields of the result that the call determines.
    result: CallResult,
    is_invoked: bool,
}

pub struct EventConverter<'a> {
    is_native: bool,
    working_directory: Option<&'a str>,
    requests: RequestQueue<'a>,
    subagents: &'a mut SubagentList,
    /// The events that the caller has not taken yet.
    pub events: Vec<ExportEvent>,
    timestamp_ms: u64,
    has_recorded_time: bool,
    is_inherited: bool,
    is_from_subagent: bool,
    turn_index: Option<u64>,
    turn_user: Option<Arc<str>>,
    pending_messages: Vec<PendingMessage>,
    requesting_users: Vec<Arc<str>>,
    /// Keyed by call id.
    pending_calls: HashMap<String, PendingCall>,
    call_count: u64,
}

impl<'a> EventConverter<'a> {
    pub fn new(
        is_native: bool,
        working_directory: Option<&'a str>,
        requests: RequestQueue<'a>,
        subagents: &'a mut SubagentList,
    ) -> Self {
        Self {
            is_native,
            working_directory,
            requests,
            subagents,
            events: Vec::new(),
            timestamp_ms: 0,
            has_recorded_time: false,
            is_inherited: false,
            is_from_subagent: false,
            turn_index: None,
            turn_user: None,
            pending_messages: Vec::new(),
            requesting_users: Vec::new(),
            pending_calls: HashMap::new(),
            call_count: 0,
        }
    }

    /// Makes `source_record` the origin of the following events.
    pub fn begin_record(&mut self, source_record: &SourceRecord) {
        self.has_recorded_time = source_record.has_recorded_time;
        self.is_inherited = source_record.is_inherited;
        self.is_from_subagent = source_record.record.author == SUBAGENT_AUTHOR;
        self.timestamp_ms = source_record.record.timestamp_ms;
    }

    /// Appends the next request that an import brought along, and returns whether there was one.
    /// They precede the first record, and can be too many to keep in `events`.
    pub fn convert_imported_request(&mut self) -> bool {
        let Some(request) = self.requests.pop_imported_request() else {
            return false;
        };
        self.push_request(request);
        true
    }

    /// Appends the events of `record` to `events`, after [`Self::begin_record`].
    pub fn convert_record(&mut self, record: Record) {
        if matches!(record.event, Event::PromptReceived { .. }) {
            self.end_interrupted_calls();
        }
        for request in self.requests.take_requests(&record) {
            self.push_request(request);
        }
        self.turn_index = record.turn_index;
        match record.event {
            Event::PromptReceived { .. } | Event::MessageReceived { .. } => {
                self.convert_input(record);
            }
            Event::ModelReplied(reply) => self.convert_reply(*reply),
            Event::ToolInvoked {
                name,
                call_id,
                args,
                allowed_by,
            } => {
                self.convert_invocation(record.seq, ToolCall::new(call_id, name, args), allowed_by)
            }
            Event::CommandInvoked { name } => {
                let call = ToolCall::new(&name, format!("/{name}"), Value::Null);
                self.push_call(call, /* model */ None);
            }
            Event::ToolCompleted { .. }
            | Event::CommandCompleted { .. }
            | Event::PermissionDenied { .. } => self.convert_result(record.event),
            Event::TurnCompleted {
                stop_reason, error, ..
            } => self.push_event(Payload::TurnEnd(TurnEnd { stop_reason, error })),
            event => {
                if let Some(note) = convert_to_note(&record.author, event) {
                    self.push_event(Payload::Note(note));
                }
            }
        }
    }

    /// Appends the events that follow the last record.
    pub fn finish_session(&mut self) {
        self.end_interrupted_calls();
        while let Some(request) = self.requests.pop_request() {
            self.push_request(request);
        }
    }

    /// Adds a result for each native call that was allowed and never ended, to retain its approval.
    fn end_interrupted_calls(&mut self) {
        let mut results: Vec<_> = self
            .pending_calls
            .extract_if(|_, call| call.result.decision_source.is_some())
            .map(|(_, call)| call.result)
            .collect();
        results.sort_by_key(|result| result.call_index);
        for mut result in results {
            result.written_paths.clear();
            let mut event = self.create_event(Payload::Result(result));
            event.has_recorded_time = false;
            self.events.push(event);
        }
    }

    fn convert_input(&mut self, record: Record) {
        let starts_turn = matches!(record.event, Event::PromptReceived { .. });
        let (Event::PromptReceived { prompt: text } | Event::MessageReceived { text }) =
            record.event
        else {
            return;
        };
        let author = Author::from_name(&record.author);
        let user: Option<Arc<str>> = match author {
            Author::User(name) if name != UNNAMED_USER_AUTHOR => Some(name.into()),
            _ => None,
        };
        if starts_turn {
            self.turn_user.clone_from(&user);
            self.requesting_users.clear();
        }
        if let Some(user) = &user {
            self.pending_messages.push(PendingMessage {
                seq: record.seq,
                user: Arc::clone(user),
            });
        }
        let mut event = self.create_event(Payload::Input(Input { starts_turn, text }));
        event.user = user;
        // A prompt that was adopted from JSON files has the time of their last update.
        event.has_recorded_time &= author != Author::Unknown;
        self.events.push(event);
    }

    /// Marks the messages up to `last_seq`, or all, as received by the model.
    fn mark_messages_delivered(&mut self, last_seq: Option<u64>) {
        let is_delivered =
            |message: &mut PendingMessage| last_seq.is_none_or(|seq| message.seq <= seq);
        for message in self.pending_messages.extract_if(.., is_delivered) {
            if !self.requesting_users.contains(&message.user) {
                self.requesting_users.push(message.user);
            }
        }
    }

    fn convert_reply(&mut self, reply: Reply) {
        self.mark_messages_delivered(reply.last_sent_seq);
        let model = parse_model_name(&reply.model);
        let text = reply.join_text();
        if !text.is_empty() {
            let model = model.clone();
            self.push_event(Payload::Reply { model, text });
        }
        for block in reply.blocks {
            if let Block::Call(call) = block {
                self.push_call(call, model.clone());
            }
        }
    }

    fn push_call(&mut self, call: ToolCall, model: Option<String>) {
        self.call_count += 1;
        let result = CallResult {
            call_index: Some(self.call_count),
            call_id: call.id.clone(),
            tool_name: Some(call.name.clone()),
            primary_argument: summarize_arguments(&call.name, &call.args),
            ..CallResult::default()
        };
        let pending_call = PendingCall {
            result,
            is_invoked: false,
        };
        self.pending_calls.insert(call.id.clone(), pending_call);
        let arguments = match call.args {
            object @ Value::Object(_) => object,
            Value::Null => Value::Object(serde_json::Map::new()),
            raw_input => serde_json::json!({"input": raw_input}),
        };
        self.push_event(Payload::Call(Call {
            index: self.call_count,
            id: call.id,
            tool_name: call.name,
            arguments,
            model,
            requesting_users: self.requesting_users.clone(),
        }));
    }

    fn convert_invocation(&mut self, seq: u64, call: ToolCall, allowed_by: DecisionSource) {
        let has_run_natively = self.is_native && !is_imported_call_id(&call.id);
        let mut result = CallResult {
            call_id: call.id.clone(),
            tool_name: Some(call.name.clone()),
            primary_argument: summarize_arguments(&call.name, &call.args),
            started_ms: self.has_recorded_time.then_some(self.timestamp_ms),
            subagent_id: self.subagents.claim_by_call(seq, &call.args),
            ..CallResult::default()
        };
        if has_run_natively {
            result.decision_source = Some(allowed_by);
        } else {
            result.written_paths = get_written_paths(&call.name, &call.args);
        }
        let pending_call = self.pending_calls.get(&call.id);
        if pending_call.is_none_or(|pending_call| pending_call.is_invoked) {
            self.mark_messages_delivered(/* last_seq */ None);
            self.push_call(call, /* model */ None);
        }
        if let Some(pending_call) = self.pending_calls.get_mut(&result.call_id) {
            result.call_index = pending_call.result.call_index;
            pending_call.result = result;
            pending_call.is_invoked = true;
        }
    }

    fn take_pending_result(&mut self, call_id: String, tool_name: String) -> CallResult {
        match self.pending_calls.remove(&call_id) {
            Some(pending_call) => pending_call.result,
            None => CallResult {
                call_id,
                tool_name: (!tool_name.is_empty()).then_some(tool_name),
                ..CallResult::default()
            },
        }
    }

    fn convert_result(&mut self, event: Event) {
        let is_unrecorded = event.is_unrecorded_result();
        let mut result;
        match event {
            Event::ToolCompleted {
                name,
                call_id,
                is_success,
                output,
                files,
                diff,
                changed_paths,
                ..
            } => {
                result = self.take_pending_result(call_id, name);
                if !is_unrecorded {
                    let is_denied =
                        !is_success && result.decision_source.is_none() && is_denial_text(&output);
                    result.status = if is_denied {
                        ResultStatus::Denied
                    } else {
                        get_status(is_success)
                    };
                    result.output = Some(output);
                }
                if !is_success {
                    result.written_paths.clear();
                }
                if !changed_paths.is_empty() {
                    result.written_paths = changed_paths;
                } else if diff.is_some() {
                    result.written_paths = files.into_iter().map(|file| file.path).collect();
                }
            }
            Event::CommandCompleted {
                name,
                is_success,
                message,
            } => {
                result = self.take_pending_result(name.clone(), format!("/{name}"));
                result.status = get_status(is_success);
                result.output = Some(message);
            }
            Event::PermissionDenied {
                tool_name,
                reason,
                call_id,
                decided_by,
            } => {
                result = self.take_pending_result(call_id, tool_name);
                result.status = ResultStatus::Denied;
                result.output = Some(reason);
                result.decision_source = Some(decided_by);
                result.written_paths.clear();
            }
            _ => return,
        }
        for path in &mut result.written_paths {
            *path = to_relative_path(path, self.working_directory);
        }
        self.push_event(Payload::Result(result));
    }

    fn push_request(&mut self, timed_request: TimedRequest) {
        let is_in_conversation = timed_request.request.is_in_conversation;
        let mut event = self.create_event(Payload::Request(timed_request.request));
        if !is_in_conversation {
            event.timestamp_ms = timed_request.timestamp_ms;
            event.turn_index = None;
            event.is_from_subagent = false;
            event.user = None;
        }
        self.events.push(event);
    }

    fn create_event(&self, payload: Payload) -> ExportEvent {
        ExportEvent {
            timestamp_ms: self.timestamp_ms,
            has_recorded_time: self.has_recorded_time,
            is_inherited: self.is_inherited,
            is_from_subagent: self.is_from_subagent,
            turn_index: self.turn_index,
            user: self.turn_user.clone(),
            payload,
        }
    }

    fn push_event(&mut self, payload: Payload) {
        self.events.push(self.create_event(payload));
    }
}

fn get_status(is_success: bool) -> ResultStatus {
    if is_success {
        ResultStatus::Ok
    } else {
        ResultStatus::Error
    }
}

/// Returns `path` relative to `directory` if it is inside it, and otherwise as an absolute path.
fn to_relative_path(path: &str, directory: Option<&str>) -> String {
    let Some(directory) = directory else {
        return path.to_owned();
    };
    let absolute_path = normalize_path(&Path::new(directory).join(path));
    let relative_path = absolute_path.strip_prefix(directory);
    relative_path
        .unwrap_or(&absolute_path)
        .display()
        .to_string()
}

fn convert_to_note(author: &str, event: Event) -> Option<Note> {
    let (kind, text) = match event {
        Event::ContextAdded { text } => (NoteKind::Context, text),
        Event::Compacted(compaction) => (NoteKind::Compaction, compaction.summary),
        Event::Corrected {
            target_id,
            field,
            value,
            reason,
        } => {
            let text = format!("{author} corrected {field} of event {target_id} to {value}");
            (NoteKind::Note, format!("{text}: {reason}"))
        }
        event => (NoteKind::Note, format_note(author, &event)?),
    };
    Some(Note { kind, text })
}
