//! The log of a running turn, and the state that is derived from it.
//!
//! Invariant: the conversation and the report change only by applying stored records, so the model
//! is sent exactly what the log contains, after masking.

use std::borrow::Cow;
use std::thread;

use harness_core::text::truncate_middle;
use harness_core::{AGENT_AUTHOR, Event, Record, SessionId};
use harness_secrets::Masker;
use harness_session::{ExclusiveWriter, RecordedChanges, SessionState, Spool, Store, TurnTarget};

use crate::conversation::loader::{
    LoadedConversation, PreloadedConversation, fold_context, load_conversation,
};
use crate::conversation::state::Conversation;
use crate::conversation::stored_text::{INTERRUPTED_CALL_MESSAGE, NOT_STARTED_MESSAGE};
use crate::cost::CostMeter;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::event::EventKind;
use crate::event_sink::EventSink;
use crate::report::TurnReport;

/// The limit on the saved output of an interrupted call that the model receives.
const MAX_INTERRUPTED_OUTPUT_BYTES: usize = 40_000;
/// Freeing this many messages takes longer than starting a thread.
const MIN_BACKGROUND_DROP_MESSAGE_COUNT: usize = 1000;

/// Appends events, and passes each stored record to the front end, the report and the conversation.
pub struct TurnLog {
    writer: ExclusiveWriter,
    conversation: Conversation,
    report: TurnReport,
    cost_meter: CostMeter,
    events: EventSink,
    masker: Masker,
    last_undo_warning: Option<String>,
    /// `Some` if the applied records are retained for [`Self::take_retained_records`].
    retained_records: Option<Vec<Record>>,
}

impl TurnLog {
    /// Creates a log with an empty conversation.
    pub fn new(writer: ExclusiveWriter, events: EventSink, masker: Masker) -> Self {
        let turn_index = writer.get_turn_index().unwrap_or_default();
        Self {
            report: TurnReport::new(writer.get_id().clone(), turn_index),
            writer,
            conversation: Conversation::default(),
            cost_meter: CostMeter::default(),
            events,
            masker,
            last_undo_warning: None,
            retained_records: None,
        }
    }

    pub fn with_cost_meter(mut self, cost_meter: CostMeter) -> Self {
        self.cost_meter = cost_meter;
        self
    }

    /// Returns whether the cost limit forbids another request.
    pub fn is_over_budget(&self) -> bool {
        self.cost_meter.is_over_budget()
    }

    pub fn get_cost_meter(&self) -> &CostMeter {
        &self.cost_meter
    }

    pub fn with_retained_records(mut self) -> Self {
        self.retained_records = Some(Vec::new());
        self
    }

    /// Loads the conversation from the session in `store`. It includes the records that the writer
    /// has stored so far, which the front end does not receive.
    pub fn restore_conversation(&mut self, store: &Store) -> Result<()> {
        self.writer.take_records();
        let session = store.get_session(self.get_session_id());
        self.set_conversation(load_conversation(&session, Some(self.get_last_seq()))?);
        Ok(())
    }

    /// Loads the conversation of a writer whose last record is the turn's prompt, and emits the
    /// events that start the turn. The prompt is not read from the log, because it can be large.
    pub fn start_turn(
        &mut self,
        target: &TurnTarget,
        preloaded: Option<PreloadedConversation>,
    ) -> Result<()> {
        let mut opening_records = self.writer.take_records();
        let prompt_record = opening_records.pop();
        let loaded = match preloaded.and_then(|preloaded| preloaded.into_current(&self.writer)) {
            Some(mut loaded) => {
                for record in &opening_records {
                    loaded.conversation.apply_record(record.clone());
                }
                loaded
            }
            None => fold_context(&self.writer.open_earlier_context()?)?,
        };
        self.set_conversation(loaded);
        self.events.emit_event(EventKind::TurnStarted {
            target,
            restored_message_count: self.conversation.message_count,
        });
        for record in opening_records.iter().chain(&prompt_record) {
            self.events.emit_event(EventKind::RecordAppended(record));
        }
        if let Some(prompt_record) = prompt_record {
            self.conversation.apply_record(prompt_record);
        }
        Ok(())
    }

    fn set_conversation(&mut self, loaded: LoadedConversation) {
        self.conversation = loaded.conversation;
        if loaded.unreadable_line_count > 0 {
            self.events
                .emit_diagnostic(&Diagnostic::UnreadableLogLines {
                    session_id: self.get_session_id().clone(),
                    line_count: loaded.unreadable_line_count,
                });
        }
    }

    pub fn get_session_id(&self) -> &SessionId {
        self.writer.get_id()
    }

    /// Returns `None` outside a turn, as in a manual compaction.
    pub fn get_turn_index(&self) -> Option<u64> {
        self.writer.get_turn_index()
    }

    pub fn get_last_seq(&self) -> u64 {
        self.writer.get_last_seq()
    }

    pub fn get_conversation(&self) -> &Conversation {
        &self.conversation
    }

    pub fn get_report(&self) -> &TurnReport {
        &self.report
    }

    pub fn into_report(self) -> TurnReport {
        let conversation = self.conversation;
        if conversation.get_messages().len() >= MIN_BACKGROUND_DROP_MESSAGE_COUNT {
            // If no thread starts, the closure frees the conversation on this one.
            drop(thread::Builder::new().spawn(move || drop(conversation)));
        }
        self.report
    }

    pub fn take_retained_records(&mut self) -> Vec<Record> {
        self.retained_records
            .as_mut()
            .map_or_default(std::mem::take)
    }

    /// Moves all queued messages into the conversation, in preparation for a request.
    pub fn dequeue_messages(&mut self) {
        self.conversation
            .dequeue_messages(self.writer.get_last_seq());
    }

    /// Appends `event` with the agent as its author, without syncing it.
    pub fn append_event(&mut self, event: Event) -> Result<()> {
        self.append_events(AGENT_AUTHOR, [event])
    }

    /// Appends `events`, if there are any, in one write.
    pub fn append_events(
        &mut self,
        author: &str,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<()> {
        let mut events = events.into_iter().peekable();
        if events.peek().is_some() {
            self.writer.append_events(author, events)?;
            self.apply_new_records();
        }
        Ok(())
    }

    /// Applies the records that other processes have appended, as every append does.
    pub fn apply_concurrent_records(&mut self) -> Result<()> {
        self.writer.append_events(AGENT_AUTHOR, [])?;
        self.apply_new_records();
        Ok(())
    }

    /// Like [`Self::append_event`], but returns only after `event` has been synced to disk.
    pub fn append_synced_event(&mut self, event: Event) -> Result<()> {
        self.writer.append_events_synced(AGENT_AUTHOR, [event])?;
        self.apply_new_records();
        Ok(())
    }

    /// Stores the `TurnCompleted` event `completion`, and updates the session's JSON files.
    pub fn finish_turn(&mut self, completion: Event) -> Result<SessionState> {
        let state = self.writer.finish_turn(completion)?;
        self.apply_new_records();
        Ok(state)
    }

    pub fn sync_json_files(&mut self) -> Result<()> {
        self.writer.sync_json_files()?;
        Ok(())
    }

    /// Creates the output buffer of the call at `seq`. Output beyond `max_bytes` goes to a file.
    pub fn create_spool(&self, seq: u64, max_bytes: usize) -> Spool {
        self.writer.create_spool(seq, max_bytes)
    }

    /// Returns the masked text of `spool` that the model receives.
    pub fn close_spool(&mut self, spool: Spool) -> String {
        self.writer.close_spool(spool)
    }

    /// Deletes the saved output of the call at `seq`.
    pub fn remove_output(&self, seq: u64) -> Result<()> {
        Ok(self.writer.remove_output(seq)?)
    }

    /// Adds the changed paths to the report, and emits the warning unless it repeats the last one.
    pub fn add_recorded_changes(&mut self, changes: &RecordedChanges) {
        self.report
            .changed_files
            .extend(changes.paths.iter().cloned());
        if let Some(message) = &changes.warning
            && self.last_undo_warning != changes.warning
        {
            self.events.emit_diagnostic(&Diagnostic::UndoWarning {
                message: message.clone(),
            });
            self.last_undo_warning = Some(message.clone());
        }
    }

    pub fn add_subagent_report(&mut self, report: TurnReport) {
        self.report.merge_subagent_report(report);
    }

    /// Stores a failed result for each call that a crashed process left open. None is run again.
    pub fn close_interrupted_calls(&mut self) -> Result<()> {
        for call in self.conversation.get_open_calls().to_vec() {
            let output = match call.invoked_seq {
                Some(seq) => {
                    let tool_name = call.name.clone();
                    self.events
                        .emit_diagnostic(&Diagnostic::InterruptedCall { tool_name });
                    self.describe_interrupted_call(seq)
                }
                None => NOT_STARTED_MESSAGE.to_owned(),
            };
            self.append_event(Event::from_tool_result(&call.name, &call.id, output, false))?;
        }
        Ok(())
    }

    fn describe_interrupted_call(&self, seq: u64) -> String {
        match self.writer.read_spooled_output(seq) {
            Some(output) => format!(
                "{INTERRUPTED_CALL_MESSAGE} It had printed:\n{}",
                truncate_middle(&output, MAX_INTERRUPTED_OUTPUT_BYTES)
            ),
            None => INTERRUPTED_CALL_MESSAGE.to_owned(),
        }
    }

    fn apply_new_records(&mut self) {
        for record in self.writer.take_records() {
            self.emit_record(&record);
            self.report.add_event(&record.event);
            self.report
                .cost
                .add_cost(self.cost_meter.record_event(&record.event));
            if let Some(retained_records) = &mut self.retained_records {
                retained_records.push(record.clone());
            }
            self.conversation.apply_record(record);
        }
        for message in self.writer.take_notices() {
            self.events
                .emit_diagnostic(&Diagnostic::StoreWarning { message });
        }
    }

    /// Signed reasoning is stored unmasked, so any that contains a secret is removed here.
    fn emit_record(&self, record: &Record) {
        let mut emitted_record = Cow::Borrowed(record);
        if matches!(record.event, Event::ModelReplied(_)) {
            self.masker
                .drop_secret_reasoning(&mut emitted_record.to_mut().event);
        }
        self.events
            .emit_event(EventKind::RecordAppended(&emitted_record));
    }
}

#[cfg(test)]
mod tests {
    use harness_core::{Message, ToolCall};
    use serde_json::json;

    use super::*;
    use crate::test_support::{TestAgent, create_reply};

    #[test]
    fn appended_reply_reaches_the_frontend_report_and_conversation() {
        let agent = TestAgent::new();
        let mut log = agent.open_log("prompt");
        log.append_event(Event::ModelReplied(Box::new(create_reply("answer", []))))
            .unwrap();
        assert_eq!(agent.frontend.get_event_types(), ["ModelReplied"]);
        assert_eq!(log.get_report().answer, "answer");
        assert_eq!(log.get_conversation().get_messages().len(), 2);
    }

    #[test]
    fn record_from_another_writer_is_applied_without_an_append() {
        let agent = TestAgent::new();
        let mut log = agent.open_log("prompt");
        log.dequeue_messages();
        let session = agent.state.settings.store.get_session(log.get_session_id());
        let message = Event::MessageReceived {
            text: "text".into(),
        };
        harness_session::operations::append_event(&session, "bob", message).unwrap();
        log.apply_concurrent_records().unwrap();
        assert!(log.get_conversation().has_queued_prompt());
    }

    #[test]
    fn call_that_never_started_is_closed_as_not_run() {
        let agent = TestAgent::new();
        let mut log = agent.open_log("prompt");
        let reply = create_reply("", [ToolCall::new("call", "Bash", json!({}))]);
        log.append_event(Event::ModelReplied(Box::new(reply)))
            .unwrap();
        log.close_interrupted_calls().unwrap();
        std::assert_matches!(
            log.get_conversation().get_messages().last(),
            Some(Message::ToolResult { output, is_error: true, .. }) if output == NOT_STARTED_MESSAGE
        );
    }

    #[test]
    fn repeated_undo_warning_is_emitted_once() {
        let agent = TestAgent::new();
        let mut log = agent.open_log("prompt");
        let changes = RecordedChanges {
            warning: Some("warning".into()),
            ..RecordedChanges::default()
        };
        log.add_recorded_changes(&changes);
        log.add_recorded_changes(&changes);
        assert_eq!(agent.frontend.get_diagnostics(), ["warning"]);
    }
}
