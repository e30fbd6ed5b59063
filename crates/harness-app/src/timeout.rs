//! Limits the duration of a cancellable operation.

use std::sync::mpsc;
use std::time::Duration;

use harness_core::CancellationToken;

/// Runs `operation` with a token that is cancelled after `timeout`.
pub fn run_with_timeout<T>(
    timeout: Duration,
    operation: impl FnOnce(&CancellationToken) -> T,
) -> T {
    let cancellation = &CancellationToken::default();
    std::thread::scope(|scope| {
        // Dropping the sender ends the wait early.
        let (_sender, receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            _ = receiver.recv_timeout(timeout);
            cancellation.request_cancellation();
        });
        operation(cancellation)
    })
}
