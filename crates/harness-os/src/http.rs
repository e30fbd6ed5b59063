//! The configuration that all HTTP clients share: the system's certificates, and the proxy.
//!
//! The proxy variables have the meaning and the precedence that curl gives them, except that a
//! loopback address is never proxied.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy};

/// In order of precedence. `HTTP_PROXY` is absent because a CGI request can set it.
const HTTP_PROXY_VARIABLES: [&str; 3] = ["http_proxy", "all_proxy", "ALL_PROXY"];
const HTTPS_PROXY_VARIABLES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

/// A proxy variable does not contain a usable URL. The message omits the URL, which can contain a
/// password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{variable} is not the URL of an HTTP, HTTPS or SOCKS proxy")]
pub struct InvalidProxyError {
    /// The name of the variable.
    pub variable: &'static str,
}

#[derive(Clone, PartialEq)]
struct ProxyVariable {
    name: &'static str,
    url: String,
}

/// Omits the URL, which can contain a password.
impl fmt::Debug for ProxyVariable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// The proxies that a set of environment variables selects. The default is a direct connection.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxySettings {
    http_proxy: Option<ProxyVariable>,
    https_proxy: Option<ProxyVariable>,
    /// The lowercase value of `no_proxy`.
    excluded_hosts: String,
}

impl ProxySettings {
    /// Reads the proxy variables through `get_variable`, which returns `None` for a blank one.
    pub fn from_variables(get_variable: impl Fn(&str) -> Option<String>) -> Self {
        let read_proxy = |&name: &&'static str| {
            let mut url = get_variable(name)?.trim().to_owned();
            if !url.contains("://") {
                url.insert_str(0, "http://");
            }
            Some(ProxyVariable { name, url })
        };
        let excluded_hosts = get_variable("no_proxy").or_else(|| get_variable("NO_PROXY"));
        Self {
            http_proxy: HTTP_PROXY_VARIABLES.iter().find_map(read_proxy),
            https_proxy: HTTPS_PROXY_VARIABLES.iter().find_map(read_proxy),
            excluded_hosts: excluded_hosts.unwrap_or_default().to_ascii_lowercase(),
        }
    }

    /// Returns the URL of the proxy for `url`, with its credentials. It may be invalid.
    pub fn find_proxy_url(&self, url: &str) -> Option<String> {
        Some(self.find_proxy(url)?.url.clone())
    }

    /// Returns the name of the variable that selects the proxy for `url`.
    pub fn find_proxy_variable(&self, url: &str) -> Option<&'static str> {
        Some(self.find_proxy(url)?.name)
    }

    /// Fails if the proxy for `url` is invalid, so that the request does not bypass it.
    pub fn check_proxy(&self, url: &str) -> Result<(), InvalidProxyError> {
        match self.find_proxy(url) {
            Some(proxy) if Proxy::new(&proxy.url).is_err() => Err(InvalidProxyError {
                variable: proxy.name,
            }),
            _ => Ok(()),
        }
    }

    fn create_proxy(&self, url: &str) -> Option<Proxy> {
        Proxy::new(&self.find_proxy(url)?.url).ok()
    }

    fn find_proxy(&self, url: &str) -> Option<&ProxyVariable> {
        let uri: Uri = url.parse().ok()?;
        let proxy = match uri.scheme_str()? {
            "http" => self.http_proxy.as_ref()?,
            _ => self.https_proxy.as_ref()?,
        };
        let host = trim_host(uri.host()?).to_ascii_lowercase();
        let is_excluded = self
            .excluded_hosts
            .split([',', ' ', '\t'])
            .any(|pattern| matches_host(pattern, &host));
        (!is_excluded && !is_loopback_host(&host)).then_some(proxy)
    }
}

/// Removes the brackets of an IPv6 address, and the leading and trailing dots of a domain.
fn trim_host(host: &str) -> &str {
    host.trim_matches(['[', ']', '.'])
}

/// Whether `host`, without the brackets of an IPv6 address, is this machine.
pub fn is_loopback_host(host: &str) -> bool {
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host == "localhost",
    }
}

/// Whether `pattern`, an entry of `no_proxy`, is `*`, `host`, or a domain or network that contains it.
fn matches_host(pattern: &str, host: &str) -> bool {
    if pattern == "*" {
        return true;
    }
    // curl does not accept `*.domain`, but most other clients do.
    let pattern = trim_host(pattern.trim_prefix("*."));
    if let Ok(address) = host.parse::<IpAddr>() {
        let is_in_network = |network: IpNet| network.contains(&address);
        return pattern.parse() == Ok(address) || pattern.parse().is_ok_and(is_in_network);
    }
    host.strip_suffix(pattern)
        .is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// Returns the configuration for requests to the host of `url`. The client follows no redirect and
/// treats no status as an error: the caller handles both. Call [`ProxySettings::check_proxy`] first.
pub fn create_client_config(
    url: &str,
    proxy_settings: &ProxySettings,
) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "the other provider is a far larger C build")]
    let tls_config = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls_config.build())
        .proxy(proxy_settings.create_proxy(url))
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_settings(variables: &[(&str, &str)]) -> ProxySettings {
        ProxySettings::from_variables(|name| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some((*value).to_owned())
        })
    }

    /// The expected values are those of curl 7.88.
    #[test]
    fn precedence_matches_curl() {
        for (names, expected_for_http, expected_for_https) in [
            (["https_proxy", "HTTPS_PROXY"], None, Some("https_proxy")),
            (
                ["HTTPS_PROXY", "ALL_PROXY"],
                Some("ALL_PROXY"),
                Some("HTTPS_PROXY"),
            ),
            (
                ["http_proxy", "all_proxy"],
                Some("http_proxy"),
                Some("all_proxy"),
            ),
            (["http_proxy", "HTTP_PROXY"], Some("http_proxy"), None),
            (["HTTP_PROXY", "OTHER"], None, None),
            (
                ["all_proxy", "ALL_PROXY"],
                Some("all_proxy"),
                Some("all_proxy"),
            ),
        ] {
            let settings = create_settings(&names.map(|name| (name, "proxy.test")));
            assert_eq!(
                settings.find_proxy_variable("http://a.test"),
                expected_for_http
            );
            assert_eq!(
                settings.find_proxy_variable("https://a.test"),
                expected_for_https
            );
        }
    }

    #[test]
    fn no_proxy_matches_domains_and_networks() {
        for (patterns, host, is_excluded) in [
            ("*", "api.model.test", true),
            ("model.test", "api.model.test", true),
            ("x, .model.test", "model.test", true),
            ("x MODEL.test.", "api.Model.test", true),
            ("*.model.test", "api.model.test", true),
            ("odel.test,,", "api.model.test", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/30", "192.0.2.7", false),
            ("0.2.7", "192.0.2.7", false),
            ("2001:db8:0::1", "[2001:db8::1]", true),
        ] {
            let settings = create_settings(&[("ALL_PROXY", "proxy.test"), ("NO_PROXY", patterns)]);
            let proxy_url = settings.find_proxy_url(&format!("https://{host}:8443/v1"));
            assert_eq!(proxy_url.is_none(), is_excluded, "{patterns} {host}");
        }
    }

    #[test]
    fn lowercase_no_proxy_takes_precedence() {
        let variables = [
            ("ALL_PROXY", "p.test"),
            ("no_proxy", "x"),
            ("NO_PROXY", "*"),
        ];
        let proxy_url = create_settings(&variables).find_proxy_url("https://a.test");
        assert_eq!(proxy_url.as_deref(), Some("http://p.test"));
    }

    #[test]
    fn credentials_and_port_are_preserved_but_not_printed() {
        let settings = create_settings(&[("HTTPS_PROXY", "http://ada:p%40ss@proxy.test:3128")]);
        let proxy = settings.create_proxy("https://model.test").unwrap();
        assert_eq!(proxy.username(), Some("ada"));
        assert_eq!(proxy.password(), Some("p@ss"));
        assert_eq!(proxy.port(), 3128);
        assert!(!format!("{settings:?}").contains("ada"));
    }

    #[test]
    fn loopback_is_never_proxied() {
        let settings = create_settings(&[("ALL_PROXY", "invalid://proxy.test")]);
        for url in ["http://LocalHost:1", "http://127.0.0.1", "http://[::1]:1"] {
            assert_eq!(settings.find_proxy_url(url), None);
            assert!(settings.check_proxy(url).is_ok());
        }
        assert!(settings.check_proxy("http://model.test").is_err());
    }
}
