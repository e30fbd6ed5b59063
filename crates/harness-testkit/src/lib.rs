//! A scripted model server on loopback, which supports all three wire formats.
//!
//! It validates each request: a history that a real provider would reject gets status 400, and
//! fails the test when the server is dropped.

mod gate;
mod json;
mod render;
mod request;
mod script;
mod server;
mod step;
mod validation;

pub use gate::Gate;
pub use json::remove_cache_marks;
pub use render::render_stream;
pub use request::RecordedRequest;
pub use server::Server;
pub use step::Step;
pub use validation::{ItemError, ServerRules, ValidationError, validate_request};
