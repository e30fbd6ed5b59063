//! `/session`, `/history` and `/copy`, which read the stored session.

use harness_core::Message;
use harness_core::text::{format_byte_size, format_count, truncate_to_line};
use harness_session::{SessionFile, SessionHandle};
use itertools::Itertools;

use super::output::{CommandResult, SlashCommandError};
use crate::conversation::state::Conversation;
use crate::resume::read_resume_summary;

const MAX_PROMPT_CHARACTERS: usize = 200;

/// Describes the file, size and message count of `session`.
pub fn describe_session(session: &SessionHandle) -> CommandResult<String> {
    let id = session.get_id();
    let summary = session.read_summary()?;
    let label_suffix = summary.label.map_or_default(|label| format!(" ({label})"));
    let message_count = read_resume_summary(session)?.restored_message_count;
    Ok(format!(
        "Session   {id}{label_suffix}\n\
         File      {}\n\
         Size      {}\n\
         Messages  {message_count} in context, from {}",
        session.get_path(SessionFile::Document).display(),
        format_byte_size(session.compute_size()),
        format_count(summary.message_count, "prompt"),
    ))
}

/// Lists the index and prompt of each turn of `session`.
pub fn format_history(session: &SessionHandle) -> CommandResult<String> {
    let entries = session.read_transcript()?.entries;
    let mut lines = entries.iter().map(|entry| {
        let prompt = truncate_to_line(&entry.prompt, MAX_PROMPT_CHARACTERS);
        format!("{:>3}  {prompt}", entry.turn_index)
    });
    Ok(lines.join("\n"))
}

/// Returns the last reply that has text, after that of the truncated replies that it continues.
pub fn find_last_answer(conversation: &Conversation) -> CommandResult<String> {
    let mut answer = String::new();
    for message in conversation.get_messages().iter().rev() {
        if let Message::Assistant(reply) = message {
            if !answer.trim().is_empty() && !reply.is_continued() {
                break;
            }
            answer.insert_str(0, &reply.join_text());
        }
    }
    // A control character would act in the terminal that the text is pasted into.
    answer.retain(|character| !character.is_control() || matches!(character, '\n' | '\t'));
    if answer.trim().is_empty() {
        return Err(SlashCommandError::NoAnswer);
    }
    Ok(answer)
}
