//! Pairs the records of a session with its usage records, so that an export has the same tokens and
//! costs as the usage report.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use harness_core::{Event, Record};
use harness_session::UsageRecord;
use serde::{Deserialize, Serialize};

use super::event::{Request, RequestIdentity};
use crate::usage::prices::{ModelPrices, PriceList};

/// A record is compared with this many of the next usage records.
const MAX_LOOKAHEAD_COUNT: usize = 16;
/// The name that readers give to a model that the log does not name.
const UNKNOWN_MODEL: &str = "unknown";

/// Returns `name`, unless it stands for an unknown model.
pub fn parse_model_name(name: &str) -> Option<String> {
    (!name.is_empty() && name != UNKNOWN_MODEL).then(|| name.to_owned())
}

/// A request with the time of its usage record.
pub struct TimedRequest {
    pub timestamp_ms: u64,
    pub request: Request,
}

/// A usage record with its cost.
#[derive(Serialize, Deserialize)]
struct PricedRecord {
    identity: Option<RequestIdentity>,
    timestamp_ms: u64,
    /// An index into [`RequestQueue::models`].
    model_index: usize,
    token_counts: [u64; 4],
    cost_usd: Option<f64>,
}

struct Model {
    name: Option<String>,
    is_native: bool,
    prices: ModelPrices,
}

/// The requests that an import brought along, followed by the others in the order of the log.
pub struct RequestQueue<'a> {
    prices: &'a PriceList,
    is_native_session: bool,
    models: Vec<Model>,
    /// Keyed by a usage record's `model` and `is_native`.
    model_indexes: HashMap<(Arc<str>, bool), usize>,
    next_records: VecDeque<PricedRecord>,
    /// The records after `next_records`. Serialized, they take a quarter of the memory.
    serialized_records: Vec<u8>,
    read_offset: usize,
    /// The number of records at the front that are from an import, and so match no log record.
    imported_count: usize,
}

impl<'a> RequestQueue<'a> {
    pub fn new(
        usage_records: Vec<UsageRecord>,
        is_native_session: bool,
        prices: &'a PriceList,
    ) -> io::Result<Self> {
        let is_imported = |record: &&UsageRecord| record.is_copy && !record.is_native;
        let imported_records = usage_records.iter().filter(is_imported);
        let other_records = usage_records.iter().filter(|record| !is_imported(record));
        let mut queue = Self {
            prices,
            is_native_session,
            models: Vec::new(),
            model_indexes: HashMap::default(),
            next_records: VecDeque::new(),
            serialized_records: Vec::new(),
            read_offset: 0,
            imported_count: imported_records.clone().count(),
        };
        for (index, record) in imported_records.chain(other_records).enumerate() {
            let identity = RequestIdentity {
                index,
                key: record.request_key,
                is_known_copy: record.is_copy,
            };
            let priced_record = queue.price_record(record, Some(identity));
            postcard::to_extend(&priced_record, &mut queue.serialized_records)
                .map_err(io::Error::other)?;
        }
        Ok(queue)
    }

    fn price_record(
        &mut self,
        record: &UsageRecord,
        identity: Option<RequestIdentity>,
    ) -> PricedRecord {
        let model_key = (Arc::clone(&record.model), record.is_native);
        let model_index = *self.model_indexes.entry(model_key).or_insert_with(|| {
            self.models.push(Model {
                name: parse_model_name(&record.model),
                is_native: record.is_native,
                prices: self.prices.find_prices(record),
            });
            self.models.len() - 1
        });
        PricedRecord {
            identity,
            timestamp_ms: record.timestamp_ms,
            model_index,
            token_counts: record.usage.get_counts(),
            cost_usd: self.models[model_index].prices.compute_cost(record),
        }
    }

    fn load_next_records(&mut self) {
        while self.next_records.len() < MAX_LOOKAHEAD_COUNT
            && let Ok((record, remaining_bytes)) =
                postcard::take_from_bytes(&self.serialized_records[self.read_offset..])
        {
            self.read_offset = self.serialized_records.len() - remaining_bytes.len();
            self.next_records.push_back(record);
        }
    }

    /// Returns the request that `record` contains, preceded by the usage records that were passed
    /// over to find it.
    pub fn take_requests(&mut self, record: &Record) -> Vec<TimedRequest> {
        let mut requests = Vec::new();
        let Some((model, usage)) = record.event.get_model_usage() else {
            return requests;
        };
        if usage.get_total_tokens() == 0 {
            return requests;
        }
        let is_imported = self.is_native_session
            && matches!(&record.event, Event::ModelReplied(reply) if reply.last_sent_seq.is_none());
        self.load_next_records();
        let match_index = self.next_records.iter().position(|candidate| {
            !is_imported
                && candidate.timestamp_ms == record.timestamp_ms
                && candidate.token_counts == usage.get_counts()
        });
        match match_index {
            Some(match_index) => {
                for _ in 0..=match_index {
                    requests.extend(self.pop_request());
                }
            }
            None => {
                let usage_record = UsageRecord {
                    request_key: 0,
                    is_copy: true,
                    is_native: false,
                    timestamp_ms: record.timestamp_ms,
                    model: model.into(),
                    usage,
                    cost: None,
                };
                let priced_record = self.price_record(&usage_record, /* identity */ None);
                requests.push(self.create_request(&priced_record));
            }
        }
        if let Some(last_request) = requests.last_mut() {
            last_request.request.is_in_conversation = true;
        }
        requests
    }

    /// Removes the next usage record if it is from an import. All such records must be removed first.
    pub fn pop_imported_request(&mut self) -> Option<TimedRequest> {
        self.imported_count = self.imported_count.checked_sub(1)?;
        self.pop_request()
    }

    /// Removes the next usage record.
    pub fn pop_request(&mut self) -> Option<TimedRequest> {
        self.load_next_records();
        let record = self.next_records.pop_front()?;
        Some(self.create_request(&record))
    }

    fn create_request(&self, record: &PricedRecord) -> TimedRequest {
        let model = &self.models[record.model_index];
        TimedRequest {
            timestamp_ms: record.timestamp_ms,
            request: Request {
                model: model.name.clone(),
                usage: record.token_counts.into(),
                cost_usd: record.cost_usd,
                is_native: model.is_native,
                is_in_conversation: false,
                identity: record.identity,
            },
        }
    }
}
