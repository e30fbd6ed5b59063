//! The attribution of file writes to sessions.

use std::path::{Path, PathBuf};

use harness_core::text::normalize_path;
use harness_core::{Event, FileVersion, Workspace};
use harness_history::{Catalog, Conversation, FileWrite, blame_file};
use harness_secrets::Masker;
use harness_session::Source;
use serde_json::json;

use crate::support::{
    FakeSession, FakeSource, create_call, create_failed_result, create_prompt, create_result,
    format_json,
};

const NOTES_PATH: &str = "/work/app/notes.txt";

fn create_write_call(call_id: &str, path: &str) -> Event {
    create_call(call_id, "Write", json!({"file_path": path}))
}

fn create_external_session(id: &str) -> FakeSession {
    FakeSession::new(
        id,
        [
            create_prompt("Write the notes"),
            create_write_call("c", "notes.txt"),
            create_result("c", "written"),
        ],
    )
}

fn create_imported_copy(id: &str) -> FakeSession {
    let source = FakeSource::new([create_external_session("original")]);
    let conversation = Conversation::from_session(&source.get_first_session());
    FakeSession::new(
        id,
        conversation
            .iter_records()
            .map(|record| record.unwrap().event),
    )
}

/// Creates a log that the session `writer_id` wrote in `/old/app`, stored under the id `stored_id`.
fn create_native_source(stored_id: &str, writer_id: &str) -> FakeSource {
    let mut result = create_result("c", "written");
    if let Event::ToolCompleted { files, diff, .. } = &mut result {
        files.push(FileVersion::new("notes.txt".into(), None));
        *diff = Some("+notes".into());
    }
    let events = [
        Event::SessionStarted {
            session_id: writer_id.parse().unwrap(),
            format: 1,
            project: None,
        },
        Event::WorkspaceObserved(Box::new(Workspace {
            root: Some("/old/app".into()),
            ..Workspace::default()
        })),
        create_write_call("c", "../notes.txt"),
        result,
    ];
    FakeSource::new([FakeSession::new(stored_id, events)]).into_native()
}

fn find_writes(catalog: &Catalog<'_>, path: &str) -> Vec<FileWrite> {
    blame_file(catalog, &[PathBuf::from(path)], &Masker::default())
}

fn list_selectors(source: &FakeSource, path: &str) -> Vec<String> {
    find_writes(&source.create_catalog(), path)
        .into_iter()
        .map(|write| write.selector)
        .collect()
}

#[test]
fn writes_are_newest_first_with_their_prompts() {
    let events = [
        create_prompt("first"),
        create_write_call("a", "notes.txt"),
        create_prompt("second"),
        create_write_call("b", "src/../notes.txt"),
    ];
    let source = FakeSource::new([FakeSession::new("a", events)]);
    insta::assert_snapshot!(format_json(&find_writes(
        &source.create_catalog(),
        NOTES_PATH
    )));
}

#[test]
fn failed_write_is_excluded() {
    let source = FakeSource::new([FakeSession::new(
        "a",
        [
            create_write_call("c", "notes.txt"),
            create_failed_result("c", "denied"),
        ],
    )]);
    assert!(list_selectors(&source, NOTES_PATH).is_empty());
}

#[test]
fn same_name_in_another_directory_is_excluded() {
    let source = FakeSource::new([create_external_session("a").with_cwd("/other")]);
    assert!(list_selectors(&source, NOTES_PATH).is_empty());
}

#[test]
fn parent_write_is_not_attributed_to_fork() {
    let parent = create_external_session("z-parent");
    let source = FakeSource::new([parent.clone().into_later_copy("a-fork"), parent]);
    assert_eq!(list_selectors(&source, NOTES_PATH), ["other:z-parent"]);
}

#[test]
fn imported_write_is_excluded_while_its_original_exists() {
    let source = FakeSource::new([create_imported_copy("copy")]).into_native();
    let other_source = FakeSource::new([create_external_session("original")]);
    let catalog = source
        .create_catalog()
        .with_import_origins([&other_source as &dyn Source]);
    assert!(find_writes(&catalog, NOTES_PATH).is_empty());
}

#[test]
fn imported_write_without_original_belongs_to_oldest_copy() {
    let mut later_copy = create_imported_copy("").into_later_copy("a-later");
    for record in &mut later_copy.records {
        record.timestamp_ms += 1;
    }
    let source = FakeSource::new([later_copy, create_imported_copy("z-earlier")]).into_native();
    assert_eq!(list_selectors(&source, NOTES_PATH), ["harness:z-earlier"]);
}

#[test]
fn native_write_resolves_against_current_path_of_moved_project() {
    let source = create_native_source("a", "a");
    assert_eq!(list_selectors(&source, NOTES_PATH), ["harness:a"]);
    assert!(list_selectors(&source, "/old/app/notes.txt").is_empty());
}

#[test]
fn native_write_copied_from_another_store_resolves_against_recorded_root() {
    let source = create_native_source("copy", "original");
    assert!(list_selectors(&source, NOTES_PATH).is_empty());
    assert_eq!(
        list_selectors(&source, "/old/app/notes.txt"),
        ["harness:copy"]
    );
}

#[test]
fn parent_component_at_root_is_dropped() {
    assert_eq!(normalize_path(Path::new("/a/./../../b")), Path::new("/b"));
}
