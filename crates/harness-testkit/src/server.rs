//! A minimal HTTP/1.1 server, with optional TLS.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::request::{RawRequest, RecordedRequest};
use crate::script::{Response, SUMMARY_TEXT, Script};
use crate::step::Step;
use crate::validation::{ServerRules, validate_request};

const PING_INTERVAL: Duration = Duration::from_millis(20);
const PING_EVENT: &str = "event: ping\ndata: {\"type\": \"ping\"}\n\n";

/// A model server that follows a script.
///
/// A request with tools consumes the next step, or gets the text `done` if none remains. A request
/// that has no tools or asks for a summary is a compaction request, and gets [`Server::SUMMARY`].
pub struct Server {
    /// The scheme, host and port.
    pub origin: String,
    /// The certificate to trust, as PEM, if the server uses TLS.
    pub certificate: Option<String>,
    script: Arc<Mutex<Script>>,
}

impl Server {
    /// The reply to every compaction request.
    pub const SUMMARY: &str = SUMMARY_TEXT;

    /// Serves HTTP on an unused loopback port.
    pub fn start_server(steps: impl IntoIterator<Item = Step>) -> io::Result<Self> {
        Self::start_listener(steps, None)
    }

    /// Serves HTTPS, with a self-signed certificate for `127.0.0.1` and `model.test`.
    pub fn start_tls(steps: impl IntoIterator<Item = Step>) -> io::Result<Self> {
        let identity =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "model.test".into()])
                .map_err(io::Error::other)?;
        let private_key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "the client uses the same provider")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls_config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], private_key)
            .map_err(io::Error::other)?;
        let mut server = Self::start_listener(steps, Some(Arc::new(tls_config)))?;
        server.certificate = Some(identity.cert.pem());
        Ok(server)
    }

    fn start_listener(
        steps: impl IntoIterator<Item = Step>,
        tls_config: Option<Arc<ServerConfig>>,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let scheme = if tls_config.is_some() {
            "https"
        } else {
            "http"
        };
        let server = Self {
            origin: format!("{scheme}://{}", listener.local_addr()?),
            certificate: None,
            script: Arc::default(),
        };
        server.extend_script(steps);
        let script = Arc::clone(&server.script);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let script = Arc::clone(&script);
                let tls_config = tls_config.clone();
                std::thread::spawn(move || serve_socket(socket, tls_config, &script));
            }
        });
        Ok(server)
    }

    /// Returns the base URL for a client.
    pub fn get_url(&self) -> String {
        format!("{}/v1", self.origin)
    }

    /// Appends `steps` to the script.
    pub fn extend_script(&self, steps: impl IntoIterator<Item = Step>) {
        lock_script(&self.script).steps.extend(steps);
    }

    /// Removes the steps that have not been consumed.
    pub fn clear_script(&self) {
        lock_script(&self.script).steps.clear();
    }

    /// Makes `/models` report a context window of `token_count` tokens.
    pub fn report_context_window(&self, token_count: u64) {
        lock_script(&self.script).context_window = Some(token_count);
    }

    /// Also validates later requests by `rules`. A violation fails the test.
    pub fn enforce_rules(&self, rules: ServerRules) {
        lock_script(&self.script).enforced_rules = rules;
    }

    /// Responds with status 400 to later requests that violate `rules`, without failing the test.
    pub fn reject_by_rules(&self, rules: ServerRules) {
        self.reject_requests(move |body| {
            let error = validate_request(body, &rules).err()?;
            Some(Step::from_http_error(400, &error.to_string()))
        });
    }

    /// Calls `filter` with the body of each later valid request. If it returns a step, that step is
    /// the response, and the script does not advance.
    pub fn reject_requests(&self, filter: impl FnMut(&Value) -> Option<Step> + Send + 'static) {
        let mut script = lock_script(&self.script);
        script.request_filters.push(Box::new(filter));
    }

    /// Returns and clears the validation errors so far, which then do not fail the test.
    pub fn take_validation_errors(&self) -> Vec<String> {
        std::mem::take(&mut lock_script(&self.script).validation_errors)
    }

    /// Disables the parsing and validation of later requests, so that neither adds to the time
    /// that a benchmark measures.
    pub fn stop_checking(&self) {
        lock_script(&self.script).skips_validation = true;
    }

    /// Makes the server wait for `delay` before each later reply, as a model does.
    pub fn set_reply_delay(&self, delay: Option<Duration>) {
        lock_script(&self.script).reply_delay = delay;
    }

    /// Returns and clears the times at which the server started to send each delayed reply.
    pub fn take_reply_times(&self) -> Vec<Instant> {
        std::mem::take(&mut lock_script(&self.script).reply_times)
    }

    /// Returns the requests received so far, except those for `/models`.
    pub fn get_requests(&self) -> Vec<RecordedRequest> {
        lock_script(&self.script).recorded_requests.clone()
    }

    /// Like [`Self::get_requests`], and also clears the list.
    pub fn take_requests(&self) -> Vec<RecordedRequest> {
        std::mem::take(&mut lock_script(&self.script).recorded_requests)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let errors = &lock_script(&self.script).validation_errors;
            assert!(errors.is_empty(), "invalid requests: {errors:?}");
        }
    }
}

fn lock_script(script: &Mutex<Script>) -> MutexGuard<'_, Script> {
    script.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve_socket(
    socket: TcpStream,
    tls_config: Option<Arc<ServerConfig>>,
    script: &Mutex<Script>,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let Some(tls_config) = tls_config else {
        return serve_connection(socket, script);
    };
    let tls_connection = ServerConnection::new(tls_config).map_err(io::Error::other)?;
    serve_connection(StreamOwned::new(tls_connection, socket), script)
}

fn serve_connection(connection: impl Read + Write, script: &Mutex<Script>) -> io::Result<()> {
    let mut connection = BufReader::new(connection);
    let take_buffer = || std::mem::take(&mut lock_script(script).spare_buffer);
    while let Some(request) = RawRequest::read_request(&mut connection, take_buffer)? {
        let response = lock_script(script).handle_request(request);
        // This precedes the reply time, so that a benchmark does not measure it.
        let (output, final_output) = format_response(&response)?;
        let reply_delay = lock_script(script).reply_delay;
        if let Some(delay) = reply_delay {
            std::thread::sleep(delay);
            lock_script(script).reply_times.push(Instant::now());
        }
        write_response(connection.get_mut(), &response.step, output, &final_output)?;
        if response.step.drops_connection {
            break;
        }
    }
    Ok(())
}

/// Returns the response up to its final chunk, and the remainder.
fn format_response(response: &Response) -> io::Result<(String, String)> {
    let Some((final_chunk, earlier_chunks)) = response.chunks.split_last() else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut output = format_response_head(&response.step);
    for chunk in earlier_chunks {
        output += &format_chunk(chunk);
    }
    // An empty chunk ends the body.
    Ok((output, format_chunk(final_chunk) + &format_chunk("")))
}

/// Sends the response in one write, or in two if `step` has a gate.
fn write_response(
    connection: &mut impl Write,
    step: &Step,
    mut output: String,
    final_output: &str,
) -> io::Result<()> {
    if let Some(gate) = &step.gate {
        connection.write_all(output.as_bytes())?;
        output.clear();
        gate.wait_until_open();
    }
    if step.sends_endless_pings {
        // The loop ends when the client closes the connection.
        loop {
            connection.write_all(output.as_bytes())?;
            output = format_chunk(PING_EVENT);
            std::thread::sleep(PING_INTERVAL);
        }
    }
    if !step.drops_connection {
        output += final_output;
    }
    connection.write_all(output.as_bytes())
}

fn format_response_head(step: &Step) -> String {
    let (status, content_type) = match &step.json_response {
        Some(response) => (response.status, "application/json"),
        None => (200, "text/event-stream"),
    };
    let mut lines = vec![
        format!("HTTP/1.1 {status} Scripted"),
        format!("content-type: {content_type}"),
        "transfer-encoding: chunked".to_owned(),
    ];
    lines.extend_from_slice(&step.header_lines);
    lines.join("\r\n") + "\r\n\r\n"
}

fn format_chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}
