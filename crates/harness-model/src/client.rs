//! Sends requests to one endpoint, and retries those that fail.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use harness_core::{Api, CancellationToken, Message, Repair, Reply, ReplyEnd, Usage, Variables};
use harness_secrets::Masker;
use ureq::http::HeaderMap;

use crate::connection_pool::ConnectionPool;
use crate::credential::Authenticator;
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::http::{self, Response};
use crate::media::{MediaAdapter, MediaLimits};
use crate::profile::RequestEnvelope;
use crate::recovery::{
    self, BudgetCheck, RepairContext, RepairedReply, RepairedRequest, Transport,
};
use crate::request::{Progress, ProgressHandler, Request};
use crate::request_body::RequestBody;
use crate::retry::{RetryState, add_excessive_delay};
use crate::stream::ReplyStream;
use crate::token_command::CommandEnvironment;
use crate::{context_window, dialect};

/// The connections to one endpoint, with what has been learned about its model.
#[derive(Debug)]
pub struct Client {
    endpoint: Endpoint,
    http_agent: ureq::Agent,
    authenticator: Authenticator,
    /// `None` until it is configured, queried or reported in an error.
    context_window: Option<u64>,
    /// Whether the server has ever responded.
    has_connected: bool,
    media_adapter: MediaAdapter,
    stall_timeout: Duration,
    /// The usage of each billed reply that was not returned to the caller.
    discarded_usages: Vec<Usage>,
}

impl Client {
    /// Creates a client without accessing the network.
    pub fn new(endpoint: Endpoint) -> Self {
        Self::from_pool(endpoint, &ConnectionPool::default())
    }

    /// Like [`Self::new`], with the connections and the token that `pool` has for `endpoint`.
    pub fn from_pool(endpoint: Endpoint, pool: &ConnectionPool) -> Self {
        let server = pool.ensure_server(&endpoint);
        Self {
            http_agent: server.http_agent,
            authenticator: Authenticator::new(server.token),
            context_window: endpoint.context_window,
            has_connected: false,
            media_adapter: MediaAdapter::default(),
            stall_timeout: http::IDLE_TIMEOUT,
            discarded_usages: Vec::new(),
            endpoint,
        }
    }

    /// Runs the provider's token command in `directory` with exactly `variables`. By default it
    /// inherits both from this process.
    pub fn with_token_command_environment(
        mut self,
        directory: PathBuf,
        variables: Variables,
    ) -> Self {
        self.authenticator.command_runner.environment = Some(CommandEnvironment {
            directory,
            variables,
        });
        self
    }

    /// Makes each token from the provider's token command known to `masker` and its clones.
    pub fn with_masker(mut self, masker: Masker) -> Self {
        self.authenticator.command_runner.masker = masker;
        self
    }

    /// Fails an attempt whose stream has no content for `timeout`, instead of for five minutes.
    pub fn with_stall_timeout(mut self, timeout: Duration) -> Self {
        self.stall_timeout = timeout;
        self
    }

    /// Returns the endpoint that the client was created for.
    pub fn get_endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Returns the usage of each failed attempt and each probe since the previous call.
    pub fn take_discarded_usages(&mut self) -> Vec<Usage> {
        std::mem::take(&mut self.discarded_usages)
    }

    /// Uses the `window_tokens` that an earlier overflow stated, unless a window is already known.
    pub fn restore_context_window(&mut self, window_tokens: u64) {
        self.context_window.get_or_insert(window_tokens);
    }

    /// Returns the size of the context window in tokens. The server is queried at most once, and
    /// only when a conversation of `token_count` tokens could approach the window.
    pub fn get_context_window(
        &mut self,
        token_count: u64,
        cancellation: &CancellationToken,
    ) -> u64 {
        if let Some(window) = self.context_window {
            return window;
        }
        let default_window = context_window::get_default_window(&self.endpoint);
        if !context_window::is_query_needed(&self.endpoint, token_count) {
            return default_window;
        }
        let limits = context_window::query_limits(&self.endpoint.clone(), &mut |url, body| {
            let body = body.map(|body| RequestBody::from(body.to_string().into_bytes()));
            let response = self.send_request(url, body.as_ref(), cancellation);
            let text = response.map_or_default(|mut response| response.read_text());
            serde_json::from_str(&text).unwrap_or_default()
        });
        if let Some(model_info) = &mut self.endpoint.model_info {
            model_info.max_output_tokens =
                limits.max_output_tokens.or(model_info.max_output_tokens);
        }
        let window = limits.context_window.unwrap_or(default_window);
        if !cancellation.is_requested() {
            self.context_window = Some(window);
        }
        window
    }

    /// Returns the ids in the server's list of models, or none if the request fails.
    pub fn query_model_ids(&mut self, cancellation: &CancellationToken) -> Vec<String> {
        let url = self.endpoint.build_url("/models");
        let response = self.send_request(&url, None, cancellation);
        let text = response.map_or_default(|mut response| response.read_text());
        let body: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let entries = body["data"].as_array().into_iter().flatten();
        entries
            .filter_map(|entry| entry["id"].as_str().map(String::from))
            .collect()
    }

    /// Streams one reply, and retries transient failures. `on_progress` receives each fragment and
    /// each retry.
    pub fn request_reply(
        &mut self,
        request: Request<'_>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<Reply, Error> {
        let body = dialect::encode_request(&self.endpoint, request);
        self.request_encoded_reply(body, cancellation, on_progress)
    }

    /// Like [`Self::request_reply`], and also repairs a request that the provider rejects.
    pub fn request_repaired_reply(
        &mut self,
        request: Request<'_>,
        context: RepairContext<'_>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<RepairedReply, Error> {
        let endpoint = self.endpoint.clone();
        // This precedes the repairs, which identify an attachment by the data that was sent.
        let messages = self
            .media_adapter
            .adapt_messages(request.messages, &MediaLimits::from_endpoint(&endpoint));
        let request = Request {
            messages: &messages,
            ..request
        };
        let mut transport = ClientTransport {
            client: self,
            cancellation,
            on_progress,
            is_over_budget: context.is_over_budget,
            has_sent_body: false,
        };
        let request = RepairedRequest::new(&endpoint, request);
        let result = recovery::request_with_recovery(&mut transport, request, context);
        if let Err(Error::ContextOverflow {
            context_window: Some(window),
            ..
        }) = result
        {
            // A configured window can be below the actual one on purpose.
            self.context_window = Some(window.min(self.endpoint.context_window.unwrap_or(window)));
        }
        result
    }

    /// Returns the repairs that omit the texts in `messages` that the provider rejects.
    pub fn find_text_repairs(
        &mut self,
        messages: &[Message],
        context: RepairContext<'_>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<Vec<Repair>, Error> {
        let endpoint = self.endpoint.clone();
        let request = Request {
            system_prompt: "",
            tools: &[],
            messages,
            cache_key: "",
        };
        let mut transport = ClientTransport {
            client: self,
            cancellation,
            on_progress,
            is_over_budget: context.is_over_budget,
            has_sent_body: false,
        };
        recovery::find_text_repairs(
            &mut transport,
            RepairedRequest::new(&endpoint, request),
            context,
        )
    }

    /// Sends `body` unchanged, and retries transient failures.
    pub(crate) fn request_encoded_reply(
        &mut self,
        body: Vec<u8>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<Reply, Error> {
        self.request_with_retries(&body.into(), None, cancellation, on_progress)
    }

    fn request_with_retries(
        &mut self,
        body: &RequestBody<'_>,
        is_over_budget: Option<BudgetCheck<'_>>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<Reply, Error> {
        let mut retry_state = RetryState {
            max_retries: self.endpoint.max_retries,
            ..RetryState::default()
        };
        let mut first_failure_time = None;
        let mut has_refreshed_token = false;
        loop {
            if !self.discarded_usages.is_empty()
                && is_over_budget.is_some_and(|check| check(&self.discarded_usages))
            {
                return Err(Error::BudgetExhausted);
            }
            let mut headers = HeaderMap::new();
            let error = match self.attempt_request(body, cancellation, on_progress, &mut headers) {
                Ok(reply) => return Ok(self.detect_output_limit(reply)),
                Err(error) => error,
            };
            let is_unauthorized = matches!(error, Error::Status { status: 401, .. });
            if is_unauthorized && !has_refreshed_token && self.authenticator.discard_token() {
                has_refreshed_token = true;
                continue;
            }
            retry_state.has_connected = self.has_connected;
            retry_state.elapsed = first_failure_time
                .get_or_insert_with(Instant::now)
                .elapsed();
            let Some(delay) = retry_state.compute_delay(&error, &headers) else {
                return Err(add_excessive_delay(error, &headers));
            };
            retry_state.retry_count += 1;
            on_progress(Progress::Retrying {
                error: &error,
                delay,
                retry_number: retry_state.retry_count,
                max_retry_count: retry_state.get_max_retry_count(),
            });
            cancellation.sleep_unless_cancelled(delay);
            if cancellation.is_requested() {
                return Err(Error::Cancelled);
            }
        }
    }

    /// llama.cpp's Responses API reports a reply that reached the output limit as complete.
    fn detect_output_limit(&self, mut reply: Reply) -> Reply {
        if reply.end == ReplyEnd::Finished
            && reply.iter_calls().next().is_none()
            && self.endpoint.max_output_tokens == Some(reply.usage.output_tokens)
        {
            reply.end = ReplyEnd::OutputLimit;
        }
        reply
    }

    /// Sends `body` once. `response_headers` receives the headers if the attempt fails,
    /// because they can specify the retry delay.
    fn attempt_request(
        &mut self,
        body: &RequestBody<'_>,
        cancellation: &CancellationToken,
        on_progress: &mut ProgressHandler<'_>,
        response_headers: &mut HeaderMap,
    ) -> Result<Reply, Error> {
        let url = self.endpoint.build_request_url();
        let mut response = self.send_request(&url, Some(body), cancellation)?;
        let mut stream = ReplyStream::new(
            self.endpoint.format_qualified_model_name(),
            self.endpoint.api,
        );
        let result = self.read_reply(&mut response, &mut stream, on_progress);
        if result.is_ok() {
            response.release_connection();
        } else {
            self.record_discarded_usage(stream.get_usage());
            *response_headers = response.headers;
        }
        result
    }

    fn record_discarded_usage(&mut self, usage: Usage) {
        if usage != Usage::default() {
            self.discarded_usages.push(usage);
        }
    }

    fn read_reply(
        &self,
        response: &mut Response<'_>,
        stream: &mut ReplyStream,
        on_progress: &mut ProgressHandler<'_>,
    ) -> Result<Reply, Error> {
        match response.status {
            200..300 => {}
            300..400 => return Err(Error::Redirect),
            status => {
                return Err(Error::from_response_body(
                    Some(status),
                    &response.read_text(),
                ));
            }
        }
        if let Some(content_type) = response.headers.get("content-type")
            && content_type.as_bytes().starts_with(b"text/html")
        {
            return Err(Error::HtmlResponse);
        }
        let mut last_progress_time = Instant::now();
        while let Some(chunk) = response.read_chunk(last_progress_time, self.stall_timeout)? {
            let progress_count = stream.get_progress_count();
            if let Some(reply) = stream.feed_bytes(chunk, on_progress)? {
                return Ok(reply);
            }
            if stream.get_progress_count() > progress_count {
                last_progress_time = Instant::now();
            }
        }
        stream.finish_stream(on_progress)
    }

    fn send_request<'a>(
        &mut self,
        url: &str,
        body: Option<&RequestBody<'_>>,
        cancellation: &'a CancellationToken,
    ) -> Result<Response<'a>, Error> {
        let endpoint = &self.endpoint;
        let mut builder = ureq::http::Request::builder()
            .uri(url)
            .header("content-type", "application/json");
        if endpoint.api == Api::Messages && endpoint.profile.envelope != RequestEnvelope::Vertex {
            builder = builder.header("anthropic-version", "2023-06-01");
        }
        let request = self
            .authenticator
            .add_headers(
                builder,
                &endpoint.credential,
                &endpoint.headers,
                cancellation,
            )?
            .body(body)
            .map_err(Error::InvalidRequest)?;
        let response = http::send_request(&self.http_agent, request, endpoint, cancellation)?;
        self.has_connected = true;
        Ok(response)
    }
}

/// Sends the attempts of one recovery.
struct ClientTransport<'a, 'handler> {
    client: &'a mut Client,
    cancellation: &'a CancellationToken,
    on_progress: &'a mut ProgressHandler<'handler>,
    is_over_budget: Option<BudgetCheck<'a>>,
    has_sent_body: bool,
}

impl Transport for ClientTransport<'_, '_> {
    fn send_body(&mut self, body: &RequestBody<'_>) -> Result<Reply, Error> {
        if std::mem::replace(&mut self.has_sent_body, true) {
            (self.on_progress)(Progress::Repairing);
        }
        self.client.request_with_retries(
            body,
            self.is_over_budget,
            self.cancellation,
            self.on_progress,
        )
    }

    fn send_probe(&mut self, body: Vec<u8>) -> Result<(), Error> {
        let mut report_retry = |progress: Progress<'_>| {
            if matches!(progress, Progress::Retrying { .. }) {
                (self.on_progress)(progress);
            }
        };
        let reply = self.client.request_with_retries(
            &body.into(),
            self.is_over_budget,
            self.cancellation,
            &mut report_retry,
        )?;
        self.client.record_discarded_usage(reply.usage);
        Ok(())
    }

    fn replace_reply(&mut self, body: Vec<u8>, previous_reply: &Reply) -> Result<Reply, Error> {
        // A retry notification would discard the displayed reply, which usually remains valid.
        let reply = self.client.request_with_retries(
            &body.into(),
            self.is_over_budget,
            self.cancellation,
            &mut |_| {},
        )?;
        self.client.record_discarded_usage(previous_reply.usage);
        (self.on_progress)(Progress::Repairing);
        (self.on_progress)(Progress::Text(&reply.join_text()));
        Ok(reply)
    }
}
