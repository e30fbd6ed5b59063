//! The output of every reader: it turns prompts, replies and calls into numbered records.

mod hash_index;
mod node_positions;
mod pairing;
mod references;
mod usage;
mod user_input;
mod writes;

use std::hash::{BuildHasher, Hash};
use std::path::Path;

use foldhash::quality::FixedState;
use harness_core::text::{LazyText, LazyValue, parse_json};
use harness_core::{
    AGENT_AUTHOR, Api, Block, Compaction, DecisionSource, Event, Record, Reply, Role,
    SUBAGENT_AUTHOR, StopReason, Usage,
};
use harness_session::{
    OmittedContent, Problem, ProblemCode, ReadReport, SessionDescriptor, SourceRecord,
};
use serde_json::{Value, json};

use self::hash_index::HashIndex;
use self::node_positions::NodePositions;
use self::pairing::CallTracker;
use self::references::ReferenceTracker;
pub use self::writes::RecordedChanges;
use crate::window::Window;

/// The author of every prompt, because no format records a user name.
const USER_AUTHOR: &str = "user";
const UNKNOWN_MODEL: &str = "unknown";
/// The `cost_usd` of a request in a format that does not store costs.
pub const UNKNOWN_COST: Option<f64> = None;
const PROVIDER_CALL_OUTPUT: &str = "(run by the provider)";

/// Whether a reader recognized the type of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineStatus {
    Known,
    Unknown,
}

impl LineStatus {
    pub fn from_known_flag(is_known: bool) -> Self {
        if is_known { Self::Known } else { Self::Unknown }
    }
}

/// A state of the conversation that a rewind can return to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ConversationPosition {
    seq: u64,
    turn_index: Option<u64>,
    /// The last user input, as an index into [`RecordEmitter::positions_before_input`].
    input_index: Option<usize>,
}

pub struct RecordEmitter<'a> {
    pub window: Window<'a>,
    pub report: ReadReport,
    /// The line that the next record comes from, if the window makes that known.
    pub line_number: Option<u64>,
    /// Whether the next record is a copy from the session that this one was forked from.
    pub is_inherited: bool,
    /// The model of the next reply, as the log names it. Many logs omit the name.
    model: String,
    sink: &'a mut dyn FnMut(SourceRecord),
    timestamp_ms: u64,
    has_recorded_time: bool,
    /// The latest working directory that the log named.
    current_directory: String,
    position: ConversationPosition,
    turn_count: u64,
    /// The position before each prompt or command that the user can undo.
    positions_before_input: Vec<ConversationPosition>,
    node_positions: NodePositions,
    /// The tokens that have been recorded for each request, keyed by the hash of its key.
    recorded_usage: HashIndex<Usage>,
    /// A request was recorded before the first line that has a time.
    has_untimed_usage: bool,
    known_line_count: usize,
    /// An error that ends the turn, unless a reply or a call follows it.
    pending_error: Option<String>,
    /// A slash command, until the next record shows whether it starts a turn.
    pending_command: Option<SourceRecord>,
    call_tracker: CallTracker,
    references: ReferenceTracker,
    is_in_subagent: bool,
}

impl<'a> RecordEmitter<'a> {
    pub fn new(
        descriptor: &SessionDescriptor,
        window: Window<'a>,
        sink: &'a mut dyn FnMut(SourceRecord),
    ) -> Self {
        Self {
            window,
            report: ReadReport {
                metadata: descriptor.metadata.clone(),
                ..ReadReport::default()
            },
            line_number: None,
            is_inherited: false,
            model: String::new(),
            sink,
            timestamp_ms: descriptor
                .metadata
                .updated_ms
                .unwrap_or(descriptor.modified_ms),
            has_recorded_time: false,
            current_directory: String::new(),
            position: ConversationPosition::default(),
            turn_count: 0,
            positions_before_input: Vec::new(),
            node_positions: NodePositions::default(),
            recorded_usage: HashIndex::default(),
            has_untimed_usage: false,
            known_line_count: 0,
            pending_error: None,
            pending_command: None,
            call_tracker: CallTracker::default(),
            references: ReferenceTracker::default(),
            is_in_subagent: false,
        }
    }

    /// Ends the read. The file at `path` is unreadable if it has lines and none was recognized.
    pub fn into_report(mut self, path: &Path) -> ReadReport {
        self.send_pending_records();
        let mut report = self.report;
        let has_seen_every_line = !report.is_partial && self.window.filter.is_none();
        if has_seen_every_line {
            report.warnings = self.references.into_problems(path);
        }
        let has_skipped_lines = report.unknown_line_count > 0 || !report.problems.is_empty();
        if self.known_line_count == 0
            && has_seen_every_line
            && has_skipped_lines
            && report
                .problems
                .iter()
                .all(|problem| problem.code != ProblemCode::UnreadableFile)
        {
            report.problems.push(Problem::from_read_error(
                path,
                "it contains no recognized records",
            ));
        }
        report
    }

    pub fn count_line(&mut self, status: LineStatus) {
        match status {
            LineStatus::Known => self.known_line_count += 1,
            LineStatus::Unknown => self.report.unknown_line_count += 1,
        }
    }

    pub fn add_problem(&mut self, problem: Problem) {
        self.report.problems.push(problem);
    }

    pub fn record_omission(&mut self, content: OmittedContent) {
        *self.report.omitted_content.entry(content).or_default() += 1;
    }

    /// Sets the time of the following records. With `None`, the previous time is their substitute.
    pub fn set_timestamp(&mut self, timestamp_ms: Option<u64>) {
        self.has_recorded_time = timestamp_ms.is_some();
        let Some(timestamp_ms) = timestamp_ms else {
            return;
        };
        self.timestamp_ms = timestamp_ms;
        let metadata = &mut self.report.metadata;
        metadata.started_ms.get_or_insert(timestamp_ms);
        metadata.updated_ms = metadata.updated_ms.max(Some(timestamp_ms));
    }

    /// Sets the title of the session, unless `title` is blank.
    pub fn set_title(&mut self, title: &str) {
        if !title.trim().is_empty() {
            self.report.metadata.title = Some(title.to_owned());
        }
    }

    /// Sets the directory of the following calls, unless `cwd` is empty. The first directory is
    /// that of the session.
    pub fn set_cwd(&mut self, cwd: &str) {
        if cwd.is_empty() {
            return;
        }
        cwd.clone_into(&mut self.current_directory);
        if self.report.metadata.cwd.is_none() {
            self.report.metadata.cwd = Some(cwd.to_owned());
        }
    }

    pub fn set_model(&mut self, model: &str) {
        model.clone_into(&mut self.model);
    }

    pub fn get_model(&self) -> &str {
        &self.model
    }

    fn get_model_or_unknown(&self) -> &str {
        if self.model.is_empty() {
            UNKNOWN_MODEL
        } else {
            &self.model
        }
    }

    fn emit_record(&mut self, author: &str, event: Event) {
        self.pair_record(self.create_record(author, event));
    }

    /// Creates a record for the current line. Its position is assigned when it is sent.
    fn create_record(&self, mut author: &str, event: Event) -> SourceRecord {
        if self.is_in_subagent && author == AGENT_AUTHOR {
            author = SUBAGENT_AUTHOR;
        }
        let record = Record {
            seq: 0,
            timestamp_ms: self.timestamp_ms,
            turn_index: None,
            author: author.to_owned(),
            event,
        };
        SourceRecord {
            record,
            line_number: self.line_number,
            has_recorded_time: self.has_recorded_time,
            is_inherited: self.is_inherited,
        }
    }

    fn assign_position(&mut self, source_record: &mut SourceRecord) {
        self.position.seq += 1;
        source_record.record.seq = self.position.seq;
        source_record.record.turn_index = self.position.turn_index;
    }

    fn send_record(&mut self, mut source_record: SourceRecord) {
        self.send_pending_command(Some(&source_record.record.event));
        self.assign_position(&mut source_record);
        (self.sink)(source_record);
    }

    /// Sends every record that was delayed, because no later line can change it.
    fn send_pending_records(&mut self) {
        self.send_unmatched_results(0);
        self.emit_pending_error();
        self.send_pending_command(None);
    }

    /// Attributes the replies, calls and results that `emit` emits to a subagent.
    pub fn with_subagent_author(&mut self, emit: impl FnOnce(&mut Self)) {
        let was_in_subagent = std::mem::replace(&mut self.is_in_subagent, true);
        emit(self);
        self.is_in_subagent = was_in_subagent;
    }

    /// Marks the start of an input that the user can undo. [`Self::emit_prompt`] calls this itself.
    pub fn mark_input_start(&mut self) {
        self.send_pending_records();
        self.positions_before_input.push(self.position);
        self.position.input_index = Some(self.positions_before_input.len() - 1);
    }

    /// Starts a turn, unless `text` is blank.
    pub fn emit_prompt(&mut self, text: &str) {
        let prompt = text.trim().to_owned();
        if prompt.is_empty() {
            return;
        }
        self.mark_input_start();
        self.start_turn();
        self.emit_record(USER_AUTHOR, Event::PromptReceived { prompt });
    }

    fn start_turn(&mut self) {
        self.position.turn_index = Some(self.turn_count);
        self.turn_count += 1;
    }

    /// Emits a command that the agent ran without the model.
    pub fn emit_command(&mut self, text: &str) {
        let text = text.trim().to_owned();
        self.emit_record(USER_AUTHOR, Event::MessageReceived { text });
    }

    /// Returns true if a search has counted or excluded `text`, and so does not need its record.
    fn count_or_exclude_text(&self, role: Role, text: &LazyText<'_>) -> bool {
        let (Some(search), LazyText::Encoded(content)) = (self.window.search, text) else {
            return false;
        };
        search.count_or_exclude_text(role, self.timestamp_ms, content)
    }

    /// Whether this is a search, and `value` is a string that cannot match it.
    pub fn is_excluded_from_search(&self, value: &LazyValue<'_>) -> bool {
        match (self.window.search, value.as_lazy_text()) {
            (Some(search), Some(LazyText::Encoded(content))) => {
                search.find_candidate_offset(content).is_none()
            }
            _ => false,
        }
    }

    /// Emits a reply, unless `text` is blank.
    pub fn emit_text_reply<'text>(&mut self, text: impl Into<LazyText<'text>>) {
        let text = text.into();
        if self.count_or_exclude_text(Role::Model, &text) {
            return;
        }
        let text = text.into_string();
        if text.trim_start().is_empty() {
            return;
        }
        self.pending_error = None;
        let mut reply = Reply::new(self.get_model_or_unknown(), Api::Chat);
        reply.blocks = vec![Block::from_text(text)];
        self.emit_record(AGENT_AUTHOR, Event::ModelReplied(Box::new(reply)));
    }

    /// Emits a tool call. `args` can be an object, a string that contains one, or any other value.
    pub fn emit_call(&mut self, call_id: &str, tool_name: &str, args: impl Into<Value>) {
        self.pending_error = None;
        let event = Event::ToolInvoked {
            name: tool_name.to_owned(),
            call_id: call_id.to_owned(),
            args: self.insert_call_directory(tool_name, normalize_arguments(args.into())),
            allowed_by: DecisionSource::Guard("another agent".into()),
        };
        self.emit_record(AGENT_AUTHOR, event);
    }

    /// Returns an id for a call on the current line that has none.
    pub fn create_call_id(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.line_number.unwrap_or(0))
    }

    pub fn emit_result<'text>(
        &mut self,
        call_id: &str,
        output: impl Into<LazyText<'text>>,
        has_failed: bool,
    ) {
        self.emit_result_with_changes(call_id, output, has_failed, RecordedChanges::default());
    }

    /// Completes a call that the provider ran, whose output is not in the log.
    pub fn emit_provider_result(&mut self, call_id: &str) {
        let has_failed = false;
        self.emit_result(call_id, PROVIDER_CALL_OUTPUT, has_failed);
    }

    /// Completes a call in a format that stores no results, so that it is not unfinished.
    pub fn emit_unrecorded_result(&mut self, call_id: &str) {
        let has_failed = false;
        self.emit_result(call_id, harness_core::UNRECORDED_RESULT_TEXT, has_failed);
    }

    /// Records that a request failed, as at a usage limit. Ignores a blank `error`.
    pub fn record_request_error(&mut self, error: &str) {
        let error = error.trim();
        if !error.is_empty() {
            self.pending_error = Some(error.to_owned());
        }
    }

    fn emit_pending_error(&mut self) {
        if let Some(error) = self.pending_error.take() {
            let event = Event::TurnCompleted {
                stop_reason: StopReason::Failed,
                estimated_usage: Usage::default(),
                error: Some(error),
            };
            self.emit_record(AGENT_AUTHOR, event);
        }
    }

    /// Emits the agent's compaction of all preceding records.
    pub fn emit_summary(&mut self, summary: &str) {
        let compaction = Compaction {
            from_seq: 1,
            through_seq: self.position.seq,
            summary: summary.to_owned(),
            model: self.model.clone(),
            ..Compaction::default()
        };
        self.emit_record(AGENT_AUTHOR, Event::Compacted(Box::new(compaction)));
    }

    pub fn get_position(&self) -> ConversationPosition {
        self.position
    }

    /// Emits a rewind, unless no user input lies between `target` and the current position.
    pub fn emit_rewind(&mut self, target: ConversationPosition) {
        if target.input_index == self.position.input_index {
            return;
        }
        self.send_pending_records();
        self.position = ConversationPosition {
            seq: self.position.seq,
            ..target
        };
        let event = Event::Rewound {
            to_seq: target.seq,
            to_turn: target.turn_index,
            removed_turn_indexes: Vec::new(),
            restored_entries: Vec::new(),
        };
        self.emit_record(AGENT_AUTHOR, event);
    }

    /// Undoes the last `input_count` user inputs.
    pub fn rewind_inputs(&mut self, input_count: u64) {
        let mut target = self.position;
        for _ in 0..input_count {
            let Some(input_index) = target.input_index else {
                break;
            };
            target = self.positions_before_input[input_index];
        }
        self.emit_rewind(target);
    }

    /// Returns the position of the node `parent_id` if it is not on the current branch's last
    /// input.
    pub fn find_other_branch_position(&self, parent_id: &str) -> Option<ConversationPosition> {
        let position = self.node_positions.find_position(parent_id)?;
        (position.input_index != self.position.input_index).then_some(position)
    }

    /// Registers a node after its records were emitted: at `other_branch_position`, or else at the
    /// current position.
    pub fn register_node(
        &mut self,
        node_id: &str,
        other_branch_position: Option<ConversationPosition>,
    ) {
        if !node_id.is_empty() && self.window.filter.is_none() {
            let position = other_branch_position.unwrap_or(self.position);
            self.node_positions.insert_node(node_id, position);
        }
    }
}

fn compute_hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Returns `args` as an object, which every provider requires.
fn normalize_arguments(args: Value) -> Value {
    if let Value::String(json) = &args
        && let Ok(object @ Value::Object(_)) = parse_json(json.as_bytes())
    {
        return object;
    }
    match args {
        Value::Object(_) => args,
        Value::Null => json!({}),
        _ => Value::from_iter([("input", args)]),
    }
}
