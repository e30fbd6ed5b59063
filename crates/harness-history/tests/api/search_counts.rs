//! A search of Claude Code's logs counts most matches without decoding them. Its result must equal
//! that of a complete read.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use harness_core::{Role, UNRECORDED_RESULT_TEXT, Variables};
use harness_history::{
    Catalog, SearchHit, SearchPattern, SessionFilter, format_iso_time, search_sessions,
};
use harness_interop::{ExternalAgent, ExternalSource};
use harness_secrets::Masker;
use harness_session::{Scope, Source};
use serde_json::{Value, json};

use crate::support::{START_MS, format_json};

const LINE_COUNT: u64 = 60;
/// Encoded parts of a string. Several contain a query only before or only after they are decoded.
const FRAGMENTS: [&str; 16] = [
    "name",
    "NAME",
    r"\name",
    r"\nname",
    r"\\name",
    r"n\u0061me",
    r"\u00e9cole",
    "9cole",
    "école",
    r"\ud83d",
    " ",
    "record",
    "/",
    r"\/",
    // These make their line corrupt.
    r"\q",
    "\t",
];
const QUERIES: [&str; 6] = ["name", "Name", "ÉCOLE", "9cole", "record", "name record"];

fn generate_encoded_text(rng: &mut Rng) -> String {
    if rng.usize(..10) == 0 {
        return UNRECORDED_RESULT_TEXT.to_owned();
    }
    (0..rng.usize(..4))
        .map(|_| FRAGMENTS[rng.usize(..FRAGMENTS.len())])
        .collect()
}

/// Generates a message whose texts are the placeholder `TEXT`.
fn generate_message(rng: &mut Rng) -> Value {
    let text = json!({"type": "text", "text": "TEXT"});
    let result = json!({
        "type": "tool_result",
        "tool_use_id": format!("call-{}", rng.usize(..3)),
        "content": "TEXT",
        "is_error": rng.usize(..4) == 0,
    });
    match rng.usize(..6) {
        0 => json!({"role": "user", "content": "TEXT"}),
        1 => json!({"role": "assistant", "content": [text]}),
        2 => json!({"role": "assistant", "content": [text, text]}),
        3 => json!({"role": "assistant", "content": [text], "model": "<synthetic>"}),
        _ => json!({"role": "user", "content": [result]}),
    }
}

fn generate_log(rng: &mut Rng) -> String {
    let mut log = String::new();
    for index in 0..LINE_COUNT {
        let message = generate_message(rng);
        let line = json!({
            "type": message["role"],
            "uuid": index.to_string(),
            "cwd": "/project",
            "timestamp": format_iso_time(START_MS + index),
            "message": message,
        });
        let line = format!("{line}\n").replace("TEXT", &generate_encoded_text(rng));
        log += &line;
        // A line with the same id is a repetition, and so is an equal result with another id.
        match rng.usize(..8) {
            0 => log += &line,
            1 => log += &line.replace(r#""uuid":""#, r#""uuid":"copy-"#),
            // The fast parser rejects the space.
            2 => log += &line.replace(r#""uuid":""#, r#""uuid": "copy-"#),
            _ => {}
        }
    }
    log
}

fn create_source(home: &Path, log: &str) -> ExternalSource {
    let project_directory = home.join("projects/p");
    fs::create_dir_all(&project_directory).unwrap();
    fs::write(project_directory.join("a.jsonl"), log).unwrap();
    ExternalSource::from_home(ExternalAgent::Claude, home, &Variables::default())
}

fn search_source(
    source: &ExternalSource,
    query: &str,
    role: Option<Role>,
    since_ms: Option<u64>,
) -> Vec<SearchHit> {
    let filter = SessionFilter {
        since_ms,
        ..SessionFilter::default()
    };
    let catalog = Catalog::new([source as &dyn Source]);
    let pattern = SearchPattern::from_literal(query).unwrap();
    search_sessions(&catalog, &pattern, role, &filter, &Masker::default())
}

/// Returns the role, the time and the lowercase text of each searchable record.
fn read_texts(source: &ExternalSource) -> Vec<(Role, u64, String)> {
    let descriptor = source.list_sessions().next().unwrap().unwrap();
    let mut texts = Vec::new();
    source.read_session(&descriptor, Scope::Full, &mut |source_record| {
        let record = source_record.record;
        if let Some((role, text)) = record.event.get_searchable_text() {
            texts.push((role, record.timestamp_ms, text.to_lowercase()));
        }
    });
    texts
}

#[test]
fn match_count_equals_that_of_a_complete_read() {
    let temp_dir = tempfile::tempdir().unwrap();
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let source = create_source(temp_dir.path(), &generate_log(&mut rng));
        let texts = read_texts(&source);
        for query in QUERIES {
            let role = rng
                .choice([None, None, Some(Role::Model), Some(Role::Tool)])
                .unwrap();
            let since_ms = rng.bool().then_some(START_MS + LINE_COUNT / 3);
            let expected_count = texts
                .iter()
                .filter(|(text_role, timestamp_ms, text)| {
                    role.is_none_or(|role| role == *text_role)
                        && since_ms <= Some(*timestamp_ms)
                        && text.contains(&query.to_lowercase())
                })
                .count();
            let hits = search_source(&source, query, role, since_ms);
            let match_count = hits.first().map_or(0, |hit| hit.match_count);
            assert_eq!(match_count, expected_count, "seed {seed}, query {query}");
        }
    }
}

#[test]
fn header_of_a_hit_equals_that_in_a_listing_at_any_log_size() {
    let temp_dir = tempfile::tempdir().unwrap();
    let log = generate_log(&mut Rng::with_seed(1));
    for padding_bytes in [0, 600_000] {
        let padded_log = log.replacen('\n', &"\n".repeat(1 + padding_bytes), 1);
        for prefix in ["", "\u{FEFF}"] {
            let source = create_source(temp_dir.path(), &format!("{prefix}{padded_log}"));
            let listing = Catalog::new([&source as &dyn Source])
                .list_headers(&SessionFilter::default(), &Masker::default());
            let hits = search_source(&source, "name", None, None);
            assert_eq!(
                format_json(&hits[0].header),
                format_json(&listing.headers[0])
            );
        }
    }
}
