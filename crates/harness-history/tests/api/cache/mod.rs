//! Cached summaries: they never change an answer, save reads, and contain no text.

mod logs;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use harness_core::{Role, Variables};
use harness_history::{
    Catalog, PriceList, SearchPattern, SessionFilter, SummaryCache, UsageGrouping, compute_usage,
    search_sessions,
};
use harness_interop::{ExternalAgent, ExternalSource};
use harness_secrets::Masker;
use harness_session::{
    DescriptorIterator, IncrementalReader, ReadReport, Scope, SessionDescriptor, Source,
    SourceRecord, Store, StoreSource, UsageCheckpoint, UsageIncrement,
};
use serde_json::json;

use self::logs::{LogFormat, PADDING_BYTES, WORDS};
use crate::support::format_json;

/// A log is cached only if it has not changed for 20 ms.
const CLOCK_TICK: Duration = Duration::from_millis(23);
const SESSION_IDS: [&str; 2] = ["first", "second"];

/// The logs of one format, and a cache.
struct TestHistory {
    temp_dir: tempfile::TempDir,
    format: LogFormat,
    rng: Rng,
}

impl TestHistory {
    fn new(format: LogFormat, seed: u64) -> Self {
        let mut history = Self {
            temp_dir: tempfile::tempdir().unwrap(),
            format,
            rng: Rng::with_seed(seed),
        };
        for id in SESSION_IDS {
            let path = history.get_log_path(id);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, format.generate_log(id)).unwrap();
            history.append_turn(&path, WORDS[0]);
            if format == LogFormat::Native {
                let document = json!({"session_id": id, "created_at_ms": 1, "updated_at_ms": 1,
                    "messages": []});
                let document_path = path.with_file_name(format!("{id}.json"));
                fs::write(document_path, document.to_string()).unwrap();
            }
        }
        history
    }

    fn get_log_path(&self, id: &str) -> PathBuf {
        self.format.get_path(self.temp_dir.path(), id)
    }

    fn get_table_path(&self, name: &str) -> PathBuf {
        self.temp_dir.path().join("cache/history").join(name)
    }

    fn append_turn(&mut self, path: &Path, word: &str) {
        append_text(path, &self.format.generate_turn(word, &mut self.rng));
    }

    fn open_source(&self) -> Box<dyn Source> {
        let root = self.temp_dir.path();
        let agent = match self.format {
            LogFormat::Claude => ExternalAgent::Claude,
            LogFormat::Codex => ExternalAgent::Codex,
            LogFormat::Pi => ExternalAgent::Pi,
            LogFormat::Native => {
                let store = Store::new(root.join(".sessions"));
                return Box::new(StoreSource::from_store(store, root.to_owned()));
            }
        };
        let home = root.join(agent.get_name());
        Box::new(ExternalSource::from_home(
            agent,
            &home,
            &Variables::default(),
        ))
    }

    fn create_cache(&self) -> Option<SummaryCache> {
        let root = self.temp_dir.path();
        let cache = SummaryCache::new(&root.join("cache"), root.join("state"));
        Some(cache.with_reread_limit(PADDING_BYTES as u64))
    }

    fn assert_cached_answers_are_equal(&self, word: &str, context: &str) {
        let source = self.open_source();
        assert_eq!(
            run_queries(&*source, self.create_cache(), word),
            run_queries(&*source, /* cache */ None, word),
            "{:?}, {context}",
            self.format
        );
    }

    /// Runs the queries with the cache, and returns the offset at which each read started.
    fn record_read_offsets(&self) -> Vec<u64> {
        std::thread::sleep(CLOCK_TICK);
        let source = RecordingSource {
            source: self.open_source(),
            offsets: Mutex::default(),
        };
        run_queries(&source, self.create_cache(), "absent");
        source.offsets.into_inner().unwrap()
    }

    fn fill_cache(&self) {
        for _ in 0..2 {
            self.record_read_offsets();
        }
    }

    /// Applies a random change that can add `word` to a log, and returns the change's name.
    fn apply_random_change(&mut self, word: &str) -> &'static str {
        let id = self.rng.choice(SESSION_IDS).unwrap();
        let path = self.get_log_path(id);
        let Ok(log) = fs::read_to_string(&path) else {
            fs::write(&path, self.format.generate_log(id)).unwrap();
            return "creation";
        };
        let turn = self.format.generate_turn(word, &mut self.rng);
        let line_ends: Vec<_> = log
            .match_indices('\n')
            .map(|(index, _)| index + 1)
            .collect();
        let line_end = self.rng.choice(line_ends).unwrap();
        match self.rng.u8(..14) {
            0 | 1 => {
                let modified_time = path.metadata().unwrap().modified().unwrap();
                let old_word = self.rng.choice(WORDS).unwrap();
                let new_count = format!(":{},", self.rng.u32(701..1000));
                let new_log = log.replace(old_word, word).replacen(":700,", &new_count, 1);
                fs::write(&path, new_log).unwrap();
                if self.rng.bool() {
                    append_text(&path, &turn);
                    return "rewrite with the same size, and append";
                }
                let file = File::options().write(true).open(&path).unwrap();
                file.set_modified(modified_time).unwrap();
                "rewrite with the same size and time"
            }
            2 => {
                fs::write(&path, [&log[..line_end], &turn, &log[line_end..]].concat()).unwrap();
                "insertion"
            }
            3 => {
                fs::write(&path, &log[..line_end]).unwrap();
                "truncation"
            }
            4 => {
                let new_id = self.rng.choice(SESSION_IDS).unwrap();
                fs::rename(&path, self.get_log_path(new_id)).unwrap();
                "rename"
            }
            5 => {
                fs::remove_file(&path).unwrap();
                "deletion"
            }
            6 => {
                let (start, end) = turn.split_at(self.rng.usize(..turn.len()));
                append_text(&path, start);
                std::thread::sleep(CLOCK_TICK);
                self.assert_cached_answers_are_equal(word, "incomplete line");
                append_text(&path, end);
                "append in two parts"
            }
            _ => {
                append_text(&path, &turn);
                "append"
            }
        }
    }
}

fn append_text(path: &Path, text: &str) {
    let mut file = File::options().append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

/// Describes the usage with its diagnostics, and the prompts that contain `word`.
fn run_queries(source: &dyn Source, cache: Option<SummaryCache>, word: &str) -> String {
    let usage_catalog = Catalog::new([source]).with_cache(cache.clone());
    let prices = PriceList::default();
    let reports = [UsageGrouping::Day, UsageGrouping::Project]
        .map(|grouping| compute_usage(&usage_catalog, grouping, None, &prices).unwrap());
    let hits = search_sessions(
        &Catalog::new([source]).with_cache(cache),
        &SearchPattern::from_literal(word).unwrap(),
        Some(Role::User),
        &SessionFilter::default(),
        &Masker::default(),
    );
    let diagnostics = usage_catalog.into_diagnostics();
    format!("{}\n{diagnostics:?}", format_json(&(reports, hits)))
}

/// Records the offset at which each read of a whole log, or of its end, starts.
struct RecordingSource {
    source: Box<dyn Source>,
    offsets: Mutex<Vec<u64>>,
}

impl RecordingSource {
    fn record_read(&self, descriptor: &SessionDescriptor, offset: u64) -> &dyn IncrementalReader {
        self.offsets.lock().unwrap().push(offset);
        self.source.find_incremental_reader(descriptor).unwrap()
    }
}

impl Source for RecordingSource {
    fn get_agent(&self) -> &'static str {
        self.source.get_agent()
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        self.source.list_sessions()
    }

    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        if !matches!(scope, Scope::Head(_)) {
            self.record_read(descriptor, /* offset */ 0);
        }
        self.source.read_session(descriptor, scope, sink)
    }

    fn find_incremental_reader(&self, _: &SessionDescriptor) -> Option<&dyn IncrementalReader> {
        Some(self)
    }
}

impl IncrementalReader for RecordingSource {
    fn read_usage_increment(
        &self,
        descriptor: &SessionDescriptor,
        checkpoint: Option<UsageCheckpoint<'_>>,
        saves_state: bool,
    ) -> UsageIncrement {
        let offset = checkpoint.map_or(0, |checkpoint| checkpoint.offset);
        self.record_read(descriptor, offset).read_usage_increment(
            descriptor,
            checkpoint,
            saves_state,
        )
    }

    fn visit_user_lines(
        &self,
        descriptor: &SessionDescriptor,
        start_offset: u64,
        visit: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        self.record_read(descriptor, start_offset)
            .visit_user_lines(descriptor, start_offset, visit)
    }
}

#[test]
fn cached_answers_equal_uncached_answers_after_any_change() {
    let step_count = std::env::var("HARNESS_SOAK").map_or(20, |count| count.parse().unwrap());
    std::thread::scope(|scope| {
        for (seed, format) in (0..).zip(LogFormat::ALL) {
            scope.spawn(move || {
                let mut history = TestHistory::new(format, seed);
                for step_index in 0..step_count {
                    let word = history.rng.choice(WORDS).unwrap();
                    let change = history.apply_random_change(word);
                    std::thread::sleep(CLOCK_TICK);
                    let context = format!("seed {seed}, step {step_index}: {change}");
                    history.assert_cached_answers_are_equal(word, &context);
                }
            });
        }
    });
}

#[test]
fn only_appended_bytes_are_parsed_from_the_second_change() {
    for format in [LogFormat::Codex, LogFormat::Pi] {
        let mut history = TestHistory::new(format, 0);
        assert_eq!(history.record_read_offsets(), [0; 4]);
        // The second search creates the filters.
        assert_eq!(history.record_read_offsets(), [0; 2]);
        assert_eq!(history.record_read_offsets(), [0; 0]);
        let path = history.get_log_path(SESSION_IDS[0]);
        history.append_turn(&path, WORDS[1]);
        assert_eq!(history.record_read_offsets(), [0; 2]);
        let size_bytes = path.metadata().unwrap().len();
        history.append_turn(&path, WORDS[1]);
        assert_eq!(history.record_read_offsets(), [size_bytes; 3]);
    }
}

#[test]
fn edit_in_the_middle_is_detected_after_an_append() {
    let mut history = TestHistory::new(LogFormat::Pi, 0);
    let path = history.get_log_path(SESSION_IDS[0]);
    let turn = history.format.generate_turn("okapi", &mut history.rng);
    append_text(&path, &turn);
    for _ in 0..3 {
        append_text(
            &path,
            &history
                .format
                .generate_turn(WORDS[1], &mut history.rng)
                .repeat(10),
        );
        std::thread::sleep(CLOCK_TICK);
        history.record_read_offsets();
    }
    let log = fs::read_to_string(&path).unwrap();
    fs::write(&path, log.replace("okapi", "tapir")).unwrap();
    history.append_turn(&path, WORDS[1]);
    history.assert_cached_answers_are_equal("tapir", "edit and append");
}

#[test]
fn fork_is_read_again_when_only_its_parent_changes() {
    let mut history = TestHistory::new(LogFormat::Codex, 0);
    let [parent_path, fork_path] = SESSION_IDS.map(|id| history.get_log_path(id));
    history.append_turn(&parent_path, WORDS[1]);
    let parent_log = fs::read_to_string(&parent_path).unwrap();
    let fork_header = json!({"type": "session_meta", "payload": {"forked_from_id": "first"}});
    fs::write(fork_path, format!("{fork_header}\n{parent_log}")).unwrap();
    history.record_read_offsets();
    fs::remove_file(parent_path).unwrap();
    history.assert_cached_answers_are_equal(WORDS[1], "deleted parent");
}

#[test]
fn corrupt_cache_and_replaced_key_do_not_change_answers() {
    let mut history = TestHistory::new(LogFormat::Claude, 0);
    history.fill_cache();
    for table_name in ["usage", "prompts"] {
        let path = history.get_table_path(table_name);
        let valid_bytes = fs::read(&path).unwrap();
        for offset in [0, valid_bytes.len() - 30, valid_bytes.len() - 10] {
            let mut bytes = valid_bytes.clone();
            bytes[offset] ^= history.rng.u8(1..);
            fs::write(&path, &bytes).unwrap();
            history.assert_cached_answers_are_equal(WORDS[0], "changed byte");
        }
        fs::write(&path, &valid_bytes[..valid_bytes.len() / 2]).unwrap();
        history.assert_cached_answers_are_equal(WORDS[0], "truncated file");
    }
    history.fill_cache();
    fs::remove_dir_all(history.temp_dir.path().join("state")).unwrap();
    history.assert_cached_answers_are_equal(WORDS[0], "replaced key");
}

#[test]
fn concurrent_queries_and_deletions_do_not_change_answers() {
    let history = TestHistory::new(LogFormat::Claude, 0);
    std::thread::sleep(CLOCK_TICK);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..2 {
                    history.assert_cached_answers_are_equal(WORDS[0], "concurrent queries");
                    drop(fs::remove_dir_all(history.get_table_path("")));
                }
            });
        }
    });
}

#[test]
fn cache_is_private_and_has_no_text_or_deleted_session() {
    let history = TestHistory::new(LogFormat::Claude, 0);
    history.fill_cache();
    fs::remove_file(history.get_log_path("second")).unwrap();
    history.record_read_offsets();
    for table_name in ["usage", "prompts"] {
        let path = history.get_table_path(table_name);
        let content = String::from_utf8_lossy_owned(fs::read(&path).unwrap());
        assert!(content.contains("first.jsonl"), "{table_name}");
        assert!(!content.contains("second.jsonl"), "{table_name}");
        assert!(!content.contains(WORDS[0]), "{table_name}");
        for private_path in path.ancestors().take(2) {
            let metadata = private_path.metadata().unwrap();
            assert!(!harness_os::attributes::has_non_owner_permissions(
                &metadata
            ));
        }
    }
}
