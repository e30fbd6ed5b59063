//! A one-shot latch that delays the end of a response.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// Keeps a test that never opens its gate from blocking a server thread forever.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Lets a test decide when a response ends. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    is_open: Arc<Mutex<bool>>,
    condvar: Arc<Condvar>,
}

impl Gate {
    /// Releases every response that waits for this gate, now or later.
    pub fn open_gate(&self) {
        *self.is_open.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.condvar.notify_all();
    }

    pub(crate) fn wait_until_open(&self) {
        let guard = self.is_open.lock().unwrap_or_else(PoisonError::into_inner);
        drop(
            self.condvar
                .wait_timeout_while(guard, WAIT_TIMEOUT, |is_open| !*is_open),
        );
    }
}
