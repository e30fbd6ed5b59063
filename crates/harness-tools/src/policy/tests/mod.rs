//! Tests of the decisions of [`Policy`](super::Policy), by subject.

mod allow_rules;
mod deny_rules;
mod file_rules;
mod fixture;
mod job_input;
mod modes;
mod offered_rules;
mod platform_spellings;
mod read_only_commands;
mod rule_syntax;
mod scripts;
mod searches;
mod secret_files;
mod store_guard;
