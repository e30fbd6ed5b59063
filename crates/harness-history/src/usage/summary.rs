//! Reads the usage of a session from the cache, and from the part of its log that is not cached.
//!
//! A summary has the tokens and the time of each request. Prices, days and the copies among
//! sessions are computed on every run.

use std::sync::Arc;

use harness_core::Usage;
use harness_session::{
    IncrementalReader, ReadReport, Scope, UsageCheckpoint, UsageIncrement, UsageLayout, UsageRecord,
};
use serde::{Deserialize, Serialize};

use crate::cache::{CachedSummary, SummaryTable};
use crate::source_session::SourceSession;

pub const TABLE_NAME: &str = "usage";

/// In the cache, the state of the reader follows it.
#[derive(Serialize, Deserialize)]
struct UsageSummary {
    cwd: Option<String>,
    has_imported_usage: bool,
    unknown_line_count: usize,
    runs: Vec<RequestRun>,
}

/// Consecutive requests to one model.
#[derive(Serialize, Deserialize)]
struct RequestRun {
    model: String,
    requests: Vec<Request>,
}

/// A [`UsageRecord`] without its model.
#[derive(Serialize, Deserialize)]
struct Request {
    request_key: [u8; 8],
    is_copy: bool,
    is_native: bool,
    timestamp_ms: u64,
    #[serde(with = "UsageLayout")]
    usage: Usage,
    cost: Option<f64>,
}

/// Returns the report of [`Scope::Usage`], in which `cwd` is the only reliable metadata.
pub fn read_usage(session: &SourceSession<'_>, table: Option<&SummaryTable>) -> ReadReport {
    let descriptor = &session.descriptor;
    let Some((table, reader)) = table.zip(session.source.find_incremental_reader(descriptor))
    else {
        return session.read_records(Scope::Usage, &mut drop);
    };
    let cached_report = match table.find_summary(session) {
        CachedSummary::Complete(summary) => decode_summary(&summary).map(|(report, _)| report),
        CachedSummary::Prefix {
            summary,
            size_bytes,
        } => extend_summary(session, reader, &summary, size_bytes)
            .map(|increment| store_increment(session, table, size_bytes, increment)),
        CachedSummary::Missing => None,
    };
    let mut report = cached_report.unwrap_or_else(|| {
        let saves_state = table.can_extend_summary(session);
        let increment =
            reader.read_usage_increment(descriptor, /* checkpoint */ None, saves_state);
        store_increment(session, table, /* start_offset */ 0, increment)
    });
    if report.metadata.cwd.is_none() {
        report.metadata.cwd.clone_from(&descriptor.metadata.cwd);
    }
    report
}

/// Returns the usage of the complete log, or `None` if that must be read from its start.
fn extend_summary(
    session: &SourceSession<'_>,
    reader: &dyn IncrementalReader,
    summary: &[u8],
    offset: u64,
) -> Option<UsageIncrement> {
    let (prefix_report, reader_state) = decode_summary(summary)?;
    let checkpoint = UsageCheckpoint {
        offset,
        reader_state,
    };
    let mut increment = reader.read_usage_increment(
        &session.descriptor,
        Some(checkpoint),
        /* saves_state */ true,
    );
    if !is_storable(&increment) {
        return None;
    }
    let report = &mut increment.report;
    report.has_imported_usage |= prefix_report.has_imported_usage;
    report.unknown_line_count += prefix_report.unknown_line_count;
    report
        .usage_records
        .splice(..0, prefix_report.usage_records);
    Some(increment)
}

/// A log with problems is always read, because their messages can quote its text.
fn is_storable(increment: &UsageIncrement) -> bool {
    increment.is_cacheable && increment.report.problems.is_empty()
}

fn store_increment(
    session: &SourceSession<'_>,
    table: &SummaryTable,
    start_offset: u64,
    increment: UsageIncrement,
) -> ReadReport {
    if is_storable(&increment)
        && let Some(mut summary) = encode_summary(&increment.report)
    {
        let is_extensible = increment.reader_state.is_some();
        summary.extend(increment.reader_state.unwrap_or_default());
        table.store_summary(session, start_offset, &summary, is_extensible);
    }
    increment.report
}

fn encode_summary(report: &ReadReport) -> Option<Vec<u8>> {
    let create_request = |record: &UsageRecord| Request {
        request_key: record.request_key.to_le_bytes(),
        is_copy: record.is_copy,
        is_native: record.is_native,
        timestamp_ms: record.timestamp_ms,
        usage: record.usage,
        cost: record.cost,
    };
    let runs = report
        .usage_records
        .chunk_by(|left, right| left.model == right.model)
        .map(|records| RequestRun {
            model: records[0].model.to_string(),
            requests: records.iter().map(create_request).collect(),
        });
    let summary = UsageSummary {
        cwd: report.metadata.cwd.clone(),
        has_imported_usage: report.has_imported_usage,
        unknown_line_count: report.unknown_line_count,
        runs: runs.collect(),
    };
    postcard::to_vec(&summary).ok()
}

/// Returns the report and the state of the reader.
fn decode_summary(bytes: &[u8]) -> Option<(ReadReport, &[u8])> {
    let (summary, reader_state): (UsageSummary, _) = postcard::take_from_bytes(bytes).ok()?;
    let mut report = ReadReport {
        has_imported_usage: summary.has_imported_usage,
        unknown_line_count: summary.unknown_line_count,
        ..ReadReport::default()
    };
    report.metadata.cwd = summary.cwd;
    for run in summary.runs {
        let model = Arc::from(run.model);
        let records = run.requests.into_iter().map(|request| UsageRecord {
            request_key: u64::from_le_bytes(request.request_key),
            is_copy: request.is_copy,
            is_native: request.is_native,
            timestamp_ms: request.timestamp_ms,
            model: Arc::clone(&model),
            usage: request.usage,
            cost: request.cost,
        });
        report.usage_records.extend(records);
    }
    Some((report, reader_state))
}
