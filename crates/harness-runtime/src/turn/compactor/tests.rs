//! The compactor, with a fake summarizer.

use std::assert_matches;

use harness_core::{Event, Reply, Usage};
use harness_model::Error as ModelError;
use harness_tools::Mode;

use super::{
    CompactionTrigger, Compactor, Summarizer, SummaryRequest, can_compact, format_message,
    select_retained_prompts,
};
use crate::conversation::state::Conversation;
use crate::error::{Error, Result};
use crate::hooks::runner::HookRunner;
use crate::test_support::{TestAgent, create_reply};
use crate::turn::checkpoint::Checkpointer;
use crate::turn::log::TurnLog;
use crate::turn::recorded_hooks::RecordedHooks;
use crate::turn::request_prefix::RequestPrefix;

const REPLY_BYTES: usize = 20_000;

struct FakeSummarizer {
    summary: &'static str,
    /// A longer request overflows.
    max_request_bytes: usize,
    requests: Vec<String>,
}

impl FakeSummarizer {
    fn new(summary: &'static str) -> Self {
        Self {
            summary,
            max_request_bytes: usize::MAX,
            requests: Vec::new(),
        }
    }
}

impl Summarizer for FakeSummarizer {
    fn get_window_tokens(&mut self) -> u64 {
        100_000
    }

    fn request_summary(
        &mut self,
        request: SummaryRequest<'_>,
        _: &Conversation,
    ) -> Result<Reply, ModelError> {
        let text = request
            .messages
            .iter()
            .map(format_message)
            .collect::<String>();
        let overflows = text.len() > self.max_request_bytes;
        self.requests.push(text);
        if overflows {
            return Err(ModelError::ContextOverflow {
                message: "too long".into(),
                context_window: None,
            });
        }
        Ok(create_reply(self.summary, []))
    }

    fn omit_rejected_texts(
        &mut self,
        _: &Conversation,
        _: &[&str],
        _: &ModelError,
    ) -> Result<bool, ModelError> {
        Ok(false)
    }

    fn record_discarded_usage(&mut self, _: Usage) {}

    fn take_pending_events(&mut self) -> Vec<Event> {
        Vec::new()
    }
}

/// Compacts a conversation of one prompt and one long reply, in a turn that has an attachment.
fn compact_conversation(agent: &mut TestAgent, summarizer: &mut FakeSummarizer) -> Result<TurnLog> {
    let mut log = agent.open_log("prompt");
    let reply = create_reply(&"word ".repeat(REPLY_BYTES / 5), []);
    log.append_event(Event::ModelReplied(Box::new(reply)))?;
    let prefix = RequestPrefix {
        scoped_instructions: Default::default(),
        system_prompt: String::new(),
        tools: Vec::new(),
        digest: "unlogged".into(),
        estimated_tokens: 0,
    };
    let environment = agent.create_hook_environment();
    let mut hooks = RecordedHooks::new(
        HookRunner::new(&mut agent.state.settings.hooks, environment),
        Checkpointer::new(agent.state.recorder.clone(), None),
    );
    let compactor = Compactor {
        events: &agent.state.events,
        prefix: &prefix,
        attachment: Some("attachment"),
        runs_session_start_hooks: true,
    };
    let trigger = CompactionTrigger::Manual {
        focus: "Keep the paths.",
    };
    compactor.compact_conversation(trigger, Mode::Ask, summarizer, &mut log, &mut hooks)?;
    Ok(log)
}

#[test]
fn summary_replaces_the_messages_and_prompts_are_retained() {
    let log =
        compact_conversation(&mut TestAgent::new(), &mut FakeSummarizer::new("summary")).unwrap();
    assert_eq!(log.get_conversation().get_messages().len(), 1);
    assert_eq!(log.get_conversation().list_prompts(), ["prompt"]);
}

#[test]
fn request_ends_with_the_focus() {
    let mut summarizer = FakeSummarizer::new("summary");
    compact_conversation(&mut TestAgent::new(), &mut summarizer).unwrap();
    assert!(summarizer.requests[0].ends_with("summary only. Keep the paths."));
}

#[test]
fn attachment_and_session_start_hooks_follow_the_compaction() {
    let mut agent = TestAgent::new();
    agent.add_hook("SessionStart", "true");
    compact_conversation(&mut agent, &mut FakeSummarizer::new("summary")).unwrap();
    assert_eq!(
        agent.frontend.get_event_types()[1..],
        ["Compacted", "ContextAdded", "HookRan"]
    );
}

#[test]
fn overflowing_request_is_halved_until_it_fits() {
    let mut summarizer = FakeSummarizer {
        max_request_bytes: REPLY_BYTES / 3,
        ..FakeSummarizer::new("summary")
    };
    compact_conversation(&mut TestAgent::new(), &mut summarizer).unwrap();
    assert_eq!(summarizer.requests.len(), 3);
}

#[test]
fn persistent_overflow_fails() {
    let mut summarizer = FakeSummarizer {
        max_request_bytes: 0,
        ..FakeSummarizer::new("summary")
    };
    let error = compact_conversation(&mut TestAgent::new(), &mut summarizer).err();
    assert_matches!(
        error,
        Some(Error::Model(ModelError::ContextOverflow { .. }))
    );
}

#[test]
fn blank_summary_is_not_logged() {
    let mut agent = TestAgent::new();
    let error = compact_conversation(&mut agent, &mut FakeSummarizer::new(" \n")).err();
    assert_matches!(error, Some(Error::EmptySummary));
    assert_eq!(agent.frontend.get_event_types(), ["ModelReplied"]);
}

#[test]
fn blocking_hook_prevents_the_request() {
    let mut agent = TestAgent::new();
    agent.add_hook("PreCompact", "exit 2");
    let mut summarizer = FakeSummarizer::new("summary");
    let error = compact_conversation(&mut agent, &mut summarizer).err();
    assert_matches!(error, Some(Error::BlockedByHook { .. }));
    assert!(summarizer.requests.is_empty());
}

#[test]
fn single_prompt_cannot_be_compacted() {
    let agent = TestAgent::new();
    let mut log = agent.open_log("prompt");
    log.dequeue_messages();
    assert!(!can_compact(log.get_conversation()));
}

#[test]
fn first_last_and_shortest_prompts_are_retained_in_order() {
    let prompts = ["first prompt", "a longer prompt", "short", "last prompt"];
    assert_eq!(
        select_retained_prompts(&prompts, 100),
        ["first prompt", "short", "last prompt"]
    );
}

#[test]
fn last_request_has_priority_over_a_later_denial() {
    let prompts = ["first prompt", "the current task", "[Of a Bash call] no"];
    assert_eq!(select_retained_prompts(&prompts, 40), ["the current task"]);
}
