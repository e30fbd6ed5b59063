//! Connections on which no operation outlasts a cancellation.
//!
//! Reads and writes block the caller's thread, and a cancellation shuts their socket down. That also
//! makes the server stop generating the reply. Only a new connection needs another thread, because
//! neither a name lookup nor a connection attempt can be interrupted.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Instant;
use std::{fmt, io, thread};

use harness_core::{CancellationToken, InterruptHandler};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, ShutdownHandle, Transport,
};
use ureq::{Error, Timeout};

/// The conditions that end the operations of one exchange.
#[derive(Clone, Default)]
pub struct ExchangeLimits {
    pub cancellation: CancellationToken,
    /// After this time, a read that needs more input fails with [`Timeout::RecvBody`].
    pub read_deadline: Option<Instant>,
}

thread_local! {
    /// Not a field of the transport, because a pooled connection outlives its first exchange.
    static CURRENT_LIMITS: RefCell<ExchangeLimits> = RefCell::default();
}

impl ExchangeLimits {
    /// Runs `operation`, and applies the limits to the connection that it uses.
    pub fn run_operation<T>(self, operation: impl FnOnce() -> T) -> T {
        let outer_limits = CURRENT_LIMITS.replace(self);
        let result = operation();
        CURRENT_LIMITS.set(outer_limits);
        result
    }
}

fn create_cancellation_error() -> Error {
    io::Error::other("the request was cancelled").into()
}

/// Leaves the name lookup to [`CancellableConnector`], so that a pooled connection needs none.
#[derive(Debug)]
pub struct DeferredResolver;

impl Resolver for DeferredResolver {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        // The placeholder distinguishes this from a host whose name a proxy resolves.
        let mut addresses = self.empty();
        addresses.push(SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)));
        Ok(addresses)
    }
}

/// Opens a [`CancellableTransport`]. It requires [`DeferredResolver`].
#[derive(Debug, Default)]
pub struct CancellableConnector(Arc<DefaultConnector>);

impl CancellableConnector {
    /// Returns a task that owns what it needs to open the connection that `details` describes.
    fn create_connection_task(
        &self,
        details: &ConnectionDetails<'_>,
    ) -> impl FnOnce() -> Result<CancellableTransport, Error> + Send + 'static {
        let connector = Arc::clone(&self.0);
        let uri = details.uri.clone();
        let config = details.config.clone();
        let needs_lookup = !details.addrs.is_empty();
        let current_time = Arc::clone(&details.current_time);
        let timeout = details.timeout;
        move || {
            let resolver = DefaultResolver::default();
            let mut addresses = resolver.empty();
            if needs_lookup {
                addresses = resolver.resolve(&uri, &config, NextTimeout::default())?;
            }
            let (socket_sender, socket_receiver) = mpsc::channel();
            let details = ConnectionDetails {
                uri: &uri,
                addrs: addresses,
                config: &config,
                request_level: false,
                resolver: &resolver,
                now: current_time(),
                timeout,
                current_time,
                // A proxy's connector calls this too.
                run_connector: Arc::new(move |details: &ConnectionDetails<'_>| {
                    let transport = connector.connect(details, /* chained */ None)?;
                    transport.ok_or(Error::ConnectionFailed)
                }),
                register_shutdown: Arc::new(move |socket| {
                    socket_sender.send(socket).or(Err(Error::ConnectionFailed))
                }),
            };
            let transport = (details.run_connector)(&details)?;
            let sockets = socket_receiver.try_iter().collect();
            Ok(CancellableTransport::new(transport, sockets))
        }
    }
}

impl Connector for CancellableConnector {
    type Out = CancellableTransport;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _chained: Option<()>,
    ) -> Result<Option<Self::Out>, Error> {
        let open_connection = self.create_connection_task(details);
        let (sender, receiver) = mpsc::sync_channel(1);
        thread::Builder::new().spawn(move || drop(sender.send(open_connection())))?;
        while !CURRENT_LIMITS.with_borrow(|limits| limits.cancellation.is_requested()) {
            match receiver.recv_timeout(CancellationToken::POLL_INTERVAL) {
                Ok(result) => return result.map(Some),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::ConnectionFailed),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Err(create_cancellation_error())
    }
}

/// Applies the thread's [`ExchangeLimits`], and sends a request's head in one write with its body.
pub struct CancellableTransport {
    inner: Box<dyn Transport>,
    /// Shuts the socket down.
    interrupt_handler: InterruptHandler,
    /// A write has followed the last read, so the next write does not start a request.
    is_within_request: bool,
    unsent_head: Vec<u8>,
    /// A response has been read since the last check of the connection.
    has_new_response: bool,
}

impl CancellableTransport {
    fn new(inner: Box<dyn Transport>, sockets: Vec<Weak<dyn ShutdownHandle>>) -> Self {
        Self {
            inner,
            interrupt_handler: Arc::new(move || {
                for socket in sockets.iter().filter_map(Weak::upgrade) {
                    socket.shutdown();
                }
            }),
            is_within_request: false,
            unsent_head: Vec::new(),
            has_new_response: false,
        }
    }

    fn run_interruptibly<T>(
        &mut self,
        operation: impl FnOnce(&mut dyn Transport) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = CURRENT_LIMITS.with_borrow(|limits| {
            let cancellation = &limits.cancellation;
            cancellation.run_interruptibly(&self.interrupt_handler, || operation(&mut *self.inner))
        });
        result.ok_or_else(create_cancellation_error)?
    }

    /// Transmits the unsent head, followed by the first `byte_count` bytes of the output buffer.
    fn transmit_with_head(&mut self, byte_count: usize, timeout: NextTimeout) -> Result<(), Error> {
        let head = std::mem::take(&mut self.unsent_head);
        let output = self.inner.buffers().output();
        let first_count = byte_count.min(output.len() - head.len());
        let excess_bytes = output[first_count..byte_count].to_vec();
        if !head.is_empty() {
            output.copy_within(..first_count, head.len());
            output[..head.len()].copy_from_slice(&head);
        }
        self.run_interruptibly(|inner| {
            inner.transmit_output(head.len() + first_count, timeout)?;
            if excess_bytes.is_empty() {
                return Ok(());
            }
            inner.buffers().output()[..excess_bytes.len()].copy_from_slice(&excess_bytes);
            inner.transmit_output(excess_bytes.len(), timeout)
        })
    }
}

impl Transport for CancellableTransport {
    fn transmit_output(&mut self, byte_count: usize, timeout: NextTimeout) -> Result<(), Error> {
        if std::mem::replace(&mut self.is_within_request, true) {
            return self.transmit_with_head(byte_count, timeout);
        }
        self.unsent_head = self.inner.buffers().output()[..byte_count].to_vec();
        Ok(())
    }

    fn await_input(&mut self, mut timeout: NextTimeout) -> Result<bool, Error> {
        self.is_within_request = false;
        self.has_new_response = true;
        if !self.unsent_head.is_empty() {
            self.transmit_with_head(/* byte_count */ 0, timeout)?;
        }
        if let Some(deadline) = CURRENT_LIMITS.with_borrow(|limits| limits.read_deadline) {
            let remaining_time = deadline.saturating_duration_since(Instant::now());
            if remaining_time.is_zero() {
                return Err(Error::Timeout(Timeout::RecvBody));
            }
            timeout.after = remaining_time.into();
            timeout.reason = Timeout::RecvBody;
        }
        self.run_interruptibly(|inner| inner.await_input(timeout))
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn is_open(&mut self) -> bool {
        // The pool checks a connection after a response, and again before the next request.
        std::mem::take(&mut self.has_new_response) || self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

impl fmt::Debug for CancellableTransport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(formatter)
    }
}
