//! Checks that each relative link refers to an existing file and heading.

use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::pages::{get_page_path, list_pages, read_page};

fn list_relative_links(markdown: &str) -> Vec<String> {
    let mut links = Vec::new();
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            && !dest_url.contains("://")
        {
            links.push(dest_url.into_string());
        }
    }
    links
}

/// Returns the anchor that GitHub generates for each heading.
fn list_anchors(markdown: &str) -> Vec<String> {
    let mut events = Parser::new(markdown);
    let mut anchors = Vec::new();
    while let Some(event) = events.next() {
        let Event::Start(Tag::Heading { .. }) = event else {
            continue;
        };
        let mut anchor = String::new();
        while let Some(Event::Text(text) | Event::Code(text)) = events.next() {
            anchor += &text.to_lowercase().replace(' ', "-");
        }
        anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
        anchors.push(anchor);
    }
    anchors
}

fn is_valid_link(page: &Path, link: &str) -> bool {
    let (relative_path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match relative_path {
        "" => page.to_owned(),
        _ => page.with_file_name(relative_path),
    };
    if !get_page_path(&target).exists() {
        return false;
    }
    anchor.is_empty() || list_anchors(&read_page(target)).contains(&anchor.to_owned())
}

#[test]
fn relative_links_resolve() {
    let mut broken_links = Vec::new();
    for page in list_pages() {
        for link in list_relative_links(&read_page(&page)) {
            if !is_valid_link(Path::new(&page), &link) {
                broken_links.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken_links.is_empty(), "{broken_links:#?}");
}

#[test]
fn index_links_to_every_page() {
    const INDEX_PAGE: &str = "docs/README.md";
    let links = list_relative_links(&read_page(INDEX_PAGE));
    for page in list_pages() {
        if page != INDEX_PAGE
            && let Some(link) = page.strip_prefix("docs/")
        {
            assert!(links.contains(&link.to_owned()), "{page} is not linked");
        }
    }
}
