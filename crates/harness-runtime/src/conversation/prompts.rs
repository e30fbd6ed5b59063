//! Refers to the instructions of users without copying them.

use harness_core::Message;

#[derive(Debug)]
pub enum StoredPrompt {
    /// The index of a user message in the conversation.
    MessageIndex(usize),
    /// An instruction that is not a message of its own, such as one that a compaction retained.
    Text(String),
}

impl StoredPrompt {
    pub fn get_text<'a>(&'a self, messages: &'a [Message]) -> &'a str {
        match self {
            Self::Text(text) => text,
            Self::MessageIndex(index) => match messages.get(*index) {
                Some(Message::User { text, .. }) => text,
                _ => "",
            },
        }
    }
}
