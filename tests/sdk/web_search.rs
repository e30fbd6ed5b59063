//! Type-checks the requests of a turn that has a PDF and a web search.

use harness_media::fixtures::create_pdf;

use super::run_node_script;
use crate::extensions::web_search::{
    MESSAGES_MODEL, RESPONSES_MODEL, call_search, create_messages_search, create_responses_search,
};
use crate::support::*;

#[test]
#[ignore = "needs the npm packages: see tests/sdk/mod.rs"]
fn search_and_pdf_requests_have_sdk_parameter_types() {
    let messages_steps =
        ["pause_turn", "end_turn"].map(|reason| create_messages_search("https://a.test", reason));
    let mut requests = Vec::new();
    for (model, api, search_steps) in [
        (MESSAGES_MODEL, "messages", messages_steps.to_vec()),
        (
            RESPONSES_MODEL,
            "responses",
            vec![create_responses_search()],
        ),
    ] {
        let (env, server) =
            TestEnvironment::with_provider_model(model, [Step::call_read("a.pdf"), call_search()]);
        server.extend_script(search_steps);
        env.write_file("a.pdf", create_pdf(&["text"]));
        env.run_harness(&["ask", "--allow", "WebSearch", "see @a.pdf"])
            .assert_success();
        assert_last_request_contains!(server, "application/pdf", "Sources:");
        for (index, request) in server.get_requests().into_iter().enumerate() {
            requests
                .push(json!({"name": format!("{api}-{index}"), "api": api, "body": request.body}));
        }
    }
    run_node_script("check_requests.ts", &Value::from(requests)).assert_success();
}
