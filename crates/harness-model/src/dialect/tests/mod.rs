//! Decodes each server's stream, and checks the reply and its encoding in the next request.

mod chat;
mod endings;
mod messages;
mod parameters;
mod properties;
mod responses;
mod schemas;
mod support;
