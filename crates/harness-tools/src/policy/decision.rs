//! The results of evaluating a call.

use harness_core::DecisionSource;

/// The effect of a rule on a call that it matches. `Deny` overrides `Ask`, which overrides `Allow`.
///
/// The discriminants are part of the key of the sandbox's git object cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    /// The call runs without approval.
    Allow,
    /// The call needs approval.
    Ask,
    /// The call does not run.
    Deny,
}

/// Whether a call runs, needs approval, or is denied.
#[derive(Clone, Debug, PartialEq)]
pub enum PolicyDecision {
    /// The call runs without approval.
    Allow {
        /// The rule, guard or mode that allows the call.
        decision_source: DecisionSource,
        /// The restrictions that the call runs under.
        confinement: Confinement,
    },
    /// The call runs only if the user approves it.
    Ask {
        /// The rule, guard or mode that requires approval.
        decision_source: DecisionSource,
        /// A verb phrase about the call, such as "edits a file".
        reason: String,
        /// The first of the allow rules that would make approval unnecessary for similar calls.
        /// [`Policy::list_rules_to_offer`](crate::Policy::list_rules_to_offer) finds the others.
        suggested_rule: Option<String>,
        /// The restrictions that the call runs under if it is approved.
        confinement: Confinement,
    },
    /// The call does not run.
    Deny {
        /// The rule, guard or mode that denies the call.
        decision_source: DecisionSource,
        /// The explanation that the model receives.
        reason: String,
    },
}

impl PolicyDecision {
    pub(super) fn is_allowed(&self) -> bool {
        matches!(self, Self::Allow { .. })
    }

    /// Whether a rule or a guard, rather than the mode, denies the call or requires approval.
    pub(super) fn is_mode_independent(&self) -> bool {
        match self {
            Self::Allow { .. } => false,
            Self::Ask {
                decision_source, ..
            }
            | Self::Deny {
                decision_source, ..
            } => !matches!(decision_source, DecisionSource::Mode(_)),
        }
    }

    pub(super) fn with_confinement(mut self, new_confinement: Confinement) -> Self {
        if let Self::Allow { confinement, .. } | Self::Ask { confinement, .. } = &mut self {
            *confinement = new_confinement;
        }
        self
    }
}

/// The restrictions that an allowed shell line runs under.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Confinement {
    /// The line runs with the user's full privileges.
    #[default]
    None,
    /// The line only reads, and git is configured not to run the repository's own programs.
    ReadOnly,
    /// Like `ReadOnly`, but the line searches directories, so it runs in the sandbox.
    ReadOnlySandbox,
    /// Like `ReadOnly`, but the line redirects output to a file.
    RedirectedOutput,
    /// The line runs in the sandbox.
    Sandbox,
}

/// The denial of every call of a tool, regardless of its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolDenial {
    /// The rule that denies the tool.
    pub decision_source: DecisionSource,
    /// The explanation that the model receives.
    pub reason: String,
}

/// A built-in check that applies without any rule. The names are stored in session logs.
#[derive(Clone, Copy, Debug, strum::Display)]
pub enum Guard {
    #[strum(serialize = "only reads")]
    ReadOnlyCommand,
    #[strum(serialize = "sandbox")]
    Sandbox,
    #[strum(serialize = "secrets")]
    Secrets,
    #[strum(serialize = "session store")]
    SessionStore,
    #[strum(serialize = "settings")]
    Settings,
}

impl Guard {
    pub fn to_decision_source(self) -> DecisionSource {
        DecisionSource::Guard(self.to_string())
    }
}
