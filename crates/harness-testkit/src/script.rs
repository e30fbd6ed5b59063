//! Selects the response to each request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::json::get_history_items;
use crate::render::render_events;
use crate::request::{RawRequest, RecordedRequest};
use crate::step::Step;
use crate::validation::{ServerRules, validate_request};

pub const SUMMARY_TEXT: &str = "A scripted summary.";
/// Identifies a compaction request that has tools.
const SUMMARY_INSTRUCTION: &str = "Reply with the summary only";

/// Returns the response to a request body that the server rejects.
pub type RequestFilter = Box<dyn FnMut(&Value) -> Option<Step> + Send>;

/// The state that all connections of a server share.
#[derive(Default)]
pub struct Script {
    pub steps: VecDeque<Step>,
    pub recorded_requests: Vec<RecordedRequest>,
    /// The message of each request that failed validation.
    pub validation_errors: Vec<String>,
    pub context_window: Option<u64>,
    pub skips_validation: bool,
    /// The body of the last request. Allocating another would add to the time that a benchmark measures.
    pub spare_buffer: Vec<u8>,
    /// A violation of these rules fails the test.
    pub enforced_rules: ServerRules,
    pub request_filters: Vec<RequestFilter>,
    pub reply_delay: Option<Duration>,
    pub reply_times: Vec<Instant>,
    response_count: usize,
}

/// A step, with the body that it renders to.
pub struct Response {
    pub step: Step,
    /// One HTTP chunk for each event, or a single chunk of JSON.
    pub chunks: Vec<String>,
}

impl Script {
    pub fn handle_request(&mut self, request: RawRequest) -> Response {
        let parsed_body = if self.skips_validation {
            Value::Null
        } else {
            serde_json::from_slice(&request.body).unwrap_or_default()
        };
        let is_models_query = request.body.is_empty();
        let step = if is_models_query {
            self.describe_model()
        } else {
            self.select_step(&request.body, &parsed_body)
        };
        let chunks = match &step.json_response {
            Some(response) => vec![response.body.to_string()],
            None => render_events(&request.path, &parsed_body, &step, self.response_count),
        };
        if !is_models_query {
            self.response_count += 1;
            self.recorded_requests
                .push(request.into_recorded(&mut self.spare_buffer, parsed_body));
        }
        Response { step, chunks }
    }

    fn describe_model(&self) -> Step {
        match self.context_window {
            Some(window) => Step::from_json(
                200,
                json!({"data": [{"id": "scripted", "meta": {"n_ctx": window}}]}),
            ),
            None => Step::from_http_error(404, "no such endpoint"),
        }
    }

    fn select_step(&mut self, raw_body: &[u8], parsed_body: &Value) -> Step {
        if let Err(error) = validate_request(parsed_body, &self.enforced_rules) {
            let message = self.validation_errors.push_mut(error.to_string());
            return Step::from_http_error(400, message);
        }
        for filter in &mut self.request_filters {
            if let Some(step) = filter(parsed_body) {
                return step;
            }
        }
        let is_summary_request = get_history_items(parsed_body)
            .last()
            .is_some_and(|item| item.to_string().contains(SUMMARY_INSTRUCTION));
        let has_tools = memchr::memmem::find(raw_body, br#""tools":[{"#).is_some();
        if !has_tools || is_summary_request {
            return Step::from_text(SUMMARY_TEXT);
        }
        self.steps
            .pop_front()
            .unwrap_or_else(|| Step::from_text("done"))
    }
}
