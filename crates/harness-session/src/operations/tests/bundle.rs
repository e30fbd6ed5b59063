use std::assert_matches;

use harness_core::{Import, ImportCursor};
use serde_json::json;

use crate::documents::bundle::Bundle;
use crate::error::{BundleError, Error};
use crate::operations::bundle::{export_session, move_session};
use crate::operations::copies::{find_copy, read_import_cursor};
use crate::test_support::*;
use crate::write::auxiliary_files::write_auxiliary_file;
use crate::write::exclusive_writer::ExclusiveWriter;

fn create_bundle() -> Bundle {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "two"]);
    write_auxiliary_file(&session, "output-2.txt", b"\xff output").unwrap();
    export_session(&session).unwrap()
}

/// Imports a bundle that `edit` has made invalid, and checks that nothing was stored.
fn import_invalid_bundle(edit: impl FnOnce(&mut Bundle)) -> BundleError {
    let mut bundle = create_bundle();
    edit(&mut bundle);
    let env = TestStore::new();
    let result = env.store.import_bundle(bundle, AUTHOR);
    assert!(!env.store.get_directory().exists());
    match result {
        Err(Error::InvalidBundle(error)) => error,
        result => panic!("expected an invalid bundle: {result:?}"),
    }
}

#[test]
fn import_and_export_preserve_bundle() {
    let bundle = create_bundle();
    let expected_json = json!(bundle);
    let env = TestStore::new();
    let id = env.store.import_bundle(bundle, AUTHOR).unwrap();
    let session = env.store.get_session(&id);
    assert_eq!(json!(export_session(&session).unwrap()), expected_json);
    assert_intact(&session);
}

#[test]
fn import_does_not_overwrite_session() {
    let env = TestStore::new();
    let session = env.create_session("main", &["existing"]);
    assert_matches!(
        env.store.import_bundle(create_bundle(), AUTHOR),
        Err(Error::AlreadyExists(_))
    );
    assert_eq!(read_prompts(&session), ["existing"]);
}

#[test]
fn import_rejects_mismatched_id() {
    let error = import_invalid_bundle(|bundle| bundle.transcript.session_id = parse_id("other"));
    assert_matches!(
        error,
        BundleError::IdMismatch {
            document_name: "transcript",
            ..
        }
    );
}

#[test]
fn import_rejects_unordered_turns() {
    let error = import_invalid_bundle(|bundle| bundle.transcript.entries.reverse());
    assert_matches!(
        error,
        BundleError::UnorderedTurns {
            previous_index: 1,
            index: 0
        }
    );
}

#[test]
fn import_rejects_file_name_outside_session_directory() {
    for name in ["../outside", "/absolute", "a/b/c", ".hidden", ""] {
        let error = import_invalid_bundle(|bundle| {
            bundle.files.insert_file(name.to_owned(), b"");
        });
        assert_matches!(error, BundleError::InvalidFileName { .. });
    }
}

#[test]
fn move_deletes_source_session() {
    let source = TestStore::new();
    let destination = TestStore::new();
    let session = source.create_session("main", &["one"]);
    move_session(&session, &destination.store, AUTHOR).unwrap();
    assert!(!session.is_stored());
    assert_eq!(
        read_prompts(&destination.store.get_session(session.get_id())),
        ["one"]
    );
}

#[test]
fn copy_is_found_but_its_fork_is_not() {
    let env = TestStore::new();
    let copy = env.create_session("copy", &["one"]);
    let cursor = Some(ImportCursor {
        turn_index: Some(0),
        message_count: 1,
    });
    let import = Import {
        source_selector: "codex:abc".to_owned(),
        cursor,
        ..Import::default()
    };
    let mut writer =
        ExclusiveWriter::acquire_lease(&copy, AUTHOR, /* cancellation_token */ None).unwrap();
    writer
        .append_imported_records(import.clone(), Vec::new())
        .unwrap();
    let fork = fork_session(&copy, "fork", "two");
    assert_eq!(
        find_copy(&env.store, &import).unwrap().as_ref(),
        Some(copy.get_id())
    );
    assert_eq!(read_import_cursor(&copy, &import).unwrap(), cursor);
    assert_eq!(read_import_cursor(&fork, &import).unwrap(), None);
}
