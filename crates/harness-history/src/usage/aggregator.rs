//! Deduplicates usage records and sums them by row and model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use harness_session::{ReadReport, UsageRecord, to_timestamp};
use jiff::tz::TimeZone;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::buckets::HashBuckets;
use super::prices::{ModelPrices, PriceList};
use super::report::{UsageGrouping, UsageReport, UsageRow, UsageTotals};
use crate::source_session::{CopyOrder, CreationOrder, SourceSession};

/// Every time zone's day starts at a multiple of this interval.
const QUARTER_HOUR_MS: u64 = 15 * 60 * 1000;
/// Copies are moved to their buckets in batches, because reading a log evicts those from the CPU cache.
const MAX_PENDING_COPY_COUNT: usize = 4096;
const UNKNOWN_PROJECT_KEY: &str = "unknown";

/// The unit in which requests are summed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    row_key: String,
    model: Arc<str>,
}

/// One stored copy of a request. Only the first copy in `copy_order` is counted.
#[derive(Serialize, Deserialize)]
struct RequestCopy {
    request_key: u64,
    copy_order: CopyOrder,
    /// `None` for a request of an agent that is excluded from the report.
    group_id: Option<usize>,
    token_counts: [u64; 4],
    cost_usd: Option<f64>,
}

/// Produces the same report for any order in which sessions are added.
pub struct UsageAggregator<'a> {
    grouping: UsageGrouping,
    prices: &'a PriceList,
    /// The result of each price lookup, keyed by a record's `model` and `is_native`.
    cached_prices: HashMap<(Arc<str>, bool), ModelPrices>,
    time_zone: TimeZone,
    /// Ids are assigned in order of first use.
    group_ids: BTreeMap<Group, usize>,
    pending_copies: Vec<RequestCopy>,
    request_copies: HashBuckets<RequestCopy>,
}

impl<'a> UsageAggregator<'a> {
    pub fn new(grouping: UsageGrouping, prices: &'a PriceList) -> Self {
        Self {
            grouping,
            prices,
            cached_prices: HashMap::default(),
            time_zone: TimeZone::system(),
            group_ids: BTreeMap::new(),
            pending_copies: Vec::new(),
            request_copies: HashBuckets::new(tempfile::tempfile().ok()),
        }
    }

    pub fn add_session(
        &mut self,
        session: &SourceSession<'_>,
        session_order: CreationOrder,
        read_report: &ReadReport,
    ) -> io::Result<()> {
        // Look up the group once for each run of records that must share it.
        let is_same_group = |left: &UsageRecord, right: &UsageRecord| {
            left.timestamp_ms / QUARTER_HOUR_MS == right.timestamp_ms / QUARTER_HOUR_MS
                && left.model == right.model
                && left.is_native == right.is_native
        };
        for records in read_report.usage_records.chunk_by(is_same_group) {
            let group = Group {
                row_key: self.create_row_key(session, read_report, &records[0]),
                model: Arc::clone(&records[0].model),
            };
            let next_id = self.group_ids.len();
            let group_id = *self.group_ids.entry(group).or_insert(next_id);
            let prices = *self
                .cached_prices
                .entry((Arc::clone(&records[0].model), records[0].is_native))
                .or_insert_with(|| self.prices.find_prices(&records[0]));
            for record in records {
                let copy = RequestCopy {
                    request_key: record.request_key,
                    copy_order: CopyOrder {
                        is_known_copy: record.is_copy,
                        session_order,
                    },
                    group_id: Some(group_id),
                    token_counts: record.usage.get_counts(),
                    cost_usd: prices.compute_cost(record),
                };
                self.add_copy(copy)?;
            }
        }
        Ok(())
    }

    fn add_copy(&mut self, copy: RequestCopy) -> io::Result<()> {
        self.pending_copies.push(copy);
        if self.pending_copies.len() == MAX_PENDING_COPY_COUNT {
            self.flush_pending_copies()?;
        }
        Ok(())
    }

    fn flush_pending_copies(&mut self) -> io::Result<()> {
        for copy in self.pending_copies.drain(..) {
            self.request_copies.push_item(copy.request_key, &copy)?;
        }
        Ok(())
    }

    fn create_row_key(
        &self,
        session: &SourceSession<'_>,
        read_report: &ReadReport,
        record: &UsageRecord,
    ) -> String {
        match self.grouping {
            UsageGrouping::Day => self
                .time_zone
                .to_datetime(to_timestamp(record.timestamp_ms))
                .date()
                .to_string(),
            UsageGrouping::Model => record.model.to_string(),
            UsageGrouping::Project => read_report
                .metadata
                .cwd
                .as_deref()
                .unwrap_or(UNKNOWN_PROJECT_KEY)
                .to_owned(),
            UsageGrouping::Agent => session.source.get_agent().to_owned(),
            UsageGrouping::Session => session.format_selector(),
        }
    }

    /// Prevents every copy of an original in `records` from being counted.
    pub fn exclude_copies(&mut self, records: &[UsageRecord]) -> io::Result<()> {
        for record in records.iter().filter(|record| !record.is_copy) {
            let original = RequestCopy {
                request_key: record.request_key,
                copy_order: CopyOrder::default(),
                group_id: None,
                token_counts: [0; 4],
                cost_usd: None,
            };
            self.add_copy(original)?;
        }
        Ok(())
    }

    /// Returns the totals, indexed by group id.
    fn compute_group_totals(&self) -> io::Result<Vec<UsageTotals>> {
        // Ids depend on thread scheduling, so ties are broken by the groups' sorted order.
        let mut group_ranks = vec![0; self.group_ids.len()];
        for (rank, &group_id) in self.group_ids.values().enumerate() {
            group_ranks[group_id] = rank;
        }
        let part_totals: Vec<_> = self
            .request_copies
            .list_parts()
            .into_par_iter()
            .map(|buckets| sum_first_copies(buckets, &group_ranks))
            .collect::<io::Result<_>>()?;
        // The parts are added in a fixed order, because costs are floating-point numbers.
        let mut group_totals = vec![UsageTotals::default(); group_ranks.len()];
        for part in &part_totals {
            for (totals, part_of_totals) in group_totals.iter_mut().zip(part) {
                totals.add_totals(part_of_totals);
            }
        }
        Ok(group_totals)
    }

    pub fn into_report(mut self) -> io::Result<UsageReport> {
        self.flush_pending_copies()?;
        let group_totals = self.compute_group_totals()?;
        let mut report = UsageReport::default();
        for (group, group_id) in self.group_ids {
            let totals = &group_totals[group_id];
            if totals.unpriced_tokens > 0 {
                report.unpriced_models.insert(group.model.to_string());
            }
            report.totals.add_totals(totals);
            match report.rows.last_mut() {
                Some(row) if row.key == group.row_key => row.totals.add_totals(totals),
                _ => report.rows.push(UsageRow {
                    key: group.row_key,
                    totals: totals.clone(),
                }),
            }
        }
        // A row is empty if all of its requests were counted in other rows.
        let count_tokens = |row: &UsageRow| row.totals.to_usage().get_total_tokens();
        report.rows.retain(|row| count_tokens(row) > 0);
        if self.grouping != UsageGrouping::Day {
            report.rows.sort_by_key(|row| Reverse(count_tokens(row)));
        }
        Ok(report)
    }
}

/// Sums the first copy of each request in `buckets`. `group_ranks` and the result are indexed by group id.
fn sum_first_copies(
    buckets: impl Iterator<Item = io::Result<Vec<RequestCopy>>>,
    group_ranks: &[usize],
) -> io::Result<Vec<UsageTotals>> {
    let get_precedence = |copy: &RequestCopy| {
        let group_rank = copy.group_id.map(|group_id| group_ranks[group_id]);
        (copy.copy_order, group_rank, copy.token_counts)
    };
    let mut group_totals = vec![UsageTotals::default(); group_ranks.len()];
    for copies in buckets {
        let copies = copies?;
        // Sorting references is faster, because a copy is large.
        let mut keyed_copies: Vec<_> = copies.iter().map(|copy| (copy.request_key, copy)).collect();
        keyed_copies.sort_unstable_by(|(left_key, left), (right_key, right)| {
            let key_order = left_key.cmp(right_key);
            key_order.then_with(|| get_precedence(left).cmp(&get_precedence(right)))
        });
        keyed_copies.dedup_by_key(|(key, _)| *key);
        for (_, copy) in keyed_copies {
            if let Some(group_id) = copy.group_id {
                let totals = UsageTotals::from_request(copy.token_counts.into(), copy.cost_usd);
                group_totals[group_id].add_totals(&totals);
            }
        }
    }
    Ok(group_totals)
}
