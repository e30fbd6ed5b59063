//! Checks the README and the manual against the binary. CONTRIBUTING.md has the example syntax.

mod cli_reference;
mod configuration;
mod example_runner;
mod examples;
mod links;
mod pages;
