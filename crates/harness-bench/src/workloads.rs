//! The turns that are timed through each interface.

use anyhow::Result;
use harness_testkit::Step;
use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::environment::BenchEnvironment;
use crate::inputs::project::SMALL_REPOSITORY_FILE_COUNT;
use crate::inputs::text::{TextGenerator, write_lines};

const HOOK_CONFIG: &str = r#"[[hooks.PreToolUse]]
hooks = [{ type = "command", command = "true" }]"#;

/// One turn in a repository of 50 files.
pub struct Workload {
    pub title: &'static str,
    pub generate_input: fn(&BenchEnvironment) -> Result<()>,
    pub create_steps: fn() -> Vec<Step>,
}

pub const WORKLOADS: [Workload; 7] = [
    Workload {
        title: "A short reply",
        generate_input: |_| Ok(()),
        create_steps: || vec![Step::from_text("done")],
    },
    Workload {
        title: "A reply of 10,000 chunks",
        generate_input: |_| Ok(()),
        create_steps: || vec![create_long_reply(10_000)],
    },
    Workload {
        title: "50 reads",
        generate_input: |_| Ok(()),
        create_steps: create_read_steps,
    },
    Workload {
        title: "50 reads with a hook",
        generate_input: |env| {
            let path = env.home_directory.join(".config/harness/config.toml");
            write_lines(&path, [HOOK_CONFIG])
        },
        create_steps: create_read_steps,
    },
    Workload {
        title: "50 calls of an MCP server",
        generate_input: |env| env.run_command("harness mcp add history -- harness mcp serve"),
        create_steps: || {
            let create_call = |limit: u64| {
                Step::from_call("mcp__history__list_sessions", json!({"limit": limit}))
            };
            (1..=50).map(create_call).collect()
        },
    },
    Workload {
        title: "10 subagents",
        generate_input: |_| Ok(()),
        create_steps: || (0..10).flat_map(create_subagent_steps).collect(),
    },
    Workload {
        title: "A photo of 12 megapixels",
        generate_input: write_photo,
        create_steps: || vec![Step::call_read("photo.jpg")],
    },
];

/// Creates a Chat Completions stream with one word in each chunk, in paragraphs of 60 words.
fn create_long_reply(chunk_count: usize) -> Step {
    let format_event = |choice: Value| format!("data: {}\n\n", json!({"choices": [choice]}));
    let mut generator = TextGenerator::new(0);
    let mut stream = String::new();
    for chunk_number in 1..=chunk_count {
        let is_paragraph_end = chunk_number.is_multiple_of(60);
        let separator = if is_paragraph_end { ".\n\n" } else { " " };
        let content = format!("{}{separator}", generator.generate_word());
        stream += &format_event(json!({"index": 0, "delta": {"content": content}}));
    }
    stream += &format_event(json!({"index": 0, "delta": {}, "finish_reason": "stop"}));
    Step::from_stream(stream + "data: [DONE]\n\n")
}

fn create_read_steps() -> Vec<Step> {
    (0..SMALL_REPOSITORY_FILE_COUNT)
        .map(|index| Step::call_read(&format!("{index}.txt")))
        .collect()
}

/// Creates the call that starts a subagent, and the subagent's reply.
fn create_subagent_steps(index: u64) -> [Step; 2] {
    let arguments = json!({"description": "Review", "prompt": format!("Review {index}.txt")});
    [Step::from_call("Task", arguments), Step::from_text("done")]
}

/// Writes a gradient with noise, which compresses like a photograph.
fn write_photo(env: &BenchEnvironment) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(0);
    let photo = RgbImage::from_fn(4000, 3000, |x, y| {
        let noise = rng.u8(..32);
        Rgb([(x / 20) as u8 + noise, (y / 15) as u8 + noise, 100 + noise])
    });
    Ok(photo.save(env.project_directory.join("photo.jpg"))?)
}
