//! Finds and parses the Markdown pages.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// The pages outside `docs/`.
const ROOT_PAGES: [&str; 4] = [
    "README.md",
    "ARCHITECTURE.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
];

/// A fenced code block.
pub struct CodeBlock {
    /// The text after the opening fence, such as `toml file=config.toml`.
    pub info: String,
    pub content: String,
}

impl CodeBlock {
    pub fn get_language(&self) -> &str {
        self.info.split(' ').next().unwrap()
    }
}

/// Returns the absolute path of `page`, which is relative to the repository root.
pub fn get_page_path(page: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(page)
}

pub fn read_page(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(get_page_path(page)).unwrap()
}

/// Returns the path of every page, relative to the repository root.
pub fn list_pages() -> Vec<String> {
    let mut pages = Vec::from(ROOT_PAGES.map(String::from));
    let mut directories = vec!["docs".to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in std::fs::read_dir(get_page_path(&directory)).unwrap() {
            let path = format!("{directory}/{}", entry.unwrap().file_name().display());
            if get_page_path(&path).is_dir() {
                directories.push(path);
            } else if path.ends_with(".md") {
                pages.push(path);
            }
        }
    }
    pages
}

pub fn read_code_blocks(page: &str) -> Vec<CodeBlock> {
    let markdown = read_page(page);
    let mut events = Parser::new(&markdown);
    let mut blocks = Vec::new();
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) = event else {
            continue;
        };
        let mut content = String::new();
        while let Some(Event::Text(text)) = events.next() {
            content += &text;
        }
        blocks.push(CodeBlock {
            info: info.into_string(),
            content,
        });
    }
    blocks
}
