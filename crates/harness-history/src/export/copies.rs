//! Finds the events that a fork, an import or a hand-off copied from another session.
//!
//! A request is a copy if the usage report would count it in another session. An exchange, which is
//! an input with the events up to the next one, is a copy if its first request is. If it made none,
//! it is a copy if an earlier session has the same input at the same time.

use std::io;
use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use harness_session::compute_stable_hash;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::ExportOptions;
use super::event::{ExportEvent, Payload};
use super::reader::SessionReader;
use crate::catalog::{Catalog, SessionFilter};
use crate::source_session::{CopyOrder, CreationOrder, SourceSession};
use crate::usage::buckets::HashBuckets;

/// One occurrence of a request or an input. Of those with one key, the first in sort order is the
/// original.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Occurrence {
    key: u64,
    copy_order: CopyOrder,
    /// `None` for a session of an agent that is not exported.
    session_index: Option<usize>,
    /// The request that is a copy if this occurrence is.
    request_index: Option<usize>,
    /// The exchange that is a copy if this occurrence is.
    exchange_index: Option<usize>,
}

/// The copies in one session. It must be given all of its events, in order.
#[derive(Clone, Default)]
pub struct CopyFilter {
    request_indexes: HashSet<usize>,
    exchange_indexes: HashSet<usize>,
    exchange_count: usize,
    is_in_copied_exchange: bool,
}

impl CopyFilter {
    /// Returns whether `event` is an original.
    pub fn accept_event(&mut self, event: &ExportEvent) -> bool {
        match &event.payload {
            Payload::Input(_) => {
                self.is_in_copied_exchange = self.exchange_indexes.contains(&self.exchange_count);
                self.exchange_count += 1;
            }
            Payload::Request(request) => {
                let is_original = request
                    .identity
                    .is_some_and(|identity| !self.request_indexes.contains(&identity.index));
                // The session continued the exchange after it was copied.
                if is_original && request.is_in_conversation {
                    self.is_in_copied_exchange = false;
                }
                return is_original;
            }
            _ => {}
        }
        !self.is_in_copied_exchange
    }
}

/// Returns a filter for each of `sessions` that contains copies, keyed by its index.
pub fn find_copies(
    catalog: &Catalog<'_>,
    sessions: &[SourceSession<'_>],
    filter: &SessionFilter<'_>,
    options: ExportOptions<'_>,
) -> io::Result<HashMap<usize, CopyFilter>> {
    let buckets = Mutex::new(HashBuckets::new(tempfile::tempfile().ok()));
    // The export reads the sessions again, and reports their problems then.
    let silent_catalog = Catalog::new([]);
    let add_session = |session: &SourceSession<'_>, session_index| {
        let mut reader = SessionReader::open_session(&silent_catalog, session, options);
        let mut collector = OccurrenceCollector {
            session_index,
            session_order: session.read_creation_order(),
            filter,
            options,
            exchange: None,
            occurrences: Vec::new(),
        };
        let store_occurrences = |occurrences: &mut Vec<Occurrence>| {
            occurrences.drain(..).try_for_each(|occurrence| {
                let mut buckets = buckets.lock().unwrap_or_else(PoisonError::into_inner);
                buckets.push_item(occurrence.key, &occurrence)
            })
        };
        reader.read_events(/* masker */ None, &mut |event| {
            collector.add_event(event);
            store_occurrences(&mut collector.occurrences)
        })?;
        collector.end_exchange();
        store_occurrences(&mut collector.occurrences)?;
        io::Result::Ok(reader.has_imported_usage)
    };
    let has_imports = sessions
        .par_iter()
        .enumerate()
        .map(|(index, session)| add_session(session, Some(index)))
        .try_reduce(|| false, |left, right| Ok(left || right))?;
    if has_imports {
        catalog
            .create_import_origin_catalog()
            .iter_sessions()
            .par_bridge()
            .try_for_each(|session| add_session(&session, None).map(drop))?;
    }
    collect_copies(&buckets.into_inner().unwrap_or_else(PoisonError::into_inner))
}

fn collect_copies(buckets: &HashBuckets<Occurrence>) -> io::Result<HashMap<usize, CopyFilter>> {
    let mut filters: HashMap<usize, CopyFilter> = HashMap::default();
    for occurrences in buckets.list_parts().into_iter().flatten() {
        let mut occurrences = occurrences?;
        occurrences.sort_unstable();
        for group in occurrences.chunk_by(|left, right| left.key == right.key) {
            for copy in &group[1..] {
                let Some(session_index) = copy.session_index else {
                    continue;
                };
                if copy.request_index.is_none() && copy.exchange_index.is_none() {
                    continue;
                }
                let filter = filters.entry(session_index).or_default();
                filter.request_indexes.extend(copy.request_index);
                // A user can repeat an input within one session.
                if copy.session_index != group[0].session_index {
                    filter.exchange_indexes.extend(copy.exchange_index);
                }
            }
        }
    }
    Ok(filters)
}

struct Exchange {
    index: usize,
    /// The hash of the masked input, because an import masks it.
    text_hash: u64,
    recorded_time_ms: Option<u64>,
    is_inherited: bool,
    /// Whether it has a request that the usage report considers.
    has_reported_request: bool,
}

struct OccurrenceCollector<'a> {
    session_index: Option<usize>,
    session_order: CreationOrder,
    filter: &'a SessionFilter<'a>,
    options: ExportOptions<'a>,
    exchange: Option<Exchange>,
    occurrences: Vec<Occurrence>,
}

impl OccurrenceCollector<'_> {
    fn add_event(&mut self, event: ExportEvent) {
        let recorded_time_ms = event.get_recorded_time_ms();
        let request = match event.payload {
            Payload::Input(input) => {
                self.end_exchange();
                let text = self.options.masker.to_masked(input.text);
                self.exchange = Some(Exchange {
                    index: self
                        .exchange
                        .as_ref()
                        .map_or(0, |exchange| exchange.index + 1),
                    text_hash: compute_stable_hash(text.trim()),
                    recorded_time_ms,
                    is_inherited: event.is_inherited,
                    has_reported_request: false,
                });
                return;
            }
            Payload::Request(request) => request,
            _ => return,
        };
        let Some(identity) = request.identity else {
            return;
        };
        let is_exported = self.session_index.is_some();
        let mut copy_order = CopyOrder::default();
        if is_exported && self.filter.matches_time(event.timestamp_ms) {
            copy_order.is_known_copy = identity.is_known_copy;
            copy_order.session_order = self.session_order;
        } else if is_exported || identity.is_known_copy {
            return;
        }
        let mut exchange_index = None;
        if let Some(exchange) = &mut self.exchange
            && request.is_in_conversation
            && !exchange.has_reported_request
        {
            exchange.has_reported_request = true;
            exchange_index = Some(exchange.index);
        }
        self.occurrences.push(Occurrence {
            key: identity.key,
            copy_order,
            session_index: self.session_index,
            request_index: Some(identity.index),
            exchange_index,
        });
    }

    fn end_exchange(&mut self) {
        let Some(exchange) = &self.exchange else {
            return;
        };
        let mut add_occurrence = |key, may_be_copy: bool| {
            self.occurrences.push(Occurrence {
                key,
                copy_order: CopyOrder {
                    is_known_copy: may_be_copy,
                    session_order: self.session_order,
                },
                session_index: self.session_index,
                request_index: None,
                exchange_index: may_be_copy.then_some(exchange.index),
            });
        };
        if let Some(time_ms) = exchange.recorded_time_ms {
            let key = compute_stable_hash((exchange.text_hash, time_ms));
            add_occurrence(key, !exchange.has_reported_request);
        }
        // A fork by Codex changes the times of the turns that it inherits.
        add_occurrence(exchange.text_hash, exchange.is_inherited);
    }
}
