//! Sums tokens and cost over all sessions. A request that several sessions store counts once.

mod aggregator;
pub mod buckets;
pub mod prices;
pub mod report;
mod summary;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use self::aggregator::UsageAggregator;
use self::prices::PriceList;
use self::report::{UsageGrouping, UsageReport};
use self::summary::{TABLE_NAME, read_usage};
use crate::catalog::Catalog;
use crate::parallel::visit_in_parallel;
use crate::source_session::{CreationOrder, SourceSession};

/// Sums the requests that were made at or after `since_ms`.
///
/// Fails only if its own temporary file cannot be read back.
pub fn compute_usage(
    catalog: &Catalog<'_>,
    grouping: UsageGrouping,
    since_ms: Option<u64>,
    prices: &PriceList,
) -> io::Result<UsageReport> {
    let aggregator = Mutex::new(UsageAggregator::new(grouping, prices));
    let lock_aggregator = || aggregator.lock().unwrap_or_else(PoisonError::into_inner);
    let table = catalog
        .get_cache()
        .and_then(|cache| cache.open_table(TABLE_NAME));
    let has_imported_usage = AtomicBool::new(false);
    try_visit_sessions(catalog, &|session| {
        let mut read_report = read_usage(session, table.as_ref());
        catalog.advance_progress(session);
        has_imported_usage.fetch_or(read_report.has_imported_usage, Ordering::Relaxed);
        if let Some(since_ms) = since_ms {
            read_report
                .usage_records
                .retain(|record| record.timestamp_ms >= since_ms);
        }
        // Reading the order costs I/O, and other rows do not depend on which copy is counted.
        let session_order = match grouping {
            UsageGrouping::Session | UsageGrouping::Project => session.read_creation_order(),
            UsageGrouping::Day | UsageGrouping::Model | UsageGrouping::Agent => {
                CreationOrder::default()
            }
        };
        lock_aggregator().add_session(session, session_order, &read_report)?;
        catalog.lock_diagnostics().add_report(read_report);
        Ok(())
    })?;
    if has_imported_usage.into_inner() {
        try_visit_sessions(&catalog.create_import_origin_catalog(), &|session| {
            let read_report = read_usage(session, table.as_ref());
            lock_aggregator().exclude_copies(&read_report.usage_records)
        })?;
    }
    if let Some(table) = table {
        table.save_table();
    }
    aggregator
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .into_report()
}

/// Calls `visit` for all sessions in parallel, and returns its first error.
fn try_visit_sessions(
    catalog: &Catalog<'_>,
    visit: &(dyn Fn(&SourceSession<'_>) -> io::Result<()> + Sync),
) -> io::Result<()> {
    let first_error = OnceLock::new();
    visit_in_parallel(&mut catalog.iter_sessions(), &|session| {
        if let Err(error) = visit(&session) {
            first_error.get_or_init(|| error);
        }
    });
    first_error.into_inner().map_or(Ok(()), Err)
}
