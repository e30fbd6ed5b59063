//! The summary that a front end displays when it resumes a session.

use harness_core::Message;
use harness_session::SessionHandle;

use crate::conversation::loader::load_conversation;
use crate::error::Result;

/// The size and the last exchange of a stored session.
#[derive(Clone, Debug)]
pub struct ResumeSummary {
    /// The number of messages in the model's context.
    pub restored_message_count: usize,
    /// The prompt of the last turn.
    pub last_prompt: Option<String>,
    /// The text of the model's final reply, if the conversation ends with one.
    pub last_answer: Option<String>,
}

/// Reads the summary of `session` without writing to it.
pub fn read_resume_summary(session: &SessionHandle) -> Result<ResumeSummary> {
    let conversation = load_conversation(session, None)?.conversation;
    let mut prompts = session.read_document()?.messages;
    let last_answer = match conversation.get_messages().last() {
        Some(Message::Assistant(reply)) if !conversation.has_queued_prompt() => {
            Some(reply.join_text())
        }
        _ => None,
    };
    // A session without a log has only the prompts in its JSON document.
    let restored_message_count = match conversation.message_count {
        0 => prompts.len(),
        message_count => message_count,
    };
    Ok(ResumeSummary {
        restored_message_count,
        last_prompt: prompts.pop().map(String::from),
        last_answer,
    })
}
