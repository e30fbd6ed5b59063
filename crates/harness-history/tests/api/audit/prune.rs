//! The deletion of hansard sessions by age.

use std::fs;
use std::path::Path;

use harness_history::audit::{PruneReport, prune_directory};
use harness_session::{Age, Retention};
use serde_json::Value;
use tempfile::TempDir;

use super::support::{create_message, create_running_writer_header, write_segment};
use crate::support::format_json;

const NOW_SECONDS: u64 = 10 * 86_400;

fn create_logs_directory(events: &[Value]) -> TempDir {
    let logs_directory = tempfile::tempdir().unwrap();
    write_segment(&logs_directory.path().join("s"), "w", events);
    logs_directory
}

fn create_expired_logs_directory() -> TempDir {
    create_logs_directory(&[create_message(1, "ann")])
}

/// Prunes the sessions that are older than one day.
fn run_prune(directory: &Path, is_dry_run: bool) -> PruneReport {
    let age: Age = "1d".parse().unwrap();
    let now_ms = NOW_SECONDS * 1000;
    let mut report = PruneReport::new(directory, &age, now_ms, is_dry_run);
    prune_directory(
        directory,
        Retention::Since(age.compute_cutoff_ms(now_ms)),
        &mut report,
    )
    .unwrap();
    report
}

fn delete_expired_sessions(logs_directory: &TempDir) -> PruneReport {
    let is_dry_run = false;
    run_prune(logs_directory.path(), is_dry_run)
}

fn has_segment_file(logs_directory: &TempDir) -> bool {
    logs_directory.path().join("s/w.jsonl").exists()
}

#[test]
fn dry_run_reports_every_category_and_deletes_nothing() {
    let logs_directory = create_expired_logs_directory();
    write_segment(
        &logs_directory.path().join("recent"),
        "w",
        &[create_message(NOW_SECONDS - 60, "ann")],
    );
    write_segment(&logs_directory.path().join("empty"), "w", &[]);
    fs::write(logs_directory.path().join("notes.txt"), "").unwrap();
    let is_dry_run = true;
    let report = run_prune(logs_directory.path(), is_dry_run);
    insta::assert_snapshot!(
        format_json(&report).replace(logs_directory.path().to_str().unwrap(), "[LOGS]")
    );
    assert!(has_segment_file(&logs_directory));
}

#[test]
fn expired_session_is_deleted_with_its_directory() {
    let logs_directory = create_expired_logs_directory();
    let report = delete_expired_sessions(&logs_directory);
    assert!(report.expired_sessions[0].is_deleted);
    assert!(!report.has_failed());
    assert!(!logs_directory.path().join("s").exists());
}

#[test]
fn other_files_in_a_session_are_retained() {
    let logs_directory = create_expired_logs_directory();
    let notes_path = logs_directory.path().join("s/notes.txt");
    fs::write(&notes_path, "").unwrap();
    delete_expired_sessions(&logs_directory);
    assert!(!has_segment_file(&logs_directory));
    assert!(notes_path.exists());
}

#[test]
fn age_is_measured_from_the_latest_event() {
    let logs_directory =
        create_logs_directory(&[create_message(NOW_SECONDS, "ann"), create_message(1, "bob")]);
    assert_eq!(
        delete_expired_sessions(&logs_directory).retained_sessions[0].age_seconds,
        0.0
    );
    assert!(has_segment_file(&logs_directory));
}

#[test]
fn session_with_running_writer_is_retained() {
    let logs_directory = create_logs_directory(&[create_running_writer_header()]);
    assert_eq!(
        delete_expired_sessions(&logs_directory).retained_sessions[0]
            .skip_reason
            .as_deref(),
        Some("running")
    );
    assert!(has_segment_file(&logs_directory));
}

#[test]
fn session_with_torn_line_is_retained_as_unreadable() {
    let logs_directory = create_expired_logs_directory();
    fs::write(logs_directory.path().join("s/x.jsonl"), "{").unwrap();
    let report = delete_expired_sessions(&logs_directory);
    assert_eq!(report.unreadable_sessions[0].name, "s");
    assert!(report.has_failed());
    assert!(has_segment_file(&logs_directory));
}

#[test]
fn session_with_sequence_gap_is_retained_as_unreadable() {
    let mut later_message = create_message(2, "bob");
    later_message["seq"] = 5.into();
    let logs_directory = create_logs_directory(&[create_message(1, "ann"), later_message]);
    assert_eq!(
        delete_expired_sessions(&logs_directory)
            .unreadable_sessions
            .len(),
        1
    );
    assert!(has_segment_file(&logs_directory));
}

#[cfg(unix)]
#[test]
fn symbolic_link_to_a_session_is_not_followed() {
    let other_logs_directory = create_expired_logs_directory();
    let logs_directory = tempfile::tempdir().unwrap();
    harness_os::files::create_symlink(
        &other_logs_directory.path().join("s"),
        &logs_directory.path().join("s"),
    )
    .unwrap();
    assert_eq!(
        delete_expired_sessions(&logs_directory).ignored_names,
        ["s"]
    );
    assert!(has_segment_file(&other_logs_directory));
}
