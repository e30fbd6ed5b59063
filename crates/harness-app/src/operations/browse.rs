//! Searches and previews the sessions of every agent on background threads, for a picker.
//!
//! Invariant: only [`SessionBrowser::wait_for_entries`] blocks. Dropping the browser cancels its
//! search, and does not wait for the threads.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;

use harness_core::{CancellationToken, SessionId};
use harness_history::{Catalog, IndexEntry, LastExchange, ReadDiagnostics, SessionIndex};
use harness_secrets::Masker;
use harness_session::{AccessMode, Source};

use super::duplicates::DuplicateFilter;
use crate::app::App;
use crate::diagnostic::{DiagnosticSink, report_read_problems};
use crate::error::Result;
use crate::selector::{ResolvedSession, format_native_selector, resolve_in_agent_home};
use crate::sources::{list_agent_names, open_source};

/// A search ends after this many results.
const MAX_ENTRY_COUNT: usize = 200;
/// The rest of a longer query is ignored.
const MAX_QUERY_BYTES: usize = 1000;

/// Runs one search at a time, and reads previews meanwhile.
pub struct SessionBrowser {
    search_sender: Sender<SearchRequest>,
    selector_sender: Sender<String>,
    preview_receiver: Receiver<Preview>,
    diagnostics_receiver: Receiver<ReadDiagnostics>,
    /// `None` after the search has ended.
    entry_receiver: Option<Receiver<IndexEntry>>,
    cancellation: CancellationToken,
    /// The previews that have been read, by selector.
    previews: HashMap<String, LastExchange>,
    requested_selector: String,
}

struct SearchRequest {
    query: String,
    cancellation: CancellationToken,
    /// Dropped when the search ends.
    entry_sender: Sender<IndexEntry>,
}

struct Preview {
    selector: String,
    exchange: LastExchange,
}

impl SessionBrowser {
    /// Starts to list the sessions, except for the native session `excluded_id`.
    pub fn start_browser(app: &App, excluded_id: Option<&SessionId>) -> Result<Self> {
        let (search_sender, search_receiver) = channel();
        let (selector_sender, selector_receiver) = channel();
        let (preview_sender, preview_receiver) = channel();
        let (diagnostics_sender, diagnostics_receiver) = channel();
        let sources = list_agent_names().map(|agent| open_source(app, agent, None));
        let worker = BrowserWorker {
            sources: sources.collect::<Result<_>>()?,
            project_root: app.get_project_root().to_owned(),
            masker: app.get_masker().clone(),
            excluded_id: excluded_id.cloned(),
            duplicate_filter: DuplicateFilter::new(app),
            search_receiver,
            selector_receiver,
            preview_sender,
            diagnostics_sender,
        };
        thread::Builder::new().spawn(|| worker.serve_requests())?;
        Ok(Self {
            search_sender,
            selector_sender,
            preview_receiver,
            diagnostics_receiver,
            entry_receiver: None,
            cancellation: CancellationToken::default(),
            previews: HashMap::new(),
            requested_selector: String::new(),
        })
    }

    /// Cancels the current search, and starts one as in [`SessionIndex::search_sessions`].
    pub fn start_search(&mut self, query: &str) {
        std::mem::take(&mut self.cancellation).request_cancellation();
        let (entry_sender, entry_receiver) = channel();
        self.entry_receiver = Some(entry_receiver);
        let query = query.trim();
        // If the worker has ended, the request is dropped, which ends the search.
        drop(self.search_sender.send(SearchRequest {
            query: query[..query.floor_char_boundary(MAX_QUERY_BYTES)].to_owned(),
            cancellation: self.cancellation.clone(),
            entry_sender,
        }));
    }

    /// Whether [`Self::take_entries`] may return more results.
    pub fn is_searching(&self) -> bool {
        self.entry_receiver.is_some()
    }

    /// Returns the results that were found since the last call.
    pub fn take_entries(&mut self) -> Vec<IndexEntry> {
        let mut entries = Vec::new();
        while let Some(receiver) = &self.entry_receiver {
            match receiver.try_recv() {
                Ok(entry) => entries.push(entry),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => self.entry_receiver = None,
            }
        }
        entries
    }

    /// Blocks until the search has ended or has found `max_count` more results.
    pub fn wait_for_entries(&self, max_count: usize) -> Vec<IndexEntry> {
        self.entry_receiver
            .iter()
            .flatten()
            .take(max_count)
            .collect()
    }

    /// Returns the end of the session `selector` if it has been read, and otherwise requests it.
    pub fn poll_last_exchange(&mut self, selector: &str) -> Option<&LastExchange> {
        for preview in self.preview_receiver.try_iter() {
            self.previews.insert(preview.selector, preview.exchange);
        }
        if !self.previews.contains_key(selector) && self.requested_selector != selector {
            self.requested_selector = selector.to_owned();
            drop(self.selector_sender.send(selector.to_owned()));
        }
        self.previews.get(selector)
    }

    /// Reports the sessions that could not be listed.
    pub fn report_problems(&self, diagnostics: &dyn DiagnosticSink) {
        if let Ok(read_diagnostics) = self.diagnostics_receiver.try_recv() {
            report_read_problems(read_diagnostics, diagnostics);
        }
    }
}

impl Drop for SessionBrowser {
    fn drop(&mut self) {
        self.cancellation.request_cancellation();
    }
}

/// Opens a result of a [`SessionBrowser`] by its selector, in the agent's default home.
pub fn resolve_browsed_session(
    app: &App,
    selector: &str,
    diagnostics: &dyn DiagnosticSink,
) -> Result<ResolvedSession> {
    resolve_in_agent_home(app, selector, AccessMode::Change, None, diagnostics)
}

struct BrowserWorker {
    sources: Vec<Box<dyn Source>>,
    project_root: PathBuf,
    masker: Masker,
    excluded_id: Option<SessionId>,
    duplicate_filter: DuplicateFilter,
    search_receiver: Receiver<SearchRequest>,
    selector_receiver: Receiver<String>,
    preview_sender: Sender<Preview>,
    diagnostics_sender: Sender<ReadDiagnostics>,
}

impl BrowserWorker {
    /// Returns after the browser is dropped. A send fails only then, so its error is ignored.
    fn serve_requests(mut self) {
        let catalog = Catalog::new(self.sources.iter().map(AsRef::as_ref));
        let mut index = SessionIndex::from_catalog(&catalog, &self.project_root, &self.masker);
        drop(self.diagnostics_sender.send(catalog.into_diagnostics()));
        if let Some(id) = &self.excluded_id {
            index.remove_session(&format_native_selector(id));
            self.duplicate_filter.exclude_origin(id);
        }
        thread::scope(|scope| {
            scope.spawn(|| serve_previews(&index, self.selector_receiver, &self.preview_sender));
            for request in self.search_receiver {
                // A literal of at most `MAX_QUERY_BYTES` always compiles.
                let entries = index.search_sessions(&request.query, &request.cancellation);
                let mut duplicate_filter = self.duplicate_filter.clone();
                let entries = entries
                    .into_iter()
                    .flatten()
                    .filter(|entry| duplicate_filter.retain_session(&entry.header));
                for entry in entries.take(MAX_ENTRY_COUNT) {
                    drop(request.entry_sender.send(entry));
                }
            }
        });
    }
}

fn serve_previews(index: &SessionIndex<'_>, selectors: Receiver<String>, sender: &Sender<Preview>) {
    for selector in &selectors {
        // The user has already left the sessions of all earlier requests.
        let selector = selectors.try_iter().last().unwrap_or(selector);
        let exchange = index.read_last_exchange(&selector).unwrap_or_default();
        drop(sender.send(Preview { selector, exchange }));
    }
}
