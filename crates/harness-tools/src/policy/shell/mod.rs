//! Static analysis of shell lines, and the evaluation of a line against the policy.

pub(super) mod analysis;
mod approval;
pub(super) mod evaluator;
mod expansion;
pub(super) mod file_access;
mod git_output;
pub mod job_input;
mod operands;
mod programs;
mod read_only;
pub(super) mod rule_matching;
pub mod scripts;
mod sed;
pub(super) mod store_guard;
mod suggestion;
pub(super) mod syntax;
mod task_prefix;
mod variables;
mod word;
mod word_builder;
mod wrappers;
