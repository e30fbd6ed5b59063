//! Targets for the session formats of other programs.
//!
//! Invariant: any session that is read from one of them converts to a valid bundle.

use std::path::Path;

use harness_core::{SessionId, Variables};
use harness_history::audit::{HansardSource, convert_records, read_hansard_directory};
use harness_history::{
    Catalog, Conversation, DigestOptions, PriceList, ReadDiagnostics, SourceSession, UsageGrouping,
    compute_usage, create_digest,
};
use harness_interop::{ExternalAgent, ExternalSource};
use harness_secrets::Masker;
use harness_session::{
    Bundle, DescriptorIterator, ReadReport, Scope, SessionDescriptor, Source, SourceRecord,
};

use crate::audit::run_audit_reports;
use crate::input_directory::InputDirectory;

const MAX_OPENCODE_MESSAGE_COUNT: usize = 6;

pub fn fuzz_hansard(input: &[u8]) {
    let directory = InputDirectory::new();
    directory.write_file("a.jsonl", input);
    run_audit_reports(|| read_hansard_directory(directory.get_path()).unwrap());
    let descriptor = SessionDescriptor::from_path("a", directory.get_path().into());
    assert_converts_to_bundle(&SourceSession::new(&HansardSource, descriptor));
}

/// Reads `input` as the session file `file_name` of `agent`.
pub fn fuzz_session_file(agent: ExternalAgent, file_name: &str, input: &[u8]) {
    let directory = InputDirectory::new();
    let path = directory.write_file(file_name, input);
    run_all_readers(agent, SessionDescriptor::from_path("a", path));
}

/// Reads `input` as the session file, and each of its first lines as a message and as a part.
pub fn fuzz_opencode(input: &[u8]) {
    let directory = InputDirectory::new();
    let path = directory.write_file("storage/session/p/a.json", input);
    let lines = input.split(|&byte| byte == b'\n');
    for (index, line) in lines.take(MAX_OPENCODE_MESSAGE_COUNT).enumerate() {
        directory.write_file(&format!("storage/message/a/{index}.json"), line);
        directory.write_file(&format!("storage/part/m/{index}.json"), line);
    }
    run_all_readers(
        ExternalAgent::Opencode,
        SessionDescriptor::from_path("a", path),
    );
}

fn run_all_readers(agent: ExternalAgent, descriptor: SessionDescriptor) {
    let source =
        ExternalSource::from_default_homes(agent, Path::new("/nonexistent"), &Variables::default());
    let half_size = descriptor.size_bytes / 2;
    for scope in [
        Scope::Head(half_size),
        Scope::Tail(half_size),
        Scope::LastPrompt,
    ] {
        source.read_session(&descriptor, scope, &mut drop);
    }
    run_audit_reports(|| {
        convert_records(agent.get_name(), "a", &descriptor.path, |sink| {
            source.read_session(&descriptor, Scope::Full, sink)
        })
    });
    let session = SourceSession::new(&source, descriptor);
    let options = DigestOptions {
        include_summary: true,
    };
    create_digest(
        &session,
        options,
        &Masker::default(),
        &mut ReadDiagnostics::default(),
    );
    assert_converts_to_bundle(&session);
    let single_session_source = SingleSessionSource(session);
    let catalog = Catalog::new([&single_session_source as &dyn Source]);
    compute_usage(&catalog, UsageGrouping::Day, None, &PriceList::default()).unwrap();
}

fn assert_converts_to_bundle(session: &SourceSession<'_>) {
    let conversation = Conversation::from_session(session);
    let mut records = conversation.iter_records().map(Result::unwrap);
    Bundle::from_records(SessionId::generate_id(), &mut records, &Masker::default()).unwrap();
}

/// Lists exactly one session, so that a catalog reads it without searching a home directory.
struct SingleSessionSource<'a>(SourceSession<'a>);

impl Source for SingleSessionSource<'_> {
    fn get_agent(&self) -> &'static str {
        self.0.source.get_agent()
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        Box::new(std::iter::once(Ok(self.0.descriptor.clone())))
    }

    fn read_session(
        &self,
        _descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        self.0.read_records(scope, sink)
    }
}
