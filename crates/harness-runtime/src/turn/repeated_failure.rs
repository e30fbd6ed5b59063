//! Detects a model that keeps repeating the same failing calls, which would never end the turn.

use harness_core::ToolCall;

use crate::error::{Error, Result};

const MAX_REPEAT_COUNT: u32 = 10;

#[derive(Default)]
pub struct RepeatedFailureDetector {
    /// The calls of the previous step, if all of them failed.
    failed_calls: Vec<ToolCall>,
    repeat_count: u32,
}

impl RepeatedFailureDetector {
    /// Records a step in which at least one call succeeded, or that had no calls.
    pub fn record_success(&mut self) {
        *self = Self::default();
    }

    /// Records a step in which all of `calls` failed. Fails once that has happened in
    /// [`MAX_REPEAT_COUNT`] consecutive steps with the same names and arguments.
    pub fn record_failure(&mut self, calls: Vec<ToolCall>) -> Result<()> {
        let is_same_call = |(left, right): (&ToolCall, &ToolCall)| {
            left.name == right.name && left.args == right.args
        };
        let is_repeat = calls.len() == self.failed_calls.len()
            && calls.iter().zip(&self.failed_calls).all(is_same_call);
        self.repeat_count = if is_repeat { self.repeat_count + 1 } else { 1 };
        self.failed_calls = calls;
        if self.repeat_count >= MAX_REPEAT_COUNT {
            return Err(Error::RepeatedFailure {
                count: self.repeat_count,
            });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    fn create_calls(command: &str) -> Vec<ToolCall> {
        vec![ToolCall::new("id", "Bash", json!({"command": command}))]
    }

    /// Returns a detector that one more failure of `make` would trigger.
    fn create_detector_at_limit() -> RepeatedFailureDetector {
        let mut detector = RepeatedFailureDetector::default();
        for _ in 1..MAX_REPEAT_COUNT {
            detector.record_failure(create_calls("make")).unwrap();
        }
        detector
    }

    #[test]
    fn identical_failures_end_the_turn() {
        let result = create_detector_at_limit().record_failure(create_calls("make"));
        assert_matches!(
            result,
            Err(Error::RepeatedFailure {
                count: MAX_REPEAT_COUNT
            })
        );
    }

    #[test]
    fn different_arguments_restart_the_count() {
        let result = create_detector_at_limit().record_failure(create_calls("make all"));
        assert_matches!(result, Ok(()));
    }

    #[test]
    fn success_restarts_the_count() {
        let mut detector = create_detector_at_limit();
        detector.record_success();
        assert_matches!(detector.record_failure(create_calls("make")), Ok(()));
    }
}
