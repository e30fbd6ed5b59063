//! Helpers shared by the end-to-end tests, which import them with `use crate::support::*`.

mod assertions;
mod environment;
pub mod foreign;
pub mod hansard;
mod output;
mod process;
pub mod pty;
mod values;

pub use environment::{HARNESS_BINARY, TestEnvironment};
pub use harness_media::fixtures::create_png;
pub use harness_testkit::{Gate, Server, Step};
pub use output::CommandOutput;
pub use process::{
    is_command_available, is_faketime_available, is_sandbox_available, is_soak_enabled,
    kill_process, wait_until,
};
pub use serde_json::{Value, json};
pub use values::{
    encode_base64, get_array_length, get_column, get_last_request, get_text,
    replace_secret_placeholders,
};

pub use crate::{
    assert_contains, assert_last_request_contains, assert_last_request_not_contains,
    assert_not_contains,
};

/// Every value of `HARNESS_API`.
pub const API_DIALECTS: [&str; 3] = ["chat", "messages", "responses"];
