//! Assertions that print the searched text when they fail.

/// Asserts that the text contains every one of the fragments.
#[macro_export]
macro_rules! assert_contains {
    ($text:expr, $($fragment:expr),+ $(,)?) => {{
        let text: &str = &$text;
        $(assert!(text.contains($fragment), "expected {:?} in:\n{text}", $fragment);)+
    }};
}

/// Asserts that the text contains none of the fragments.
#[macro_export]
macro_rules! assert_not_contains {
    ($text:expr, $($fragment:expr),+ $(,)?) => {{
        let text: &str = &$text;
        $(assert!(!text.contains($fragment), "unexpected {:?} in:\n{text}", $fragment);)+
    }};
}

/// Asserts that the last request that the server received contains every one of the fragments.
#[macro_export]
macro_rules! assert_last_request_contains {
    ($server:expr, $($fragment:expr),+ $(,)?) => {{
        let request = $crate::support::get_last_request(&$server);
        $(assert!(
            request.contains_text($fragment),
            "expected {:?} in the request to {}:\n{}", $fragment, request.path, request.body
        );)+
    }};
}

/// Asserts that the last request that the server received contains none of the fragments.
#[macro_export]
macro_rules! assert_last_request_not_contains {
    ($server:expr, $($fragment:expr),+ $(,)?) => {{
        let request = $crate::support::get_last_request(&$server);
        $(assert!(
            !request.contains_text($fragment),
            "unexpected {:?} in the request to {}:\n{}", $fragment, request.path, request.body
        );)+
    }};
}
