//! Targets for the protocol servers and the settings files. Each has an empty home, and no model.

use std::io::{self, Cursor, Write};
use std::sync::{Arc, Mutex};

use harness_app::operations::history::ProjectScope;
use harness_app::operations::mcp_config::{ServerScope, add_server};
use harness_app::operations::trust::{TrustAction, update_trust};
use harness_app::operations::turn::{SessionRequest, read_settings};
use harness_app::{App, AppOptions, ConfigLayer, DiagnosticList, Environment};
use harness_core::{CancellationToken, Variables};
use harness_protocols::acp::serve_acp;
use harness_protocols::claude::{
    ClientInput, ClientStreams, OutputFormat, ProtocolOptions, serve_client,
};
use harness_protocols::mcp::serve_mcp;
use serde_json::{Map, Value};

use crate::input_directory::InputDirectory;

const SETTINGS_PATHS: [&str; 4] = [
    "project/.claude/settings.json",
    "project/.mcp.json",
    ".claude.json",
    ".config/harness/config.toml",
];

/// Collects the output of a server.
#[derive(Clone, Default)]
struct SharedOutput(Arc<Mutex<Vec<u8>>>);

impl Write for SharedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn open_app(home: &InputDirectory) -> App {
    let mut project = home.write_file("project/a.txt", b"text\n");
    project.pop();
    let variables = Variables::from_iter([("HOME", home.get_path())]);
    App::open_project(Environment::new(project, variables), AppOptions::default()).unwrap()
}

/// Invariant: a server writes only JSON, with one message on each line.
fn run_server(input: &[u8], serve: impl FnOnce(&App, Cursor<String>, SharedOutput)) {
    let home = InputDirectory::new();
    let app = open_app(&home);
    // A client can name any directory, and ask for programs to be started and URLs to be opened.
    let text = String::from_utf8_lossy(input)
        .replace(r"\u00", r"\u01")
        .replace("..", "_")
        .replace('!', "_")
        .replace("\"command\"", "\"_\"")
        .replace("\"url\"", "\"_\"")
        .replace("\\/", "/")
        .replace("\"/", &format!("\"{}/", home.get_path().display()));
    let output = SharedOutput::default();
    serve(&app, Cursor::new(text), output.clone());
    let bytes = output.0.lock().unwrap();
    for line in str::from_utf8(&bytes).unwrap().lines() {
        serde_json::from_str::<Value>(line).unwrap();
    }
}

pub fn fuzz_acp(input: &[u8]) {
    run_server(input, |app, input, output| {
        let shutdown = CancellationToken::default();
        drop(serve_acp(
            app,
            ConfigLayer::default(),
            input,
            output,
            &shutdown,
        ));
    });
}

pub fn fuzz_mcp_server(input: &[u8]) {
    run_server(input, |app, input, output| {
        drop(serve_mcp(app, ProjectScope::Current, input, output));
    });
}

pub fn fuzz_claude_protocol(input: &[u8]) {
    run_server(input, |app, input, output| {
        let diagnostics = DiagnosticList::default();
        let settings = read_settings(app, ConfigLayer::default(), &diagnostics).unwrap();
        let options = ProtocolOptions {
            output_format: OutputFormat::StreamJson,
            ..ProtocolOptions::default()
        };
        let streams = ClientStreams {
            input: ClientInput::Stream(Box::new(input)),
            output: Box::new(output),
            report_notice: Arc::new(|_| {}),
            shutdown: CancellationToken::default(),
        };
        let request = Ok(SessionRequest::default());
        drop(serve_client(
            app,
            settings,
            request,
            options,
            streams,
            &diagnostics,
        ));
    });
}

/// Reads `input` as each settings file. Invariant: valid settings are valid after an edit.
pub fn fuzz_settings(input: &[u8]) {
    for path in SETTINGS_PATHS {
        // An invalid one is read again after a delay, because Claude Code may be writing it.
        if path == ".claude.json" && serde_json::from_slice::<Map<_, _>>(input).is_err() {
            continue;
        }
        let home = InputDirectory::new();
        home.write_file(path, input);
        let app = open_app(&home);
        let is_valid =
            || read_settings(&app, ConfigLayer::default(), &DiagnosticList::default()).is_ok();
        drop(update_trust(&app, TrustAction::Inspect));
        if is_valid() {
            let entry = Map::from_iter([("command".into(), "server".into())]);
            for scope in [ServerScope::Project, ServerScope::User] {
                drop(add_server(&app, "added", scope, entry.clone()));
            }
            assert!(is_valid());
        }
    }
}
