//! Records the changes of running commands at intervals, so that a kill loses little.
//!
//! One thread serves all commands of a turn, so a short command does not wait for a thread to
//! start or to end.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::recorder::RecorderState;

/// The interval when a command starts. It doubles after each checkpoint that finds a change.
const MIN_CHECKPOINT_INTERVAL: Duration = Duration::from_millis(5);
const MAX_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);
/// The interval is at least this multiple of the duration of the previous checkpoint.
const CHECKPOINT_COST_FACTOR: u32 = 20;

/// The thread ends when this is dropped.
#[derive(Debug)]
pub struct CheckpointThread {
    start_sender: Sender<()>,
}

impl CheckpointThread {
    pub fn spawn_thread(recorder: Arc<Mutex<RecorderState>>) -> Self {
        let (start_sender, start_receiver) = mpsc::channel();
        // Ignore errors: without checkpoints, the changes are recorded when a command ends.
        drop(std::thread::Builder::new().spawn(move || {
            while start_receiver.recv().is_ok() {
                run_checkpoints(&recorder, &start_receiver);
            }
        }));
        Self { start_sender }
    }

    /// Starts checkpoints at the shortest interval. They continue until no command is running.
    pub fn start_checkpoints(&self) {
        _ = self.start_sender.send(());
    }
}

fn run_checkpoints(recorder: &Mutex<RecorderState>, start_receiver: &Receiver<()>) {
    let mut interval = MIN_CHECKPOINT_INTERVAL;
    let mut checkpoint_duration = Duration::ZERO;
    loop {
        match start_receiver
            .recv_timeout(interval.max(checkpoint_duration * CHECKPOINT_COST_FACTOR))
        {
            Ok(()) => {
                interval = MIN_CHECKPOINT_INTERVAL;
                checkpoint_duration = Duration::ZERO;
            }
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let mut recorder = recorder.lock().unwrap_or_else(PoisonError::into_inner);
                if !recorder.is_command_running() {
                    return;
                }
                let start_time = Instant::now();
                if recorder.record_checkpoint() {
                    interval = MAX_CHECKPOINT_INTERVAL.min(interval * 2);
                }
                checkpoint_duration = start_time.elapsed();
            }
        }
    }
}
