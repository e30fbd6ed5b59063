//! Prepares later work on another thread, while this one waits for a reply or for the disk.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Runs `action`, and `task` on a new thread once `action` has run for `delay`. The delay leaves
/// the processor to the sending of a request. Returns when both have ended.
///
/// If no thread can start, `task` does not run.
pub fn run_with_background_task<T>(
    delay: Duration,
    task: &mut (dyn FnMut() + Send),
    action: impl FnOnce() -> T,
) -> T {
    thread::scope(|scope| {
        let (_sender, delayed_task) = delay_task(delay, task);
        drop(thread::Builder::new().spawn_scoped(scope, delayed_task));
        action()
    })
}

/// One thread for a task that is repeated at each step. It starts at its first use.
#[derive(Default)]
pub struct BackgroundWorker {
    pool: Option<ThreadPool>,
}

impl BackgroundWorker {
    /// Like [`run_with_background_task`], but a wake-up is several times faster than a new thread.
    pub fn run_with_task<T>(
        &mut self,
        delay: Duration,
        task: &mut (dyn FnMut() + Send),
        action: impl FnOnce() -> T,
    ) -> T {
        if self.pool.is_none() {
            self.pool = ThreadPoolBuilder::new().num_threads(1).build().ok();
        }
        let Some(pool) = &self.pool else {
            return action();
        };
        pool.in_place_scope(|scope| {
            let (_sender, delayed_task) = delay_task(delay, task);
            scope.spawn(|_| delayed_task());
            action()
        })
    }
}

/// Returns a sender, and a function that runs `task` unless that sender is dropped within `delay`.
fn delay_task(
    delay: Duration,
    task: &mut (dyn FnMut() + Send),
) -> (Sender<()>, impl FnOnce() + Send) {
    let (sender, receiver) = mpsc::channel();
    let delayed_task = move || {
        // If both threads share a core, the other one then continues until it blocks.
        thread::yield_now();
        if receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
            task();
        }
    };
    (sender, delayed_task)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn task_runs_during_action() {
        let (sender, receiver) = mpsc::channel();
        let mut send_value = || sender.send(7).unwrap();
        let value = run_with_background_task(Duration::ZERO, &mut send_value, || receiver.recv());
        assert_eq!(value, Ok(7));
    }

    #[test]
    fn task_is_skipped_if_action_ends_within_delay() {
        let mut has_run = false;
        run_with_background_task(Duration::from_hours(1), &mut || has_run = true, || ());
        assert!(!has_run);
    }

    #[test]
    fn worker_runs_each_task_on_the_same_other_thread() {
        let mut worker = BackgroundWorker::default();
        let (sender, receiver) = mpsc::channel();
        let mut send_id = || sender.send(thread::current().id()).unwrap();
        let [first_id, second_id] = [(); 2].map(|()| {
            worker.run_with_task(Duration::ZERO, &mut send_id, || receiver.recv().unwrap())
        });
        assert_eq!(first_id, second_id);
        assert_ne!(first_id, thread::current().id());
    }
}
