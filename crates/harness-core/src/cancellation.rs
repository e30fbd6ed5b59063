//! Cooperative cancellation of long operations.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Makes a blocked system call of another thread return.
pub type InterruptHandler = Arc<dyn Fn() + Send + Sync>;

/// A flag that long operations poll. Clones share the flag.
#[derive(Clone, Default)]
pub struct CancellationToken {
    flag: Arc<AtomicBool>,
    /// One for each operation that is in [`Self::run_interruptibly`].
    interrupt_handlers: Arc<Mutex<Vec<InterruptHandler>>>,
}

impl CancellationToken {
    /// The longest that an operation may block between two checks of the flag.
    pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

    /// Sets the flag. An operation stops at its next check.
    pub fn request_cancellation(&self) {
        self.flag.store(true, Ordering::Relaxed);
        for interrupt in &*self.lock_handlers() {
            interrupt();
        }
    }

    /// Whether cancellation has been requested.
    pub fn is_requested(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
    }

    /// Sleeps for `duration`, or until cancellation is requested.
    pub fn sleep_unless_cancelled(&self, duration: Duration) {
        let start_time = Instant::now();
        while !self.is_requested() && start_time.elapsed() < duration {
            let remaining_time = duration.saturating_sub(start_time.elapsed());
            std::thread::sleep(remaining_time.min(Self::POLL_INTERVAL));
        }
    }

    /// Runs an `operation` that cannot poll the flag. A cancellation meanwhile calls `interrupt`,
    /// which must not block. Returns `None` if cancellation is requested before the operation ends.
    pub fn run_interruptibly<T>(
        &self,
        interrupt: &InterruptHandler,
        operation: impl FnOnce() -> T,
    ) -> Option<T> {
        self.lock_handlers().push(Arc::clone(interrupt));
        let result = (!self.is_requested()).then(operation);
        self.lock_handlers()
            .retain(|handler| !Arc::ptr_eq(handler, interrupt));
        result.filter(|_| !self.is_requested())
    }

    /// Returns the shared flag, for a signal handler to set. Setting it interrupts no operation.
    pub fn get_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.flag)
    }

    fn lock_handlers(&self) -> MutexGuard<'_, Vec<InterruptHandler>> {
        let handlers = self.interrupt_handlers.lock();
        handlers.unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for CancellationToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = formatter.debug_tuple("CancellationToken");
        tuple.field(&self.is_requested()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clone_observes_cancellation() {
        let token = CancellationToken::default();
        let clone = token.clone();
        token.request_cancellation();
        assert!(clone.is_requested());
    }

    #[test]
    fn cancellation_interrupts_only_a_running_operation() {
        let token = CancellationToken::default();
        let (sender, receiver) = std::sync::mpsc::channel();
        let interrupt: InterruptHandler = Arc::new(move || sender.send(()).unwrap());
        assert_eq!(token.run_interruptibly(&interrupt, || 7), Some(7));
        let result = token.run_interruptibly(&interrupt, || token.request_cancellation());
        assert_eq!(result, None);
        token.request_cancellation();
        assert_eq!(receiver.try_iter().count(), 1);
        assert_eq!(token.run_interruptibly(&interrupt, || panic!()), None::<()>);
    }

    #[test]
    fn cancellation_ends_sleep() {
        let token = CancellationToken::default();
        let start_time = Instant::now();
        std::thread::scope(|scope| {
            scope.spawn(|| token.request_cancellation());
            token.sleep_unless_cancelled(Duration::from_secs(60));
        });
        assert!(start_time.elapsed() < Duration::from_secs(30));
    }
}
