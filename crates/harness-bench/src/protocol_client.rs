//! Exchanges lines of JSON with a `harness` process, as an editor or an SDK program does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::environment::BenchEnvironment;

/// A running server. It is stopped on drop.
pub struct ProtocolClient {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl ProtocolClient {
    pub fn start_server(env: &BenchEnvironment, arguments: &str) -> Result<Self> {
        let mut child = env
            .create_command(&format!("harness {arguments}"))?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("stdout is not a pipe")?);
        Ok(Self { child, output })
    }

    /// Sends `message`, and returns the next message whose line starts with `reply_prefix`.
    /// Other lines are not parsed, so that the client adds little to the measured time.
    pub fn exchange_messages(&mut self, message: &Value, reply_prefix: &str) -> Result<Value> {
        let input = self.child.stdin.as_mut().context("stdin is not a pipe")?;
        input.write_all(format!("{message}\n").as_bytes())?;
        let mut line = String::new();
        while !line.starts_with(reply_prefix) {
            line.clear();
            let byte_count = self.output.read_line(&mut line)?;
            ensure!(byte_count > 0, "the server did not reply to {message}");
        }
        Ok(serde_json::from_str(&line)?)
    }

    /// Sends a JSON-RPC request, and returns its result.
    pub fn call_method(&mut self, method: &str, parameters: &Value) -> Result<Value> {
        let request =
            json!({"jsonrpc": "2.0", "id": method, "method": method, "params": parameters});
        let mut response = self.exchange_messages(&request, r#"{"jsonrpc":"2.0","id":"#)?;
        ensure!(response["error"].is_null(), "{method} failed: {response}");
        Ok(response["result"].take())
    }
}

impl Drop for ProtocolClient {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
