//! Groups events into steps. A step of the agent is one reply, with its calls and their results.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use harness_core::Usage;
use harness_core::text::count_json_bytes;

use super::event::{Call, CallResult, ExportEvent, Input, Note, Payload, Request, TurnEnd};
use super::reader::SessionReader;

/// While a call has no result, its step and all later ones are retained up to these limits.
const MAX_RETAINED_STEP_COUNT: usize = 256;
const MAX_RETAINED_BYTES: usize = 4 << 20;

pub struct Step {
    /// The recorded time of the step's first event.
    pub timestamp_ms: Option<u64>,
    pub turn_index: Option<u64>,
    pub user: Option<Arc<str>>,
    pub is_from_subagent: bool,
    pub content: StepContent,
    /// The size of the step's text.
    size_bytes: usize,
}

pub enum StepContent {
    Input(Input),
    Agent(AgentStep),
    /// A result whose call is missing, or is in a step that was already written.
    DetachedResult(CallResult),
    TurnEnd(TurnEnd),
    Note(Note),
}

#[derive(Default)]
pub struct AgentStep {
    pub model: Option<String>,
    pub text: String,
    /// The sum of the step's requests.
    pub request: Option<Request>,
    /// The recorded time of the last part of the reply.
    pub replied_ms: Option<u64>,
    pub calls: Vec<StepCall>,
}

pub struct StepCall {
    pub call: Call,
    pub result: Option<CallResult>,
    /// The recorded time of the result.
    pub ended_ms: Option<u64>,
}

/// Tokens with their cost, which is known only if that of each request is.
#[derive(Clone, Copy)]
pub struct RequestTotals {
    pub usage: Usage,
    pub cost_usd: Option<f64>,
}

impl RequestTotals {
    pub fn from_request(request: &Request) -> Self {
        Self {
            usage: request.usage,
            cost_usd: request.cost_usd,
        }
    }

    /// Adds `self` to `totals`, which is `None` before the first request.
    pub fn add_to_totals(self, totals: &mut Option<Self>) {
        match totals {
            Some(totals) => {
                totals.usage += self.usage;
                totals.cost_usd = add_costs(totals.cost_usd, self.cost_usd);
            }
            None => *totals = Some(self),
        }
    }
}

fn add_costs(left_usd: Option<f64>, right_usd: Option<f64>) -> Option<f64> {
    Some(left_usd? + right_usd?)
}

impl AgentStep {
    fn has_results(&self) -> bool {
        self.calls.iter().any(|call| call.result.is_some())
    }
}

/// Passes each step of the session to `visit`, until that fails.
pub fn visit_steps(
    reader: &mut SessionReader<'_>,
    visit: &mut dyn FnMut(Step) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = StepBuilder::default();
    reader.visit_events(&mut |event| {
        builder.add_event(event);
        while let Some(step) = builder.pop_complete_step() {
            visit(step)?;
        }
        Ok(())
    })?;
    builder.steps.into_iter().try_for_each(visit)
}

#[derive(Default)]
struct StepBuilder {
    steps: VecDeque<Step>,
    retained_bytes: usize,
    /// In this turn, tokens are recorded before their reply. Other agents record them after it, or
    /// even after its results.
    is_usage_first: bool,
}

impl StepBuilder {
    fn pop_complete_step(&mut self) -> Option<Step> {
        let is_over_limit =
            self.steps.len() > MAX_RETAINED_STEP_COUNT || self.retained_bytes > MAX_RETAINED_BYTES;
        let has_later_step = self.steps.len() > 1;
        let step = self.steps.pop_front_if(|step| match &step.content {
            StepContent::Agent(agent_step) => {
                let has_all_results = agent_step.calls.iter().all(|call| call.result.is_some());
                is_over_limit || has_later_step && has_all_results
            }
            _ => true,
        })?;
        self.retained_bytes -= step.size_bytes;
        Some(step)
    }

    fn add_event(&mut self, event: ExportEvent) {
        let mut step = Step {
            timestamp_ms: event.get_recorded_time_ms(),
            turn_index: event.turn_index,
            user: event.user,
            is_from_subagent: event.is_from_subagent,
            content: StepContent::Agent(AgentStep::default()),
            size_bytes: get_text_size(&event.payload),
        };
        step.content = match event.payload {
            Payload::Request(request) if !request.is_in_conversation => return,
            payload @ (Payload::Reply { .. } | Payload::Request(_) | Payload::Call(_)) => {
                return self.add_reply_part(step, payload);
            }
            Payload::Result(result) => match self.attach_result(result, &step) {
                Some(result) => StepContent::DetachedResult(result),
                None => return,
            },
            Payload::Input(input) => {
                self.is_usage_first = false;
                StepContent::Input(input)
            }
            Payload::TurnEnd(turn_end) => StepContent::TurnEnd(turn_end),
            Payload::Note(note) => StepContent::Note(note),
        };
        self.retained_bytes += step.size_bytes;
        self.steps.push_back(step);
    }

    /// Whether `payload` belongs to the same reply as the last step.
    fn continues_last_step(&self, payload: &Payload) -> bool {
        let last_content = self.steps.back().map(|step| &step.content);
        let Some(StepContent::Agent(last_step)) = last_content else {
            return false;
        };
        let Payload::Request(request) = payload else {
            return !last_step.has_results();
        };
        match &last_step.request {
            _ if request.is_native => false,
            Some(last_request) => last_request.model == request.model && !last_step.has_results(),
            None => !self.is_usage_first || !last_step.has_results(),
        }
    }

    /// Adds `payload` to the last step, or else to `new_step`, which describes its event.
    fn add_reply_part(&mut self, mut new_step: Step, payload: Payload) {
        let timestamp_ms = new_step.timestamp_ms;
        let size_bytes = std::mem::take(&mut new_step.size_bytes);
        let last_step = self.steps.back();
        let has_same_agent =
            last_step.is_some_and(|step| step.is_from_subagent == new_step.is_from_subagent);
        if !has_same_agent || !self.continues_last_step(&payload) {
            self.is_usage_first |= matches!(payload, Payload::Request(_));
            self.steps.push_back(new_step);
        }
        let Some(step) = self.steps.back_mut() else {
            return;
        };
        let StepContent::Agent(agent_step) = &mut step.content else {
            return;
        };
        step.size_bytes += size_bytes;
        self.retained_bytes += size_bytes;
        if !agent_step.has_results() {
            agent_step.replied_ms = timestamp_ms;
        }
        let model = match payload {
            Payload::Reply { model, text } => {
                if !agent_step.text.is_empty() {
                    agent_step.text.push_str("\n\n");
                }
                agent_step.text.push_str(&text);
                model
            }
            Payload::Request(mut request) => {
                if let Some(earlier_part) = &agent_step.request {
                    request.usage += earlier_part.usage;
                    request.cost_usd = add_costs(request.cost_usd, earlier_part.cost_usd);
                }
                agent_step.request.insert(request).model.clone()
            }
            Payload::Call(call) => {
                let model = call.model.clone();
                agent_step.calls.push(StepCall {
                    call,
                    result: None,
                    ended_ms: None,
                });
                model
            }
            _ => None,
        };
        if agent_step.model.is_none() {
            agent_step.model = model;
        }
    }

    /// Adds `result` to the step of its call. Returns it if there is none.
    fn attach_result(&mut self, result: CallResult, result_step: &Step) -> Option<CallResult> {
        for step in self.steps.iter_mut().rev() {
            let StepContent::Agent(agent_step) = &mut step.content else {
                continue;
            };
            let mut calls = agent_step.calls.iter_mut();
            if let Some(call) = calls.find(|call| Some(call.call.index) == result.call_index) {
                call.result = Some(result);
                call.ended_ms = result_step.timestamp_ms;
                step.size_bytes += result_step.size_bytes;
                self.retained_bytes += result_step.size_bytes;
                return None;
            }
        }
        Some(result)
    }
}

fn get_text_size(payload: &Payload) -> usize {
    match payload {
        Payload::Input(Input { text, .. })
        | Payload::Reply { text, .. }
        | Payload::Note(Note { text, .. }) => text.len(),
        Payload::Call(call) => size_of::<StepCall>() + count_json_bytes(&call.arguments),
        Payload::Result(result) => result.output.as_ref().map_or_default(String::len),
        Payload::Request(_) | Payload::TurnEnd(_) => 0,
    }
}
