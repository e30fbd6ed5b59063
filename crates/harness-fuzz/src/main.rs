//! Fuzzes the target that `HARNESS_FUZZ` names.

#![no_main]

use std::sync::LazyLock;

use harness_fuzz::{FuzzTarget, TARGETS};

static SELECTED_TARGET: LazyLock<&FuzzTarget> = LazyLock::new(|| {
    let name = std::env::var("HARNESS_FUZZ").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.expect("HARNESS_FUZZ must name a target")
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| (SELECTED_TARGET.run_input)(input));
