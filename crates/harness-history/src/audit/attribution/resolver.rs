//! Resolves the cause of any event in one view of a session.

use std::rc::Rc;

use super::retries::{RetryCauses, compute_retry_causes, resolve_cause};
use super::rules::{AttributionRules, Cause};
use super::tables::{AttributionTables, MessageTable};
use crate::audit::corrections::Corrections;
use crate::audit::event_order::EventOrder;
use crate::audit::event_table::EventView;
use crate::audit::indexed_event::IndexedEvent;

pub struct AttributionResolver<'a> {
    pub(super) rules: AttributionRules<'a>,
    retry_causes: RetryCauses,
}

impl<'a> AttributionResolver<'a> {
    pub fn new(
        events: EventView<'a>,
        causal_order: &EventOrder<'_>,
        corrections: &Corrections,
    ) -> Self {
        Self::with_messages(
            events,
            causal_order,
            corrections,
            /* shared_messages */ None,
        )
    }

    /// Creates the resolver for another view of the same session.
    pub fn to_other_view(
        &self,
        events: EventView<'a>,
        causal_order: &EventOrder<'_>,
        corrections: &Corrections,
    ) -> Self {
        let messages = Rc::clone(&self.rules.tables.messages);
        Self::with_messages(events, causal_order, corrections, Some(messages))
    }

    fn with_messages(
        events: EventView<'a>,
        causal_order: &EventOrder<'_>,
        corrections: &Corrections,
        shared_messages: Option<Rc<MessageTable>>,
    ) -> Self {
        let tables = AttributionTables::new(events, causal_order, corrections, shared_messages);
        let rules = AttributionRules { events, tables };
        let retry_causes = compute_retry_causes(&rules, causal_order);
        Self {
            rules,
            retry_causes,
        }
    }

    /// `event` must be from this resolver's view.
    pub fn resolve_cause(&self, event: &IndexedEvent) -> Cause {
        resolve_cause(&self.rules, &self.retry_causes, event)
    }
}
