//! Sends an HTTP request and reads its response, on the caller's thread.

use std::io::{self, Read};
use std::thread;
use std::time::{Duration, Instant};

use harness_core::CancellationToken;
use harness_os::http::{ProxySettings, create_client_config};
use ureq::http::header::CONTENT_LENGTH;
use ureq::http::{HeaderMap, Method, Request, Uri};
use ureq::{Agent, BodyReader, SendBody, Timeout};

use crate::endpoint::Endpoint;
use crate::error::{ConnectionError, Error, StreamError};
use crate::request_body::RequestBody;
use crate::transport::{CancellableConnector, DeferredResolver, ExchangeLimits};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest time without data, and by default the longest time without progress in a reply.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// Far above the size of any valid response.
const MAX_BODY_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 4 << 10;
/// Each connection clears two buffers of this size. It is also the limit on a response's headers.
const SOCKET_BUFFER_BYTES: usize = 64 << 10;
/// How long the end of a body can follow its final event, for the connection to be reused.
const BODY_DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Creates the pool of connections to one server. Clones share it.
pub fn create_agent(base_url: &str, proxy_settings: &ProxySettings) -> Agent {
    let config = create_client_config(base_url, proxy_settings)
        .input_buffer_size(SOCKET_BUFFER_BYTES)
        .output_buffer_size(SOCKET_BUFFER_BYTES)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(IDLE_TIMEOUT))
        .timeout_per_write(Some(IDLE_TIMEOUT));
    Agent::with_parts(
        config.build(),
        CancellableConnector::default(),
        DeferredResolver,
    )
}

/// A response whose body is still arriving. Dropping it before its end closes the connection.
pub struct Response<'a> {
    pub status: u16,
    pub headers: HeaderMap,
    body: BodyReader<'static>,
    buffer: [u8; CHUNK_BYTES],
    received_bytes: usize,
    cancellation: &'a CancellationToken,
}

impl Response<'_> {
    /// Returns the next bytes of the body, or `None` at its end. Fails if `timeout` has elapsed
    /// since `start_time`.
    pub fn read_chunk(
        &mut self,
        start_time: Instant,
        timeout: Duration,
    ) -> Result<Option<&[u8]>, Error> {
        let limits = ExchangeLimits {
            cancellation: self.cancellation.clone(),
            read_deadline: start_time.checked_add(timeout),
        };
        let result = limits.run_operation(|| self.body.read(&mut self.buffer));
        if self.cancellation.is_requested() {
            return Err(Error::Cancelled);
        }
        let byte_count = result.map_err(|error| match ureq::Error::from(error) {
            ureq::Error::Timeout(_) => StreamError::Stalled {
                timeout: timeout.min(IDLE_TIMEOUT),
            },
            error => StreamError::Read(error.into_io()),
        })?;
        self.received_bytes += byte_count;
        if self.received_bytes > MAX_BODY_BYTES {
            return Err(Error::ReplyTooLarge {
                max_bytes: MAX_BODY_BYTES,
            });
        }
        Ok((byte_count > 0).then(|| &self.buffer[..byte_count]))
    }

    /// Returns the remainder of the body, up to the first error.
    pub fn read_text(&mut self) -> String {
        let start_time = Instant::now();
        let mut body = Vec::new();
        while let Ok(Some(chunk)) = self.read_chunk(start_time, IDLE_TIMEOUT) {
            body.extend_from_slice(chunk);
        }
        String::from_utf8_lossy_owned(body)
    }

    /// Discards the remainder of the body without waiting for it, so that the connection returns
    /// to the pool.
    pub fn release_connection(self) {
        let mut body = self.body;
        if discard_body(&mut body, Duration::ZERO).is_err() {
            // If no thread starts, the connection is closed.
            drop(thread::Builder::new().spawn(move || discard_body(&mut body, BODY_DRAIN_TIMEOUT)));
        }
    }
}

fn discard_body(body: &mut BodyReader<'_>, timeout: Duration) -> io::Result<u64> {
    let limits = ExchangeLimits {
        cancellation: CancellationToken::default(),
        read_deadline: Some(Instant::now() + timeout),
    };
    limits.run_operation(|| io::copy(body, &mut io::sink()))
}

/// Sends a POST if `request` has a body and a GET otherwise, and waits for the response headers.
pub fn send_request<'a>(
    agent: &Agent,
    request: Request<Option<&RequestBody<'_>>>,
    endpoint: &Endpoint,
    cancellation: &'a CancellationToken,
) -> Result<Response<'a>, Error> {
    let uri = request.uri().clone();
    let limits = ExchangeLimits {
        cancellation: cancellation.clone(),
        read_deadline: None,
    };
    match limits.run_operation(|| run_request(agent, request)) {
        Ok(response) => {
            let (head, body) = response.into_parts();
            Ok(Response {
                status: head.status.as_u16(),
                headers: head.headers,
                body: body.into_reader(),
                buffer: [0; CHUNK_BYTES],
                received_bytes: 0,
                cancellation,
            })
        }
        Err(_) if cancellation.is_requested() => Err(Error::Cancelled),
        Err(error) => {
            let mut destination = format_host(&uri);
            if let Some(variable) = endpoint.find_proxy_variable() {
                destination += &format!(" through the proxy in {variable}");
            }
            Err(classify_transport_error(destination, error))
        }
    }
}

fn run_request(
    agent: &Agent,
    request: Request<Option<&RequestBody<'_>>>,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let (mut head, body) = request.into_parts();
    let Some(body) = body else {
        return agent.run(Request::from_parts(head, ()));
    };
    head.method = Method::POST;
    match body {
        RequestBody::Buffered(bytes) => agent.run(Request::from_parts(head, bytes.as_slice())),
        RequestBody::Streamed(body) => {
            head.headers.insert(CONTENT_LENGTH, body.byte_count.into());
            body.read_encoded_bytes(|reader| {
                agent.run(Request::from_parts(head, SendBody::from_reader(reader)))
            })?
        }
    }
}

/// Omits any credentials in `uri`, because the result appears in error messages.
fn format_host(uri: &Uri) -> String {
    let host = uri.host().unwrap_or_default();
    match uri.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}

fn classify_transport_error(destination: String, error: ureq::Error) -> Error {
    let is_tls_error = match &error {
        // rustls reports a failed handshake as invalid data.
        ureq::Error::Io(io_error) => io_error.kind() == io::ErrorKind::InvalidData,
        ureq::Error::Tls(_) | ureq::Error::Rustls(_) => true,
        _ => false,
    };
    let source = match error {
        ureq::Error::Io(io_error) => ConnectionError::Io(io_error),
        ureq::Error::Timeout(Timeout::PerRead) => ConnectionError::IdleTimeout {
            minutes: IDLE_TIMEOUT.as_secs() / 60,
        },
        error => ConnectionError::Http(Box::new(error)),
    };
    if is_tls_error {
        Error::Tls {
            destination,
            source,
        }
    } else {
        Error::Connection {
            destination,
            source,
        }
    }
}
