//! Processes a stream of sessions on all cores, while the calling thread lists them.

use std::iter::Peekable;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::source_session::SourceSession;

/// Small sessions are passed to a thread together, which is faster than one at a time.
const MAX_BATCH_LENGTH: usize = 16;
const MAX_BATCH_BYTES: u64 = 2 << 20;
/// Bounds the memory of the sessions that are listed but not yet visited.
const MAX_QUEUED_BATCH_COUNT: usize = 64;

/// Calls `visit` for each of `sessions`, in no particular order.
pub fn visit_in_parallel<'a>(
    sessions: &mut dyn Iterator<Item = SourceSession<'a>>,
    visit: &(dyn Fn(SourceSession<'a>) + Sync),
) {
    let visit_batch = |batch: Vec<SourceSession<'a>>| {
        for session in batch {
            visit(session);
        }
    };
    let mut sessions = sessions.peekable();
    let mut batch = take_batch(&mut sessions);
    if sessions.peek().is_none() {
        return visit_batch(batch);
    }
    let queued_batch_count = AtomicUsize::new(0);
    rayon::in_place_scope(|scope| {
        while !batch.is_empty() {
            let full_batch = std::mem::take(&mut batch);
            if queued_batch_count.load(Ordering::Relaxed) < MAX_QUEUED_BATCH_COUNT {
                queued_batch_count.fetch_add(1, Ordering::Relaxed);
                scope.spawn(|_| {
                    queued_batch_count.fetch_sub(1, Ordering::Relaxed);
                    visit_batch(full_batch);
                });
            } else {
                visit_batch(full_batch);
            }
            batch = take_batch(&mut sessions);
        }
    });
}

fn take_batch<'a>(
    sessions: &mut Peekable<impl Iterator<Item = SourceSession<'a>>>,
) -> Vec<SourceSession<'a>> {
    let mut batch = Vec::with_capacity(MAX_BATCH_LENGTH);
    let mut batch_bytes: u64 = 0;
    while batch.len() < MAX_BATCH_LENGTH
        && batch_bytes < MAX_BATCH_BYTES
        && let Some(session) = sessions.next()
    {
        batch_bytes = batch_bytes.saturating_add(session.descriptor.size_bytes);
        batch.push(session);
    }
    batch
}
