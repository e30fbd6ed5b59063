//! The credential of an endpoint, and the header that carries it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use harness_core::CancellationToken;
use ureq::http::request::Builder;

use crate::error::Error;
use crate::headers::CustomHeaders;
use crate::token_command::TokenCommandRunner;

/// The variable with the key for a custom base URL, or for a provider with no `key_env`.
pub const API_KEY_VARIABLE: &str = "HARNESS_API_KEY";
pub(crate) const AUTHORIZATION_HEADER: &str = "authorization";

/// How requests are authenticated. Neither `Display` nor `Debug` prints a secret.
#[derive(Clone, PartialEq)]
pub enum Credential {
    /// Requests have no credential.
    None,
    /// An API key.
    Key {
        /// The environment variable that it was read from.
        variable: String,
        /// The lowercase name of the header that carries it.
        header: String,
        /// The key itself.
        value: String,
    },
    /// A shell command that prints a bearer token.
    TokenCommand(String),
    /// One of the endpoint's custom headers.
    CustomHeader {
        /// The name of the header.
        name: String,
        /// The variable or table that sets it.
        origin: &'static str,
    },
}

impl Credential {
    /// Returns the lowercase name of the header that carries the credential.
    pub(crate) fn get_header_name(&self) -> Option<&str> {
        match self {
            Self::None => None,
            Self::Key { header: name, .. } | Self::CustomHeader { name, .. } => Some(name),
            Self::TokenCommand(_) => Some(AUTHORIZATION_HEADER),
        }
    }
}

impl fmt::Display for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("not set"),
            Self::Key { variable, .. } => write!(formatter, "set ({variable})"),
            Self::TokenCommand(_) => formatter.write_str("from a token command"),
            Self::CustomHeader { name, origin } => write!(formatter, "set ({name} in {origin})"),
        }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// The latest output of a token command, in any of the clients that share it.
pub(crate) type SharedToken = Arc<Mutex<Option<String>>>;

/// Adds a credential to requests, and caches the output of a token command.
#[derive(Default)]
pub(crate) struct Authenticator {
    pub command_runner: TokenCommandRunner,
    /// The token that this client has sent.
    cached_token: Option<String>,
    shared_token: SharedToken,
}

impl fmt::Debug for Authenticator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Authenticator")
            .finish_non_exhaustive()
    }
}

impl Authenticator {
    pub fn new(shared_token: SharedToken) -> Self {
        Self {
            shared_token,
            ..Self::default()
        }
    }

    /// Adds `credential`, and then `custom_headers`, which override the request's own headers.
    pub fn add_headers(
        &mut self,
        request: Builder,
        credential: &Credential,
        custom_headers: &CustomHeaders,
        cancellation: &CancellationToken,
    ) -> Result<Builder, Error> {
        let mut request = self.add_credential(request, credential, cancellation)?;
        if let Some(request_headers) = request.headers_mut() {
            custom_headers.apply_headers(request_headers);
        }
        Ok(request)
    }

    fn add_credential(
        &mut self,
        request: Builder,
        credential: &Credential,
        cancellation: &CancellationToken,
    ) -> Result<Builder, Error> {
        let bearer_token = match credential {
            Credential::None | Credential::CustomHeader { .. } => return Ok(request),
            Credential::TokenCommand(command) => self.get_token(command, cancellation)?,
            Credential::Key { header, value, .. } if header == AUTHORIZATION_HEADER => value,
            Credential::Key { header, value, .. } => return Ok(request.header(header, value)),
        };
        Ok(request.header(AUTHORIZATION_HEADER, format!("Bearer {bearer_token}")))
    }

    /// Discards the cached token, and returns whether there was one.
    pub fn discard_token(&mut self) -> bool {
        // A different shared token may have expired too.
        *self.lock_shared_token() = None;
        self.cached_token.take().is_some()
    }

    fn lock_shared_token(&self) -> MutexGuard<'_, Option<String>> {
        self.shared_token
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn get_token(
        &mut self,
        command: &str,
        cancellation: &CancellationToken,
    ) -> Result<&str, Error> {
        let token = match self.cached_token.take() {
            Some(token) => token,
            None => self.obtain_token(command, cancellation)?,
        };
        Ok(self.cached_token.insert(token))
    }

    /// Returns the shared token, or else runs `command`. The lock is released while it runs.
    fn obtain_token(
        &self,
        command: &str,
        cancellation: &CancellationToken,
    ) -> Result<String, Error> {
        if let Some(token) = self.lock_shared_token().clone() {
            self.command_runner.masker.add_shared_value(&token);
            return Ok(token);
        }
        let token = self.command_runner.run_command(command, cancellation)?;
        *self.lock_shared_token() = Some(token.clone());
        Ok(token)
    }
}

#[cfg(test)]
mod tests {
    use ureq::http::HeaderMap;

    use super::*;

    fn create_key(header: &str) -> Credential {
        Credential::Key {
            variable: "KEY".into(),
            header: header.into(),
            value: "secret".into(),
        }
    }

    fn build_headers(credential: &Credential) -> HeaderMap {
        let request = Authenticator::default().add_credential(
            Builder::new(),
            credential,
            &CancellationToken::default(),
        );
        request.unwrap().headers_ref().unwrap().clone()
    }

    #[test]
    fn only_authorization_header_gets_bearer_scheme() {
        for (name, expected_value) in [("x-api-key", "secret"), ("authorization", "Bearer secret")]
        {
            assert_eq!(build_headers(&create_key(name))[name], expected_value);
        }
    }

    #[test]
    fn debug_output_omits_key() {
        assert_eq!(format!("{:?}", create_key("a")), "set (KEY)");
    }

    #[test]
    fn each_client_can_replace_a_shared_token() {
        let cancellation = CancellationToken::default();
        let mut parent = Authenticator::default();
        let mut child = Authenticator::new(parent.shared_token.clone());
        assert_eq!(parent.get_token("echo a", &cancellation).unwrap(), "a");
        assert_eq!(child.get_token("echo b", &cancellation).unwrap(), "a");
        assert!(child.discard_token());
        assert_eq!(child.get_token("echo c", &cancellation).unwrap(), "c");
        assert!(parent.discard_token());
        assert_eq!(parent.get_token("echo d", &cancellation).unwrap(), "d");
    }

    #[test]
    fn token_is_cached_until_discarded() {
        let mut authenticator = Authenticator::default();
        let cancellation = CancellationToken::default();
        assert_eq!(
            authenticator
                .get_token("echo first", &cancellation)
                .unwrap(),
            "first"
        );
        assert_eq!(
            authenticator
                .get_token("echo second", &cancellation)
                .unwrap(),
            "first"
        );
        assert!(authenticator.discard_token());
        assert_eq!(
            authenticator
                .get_token("echo second", &cancellation)
                .unwrap(),
            "second"
        );
    }
}
