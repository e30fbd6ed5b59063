//! Merges fragments of replies, and pairs each call with its result.

use std::collections::VecDeque;
use std::io;
use std::mem::take;

use foldhash::HashSet;
use harness_core::{
    AGENT_AUTHOR, Api, Block, DecisionSource, Event, Message, PATCH_TOOL_NAME, Record, Reply,
    SUBAGENT_AUTHOR, StopReason, ToolCall, Usage,
};
use serde_json::{Map, json};

use super::stored_records::{
    ResultLocation, StoredBlock, StoredCall, StoredContent, StoredRecord, StoredRecords,
    StoredResult,
};
use crate::origin::create_imported_call_id;

const MISSING_RESULT_TEXT: &str =
    "This call was interrupted and may have run. The session holds no result for it.";
const MAX_TOOL_NAME_LENGTH: usize = 64;
const UNKNOWN_TOOL_NAME: &str = "unknown_tool";

/// Whether a history has the outputs of its calls. Its structure does not depend on them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outputs {
    Included,
    Empty,
}

/// Builds a history that every provider accepts. The `seq` of its records is not assigned.
pub struct HistoryBuilder<'a> {
    stored_records: &'a StoredRecords,
    /// Sorted. A result can be far from its call, and some agents reuse call ids.
    result_locations: &'a [ResultLocation],
    /// At the first result of each call id, the number of its results that were paired.
    paired_counts: Vec<u32>,
    outputs: Outputs,
    /// The records that the caller has not taken yet.
    history: VecDeque<Record>,
    has_first_record: bool,
    pending_reply: Option<Reply>,
    /// The calls that a reply contained, and whose `ToolInvoked` record is therefore a duplicate.
    call_ids_in_replies: HashSet<String>,
    call_count: usize,
    timestamp_ms: u64,
    turn_index: Option<u64>,
    is_turn_open: bool,
}

impl<'a> HistoryBuilder<'a> {
    pub fn new(
        stored_records: &'a StoredRecords,
        result_locations: &'a [ResultLocation],
        outputs: Outputs,
    ) -> Self {
        Self {
            stored_records,
            result_locations,
            paired_counts: vec![0; result_locations.len()],
            outputs,
            history: VecDeque::new(),
            has_first_record: false,
            pending_reply: None,
            call_ids_in_replies: HashSet::default(),
            call_count: 0,
            timestamp_ms: 0,
            turn_index: None,
            is_turn_open: false,
        }
    }

    /// Returns the next record of the history, and consumes as many `live_records` as that needs.
    pub fn build_next_record(
        &mut self,
        live_records: &mut dyn Iterator<Item = io::Result<StoredRecord>>,
    ) -> io::Result<Option<Record>> {
        while self.history.is_empty() {
            match live_records.next().transpose()? {
                Some(record) if record.author == SUBAGENT_AUTHOR => {}
                Some(record) => self.add_record(record)?,
                None => {
                    self.close_turn()?;
                    break;
                }
            }
        }
        Ok(self.history.pop_front())
    }

    /// Returns the number of results that no call so far has been paired with.
    pub fn count_unpaired_results(&self) -> usize {
        let paired_counts = self.paired_counts.iter().map(|&count| count as usize);
        self.result_locations.len() - paired_counts.sum::<usize>()
    }

    fn add_record(&mut self, record: StoredRecord) -> io::Result<()> {
        match record.content {
            StoredContent::Prompt(prompt) => {
                self.close_turn()?;
                self.timestamp_ms = record.timestamp_ms;
                self.turn_index = record.turn_index;
                self.is_turn_open = true;
                self.push_record(&record.author, Event::PromptReceived { prompt });
            }
            StoredContent::Message(text) => {
                self.flush_pending_reply()?;
                self.timestamp_ms = record.timestamp_ms;
                self.push_record(&record.author, Event::MessageReceived { text });
            }
            StoredContent::Reply {
                model,
                usage,
                blocks,
            } => {
                self.timestamp_ms = record.timestamp_ms;
                let reply = self.get_or_create_pending_reply();
                reply.model = model;
                reply.usage += usage;
                for block in blocks {
                    self.append_reply_block(block);
                }
            }
            StoredContent::Call(call) => {
                if !self.call_ids_in_replies.remove(&call.id) {
                    self.timestamp_ms = record.timestamp_ms;
                    self.append_call(call);
                }
            }
            StoredContent::Result(_) => self.flush_pending_reply()?,
            StoredContent::Summary | StoredContent::Other => {}
        }
        Ok(())
    }

    fn append_reply_block(&mut self, block: StoredBlock) {
        match block {
            StoredBlock::Text(text) => {
                self.get_or_create_pending_reply()
                    .blocks
                    .push(Block::from_text(text));
            }
            StoredBlock::Call(call) => {
                self.call_ids_in_replies.insert(call.id.clone());
                self.append_call(call);
            }
        }
    }

    fn append_call(&mut self, call: StoredCall) {
        let block = Block::Call(ToolCall::new(call.id, call.name, call.args));
        self.get_or_create_pending_reply().blocks.push(block);
    }

    fn get_or_create_pending_reply(&mut self) -> &mut Reply {
        // Providers require a history to start with a user message.
        if !self.has_first_record {
            let text = Message::MISSING_HISTORY_PLACEHOLDER.to_owned();
            self.push_record("user", Event::MessageReceived { text });
        }
        self.pending_reply
            .get_or_insert_with(|| Reply::new("unknown", Api::Chat))
    }

    /// Appends the pending reply to the history. One that has only usage stays pending, and is
    /// merged with the turn's next reply.
    fn flush_pending_reply(&mut self) -> io::Result<()> {
        match self.pending_reply.take_if(|reply| !reply.blocks.is_empty()) {
            Some(reply) => self.push_reply(reply),
            None => Ok(()),
        }
    }

    fn close_turn(&mut self) -> io::Result<()> {
        if let Some(reply) = self.pending_reply.take() {
            self.push_reply(reply)?;
        }
        if take(&mut self.is_turn_open) {
            let event = Event::TurnCompleted {
                stop_reason: StopReason::Completed,
                estimated_usage: Usage::default(),
                error: None,
            };
            self.push_record(AGENT_AUTHOR, event);
        }
        Ok(())
    }

    /// Appends `reply`, and then an invocation and a result for each of its calls.
    fn push_reply(&mut self, mut reply: Reply) -> io::Result<()> {
        let mut tool_events = Vec::new();
        for block in &mut reply.blocks {
            let Block::Call(call) = block else {
                continue;
            };
            let mut result = self.take_result(&call.id)?;
            self.normalize_call(call, &mut result);
            tool_events.push(Event::ToolInvoked {
                name: call.name.clone(),
                call_id: call.id.clone(),
                args: call.args.clone(),
                allowed_by: DecisionSource::Guard("imported".into()),
            });
            tool_events.push(Event::from_tool_result(
                &call.name,
                &call.id,
                result.output,
                result.has_succeeded,
            ));
        }
        self.push_record(AGENT_AUTHOR, Event::ModelReplied(Box::new(reply)));
        for event in tool_events {
            self.push_record(AGENT_AUTHOR, event);
        }
        Ok(())
    }

    /// Returns the first result with `call_id` that no earlier call has taken.
    fn take_result(&mut self, call_id: &str) -> io::Result<StoredResult> {
        let hash = self.stored_records.hash_call_id(call_id);
        let locations = self.result_locations;
        let first_index = locations.partition_point(|location| location.call_id_hash < hash);
        if let Some(paired_count) = self.paired_counts.get_mut(first_index)
            && let Some(&location) = locations.get(first_index + *paired_count as usize)
            && location.call_id_hash == hash
        {
            *paired_count += 1;
            return match self.outputs {
                Outputs::Included => self.stored_records.read_result(location),
                Outputs::Empty => Ok(StoredResult::default()),
            };
        }
        Ok(StoredResult {
            output: MISSING_RESULT_TEXT.to_owned(),
            ..StoredResult::default()
        })
    }

    fn normalize_call(&mut self, call: &mut ToolCall, result: &mut StoredResult) {
        // The model may have sent the patch in a shell command that changes the directory.
        if let Some(patch) = result.applied_patch.take() {
            call.name = PATCH_TOOL_NAME.to_owned();
            call.args = json!({"input": patch});
        }
        let mut args = call.args.as_object_mut().map_or_else(Map::new, take);
        // The copy runs in the project root, whatever directory the original call ran in.
        if let Some(path) = result.written_path.take() {
            args.insert("file_path".to_owned(), path.into());
        }
        self.call_count += 1;
        let call_id = create_imported_call_id(&call.id, self.call_count);
        *call = ToolCall::new(call_id, sanitize_tool_name(&call.name), args.into());
    }

    fn push_record(&mut self, author: &str, event: Event) {
        self.has_first_record = true;
        self.history.push_back(Record {
            seq: 0,
            timestamp_ms: self.timestamp_ms,
            turn_index: self.turn_index,
            author: author.to_owned(),
            event,
        });
    }
}

fn sanitize_tool_name(name: &str) -> String {
    if name.is_empty() {
        return UNKNOWN_TOOL_NAME.to_owned();
    }
    name.chars()
        .map(|character| match character {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' => character,
            _ => '_',
        })
        .take(MAX_TOOL_NAME_LENGTH)
        .collect()
}
