//! Checks the provider and its key. Only a real request tests the URL, the key and the model's name
//! with every kind of server.

use std::time::Duration;

use harness_core::Message;
use harness_model::{
    API_KEY_VARIABLE, Credential, Endpoint, Error as ModelError, Request, SelectionError,
};
use harness_runtime::{Error as RuntimeError, Settings};
use harness_tools::quote_word;

use super::{Check, CheckStatus, Subject};
use crate::timeout::run_with_timeout;

/// A local server may first have to load the model.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const CHOOSE_MODEL_FIX: &str =
    "run `export ANTHROPIC_API_KEY=...`, or run `harness` on a terminal to choose a provider";

/// Returns the check of the provider, and that of the key.
pub fn check_model(settings: &Settings) -> [Check; 2] {
    let mut settings = settings.clone();
    settings.model_selection.max_retries = Some(0);
    let mut client = match settings.create_client() {
        Ok(client) => client,
        Err(error) => return describe_selection_error(&error),
    };
    let result = run_with_timeout(REPLY_TIMEOUT, |cancellation| {
        let request = Request {
            system_prompt: "This is a connection test.",
            tools: &[],
            messages: &[Message::from_user_text("Reply with OK.")],
            cache_key: "doctor",
        };
        client.request_reply(request, cancellation, &mut |_| {})
    });

    let endpoint = client.get_endpoint();
    let model = endpoint.format_qualified_model_name();
    let location = format!("{model} at {}", endpoint.base_url);
    let untested_key = Check::new(Subject::Key, CheckStatus::Skipped, &endpoint.credential);
    let error = match result {
        Ok(_) => {
            let key_message = match &endpoint.credential {
                Credential::None => "none is needed".to_owned(),
                credential => format!("{credential}, and accepted"),
            };
            return [
                Check::from_success(Subject::Provider, format!("{location} replied")),
                Check::from_success(Subject::Key, key_message),
            ];
        }
        Err(error) => error,
    };
    if let Some(fix) = get_key_fix(&error, &endpoint.credential) {
        return [
            Check::new(Subject::Provider, CheckStatus::Skipped, location),
            Check::from_error(
                Subject::Key,
                format!("{}, but {error}", endpoint.credential),
                fix,
            ),
        ];
    }
    let message = match error {
        ModelError::Cancelled => format!("{location} did not reply in {REPLY_TIMEOUT:?}"),
        _ => format!("{location}: {error}"),
    };
    let fix = get_provider_fix(&error, endpoint);
    [
        Check::from_error(Subject::Provider, message, fix),
        untested_key,
    ]
}

fn describe_selection_error(error: &RuntimeError) -> [Check; 2] {
    let fix = match error {
        RuntimeError::ModelSelection(SelectionError::NoKey { provider, variable }) => {
            let first_variable = variable.split([' ', ',']).next().unwrap_or_default();
            return [
                Check::new(Subject::Provider, CheckStatus::Skipped, provider),
                Check::from_error(Subject::Key, error, format_export_fix(first_variable)),
            ];
        }
        RuntimeError::ModelSelection(SelectionError::NoModel) => CHOOSE_MODEL_FIX,
        RuntimeError::ModelSelection(
            SelectionError::NoProvider { .. } | SelectionError::BaseUrlWithoutModel,
        ) => "run `export HARNESS_MODEL=...`; `harness models` lists the known ones",
        _ => "correct that setting or variable",
    };
    [
        Check::from_error(Subject::Provider, error, fix),
        Check::new(
            Subject::Key,
            CheckStatus::Skipped,
            "no provider is selected",
        ),
    ]
}

/// Returns `None` unless the credential causes `error`.
fn get_key_fix(error: &ModelError, credential: &Credential) -> Option<String> {
    match error {
        ModelError::Billing { .. } => Some("add credit to the provider's account".into()),
        ModelError::TokenCommand(_)
        | ModelError::Status {
            status: 401 | 403, ..
        } => Some(match credential {
            Credential::None => format_export_fix(API_KEY_VARIABLE),
            Credential::Key { variable, .. } => format_export_fix(variable),
            Credential::TokenCommand(command) => {
                format!("run `{command}`, and log in if it asks you to")
            }
            Credential::CustomHeader { name, origin } => format!("correct {name} in {origin}"),
        }),
        _ => None,
    }
}

fn format_export_fix(variable: &str) -> String {
    format!("run `export {variable}=...` with a valid key")
}

fn get_provider_fix(error: &ModelError, endpoint: &Endpoint) -> String {
    match error {
        ModelError::Tls { .. } => {
            "run `export SSL_CERT_FILE=...` with the certificate that signs the server's".into()
        }
        ModelError::Cancelled | ModelError::Connection { .. } => format!(
            "start the server or correct the base URL; `curl -i {}` tests the connection",
            quote_word(&endpoint.base_url)
        ),
        ModelError::Status {
            status: 429 | 500..,
            ..
        } => "run `harness doctor` again later".into(),
        _ => "correct the model's name or the base URL, which usually ends in /v1; \
              `harness doctor --model NAME --base-url URL` tests others"
            .into(),
    }
}
