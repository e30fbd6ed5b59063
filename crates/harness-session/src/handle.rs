//! The paths of one session, and the reads that need no lock.

use std::env::temp_dir;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::SharedText;
use harness_core::{Record, SessionId, TranscriptEntry};
use serde::de::DeserializeOwned;

use crate::bounded_read::BoundedRead;
use crate::documents::array_index::{ArrayItem, IndexedArray};
use crate::documents::excerpt::IndexedTranscript;
use crate::documents::incomplete::is_incomplete_file;
use crate::documents::item_list::ItemList;
use crate::documents::json::read_json;
use crate::documents::schema::{SessionDocument, Transcript};
use crate::documents::state::SessionState;
use crate::documents::summary::{SessionHeader, SessionSummary};
use crate::error::{CorruptSession, Error, IoResultExt, Result};
use crate::layout::names::{SessionFile, format_output_file_name};
use crate::layout::{directory, disk};
use crate::list_limit::ListLimit;
use crate::log::context::ContextReader;
use crate::log::file::Log;
use crate::stable_hash::compute_stable_hash;
use crate::storage::Storage;

/// The number of cache files of array indexes. Sessions share them by hash, so the cache is bounded
/// and needs no eviction.
const INDEX_CACHE_FILE_COUNT: u64 = 4096;

/// One session of a store, which need not exist. A handle keeps no file open and is cheap to clone.
#[derive(Clone, Debug)]
pub struct SessionHandle {
    storage: Arc<Storage>,
    id: SessionId,
}

/// The two files in which undo records the file changes of a session.
#[derive(Debug)]
pub struct JournalPaths {
    pub entries: PathBuf,
    pub blobs: PathBuf,
}

impl SessionHandle {
    pub(crate) fn new(storage: &Arc<Storage>, id: &SessionId) -> Self {
        Self {
            storage: Arc::clone(storage),
            id: id.clone(),
        }
    }

    /// Returns the session that the file at `path` belongs to. If that is in another directory, it
    /// has the settings of `storage` but no backup.
    pub(crate) fn from_file_path(storage: &Arc<Storage>, path: &Path) -> Option<Self> {
        let id = SessionFile::REGULAR_FILES
            .into_iter()
            .find_map(|file| file.parse_session_id_from_path(path))?;
        let directory = match path.parent() {
            Some(parent) if !parent.is_empty() => parent,
            _ => Path::new("."),
        };
        let storage = if directory == storage.directory {
            Arc::clone(storage)
        } else {
            Arc::new(storage.clone_with_directory(directory.to_owned()))
        };
        let session = Self { storage, id };
        // Any JSON file has a name like `<id>.json`.
        let is_session =
            session.has_file(SessionFile::Log) || session.has_file(SessionFile::Transcript);
        is_session.then_some(session)
    }

    /// Returns the id that the session's file names start with.
    pub fn get_id(&self) -> &SessionId {
        &self.id
    }

    pub(crate) fn get_storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    /// Returns the storage of this session's subagents.
    pub(crate) fn open_child_storage(&self) -> Arc<Storage> {
        Arc::new(self.storage.to_child_storage(&self.id))
    }

    /// Returns the path of `file` in the store, whether or not it exists.
    pub fn get_path(&self, file: SessionFile) -> PathBuf {
        self.storage.directory.join(file.format_file_name(&self.id))
    }

    /// Returns the path from which `file` can be read: in the store, or else in its backup.
    pub fn find_path(&self, file: SessionFile) -> PathBuf {
        let path = self.get_path(file);
        let stored_path = self.storage.find_stored_path(&path);
        // The backup must not make a session visible while it is being deleted.
        if stored_path != path && disk::path_exists(&self.get_path(SessionFile::PendingMarker)) {
            return path;
        }
        stored_path
    }

    /// Returns the path at which a new version of `file` is written before its rename.
    pub(crate) fn get_staging_path(&self, file: SessionFile) -> PathBuf {
        self.storage
            .get_lock_directory()
            .join(file.format_file_name(&self.id))
    }

    /// Returns the path of the output of the tool call that was logged at `call_seq`.
    pub(crate) fn get_output_path(&self, call_seq: u64) -> PathBuf {
        self.get_path(SessionFile::Directory)
            .join(format_output_file_name(call_seq))
    }

    pub(crate) fn get_journal_paths(&self) -> JournalPaths {
        let directory = self.storage.get_snapshots_directory();
        JournalPaths {
            entries: directory.join(format!("{}.changes.jsonl", self.id)),
            blobs: directory.join(format!("{}.blobs", self.id)),
        }
    }

    pub(crate) fn has_file(&self, file: SessionFile) -> bool {
        disk::path_exists(&self.find_path(file))
    }

    /// Whether the session exists. It may be corrupt.
    pub fn is_stored(&self) -> bool {
        // In this order of checks, a concurrent creation or deletion never looks like a log whose
        // session file was lost.
        if self.find_path(SessionFile::Document).is_file() {
            return true;
        }
        if !self.has_file(SessionFile::Log) || self.has_file(SessionFile::PendingMarker) {
            return false;
        }
        // Check again: the pending file may be missing because that operation has just finished.
        self.has_file(SessionFile::Log) || self.has_file(SessionFile::Document)
    }

    /// Whether `<id>.json` is another program's JSON file, and not a valid or corrupt session.
    pub(crate) fn is_unrelated_file(&self) -> bool {
        if self.has_file(SessionFile::Log)
            || self.has_file(SessionFile::Transcript)
            || self.id.is_ulid_or_uuid()
        {
            return false;
        }
        match DOCUMENT_LIMIT.read_file(&self.find_path(SessionFile::Document)) {
            Ok(bytes) => memchr::memmem::find(&bytes, b"\"session_id\"").is_none(),
            Err(_) => true,
        }
    }

    /// Returns the total size of the session's files in bytes, without its undo data.
    pub fn compute_size(&self) -> u64 {
        let mut paths = self.list_auxiliary_files().unwrap_or_default();
        paths.extend(SessionFile::REGULAR_FILES.map(|file| self.find_path(file)));
        paths
            .iter()
            .filter_map(|path| path.metadata().ok())
            .filter(|metadata| metadata.is_file())
            .map(|metadata| metadata.len())
            .sum()
    }

    /// Lists the regular files in the session's directory and in those of its subagents, sorted.
    pub(crate) fn list_auxiliary_files(&self) -> Result<Vec<PathBuf>> {
        directory::list_auxiliary_files(&self.find_path(SessionFile::Directory))
    }

    /// Reads `<id>.json`.
    pub fn read_document(&self) -> Result<SessionDocument> {
        self.parse_document_file()
            .or_else(|error| Ok(self.recover_state(error)?.document))
    }

    /// Like [`Self::read_document`], but an incomplete file is an error.
    pub(crate) fn parse_document_file(&self) -> Result<SessionDocument> {
        let mut document: SessionDocument =
            self.read_file_with(SessionFile::Document, read_json)?;
        // The file name determines the id, so that a copy of the files is a separate session.
        document.session_id = self.id.clone();
        Ok(document)
    }

    /// Reads `<id>.json` in bounded memory, and keeps only its first prompt.
    pub fn read_header(&self) -> Result<SessionHeader> {
        let (mut document, messages) = self.open_or_recover_messages()?;
        let first_message = ItemList::from_limit(&messages, ListLimit::First(1));
        document.messages = first_message.iter_items().collect::<Result<_>>()?;
        Ok(SessionHeader {
            document,
            message_count: messages.count_items(),
        })
    }

    /// Validates `<id>.json` in bounded memory, and selects the prompts within `limit`.
    pub(crate) fn open_document(
        &self,
        limit: ListLimit,
    ) -> Result<SessionDocument<ItemList<SharedText>>> {
        let (document, messages) = self.open_or_recover_messages()?;
        Ok(document.with_messages(ItemList::from_limit(&messages, limit)))
    }

    /// Returns `<id>.json` without its prompts, and its prompts.
    fn open_messages(&self) -> Result<(SessionDocument, Arc<IndexedArray>)> {
        let (mut document, messages) =
            self.open_array::<SessionDocument, SharedText>(SessionFile::Document)?;
        document.session_id = self.id.clone();
        Ok((document, messages))
    }

    /// Like [`Self::open_messages`], but an incomplete file is replaced by the log.
    fn open_or_recover_messages(&self) -> Result<(SessionDocument, Arc<IndexedArray>)> {
        self.open_messages().or_else(|error| {
            let mut document = self.recover_state(error)?.document;
            let messages = IndexedArray::from_items(&std::mem::take(&mut document.messages));
            Ok((document, messages.with_path(&temp_dir())?.into()))
        })
    }

    /// Reads the session's entry in a listing, without listing the store.
    pub fn read_summary(&self) -> Result<SessionSummary> {
        let (document, messages) = self.open_or_recover_messages()?;
        Ok(SessionSummary::from_document(
            &document,
            messages.count_items(),
        ))
    }

    /// Reads `<id>.transcript.json`, and sorts its entries by turn index.
    pub fn read_transcript(&self) -> Result<Transcript> {
        self.parse_transcript_file().or_else(|error| {
            let state = self.recover_state(error)?;
            Ok(state.document.to_transcript(state.entries))
        })
    }

    /// Like [`Self::read_transcript`], but an incomplete file is an error.
    pub(crate) fn parse_transcript_file(&self) -> Result<Transcript> {
        let mut transcript: Transcript = self.read_file_with(SessionFile::Transcript, read_json)?;
        transcript.session_id = self.id.clone();
        transcript.entries.sort_by_key(|entry| entry.turn_index);
        Ok(transcript)
    }

    /// Validates the transcript in bounded memory. While a large file is unchanged, later calls
    /// take the same time at any length.
    pub fn open_transcript(&self) -> Result<IndexedTranscript> {
        match self.open_array::<Transcript, TranscriptEntry>(SessionFile::Transcript) {
            Ok((transcript, entries)) => {
                Ok(IndexedTranscript::new(transcript.get_timestamps(), entries))
            }
            Err(error) => {
                let state = self.recover_state(error)?;
                let entries = IndexedArray::from_items(&state.entries).with_path(&temp_dir())?;
                Ok(IndexedTranscript::new(
                    state.document.get_timestamps(),
                    entries.into(),
                ))
            }
        }
    }

    /// Returns the document in `file` with its long array empty, and that array.
    fn open_array<Document: DeserializeOwned, Item: ArrayItem>(
        &self,
        file: SessionFile,
    ) -> Result<(Document, Arc<IndexedArray>)> {
        let cache_path = self.storage.cache_directory.as_ref().map(|directory| {
            let hash = compute_stable_hash((self.id.as_str(), Item::ARRAY_KEY));
            directory.join(format!("array-1-{:03x}", hash % INDEX_CACHE_FILE_COUNT))
        });
        self.read_file_with(file, |path| {
            let (array, document) = IndexedArray::open_file::<Item>(path, cache_path.as_deref())?;
            Ok((serde_json::from_value(document)?, Arc::new(array)))
        })
    }

    /// Folds the log if `error` is about a JSON file that a power failure has left incomplete.
    /// Returns `error` for any other file, and if the log is missing or has an unreadable line.
    pub(crate) fn recover_state(&self, error: Error) -> Result<SessionState> {
        if let Error::Corrupt(corrupt_session) = &error
            && is_incomplete_file(&corrupt_session.path)
            && let Some(log) = self.open_log()?
            && log.get_head().seq > 0
        {
            let mut state = SessionState::new_empty(&self.id);
            if log.visit_lines(|line| state.apply_record(&line.record))? == 0 {
                return Ok(state);
            }
        }
        Err(error)
    }

    /// Calls `read_path` with the path of `file`, and classifies its error.
    fn read_file_with<T>(
        &self,
        file: SessionFile,
        read_path: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.find_path(file);
        let reason = match read_path(&path) {
            Ok(value) => return Ok(value),
            Err(error) if error.kind() != io::ErrorKind::NotFound => error.to_string(),
            Err(_) if self.is_stored() => "the file is missing".to_owned(),
            Err(_) => return Err(Error::NotFound(self.id.to_string())),
        };
        Err(Error::Corrupt(CorruptSession {
            id: self.id.clone(),
            path,
            reason,
        }))
    }

    /// Opens the log for reading. Returns `None` if the session has only JSON files.
    pub(crate) fn open_log(&self) -> Result<Option<Log>> {
        Log::open_read_only(&self.id, self.find_path(SessionFile::Log))
    }

    /// Visits each readable record of the log. Returns the number of unreadable lines.
    pub fn visit_records(&self, mut visit: impl FnMut(Record)) -> Result<usize> {
        match self.open_log()? {
            Some(log) => log.visit_lines(|line| visit(line.record)),
            None => Ok(0),
        }
    }

    /// Reads the records whose sequence number is greater than `seq`, from the end of the log.
    pub fn read_records_after(&self, seq: u64) -> Result<Vec<Record>> {
        let Some(log) = self.open_log()? else {
            return Ok(Vec::new());
        };
        let lines = log.read_tail(|record| record.seq <= seq)?;
        let records = lines.into_iter().map(|line| line.record);
        Ok(records.filter(|record| record.seq > seq).collect())
    }

    /// Locates the records up to `last_seq` that make up the model's context: those that are
    /// neither rewound nor summarized by a compaction.
    pub fn open_context(&self, last_seq: u64) -> Result<ContextReader> {
        match self.open_log()? {
            Some(log) => ContextReader::from_log(log, last_seq),
            None => Ok(ContextReader::default()),
        }
    }

    /// Returns the time of the last readable record, or `None` if the log cannot be read.
    pub(crate) fn read_last_event_ms(&self) -> Option<u64> {
        let log = self.open_log().ok()??;
        let last_line = log.read_tail(|_| true).ok()?.pop()?;
        Some(last_line.record.timestamp_ms)
    }
}
