//! Records the file changes of tool calls, so that a diff can show them and a rewind can revert
//! them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use harness_core::SessionId;

use crate::error::Result;
use crate::store::Store;
use crate::undo::checkpoint_thread::CheckpointThread;
use crate::undo::recorder::{RecordedChanges, RecorderState, RecordingScope};

/// Records changes for one agent and its subagents. Clones share their state.
#[derive(Clone, Debug)]
pub struct ChangeRecorder {
    state: Arc<Mutex<RecorderState>>,
    /// `Some` from the first command of a turn to the end of that turn.
    checkpoint_thread: Arc<Mutex<Option<CheckpointThread>>>,
}

/// Access to the recorder during one call.
pub struct Recording<'a> {
    recorder: &'a ChangeRecorder,
    span_id: u64,
}

impl ChangeRecorder {
    /// Creates a recorder for the project at `root`, without accessing any file. A project that
    /// contains `home_directory` is never scanned.
    pub fn new(store: Store, root: PathBuf, home_directory: Option<&Path>) -> Self {
        let recorder = RecorderState::new(Arc::clone(store.get_storage()), root, home_directory);
        Self {
            state: Arc::new(Mutex::new(recorder)),
            checkpoint_thread: Arc::default(),
        }
    }

    /// Also scans `directory`, which is outside the root, unless it contains `home_directory`.
    pub fn add_directory(&self, directory: PathBuf, home_directory: Option<&Path>) {
        self.lock_recorder()
            .add_directory(directory, home_directory);
    }

    /// Attributes the following changes to a turn of the session `id`, whose lease the caller has.
    pub fn begin_turn(&self, id: &SessionId, turn_index: Option<u64>) {
        self.lock_recorder().begin_turn(id, turn_index);
    }

    /// Whether any call of the current turn has been recorded.
    pub fn has_recorded_call(&self) -> bool {
        self.lock_recorder().has_recorded_call()
    }

    /// Makes the changes of the current turn durable.
    pub fn finish_turn(&self) -> Result<()> {
        *self.lock_checkpoint_thread() = None;
        self.lock_recorder().finish_turn()
    }

    /// Runs `call`, which started at line `seq` of the session's log, and returns its result and
    /// its changes. If the journal cannot be written, `call` does not run.
    pub fn record_call<T>(
        &self,
        seq: u64,
        scope: RecordingScope,
        call: impl FnOnce(&Recording<'_>) -> T,
    ) -> Result<(T, RecordedChanges)> {
        let needs_checkpoints = matches!(scope, RecordingScope::Project { .. });
        let span_id = self.lock_recorder().begin_span(seq, scope)?;
        if needs_checkpoints {
            self.lock_checkpoint_thread()
                .get_or_insert_with(|| CheckpointThread::spawn_thread(Arc::clone(&self.state)))
                .start_checkpoints();
        }
        let output = call(&Recording {
            recorder: self,
            span_id,
        });
        Ok((output, self.lock_recorder().finish_span(span_id)))
    }

    fn lock_recorder(&self) -> MutexGuard<'_, RecorderState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_checkpoint_thread(&self) -> MutexGuard<'_, Option<CheckpointThread>> {
        self.checkpoint_thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recording<'_> {
    /// Saves the file at the absolute `path`, and records that `content` is about to replace it.
    /// `None` records its deletion.
    pub fn record_write(&self, path: &Path, content: Option<&[u8]>) -> Result<()> {
        self.record_buffer_write(path, content, /* unsaved_content */ None)
    }

    /// Like [`Self::record_write`], but a rewind restores `unsaved_content`, if it is given,
    /// instead of the file's. It is the editor's buffer that the write replaces.
    pub fn record_buffer_write(
        &self,
        path: &Path,
        content: Option<&[u8]>,
        unsaved_content: Option<&[u8]>,
    ) -> Result<()> {
        self.recorder
            .lock_recorder()
            .record_write(self.span_id, path, content, unsaved_content)
    }
}
