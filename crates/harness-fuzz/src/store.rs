//! Targets for the files and the selectors of the native store.

use harness_core::SessionId;
use harness_history::audit::convert_records;
use harness_history::{AgentKind, SearchPattern};
use harness_session::{
    AccessMode, Age, Bundle, ListLimit, Scope, Selector, Store, TurnRequest, TurnTarget,
    operations, read_session_records,
};

use crate::audit::run_audit_reports;
use crate::input_directory::InputDirectory;

const AUTHOR: &str = "ada";

/// Invariant: a turn that starts after a successful repair is recorded in the session.
pub fn fuzz_log(input: &[u8]) {
    let directory = InputDirectory::new();
    let log_path = directory.write_file("a.events.jsonl", input);
    let store = Store::new(directory.get_path());
    let id: SessionId = "a".parse().unwrap();
    let session = store.get_session(&id);
    run_audit_reports(|| {
        convert_records(AgentKind::NATIVE_NAME, id.as_str(), &log_path, |sink| {
            read_session_records(&session, Scope::Full, sink)
        })
    });
    drop(operations::check_integrity(&session, None));
    if operations::repair_session(&session, AUTHOR).is_err() {
        return;
    }
    let request = TurnRequest {
        target: &TurnTarget::Existing(id),
        new_id: &SessionId::generate_id(),
        label: None,
        author: AUTHOR,
        prompt: "next".into(),
        cancellation_token: None,
    };
    if let Ok(_writer) = store.open_turn(request) {
        let document = session.read_document().unwrap();
        assert_eq!(*document.messages.last().unwrap(), "next");
    }
}

/// Invariant: a bundle that can be imported can be exported again.
pub fn fuzz_bundle(input: &[u8]) {
    let directory = InputDirectory::new();
    let bundle_path = directory.write_file("bundle", input);
    let store = Store::new(directory.get_path().join("store"));
    if let Ok(bundle) = Bundle::read_bundle(Some(&bundle_path))
        && let Ok(id) = store.import_bundle(bundle, AUTHOR)
    {
        operations::export_session(&store.get_session(&id)).unwrap();
    }
}

/// Invariant: the streaming reader and the document reader return the same entries.
pub fn fuzz_transcript(input: &[u8]) {
    let directory = InputDirectory::new();
    directory.write_file("a.transcript.json", input);
    let session = Store::new(directory.get_path()).get_session(&"a".parse().unwrap());
    if let Ok(transcript) = session.read_transcript()
        && let Ok(indexed_transcript) = session.open_transcript()
    {
        let entries = indexed_transcript.list_entries(ListLimit::All);
        let entries: Vec<_> = entries.iter_items().map(Result::unwrap).collect();
        assert_eq!(entries, transcript.entries);
    }
}

/// Invariant: a selector never resolves to a file outside the store. The other parsers of
/// command-line text get the same input.
pub fn fuzz_selector(input: &[u8]) {
    let directory = InputDirectory::new();
    directory.write_file(
        "store/abcdefgh.json",
        br#"{"session_id": "abcdefgh", "messages": [], "label": "x"}"#,
    );
    directory.write_file(
        "outside.json",
        br#"{"session_id": "outside", "messages": []}"#,
    );
    let text = String::from_utf8_lossy(input);
    drop(text.parse::<Age>());
    drop(SearchPattern::from_literal(&text));
    drop(SearchPattern::from_regex(&text));
    let store = Store::new(directory.get_path().join("store"));
    if let Ok(selector) = text.parse::<Selector>()
        && let Ok(resolution) = store.resolve_session(&selector, AccessMode::Change)
    {
        assert_eq!(resolution.id.as_str(), "abcdefgh");
    }
}
