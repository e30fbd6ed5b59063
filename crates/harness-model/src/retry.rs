//! Decides whether and when to retry a request.

use std::io::ErrorKind;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use ureq::http::HeaderMap;

use crate::error::{ConnectionError, Error, StreamError};

/// With backoff, this many retries take about [`DEFAULT_RETRY_DURATION`].
const DEFAULT_RETRY_COUNT: u32 = 10;
const DEFAULT_RETRY_DURATION: Duration = Duration::from_secs(180);
/// By default, this many retries are made even if each attempt is slow.
const MIN_RETRY_COUNT: u32 = 2;
/// A server that requests at least this delay is retried beyond [`DEFAULT_RETRY_COUNT`].
const MIN_PACED_DELAY: Duration = Duration::from_secs(1);
/// If the server requests a longer delay, the request fails instead.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
const INITIAL_BACKOFF_SECONDS: f64 = 0.5;
const MAX_BACKOFF_SECONDS: f64 = 48.0;
const MAX_JITTER_FRACTION: f64 = 0.25;

/// The state of one request's retries.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryState {
    /// The configured limit, which replaces both default limits.
    pub max_retries: Option<u32>,
    pub retry_count: u32,
    /// The time since the first failure.
    pub elapsed: Duration,
    /// Whether the server has ever responded to this client.
    pub has_connected: bool,
}

impl RetryState {
    /// Returns the limit to display.
    pub fn get_max_retry_count(&self) -> u32 {
        self.max_retries
            .unwrap_or(DEFAULT_RETRY_COUNT.max(self.retry_count))
    }

    /// Returns the delay before the next attempt, or `None` for no retry.
    pub fn compute_delay(&self, error: &Error, headers: &HeaderMap) -> Option<Duration> {
        let requested_delay = find_requested_delay(error, headers);
        if !self.is_retryable(error, headers) || !self.has_retries_left(requested_delay) {
            return None;
        }
        let delay = requested_delay.unwrap_or_else(|| compute_backoff(self.retry_count));
        (delay <= MAX_RETRY_DELAY).then_some(delay)
    }

    fn has_retries_left(&self, requested_delay: Option<Duration>) -> bool {
        match self.max_retries {
            Some(max_retries) => self.retry_count < max_retries,
            None if self.elapsed >= DEFAULT_RETRY_DURATION => self.retry_count < MIN_RETRY_COUNT,
            None => {
                self.retry_count < DEFAULT_RETRY_COUNT || requested_delay >= Some(MIN_PACED_DELAY)
            }
        }
    }

    fn is_retryable(&self, error: &Error, headers: &HeaderMap) -> bool {
        match error {
            Error::Connection { source, .. } => self.has_connected || !is_unreachable(source),
            Error::Stream(_) => true,
            Error::Status { status, .. } => get_header(headers, "x-should-retry")
                .and_then(|value| value.parse().ok())
                .unwrap_or_else(|| {
                    // A 500 that reads like a rejection can be transient, so it is retried once
                    // before any content is omitted.
                    matches!(status, 408 | 409 | 429 | 500 | 502..=504 | 506..)
                        && (self.retry_count == 0 || !error.is_rejection())
                }),
            _ => false,
        }
    }
}

/// Adds the requested delay to a final `error`, if that delay is too long to wait for.
pub fn add_excessive_delay(error: Error, headers: &HeaderMap) -> Error {
    match find_requested_delay(&error, headers) {
        Some(delay)
            if delay > MAX_RETRY_DELAY && RetryState::default().is_retryable(&error, headers) =>
        {
            Error::RetryDelayTooLong {
                delay,
                source: Box::new(error),
            }
        }
        _ => error,
    }
}

fn find_requested_delay(error: &Error, headers: &HeaderMap) -> Option<Duration> {
    parse_retry_after(headers).or_else(|| get_body_delay(error))
}

/// Whether no server seems to exist at the address, as after a typing error in the base URL.
fn is_unreachable(error: &ConnectionError) -> bool {
    match error {
        // A failed name lookup has no error kind of its own, so the other kinds are listed.
        ConnectionError::Io(error) => !matches!(
            error.kind(),
            ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof
                | ErrorKind::TimedOut
        ),
        ConnectionError::Http(error) => !matches!(**error, ureq::Error::Timeout(_)),
        ConnectionError::IdleTimeout { .. } => false,
    }
}

fn get_body_delay(error: &Error) -> Option<Duration> {
    match error {
        Error::Status { details, .. } => details.retry_delay,
        Error::Stream(StreamError::Provider { retry_delay, .. }) => *retry_delay,
        _ => None,
    }
}

/// Returns a positive delay from `retry-after-ms`, or from `retry-after` as seconds or a date.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let parse_number = |name| get_header(headers, name)?.trim().parse::<f64>().ok();
    let parse_date = || {
        let date = get_header(headers, "retry-after")?;
        let retry_time = DateTimeParser::new().parse_timestamp(date).ok()?;
        Some(retry_time.duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds = [
        parse_number("retry-after-ms").map(|milliseconds| milliseconds / 1000.0),
        parse_number("retry-after").or_else(parse_date),
    ];
    let seconds = seconds.into_iter().flatten().find(|&value| value > 0.0)?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn compute_backoff(retry_count: u32) -> Duration {
    let seconds = INITIAL_BACKOFF_SECONDS * f64::from(retry_count).exp2();
    let jitter_factor = 1.0 - fastrand::f64() * MAX_JITTER_FRACTION;
    Duration::from_secs_f64(seconds.min(MAX_BACKOFF_SECONDS) * jitter_factor)
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn compute_first_delay_ms(status: u16, headers: &[(&str, &str)]) -> Option<u128> {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let error = Error::from_response_body(Some(status), "");
        Some(
            RetryState::default()
                .compute_delay(&error, &headers)?
                .as_millis(),
        )
    }

    /// Returns the state in which a request that always fails with `body` is abandoned.
    fn exhaust_retries(max_retries: Option<u32>, body: &str) -> RetryState {
        let error = Error::from_response_body(Some(529), body);
        let mut state = RetryState {
            max_retries,
            ..RetryState::default()
        };
        while let Some(delay) = state.compute_delay(&error, &HeaderMap::new()) {
            state.retry_count += 1;
            state.elapsed += delay;
        }
        state
    }

    #[test]
    fn default_retries_last_about_three_minutes() {
        for body in ["", "try again in 1s", "try again in 60s"] {
            assert_matches!(exhaust_retries(None, body).elapsed.as_secs(), 150..=210);
        }
    }

    #[test]
    fn configured_limit_is_exact() {
        for count in [0, 3, 2000] {
            assert_eq!(exhaust_retries(Some(count), "").retry_count, count);
        }
    }

    #[test]
    fn millisecond_header_takes_precedence() {
        let headers = [("retry-after", "3"), ("retry-after-ms", "250")];
        assert_eq!(compute_first_delay_ms(429, &headers), Some(250));
        assert_eq!(compute_first_delay_ms(429, &headers[..1]), Some(3000));
    }

    #[test]
    fn delay_beyond_limit_prevents_retry() {
        for value in ["301", "inf"] {
            assert_eq!(compute_first_delay_ms(429, &[("retry-after", value)]), None);
        }
    }

    #[test]
    fn invalid_or_non_positive_delay_falls_back_to_backoff() {
        for value in ["0", "-1", "NaN", "soon", "Wed, 21 Oct 2015 07:28:00 GMT"] {
            let delay_ms = compute_first_delay_ms(429, &[("retry-after", value)]);
            assert_matches!(delay_ms, Some(375..=500));
        }
    }

    #[test]
    fn should_retry_header_overrides_status() {
        let delay_ms = compute_first_delay_ms(500, &[("x-should-retry", "false")]);
        assert_eq!(delay_ms, None);
        let delay_ms = compute_first_delay_ms(400, &[("x-should-retry", "true")]);
        assert_matches!(delay_ms, Some(375..=500));
    }

    #[test]
    fn permanent_statuses_are_not_retried() {
        for status in [400, 401, 402, 404, 501] {
            assert_eq!(compute_first_delay_ms(status, &[]), None);
        }
    }

    #[test]
    fn refused_connection_is_retried_only_after_a_response() {
        let error = Error::Connection {
            destination: "host".into(),
            source: ConnectionError::Io(ErrorKind::ConnectionRefused.into()),
        };
        for has_connected in [false, true] {
            let state = RetryState {
                has_connected,
                ..RetryState::default()
            };
            let delay = state.compute_delay(&error, &HeaderMap::new());
            assert_eq!(delay.is_some(), has_connected);
        }
    }
}
