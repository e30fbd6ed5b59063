use super::*;

fn report_items(items: Value, end: ReplyEnd) -> SearchReport {
    let mut reply = Reply::new("model", Api::Messages);
    reply.end = end;
    for item in get_items(&items) {
        reply.blocks.push(match item.as_str() {
            Some(text) => Block::from_text(text),
            None => Block::Opaque(item.clone()),
        });
    }
    create_report(&reply)
}

fn create_results(content: Value) -> Value {
    json!({"type": "web_search_tool_result", "content": content})
}

#[test]
fn cited_fragments_form_one_paragraph() {
    let items = json!([
        "Searching.",
        {},
        create_results(json!([])),
        "It is ",
        "2.0",
        "."
    ]);
    let report = report_items(items, ReplyEnd::Finished);
    assert_eq!(report.answer, "Searching.\n\nIt is 2.0.");
    assert!(report.error.is_none());
}

#[test]
fn failed_search_after_a_successful_one_is_not_an_error_or_counted() {
    let items = json!([
        create_results(json!([{"url": "https://a.test"}])),
        create_results(json!({"error_code": "max_uses_exceeded"})),
    ]);
    let report = report_items(items, ReplyEnd::Finished);
    assert!(report.error.is_none());
    assert_eq!(report.usage.web_search_count, 1);
}

#[test]
fn opened_page_is_a_source_but_not_a_search() {
    let actions = [
        json!({"type": "search", "sources": [{"url": "https://a.test"}, {"type": "api"}]}),
        json!({"type": "open_page", "url": "https://a.test"}),
        json!({"type": "open_page", "url": null}),
        json!({"type": "find_in_page", "url": "https://b.test"}),
    ];
    let items = actions
        .map(|action| json!({"type": "web_search_call", "status": "completed", "action": action}));
    let report = report_items(json!(items), ReplyEnd::Finished);
    let urls: Vec<_> = report.sources.iter().map(|source| &source.url).collect();
    assert_eq!(urls, ["https://a.test", "https://b.test"]);
    assert_eq!(report.usage.web_search_count, 1);
}

#[test]
fn each_abnormal_ending_is_an_error() {
    let results = create_results(json!([]));
    for (item, end, expected) in [
        (
            json!("from memory"),
            ReplyEnd::Finished,
            "the provider ran no search",
        ),
        (
            create_results(json!({"error_code": "unavailable"})),
            ReplyEnd::Finished,
            "the provider's search failed: unavailable",
        ),
        (
            json!({"type": "web_search_call", "status": "failed"}),
            ReplyEnd::Finished,
            "the provider's search failed: failed",
        ),
        (
            results.clone(),
            ReplyEnd::Refused,
            "the provider refused the query",
        ),
        (
            results.clone(),
            ReplyEnd::Paused,
            "the answer is incomplete",
        ),
        (results, ReplyEnd::OutputLimit, "the answer is incomplete"),
    ] {
        let error = report_items(json!([item]), end).error.unwrap();
        assert_eq!(error.to_string(), expected);
    }
}
