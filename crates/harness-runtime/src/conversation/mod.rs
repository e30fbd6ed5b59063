//! The messages that a model is sent, derived only from the session log.

mod call_events;
pub mod compaction_message;
mod fold;
pub mod loader;
mod prompts;
#[cfg(test)]
mod property_tests;
mod queue;
mod repairs;
pub mod state;
pub mod stored_text;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod workspace_changes;
