//! Shares connections and tokens between the clients of a session, its subagents and its searches.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use harness_os::http::ProxySettings;

use crate::credential::{Credential, SharedToken};
use crate::endpoint::Endpoint;
use crate::http;

/// The open connections and the latest token of each server. Clones share them, so a new
/// [`Client`](crate::Client) needs neither a TLS handshake nor a run of the token command.
#[derive(Clone, Default)]
pub struct ConnectionPool {
    servers: Arc<Mutex<Vec<PooledServer>>>,
}

/// What clients share if their base URL, proxy and credential are equal.
#[derive(Clone)]
pub(crate) struct PooledServer {
    base_url: String,
    proxy_settings: ProxySettings,
    credential: Credential,
    pub http_agent: ureq::Agent,
    pub token: SharedToken,
}

impl ConnectionPool {
    /// Returns the entry for `endpoint`, which is created if there is none.
    pub(crate) fn ensure_server(&self, endpoint: &Endpoint) -> PooledServer {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let existing_server = servers.iter().find(|server| {
            server.base_url == endpoint.base_url
                && server.proxy_settings == endpoint.proxy_settings
                && server.credential == endpoint.credential
        });
        if let Some(server) = existing_server {
            return server.clone();
        }
        let server = PooledServer {
            base_url: endpoint.base_url.clone(),
            proxy_settings: endpoint.proxy_settings.clone(),
            credential: endpoint.credential.clone(),
            http_agent: http::create_agent(&endpoint.base_url, &endpoint.proxy_settings),
            token: SharedToken::default(),
        };
        servers.push(server.clone());
        server
    }
}

impl fmt::Debug for ConnectionPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ConnectionPool")
            .finish_non_exhaustive()
    }
}
