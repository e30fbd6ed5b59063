//! Creates the transports of a remote MCP server.

use harness_core::Variables;
use harness_secrets::Masker;
use reqwest::StatusCode;
use reqwest::redirect::{Action, Attempt, Policy};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::authorized_client::AuthorizedClient;
use super::config::ServerConfig;
use super::endpoint::{Endpoint, create_client_builder};
use super::error::ServerError;
use super::oauth::token_source::TokenSource;
use super::sse_transport::SseTransport;

const MAX_REDIRECT_COUNT: usize = 10;

/// Connects to one remote server, with its headers and its stored login.
#[derive(Clone)]
pub(super) struct HttpConnector {
    server_name: String,
    endpoint: Endpoint,
    client: AuthorizedClient,
}

impl HttpConnector {
    /// Expands the URL and the headers of `config`, and selects the proxy. This sends nothing.
    pub fn new(
        server_name: &str,
        config: &ServerConfig,
        variables: &Variables,
        masker: &Masker,
    ) -> Result<Self, ServerError> {
        let endpoint = Endpoint::from_config(server_name, config, variables)?;
        let client = create_client_builder(&endpoint.url, variables)?
            .redirect(Policy::custom(decide_redirect))
            .build()
            .map_err(ServerError::HttpClient)?;
        let token_source = if endpoint.has_authorization_header() {
            None
        } else {
            TokenSource::new(&endpoint, variables)
        };
        Ok(Self {
            server_name: server_name.to_owned(),
            client: AuthorizedClient::new(client, token_source, masker.clone()),
            endpoint,
        })
    }

    /// Creates a Streamable HTTP transport. This must be called inside the tokio runtime.
    pub fn create_transport(&self) -> StreamableHttpClientTransport<AuthorizedClient> {
        let config = StreamableHttpClientTransportConfig::with_uri(self.endpoint.url.as_str())
            .custom_headers(self.endpoint.headers.clone());
        StreamableHttpClientTransport::with_client(self.client.clone(), config)
    }

    /// Opens the event stream of a server with the type `sse`.
    pub async fn open_sse_transport(&self) -> Result<SseTransport, ServerError> {
        let transport = SseTransport::open_stream(self.client.clone(), &self.endpoint).await;
        Ok(transport.map_err(Box::new)?)
    }

    /// Returns the error to report if the latest request failed for lack of a login.
    pub fn find_login_error(&self) -> Option<ServerError> {
        if !self.client.is_login_required() {
            return None;
        }
        let name = crate::quote_word(&self.server_name);
        Some(ServerError::LoginRequired {
            command: format!("harness mcp login {name}"),
        })
    }
}

/// Follows a redirect only if it preserves the request's body, and if the configured headers, which
/// may be credentials, stay at the same origin.
fn decide_redirect(attempt: Attempt<'_>) -> Action {
    let preserves_body = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    let previous_urls = attempt.previous();
    let is_same_origin = previous_urls
        .iter()
        .all(|url| url.origin() == attempt.url().origin());
    if preserves_body && is_same_origin && previous_urls.len() <= MAX_REDIRECT_COUNT {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
