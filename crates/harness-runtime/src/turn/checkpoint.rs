//! Records the file changes of calls and hooks, so that a rewind can revert them.

use harness_core::SessionId;
use harness_session::{ChangeRecorder, RecordedChanges, Recording, RecordingScope};
use harness_tools::{Access, Confinement, JobInput, Policy};

use crate::error::Result;
use crate::hooks::event::HookEvent;

/// The result of an action, and the file changes that were recorded while it ran.
pub struct ValueWithChanges<T> {
    pub value: T,
    pub changes: RecordedChanges,
}

impl<T> ValueWithChanges<T> {
    pub fn without_changes(value: T) -> Self {
        Self {
            value,
            changes: RecordedChanges::default(),
        }
    }
}

/// The change recorder as one turn uses it. A subagent's changes belong to its parent's turn.
#[derive(Clone)]
pub struct Checkpointer {
    recorder: ChangeRecorder,
    /// For a subagent, the sequence number of its `Task` call in the parent's log.
    parent_call_seq: Option<u64>,
}

impl Checkpointer {
    pub fn new(recorder: ChangeRecorder, parent_call_seq: Option<u64>) -> Self {
        Self {
            recorder,
            parent_call_seq,
        }
    }

    /// Starts recording for a top-level turn. `turn_index` is `None` between turns.
    pub fn begin_turn(&self, session_id: &SessionId, turn_index: Option<u64>) {
        if self.parent_call_seq.is_none() {
            self.recorder.begin_turn(session_id, turn_index);
        }
    }

    pub fn finish_turn(&self) -> Result<()> {
        if self.parent_call_seq.is_none() {
            self.recorder.finish_turn()?;
        }
        Ok(())
    }

    /// Returns whether hooks of `event` should be recorded. Hooks that follow a write are often
    /// formatters.
    pub fn should_record_hooks(&self, event: HookEvent) -> bool {
        let follows_calls = matches!(
            event,
            HookEvent::PostToolUse
                | HookEvent::PostToolUseFailure
                | HookEvent::Stop
                | HookEvent::SubagentStop
        );
        follows_calls && self.recorder.has_recorded_call()
    }

    /// Runs `action`, and attributes its changes within `scope` to the record `seq`. If recording
    /// cannot start, this fails without running `action`.
    pub fn record_changes<T>(
        &self,
        seq: u64,
        scope: RecordingScope,
        action: impl FnOnce(&Recording<'_>) -> T,
    ) -> Result<ValueWithChanges<T>> {
        let top_level_seq = self.parent_call_seq.unwrap_or(seq);
        let (value, changes) = self.recorder.record_call(top_level_seq, scope, action)?;
        Ok(ValueWithChanges { value, changes })
    }
}

/// Returns the scope that covers the whole project.
pub fn create_project_scope() -> RecordingScope {
    RecordingScope::Project {
        named_paths: Vec::new(),
    }
}

/// Returns how to detect the changes of a call, or `None` if the call itself changes no file.
pub fn choose_recording_scope(
    access: &Access,
    confinement: Confinement,
    policy: &Policy,
) -> Option<RecordingScope> {
    let is_read_only = matches!(
        confinement,
        Confinement::ReadOnly | Confinement::ReadOnlySandbox
    );
    if !access.may_have_side_effects() || is_read_only {
        return None;
    }
    Some(match access {
        Access::Write(_) | Access::Patch(_) => RecordingScope::ReportedWrites,
        Access::Shell { line, .. } | Access::JobInput(JobInput { text: line, .. }) => {
            RecordingScope::Project {
                named_paths: policy.list_written_paths(line),
            }
        }
        _ => create_project_scope(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestAgent;

    /// Begins a turn that records the creation of `new.txt`.
    fn record_file_creation(agent: &TestAgent, checkpointer: &Checkpointer) -> RecordedChanges {
        let log = agent.open_log("prompt");
        checkpointer.begin_turn(log.get_session_id(), Some(0));
        let write_file = |_: &Recording<'_>| agent.write_file("new.txt", "content");
        let recorded =
            checkpointer.record_changes(log.get_last_seq(), create_project_scope(), write_file);
        recorded.unwrap().changes
    }

    #[test]
    fn created_file_is_recorded() {
        let agent = TestAgent::new();
        let checkpointer = Checkpointer::new(agent.state.recorder.clone(), None);
        assert_eq!(
            record_file_creation(&agent, &checkpointer).paths,
            ["new.txt"]
        );
    }

    #[test]
    fn hooks_are_recorded_only_after_a_recorded_call() {
        let agent = TestAgent::new();
        let checkpointer = Checkpointer::new(agent.state.recorder.clone(), None);
        assert!(!checkpointer.should_record_hooks(HookEvent::Stop));
        record_file_creation(&agent, &checkpointer);
        assert!(checkpointer.should_record_hooks(HookEvent::Stop));
        assert!(!checkpointer.should_record_hooks(HookEvent::PreToolUse));
    }

    #[test]
    fn subagent_does_not_restart_the_parent_recording() {
        let agent = TestAgent::new();
        let parent = Checkpointer::new(agent.state.recorder.clone(), None);
        record_file_creation(&agent, &parent);
        let subagent = Checkpointer::new(agent.state.recorder.clone(), Some(3));
        subagent.begin_turn(&agent.state.session_id.create_child_id(3), Some(0));
        subagent.finish_turn().unwrap();
        assert!(parent.should_record_hooks(HookEvent::Stop));
    }

    #[test]
    fn read_only_shell_command_is_not_recorded() {
        let agent = TestAgent::new();
        let access = Access::Shell {
            line: "ls".into(),
            requests_unsandboxed: false,
        };
        let policy = &agent.state.settings.policy;
        assert!(choose_recording_scope(&access, Confinement::ReadOnly, policy).is_none());
        assert!(choose_recording_scope(&access, Confinement::None, policy).is_some());
    }
}
