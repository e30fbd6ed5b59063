//! Decides whether the model is asked again after a reply that is empty or truncated.

use harness_core::{Reply, ReplyEnd};

use crate::diagnostic::Diagnostic;

const MAX_CONTINUATION_COUNT: u32 = 3;
const MAX_EMPTY_RETRY_COUNT: u32 = 2;

const OUTPUT_LIMIT_NOTICE: &str = "[Your reply hit the output limit. Continue exactly where its \
    text ended, without repeating any of it. Its tool calls, if any, did not run: make them \
    again, and write less in each.]";
const EMPTY_REPLY_NOTICE: &str =
    "[Your reply was empty. Continue the task, or give your final answer.]";

/// What the end of a reply requires.
#[derive(Debug)]
pub enum Continuation {
    /// The reply is neither empty nor truncated.
    Unnecessary,
    /// The model receives `notice` and is asked again.
    Requested {
        notice: &'static str,
        diagnostic: Diagnostic,
    },
    TooManyTruncated,
    TooManyEmpty,
}

/// Counts the empty and the truncated replies since the last complete one.
#[derive(Default)]
pub struct ContinuationCounter {
    truncated_count: u32,
    empty_count: u32,
}

impl ContinuationCounter {
    pub fn record_reply(&mut self, reply: &Reply) -> Continuation {
        let is_empty = reply.iter_calls().next().is_none() && reply.join_text().trim().is_empty();
        match reply.end {
            ReplyEnd::OutputLimit if self.truncated_count == MAX_CONTINUATION_COUNT => {
                Continuation::TooManyTruncated
            }
            ReplyEnd::OutputLimit => {
                self.truncated_count += 1;
                Continuation::Requested {
                    notice: OUTPUT_LIMIT_NOTICE,
                    diagnostic: Diagnostic::ReplyContinued {
                        continuation_number: self.truncated_count,
                        max_continuation_count: MAX_CONTINUATION_COUNT,
                    },
                }
            }
            ReplyEnd::Finished if is_empty && self.empty_count == MAX_EMPTY_RETRY_COUNT => {
                Continuation::TooManyEmpty
            }
            ReplyEnd::Finished if is_empty => {
                self.empty_count += 1;
                Continuation::Requested {
                    notice: EMPTY_REPLY_NOTICE,
                    diagnostic: Diagnostic::EmptyReply,
                }
            }
            _ => {
                *self = Self::default();
                Continuation::Unnecessary
            }
        }
    }
}
