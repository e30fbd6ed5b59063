//! Repairs a request that the provider has rejected.
//!
//! Repairs are tried from the narrowest to the broadest, and only those of the request that
//! succeeds are returned. So a wrong diagnosis costs a rejected request, and loses no content.

mod candidates;
mod location;
mod probe;
mod repaired_request;
mod sizes;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use harness_core::{Repair, Reply, RequestRepair, Usage};
use serde_json::Value;

use self::candidates::{
    Part, Suspects, add_reasoning_repair, create_reasoning_repair, has_reply, list_first_repairs,
};
use self::probe::Prober;
pub use self::repaired_request::{
    RepairedRequest, create_text_repair, omit_content, remove_latest_reasoning,
};
use crate::error::{Error, ErrorDetails};
use crate::request_body::RequestBody;

/// The limit on repaired requests for one reply, before those that follow the probes.
const MAX_ATTEMPT_COUNT: usize = 24;
const OUTPUT_LIMIT_KEYS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// Returns whether the given usages of discarded replies exhaust the caller's cost limit.
pub type BudgetCheck<'a> = &'a dyn Fn(&[Usage]) -> bool;

/// What a conversation contributes to the repair of its requests.
#[derive(Clone, Copy, Default)]
pub struct RepairContext<'a> {
    /// The repairs that earlier requests for this model needed.
    pub known_repairs: &'a [Repair],
    /// The user's prompts. The last is the current one, which is never omitted.
    pub prompts: &'a [&'a str],
    /// Called before each further attempt. `None` if there is no cost limit.
    pub is_over_budget: Option<BudgetCheck<'a>>,
}

/// A reply, with the new repairs that its request needed.
#[derive(Debug)]
pub struct RepairedReply {
    /// The model's reply.
    pub reply: Reply,
    /// The caller stores this, and passes its repairs with later requests.
    pub repair: Option<RequestRepair>,
}

/// Sends encoded requests, with retries.
pub trait Transport {
    fn send_body(&mut self, body: &RequestBody<'_>) -> Result<Reply, Error>;

    /// Like [`Self::send_body`], but the reply is neither displayed nor returned.
    fn send_probe(&mut self, body: Vec<u8>) -> Result<(), Error>;

    /// Like [`Self::send_body`], but `previous_reply` is discarded only if `body` is accepted.
    fn replace_reply(&mut self, body: Vec<u8>, previous_reply: &Reply) -> Result<Reply, Error>;
}

/// Returns the repairs of the texts in `request` that the provider rejects, using only probes.
pub fn find_text_repairs(
    transport: &mut dyn Transport,
    request: RepairedRequest<'_>,
    context: RepairContext<'_>,
) -> Result<Vec<Repair>, Error> {
    let request = request.with_repairs(context.known_repairs);
    let mut prober = Prober::new(transport, &request.endpoint);
    if !prober.accepts_parts(&[])? {
        return Ok(Vec::new());
    }
    let texts = Suspects::new(&request, context.prompts).list_texts();
    let repairs = prober.find_rejected_parts(&texts)?;
    Ok(add_reasoning_repair(&request.messages, &repairs))
}

/// Sends `request`, and repairs it if the provider rejects it.
pub fn request_with_recovery(
    transport: &mut dyn Transport,
    request: RepairedRequest<'_>,
    context: RepairContext<'_>,
) -> Result<RepairedReply, Error> {
    let repaired_request = request.clone().with_repairs(context.known_repairs);
    let error = match transport.send_body(&repaired_request.to_request_body()) {
        Ok(reply) => {
            return Ok(RepairedReply {
                reply,
                repair: None,
            });
        }
        Err(error) if error.is_rejection() => error,
        Err(error) => return Err(error),
    };
    let first_error = match &error {
        // If a repair succeeds, the conversation did fit.
        Error::ContextOverflow { message, .. } => {
            format!("the provider rejected the request: {message}")
        }
        _ => error.to_string(),
    };
    let mut recovery = Recovery {
        transport,
        request: &request,
        context,
        repairs: Vec::new(),
        error,
        rejected_bodies: HashSet::from([blake3::hash(&repaired_request.encode_body())]),
    };
    loop {
        match recovery.try_candidates()? {
            Outcome::Accepted(reply) => {
                let repair = (!recovery.repairs.is_empty()).then(|| RequestRepair {
                    model: request.endpoint.format_qualified_model_name(),
                    error: first_error,
                    repairs: recovery.repairs,
                });
                return Ok(RepairedReply {
                    reply: *reply,
                    repair,
                });
            }
            Outcome::Advanced => {}
            Outcome::Rejected => return Err(recovery.error),
            Outcome::Overflow {
                message,
                context_window,
            } => {
                return Err(Error::ContextOverflow {
                    message,
                    context_window,
                });
            }
            Outcome::PromptRejected => {
                return Err(Error::PromptRejected(Box::new(recovery.error)));
            }
            Outcome::HistoryRejected => {
                return Err(Error::HistoryRejected(Box::new(recovery.error)));
            }
        }
    }
}

enum Outcome {
    Accepted(Box<Reply>),
    /// A repair removed one fault, and the provider now reports another.
    Advanced,
    Rejected,
    Overflow {
        message: String,
        context_window: Option<u64>,
    },
    HistoryRejected,
    PromptRejected,
}

/// The search for the repairs of one request.
struct Recovery<'a> {
    transport: &'a mut dyn Transport,
    /// Without any repair.
    request: &'a RepairedRequest<'a>,
    context: RepairContext<'a>,
    /// The new repairs that have proved necessary.
    repairs: Vec<Repair>,
    /// The rejection of the request with `repairs`.
    error: Error,
    rejected_bodies: HashSet<blake3::Hash>,
}

impl<'a> Recovery<'a> {
    fn build_request(&self, repairs: &[Repair]) -> RepairedRequest<'a> {
        let all_repairs = [self.context.known_repairs, repairs].concat();
        self.request.clone().with_repairs(&all_repairs)
    }

    /// Tries the repairs that suit the current error.
    fn try_candidates(&mut self) -> Result<Outcome, Error> {
        let request = self.build_request(&self.repairs);
        let encoded_body = request.encode_body();
        let body: Value = serde_json::from_slice(&encoded_body).unwrap_or_default();
        let suspects = Suspects::new(&request, self.context.prompts);
        let (message, details) = get_message_and_details(&self.error);
        let sent_limit = OUTPUT_LIMIT_KEYS.iter().find_map(|key| body[key].as_u64());
        let is_too_large = matches!(self.error, Error::Status { status: 413, .. });
        let (is_overflow, reported_window) = match self.error {
            Error::ContextOverflow { context_window, .. } => (true, context_window),
            _ => (false, None),
        };
        let error_text = format!(
            "{} {message}",
            details.parameter.as_deref().unwrap_or_default()
        );

        let mut identified_repairs = Vec::new();
        if let Some(max_tokens) =
            sent_limit.and_then(|limit| sizes::find_output_limit(&message, limit))
        {
            identified_repairs.push(Repair::OutputLimit { max_tokens });
        }
        identified_repairs.extend(suspects.list_identified_repairs(&body, &error_text));
        if is_too_large {
            identified_repairs.extend(list_first_repairs(&suspects.attachments));
        }
        if let Some(outcome) = self.try_each(identified_repairs, true)? {
            return Ok(outcome);
        }

        let states_excess_size = suspects.attachments.is_empty()
            && sizes::states_excess_size(&message, encoded_body.len());
        if is_overflow || is_too_large || states_excess_size {
            let mut context_window = reported_window;
            // The numbers of a 413 can be bytes.
            if !is_too_large {
                context_window =
                    context_window.or(sizes::find_context_window(&message, sent_limit));
            }
            return Ok(Outcome::Overflow {
                message,
                context_window,
            });
        }
        let required_repairs = self.repairs.clone();
        let outcome = if self.error.is_gateway_block() {
            // The first probe detects a bad credential.
            self.try_probed_repairs(&request, &suspects, &[])?
        } else {
            let mut format_repairs = Vec::new();
            let single_repairs = if details.is_policy_violation() {
                list_first_repairs(&[&suspects.new_texts[..], &suspects.attachments].concat())
            } else {
                format_repairs = suspects.list_format_repairs(&encoded_body, &error_text);
                suspects.list_single_repairs(&error_text, &format_repairs)
            };
            match self.try_each(single_repairs, false)? {
                Some(outcome) => outcome,
                None => self.try_probed_repairs(&request, &suspects, &format_repairs)?,
            }
        };
        self.confirm_rejection(outcome, encoded_body, required_repairs)
    }

    /// Resends `rejected_body` before `outcome` loses content, because its rejection may have been
    /// transient. If it is accepted, only `required_repairs` are retained.
    fn confirm_rejection(
        &mut self,
        outcome: Outcome,
        rejected_body: Vec<u8>,
        required_repairs: Vec<Repair>,
    ) -> Result<Outcome, Error> {
        let reply = match &outcome {
            // After any failure, the reply that has already been billed is used.
            Outcome::Accepted(reply) => self.transport.replace_reply(rejected_body, reply).ok(),
            Outcome::HistoryRejected => match self.transport.send_body(&rejected_body.into()) {
                Err(error) if !error.is_rejection() => return Err(error),
                result => result.ok(),
            },
            _ => None,
        };
        let Some(reply) = reply else {
            return Ok(outcome);
        };
        self.repairs = required_repairs;
        Ok(Outcome::Accepted(Box::new(reply)))
    }

    /// Handles several simultaneous faults, and faults among many parts.
    fn try_probed_repairs(
        &mut self,
        request: &RepairedRequest<'_>,
        suspects: &Suspects<'_>,
        format_repairs: &[Repair],
    ) -> Result<Outcome, Error> {
        let texts = suspects.list_texts();
        let part_lists = [&suspects.attachments, &suspects.tools, &texts];
        let has_reply = has_reply(&request.messages);
        if request.tools.is_empty() && !has_reply && part_lists.iter().all(|parts| parts.is_empty())
        {
            return Ok(Outcome::Rejected);
        }
        let mut prober = Prober::new(self.transport, &request.endpoint);
        if !prober.accepts_parts(&[])? {
            // The fault is in the settings, which no change to the conversation corrects.
            return Ok(Outcome::Rejected);
        }
        let is_flagged = get_message_and_details(&self.error).1.is_policy_violation();
        // A flagged prompt is resent only to distinguish it from the history.
        if let Some(prompt) = suspects.current_prompt
            && (has_reply || !is_flagged)
            && !prober
                .find_rejected_parts(&[Part::Text(prompt)])?
                .is_empty()
        {
            return Ok(Outcome::PromptRejected);
        }
        let mut part_repairs = prober.find_rejected_parts(&suspects.built_in_tools)?;
        if part_repairs.len() > 1 && part_repairs.len() == suspects.built_in_tools.len() {
            // The model supports no tools, so it cannot do the task.
            return Ok(Outcome::Rejected);
        }
        for parts in part_lists {
            part_repairs.extend(prober.find_rejected_parts(parts)?);
        }
        let mut general_repairs = part_repairs.clone();
        general_repairs.extend(create_reasoning_repair(&request.messages, |_| true));
        let mut groups = vec![part_repairs.clone(), general_repairs.clone()];
        for format_repair in format_repairs {
            groups.push([&general_repairs, std::slice::from_ref(format_repair)].concat());
        }
        // A limit on the number of parts rejects none of them alone. The last ones are omitted.
        for parts in [&suspects.attachments, &suspects.tools] {
            let mut retained_count = parts.len();
            while retained_count > 1 {
                retained_count /= 2;
                let excess_repairs = parts[retained_count..].iter().map(|part| part.to_repair());
                groups.push(excess_repairs.chain(part_repairs.clone()).collect());
            }
        }
        // A filter can reject a combination of texts, and none of them alone.
        if is_flagged {
            let text_repairs = suspects.new_texts.iter().map(|part| part.to_repair());
            groups.push(text_repairs.chain(part_repairs).collect());
        }
        Ok(match self.try_groups(groups)? {
            Some(outcome) => outcome,
            None if has_reply => Outcome::HistoryRejected,
            None => Outcome::Rejected,
        })
    }

    /// Tries each of `candidates` alone. If the error `is_identified` with them, one that changes
    /// the error is retained, because it has removed the first of several faults.
    fn try_each(
        &mut self,
        candidates: Vec<Repair>,
        is_identified: bool,
    ) -> Result<Option<Outcome>, Error> {
        for candidate in candidates {
            if self.rejected_bodies.len() > MAX_ATTEMPT_COUNT {
                break;
            }
            // The next tool takes the index of an omitted one, so its error can be identical.
            let shifts_indexes = matches!(candidate, Repair::Tool { .. });
            let repairs = self.extend_repairs(&[candidate]);
            match self.send_repaired_request(&repairs)? {
                Attempt::Accepted(reply) => return Ok(Some(Outcome::Accepted(reply))),
                Attempt::Rejected(error)
                    if is_identified
                        && (shifts_indexes || error.to_string() != self.error.to_string()) =>
                {
                    self.repairs = repairs;
                    self.error = error;
                    return Ok(Some(Outcome::Advanced));
                }
                Attempt::Rejected(_) | Attempt::Skipped => {}
            }
        }
        Ok(None)
    }

    fn try_groups(
        &mut self,
        groups: impl IntoIterator<Item = Vec<Repair>>,
    ) -> Result<Option<Outcome>, Error> {
        for group in groups {
            if let Attempt::Accepted(reply) =
                self.send_repaired_request(&self.extend_repairs(&group))?
            {
                return Ok(Some(Outcome::Accepted(reply)));
            }
        }
        Ok(None)
    }

    fn extend_repairs(&self, new_repairs: &[Repair]) -> Vec<Repair> {
        add_reasoning_repair(
            &self.request.messages,
            &[&self.repairs, new_repairs].concat(),
        )
    }

    /// Sends the request with `repairs`, and retains them if it is accepted.
    fn send_repaired_request(&mut self, repairs: &[Repair]) -> Result<Attempt, Error> {
        let body = self.build_request(repairs).encode_body();
        if !self.rejected_bodies.insert(blake3::hash(&body)) {
            return Ok(Attempt::Skipped);
        }
        match self.transport.send_body(&body.into()) {
            Ok(reply) => {
                self.repairs = repairs.to_vec();
                Ok(Attempt::Accepted(Box::new(reply)))
            }
            Err(error) if error.is_rejection() => Ok(Attempt::Rejected(error)),
            Err(error) => Err(error),
        }
    }
}

enum Attempt {
    Accepted(Box<Reply>),
    Rejected(Error),
    /// An identical request has already been rejected.
    Skipped,
}

fn get_message_and_details(error: &Error) -> (String, ErrorDetails) {
    match error {
        Error::Status {
            message, details, ..
        }
        | Error::Rejected { message, details } => (message.clone(), details.clone()),
        Error::ContextOverflow { message, .. } => (message.clone(), ErrorDetails::default()),
        _ => (error.to_string(), ErrorDetails::default()),
    }
}
