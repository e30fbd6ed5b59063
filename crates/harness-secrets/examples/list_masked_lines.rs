//! Prints each line of the Rust, Python and TypeScript files below the given directories that has
//! a secret, to measure false positives.

use std::ops::Range;
use std::time::{Duration, Instant};

use harness_secrets::Masker;

fn main() -> std::io::Result<()> {
    let masker = Masker::default();
    let mut line_count = 0;
    let mut byte_count = 0;
    let mut scan_duration = Duration::ZERO;
    for entry in std::env::args_os().skip(1).flat_map(walkdir::WalkDir::new) {
        let path = entry?.into_path();
        let extension = path.extension().unwrap_or_default();
        if !path.is_file() || !["rs", "py", "ts"].iter().any(|name| extension == *name) {
            continue;
        }
        let content = std::fs::read(&path)?;
        line_count += memchr::memchr_iter(b'\n', &content).count();
        byte_count += content.len();
        let start_time = Instant::now();
        let secrets = masker.find_secrets(&content);
        scan_duration += start_time.elapsed();
        for secret in secrets {
            let excerpt = format_excerpt(&content, &secret.range);
            println!("{}\t{}\t{excerpt}", path.display(), secret.kind);
        }
    }
    eprintln!("{line_count} lines, {byte_count} bytes, scanned in {scan_duration:?}");
    Ok(())
}

/// Returns `range` with up to 60 bytes of its line before it and 20 after it.
fn format_excerpt(content: &[u8], range: &Range<usize>) -> String {
    let (before, after) = content.split_at(range.start);
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |index| index + 1);
    let line_end = range.start + memchr::memchr(b'\n', after).unwrap_or(after.len());
    let start = line_start.max(range.start.saturating_sub(60));
    let end = line_end.min(range.end + 20);
    String::from_utf8_lossy(&content[start..end])
        .trim()
        .to_owned()
}
