//! Tests of each operation, on a store in a temporary directory.

mod bundle;
mod delete;
mod metadata;
mod redaction;
mod repair;
mod rewind;
mod verify;
