//! Finds the paths that match the text after an `@`, on a thread, so that typing never waits.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use harness_tools::{Project, create_walker};
use itertools::Itertools;

use crate::render::text::escape_control_characters;

const MAX_MATCH_COUNT: usize = 50;
const MAX_INDEXED_PATH_COUNT: usize = 500_000;
/// The number of paths that are indexed between two updates of the matches.
const BATCH_SIZE: usize = 10_000;
const MAX_FUZZY_QUERY_BYTES: usize = 200;

struct Matches {
    query: String,
    /// Relative to the working directory, best first. A directory ends in a slash.
    paths: Vec<String>,
    /// Whether every path of the project has been considered.
    is_complete: bool,
}

/// Dropping it ends its thread.
pub struct FileFinder {
    query_sender: Sender<String>,
    match_receiver: Receiver<Matches>,
    query: String,
    is_searching: bool,
}

impl FileFinder {
    /// Starts to index `project`, and to match `query`.
    pub fn start_search(project: Project, query: &str) -> Self {
        let (query_sender, query_receiver) = mpsc::channel();
        let (match_sender, match_receiver) = mpsc::channel();
        std::thread::spawn(move || serve_queries(&project, &query_receiver, &match_sender));
        let mut finder = Self {
            query_sender,
            match_receiver,
            query: String::new(),
            is_searching: false,
        };
        finder.set_query(query);
        finder
    }

    pub fn set_query(&mut self, query: &str) {
        self.query = query.to_owned();
        self.is_searching = self.query_sender.send(self.query.clone()).is_ok();
    }

    pub fn is_searching(&self) -> bool {
        self.is_searching
    }

    /// Waits up to `timeout` for the search to end, and returns its matches, if there are new ones.
    pub fn receive_matches(&mut self, timeout: Duration) -> Option<Vec<String>> {
        let deadline = Instant::now() + timeout;
        let mut paths = None;
        while self.is_searching
            && let Ok(matches) = self
                .match_receiver
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            if matches.query == self.query {
                self.is_searching = !matches.is_complete;
                paths = Some(matches.paths);
            }
        }
        paths
    }
}

fn serve_queries(project: &Project, queries: &Receiver<String>, results: &Sender<Matches>) {
    let mut unindexed_paths = create_walker(&project.cwd, &project.cwd)
        .flatten()
        .filter_map(|entry| {
            let path = entry.path().strip_prefix(&project.cwd).ok()?;
            format_path(path, entry.file_type()?.is_dir())
        })
        .take(MAX_INDEXED_PATH_COUNT)
        .peekable();
    let mut index = Vec::new();
    while let Ok(mut query) = queries.recv() {
        let mut is_complete = false;
        while !is_complete {
            index.extend(unindexed_paths.by_ref().take(BATCH_SIZE));
            is_complete = unindexed_paths.peek().is_none();
            query = queries.try_iter().last().unwrap_or(query);
            let matches = Matches {
                paths: find_matches(project, &index, &query),
                query: query.clone(),
                is_complete,
            };
            if results.send(matches).is_err() {
                return;
            }
        }
    }
}

/// Returns `None` for a path that a prompt cannot mention.
fn format_path(path: &Path, is_directory: bool) -> Option<String> {
    let text = path.to_str()?;
    let is_mentionable = !text.is_empty()
        && !text.contains(['"', '`', '\n'])
        && escape_control_characters(text) == text;
    let suffix = if is_directory { "/" } else { "" };
    is_mentionable.then(|| format!("{text}{suffix}"))
}

/// Entries of a named directory come first, so that ignored and outside paths can be completed.
fn find_matches(project: &Project, index: &[String], query: &str) -> Vec<String> {
    let mut paths = list_directory_matches(project, query);
    if !query.is_empty() && query.len() <= MAX_FUZZY_QUERY_BYTES {
        // With any other element type, the library's 1 MB of matchers are compiled twice.
        let texts: Vec<&str> = index.iter().map(String::as_str).collect();
        let mut matches =
            frizbee::Matcher::new(query, &frizbee::Config::default()).match_list(&texts);
        let get_rank = |found: &frizbee::Match| {
            let path = &index[found.index as usize];
            (std::cmp::Reverse(found.score), path.len(), path)
        };
        let best_matches = matches
            .drain(..)
            .k_smallest_by_key(MAX_MATCH_COUNT, get_rank);
        paths.extend(best_matches.map(|found| index[found.index as usize].clone()));
    }
    paths.into_iter().unique().take(MAX_MATCH_COUNT).collect()
}

fn list_directory_matches(project: &Project, query: &str) -> Vec<String> {
    let (directory, name_prefix) = query.split_at(query.rfind('/').map_or(0, |index| index + 1));
    let Ok(entries) = project.resolve_path(directory).real.read_dir() else {
        return Vec::new();
    };
    let names = entries
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| name.starts_with(name_prefix))
        .filter(|name| !(name_prefix.is_empty() && name.starts_with('.')));
    let mut paths = Vec::new();
    for name in names.k_smallest(MAX_MATCH_COUNT) {
        let path = format!("{directory}{name}");
        let is_directory = project.resolve_path(&path).real.is_dir();
        paths.extend(format_path(Path::new(&path), is_directory));
    }
    paths
}
