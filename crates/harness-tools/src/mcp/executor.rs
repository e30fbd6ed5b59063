//! Runs the asynchronous MCP client for synchronous callers.

use std::io;
use std::time::Duration;

use harness_core::CancellationToken;
use tokio::runtime::{Builder, Handle, Runtime};

use super::error::ServerError;

/// A tokio runtime with one worker thread. Dropping it does not wait for pending tasks.
pub(super) struct AsyncExecutor {
    handle: Handle,
    /// `None` only during shutdown, which consumes the runtime.
    runtime: Option<Runtime>,
}

impl AsyncExecutor {
    pub fn new() -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// Blocks until `future` completes, `timeout` elapses or `cancellation` is requested.
    pub fn run_future<T>(
        &self,
        timeout: Duration,
        cancellation: &CancellationToken,
        future: impl Future<Output = Result<T, ServerError>>,
    ) -> Result<T, ServerError> {
        let cancelled = async {
            while !cancellation.is_requested() {
                tokio::time::sleep(CancellationToken::POLL_INTERVAL).await;
            }
        };
        self.handle.block_on(async {
            tokio::select! {
                result = tokio::time::timeout(timeout, future) => {
                    result.unwrap_or(Err(ServerError::Timeout(timeout)))
                }
                () = cancelled => Err(ServerError::Cancelled),
            }
        })
    }

    /// Drops all tasks, and waits up to `timeout` for the runtime's threads to exit.
    pub fn stop_threads(mut self, timeout: Duration) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(timeout);
        }
    }
}

impl Drop for AsyncExecutor {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::future::pending;

    use super::*;

    #[test]
    fn pending_future_times_out() {
        let executor = AsyncExecutor::new().unwrap();
        let cancellation = CancellationToken::default();
        let result = executor.run_future::<()>(Duration::from_millis(1), &cancellation, pending());
        assert_matches!(result, Err(ServerError::Timeout(_)));
    }

    #[test]
    fn cancellation_ends_the_wait() {
        let executor = AsyncExecutor::new().unwrap();
        let cancellation = CancellationToken::default();
        cancellation.request_cancellation();
        let result = executor.run_future::<()>(Duration::from_secs(60), &cancellation, pending());
        assert_matches!(result, Err(ServerError::Cancelled));
    }
}
