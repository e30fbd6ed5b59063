//! Text that a turn stores and the conversation fold also uses. Existing logs contain it, so it
//! must not change.

/// The result of a call whose process exited while the call was running.
pub const INTERRUPTED_CALL_MESSAGE: &str = "This call was interrupted and may have run, in whole \
    or in part. It was not run again. Check its effects before you repeat it.";

/// The result of a call that a cancellation or a crash prevented from starting.
pub const NOT_STARTED_MESSAGE: &str =
    "The turn was interrupted before this call started. It did not run.";

/// The reason of a call that the user denied. Their explanation, if any, follows after a colon.
pub const USER_DENIAL_REASON: &str = "the user said no";

/// Starts a retained instruction that is a denial's explanation, and so is not a request.
pub const DENIAL_INSTRUCTION_PREFIX: &str = "[Of a ";

/// The id prefix of a call that an `@path` mention or a command file made.
pub const ATTACHMENT_CALL_ID_PREFIX: &str = "attached-";

/// Returns `prompts` through the last request, without the explanations of denials that follow it.
pub fn trim_trailing_denials<'a>(prompts: &'a [&'a str]) -> &'a [&'a str] {
    let index = prompts
        .iter()
        .rposition(|prompt| !prompt.starts_with(DENIAL_INSTRUCTION_PREFIX));
    index.map_or(prompts, |index| &prompts[..=index])
}
