//! The shells that are started ahead of their commands, while the model's reply is awaited.
//!
//! A spare is started only after a command has used a shell of its kind, so a turn without commands
//! starts none.
//!
//! Invariant: a command always computes its own process, and uses a spare only if that has the same
//! fingerprint. So a spare never runs with stale rules, mounts, directory or variables.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::waiting::WaitingShell;
use crate::policy::decision::Confinement;

/// The properties of a command that select its variables and its sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShellKind {
    pub confinement: Confinement,
    pub is_sandboxed: bool,
}

impl ShellKind {
    pub fn new(mut confinement: Confinement, is_sandboxed: bool) -> Self {
        // These differ only in how their calls are recorded.
        if confinement == Confinement::RedirectedOutput {
            confinement = Confinement::ReadOnly;
        }
        Self {
            confinement,
            is_sandboxed,
        }
    }
}

/// At most one spare of each kind. Clones share them.
#[derive(Clone, Default)]
pub struct SpareShells(Arc<Mutex<SpareState>>);

#[derive(Default)]
struct SpareState {
    shells: Vec<(ShellKind, WaitingShell)>,
    /// The kinds that have been used since their last spare was started.
    used_kinds: Vec<ShellKind>,
}

impl SpareShells {
    pub fn has_used_kinds(&self) -> bool {
        !self.lock_state().used_kinds.is_empty()
    }

    pub fn take_used_kinds(&self) -> Vec<ShellKind> {
        std::mem::take(&mut self.lock_state().used_kinds)
    }

    pub fn add_shell(&self, kind: ShellKind, shell: WaitingShell) {
        self.lock_state().shells.push((kind, shell));
    }

    /// Records a command of `kind`, and returns the spare if it has `fingerprint`.
    pub fn take_shell(&self, kind: ShellKind, fingerprint: blake3::Hash) -> Option<WaitingShell> {
        self.stop_shells(|other_kind| other_kind.is_sandboxed && other_kind != kind);
        let mut state = self.lock_state();
        if !state.used_kinds.contains(&kind) {
            state.used_kinds.push(kind);
        }
        let index = state
            .shells
            .iter()
            .position(|(other_kind, _)| *other_kind == kind)?;
        let (_, shell) = state.shells.swap_remove(index);
        drop(state);
        if shell.is_current(fingerprint) {
            return Some(shell);
        }
        shell.stop_shell();
        None
    }

    /// Stops the spares of the selected kinds. None is started until such a kind is used again.
    pub fn stop_shells(&self, is_selected: impl Fn(ShellKind) -> bool) {
        let mut state = self.lock_state();
        state.used_kinds.retain(|kind| !is_selected(*kind));
        for (_, shell) in state.shells.extract_if(.., |(kind, _)| is_selected(*kind)) {
            shell.stop_shell();
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, SpareState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
