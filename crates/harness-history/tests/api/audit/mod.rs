//! Tests of the audit.

mod attribution;
mod convert;
mod corrections;
mod hansard;
mod inspect;
mod prune;
mod replay;
mod support;
mod verify;
