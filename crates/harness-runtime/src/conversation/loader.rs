//! Reads a conversation from a stored session.

use harness_session::{ContextReader, ExclusiveWriter, SessionHandle};

use super::state::Conversation;
use crate::error::Result;

pub struct LoadedConversation {
    pub conversation: Conversation,
    /// The number of log lines that could not be parsed, and were skipped.
    pub unreadable_line_count: usize,
}

/// A conversation that was read without the session's lease, and so can be stale.
pub struct PreloadedConversation {
    context: ContextReader,
    loaded: LoadedConversation,
}

impl PreloadedConversation {
    pub fn read_session(session: &SessionHandle) -> Result<Self> {
        let context = session.open_context(u64::MAX)?;
        let loaded = fold_context(&context)?;
        Ok(Self { context, loaded })
    }

    /// Returns the conversation, if it lacks only the records of the last write of `writer`.
    pub fn into_current(self, writer: &ExclusiveWriter) -> Option<LoadedConversation> {
        writer
            .continues_context(&self.context)
            .then_some(self.loaded)
    }
}

/// Folds the log of `session`, from its last compaction through the record `last_seq`, or
/// through the end if that is `None`.
pub fn load_conversation(
    session: &SessionHandle,
    last_seq: Option<u64>,
) -> Result<LoadedConversation> {
    fold_context(&session.open_context(last_seq.unwrap_or(u64::MAX))?)
}

pub fn fold_context(context: &ContextReader) -> Result<LoadedConversation> {
    // Prompts that were queued across a compaction precede its record, and need its author.
    let mut conversation = Conversation {
        first_author: context.get_first_author().map(String::from),
        ..Conversation::default()
    };
    let unreadable_line_count =
        context.visit_records(&mut |record| conversation.apply_record(record))?;
    Ok(LoadedConversation {
        conversation,
        unreadable_line_count,
    })
}

#[cfg(test)]
mod tests {
    use harness_core::Event;
    use harness_session::operations::append_event;
    use harness_session::{TurnRequest, TurnTarget};

    use super::*;
    use crate::test_support::TestAgent;

    #[test]
    fn preloaded_conversation_is_stale_after_an_append_by_another_writer() {
        for has_concurrent_append in [false, true] {
            let agent = TestAgent::new();
            drop(agent.open_log("first"));
            let store = &agent.state.settings.store;
            let session_id = &agent.state.session_id;
            let session = store.get_session(session_id);
            let preloaded = PreloadedConversation::read_session(&session).unwrap();
            if has_concurrent_append {
                let text = "text".into();
                append_event(&session, "bob", Event::MessageReceived { text }).unwrap();
            }
            let request = TurnRequest {
                target: &TurnTarget::Existing(session_id.clone()),
                new_id: session_id,
                label: None,
                author: "ada",
                prompt: "second".into(),
                cancellation_token: None,
            };
            let writer = store.open_turn(request).unwrap();
            let is_stale = preloaded.into_current(&writer).is_none();
            assert_eq!(is_stale, has_concurrent_append);
        }
    }
}
