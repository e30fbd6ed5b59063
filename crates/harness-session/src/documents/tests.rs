//! Tests of the index of a document's array, and of its cache.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use harness_core::TranscriptEntry;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::array_index::{IndexedArray, MIN_CACHED_FILE_BYTES};
use super::item_list::ItemList;
use crate::list_limit::ListLimit;
use crate::test_support::create_entry;

fn encode_transcript(entries: &[TranscriptEntry]) -> String {
    format!("{:#}", json!({"before": 1, "entries": entries, "after": 2}))
}

fn open_entries(path: &Path, cache_path: Option<&Path>) -> ItemList<TranscriptEntry> {
    let (array, document) = IndexedArray::open_file::<TranscriptEntry>(path, cache_path).unwrap();
    assert_eq!(document, json!({"before": 1, "entries": [], "after": 2}));
    ItemList::from_limit(&array.into(), ListLimit::All)
}

fn sort_entries(mut entries: Vec<TranscriptEntry>) -> Vec<TranscriptEntry> {
    entries.sort_by_key(|entry| entry.turn_index);
    entries
}

#[test]
fn byte_order_mark_selects_encoding() {
    let temp_dir = tempfile::tempdir().unwrap();
    let path = temp_dir.path().join("a.json");
    let entries = [create_entry(0, "é")];
    let text = format!("\u{FEFF}{}", encode_transcript(&entries));
    let utf16_bytes = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16_bytes, text.into_bytes()] {
        fs::write(&path, bytes).unwrap();
        assert_eq!(json!(open_entries(&path, None)), json!(entries));
    }
}

#[derive(Clone, Debug)]
enum FileChange {
    Append,
    /// Swaps two entries in place, and restores the modification time.
    Swap(usize, usize),
    /// Renames a file without its first entry over the file.
    Rename,
    /// Deletes the file, and creates one with a repeated turn index.
    Recreate,
    CorruptCache,
}

fn generate_change() -> impl Strategy<Value = FileChange> {
    prop_oneof![
        Just(FileChange::Append),
        (0..8usize, 0..8usize).prop_map(|(left, right)| FileChange::Swap(left, right)),
        Just(FileChange::Rename),
        Just(FileChange::Recreate),
        Just(FileChange::CorruptCache),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 64,
        ..ProptestConfig::default()
    })]

    #[test]
    fn entries_in_any_order_are_sorted_and_filtered(
        runs in prop::collection::vec((0..20u64, 1..6u64), 0..5),
        count in 0..9usize,
    ) {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("a.json");
        let entries: Vec<_> = runs
            .iter()
            .flat_map(|&(first_index, count)| first_index..first_index + count)
            .zip(0..)
            .map(|(turn_index, position)| create_entry(turn_index, &format!("{position}")))
            .collect();
        fs::write(&path, encode_transcript(&entries)).unwrap();
        let is_odd = |entry: &TranscriptEntry| entry.turn_index % 2 == 1;
        let entries = sort_entries(entries);
        prop_assert_eq!(json!(open_entries(&path, None)), json!(entries));
        for limit in [ListLimit::All, ListLimit::First(count), ListLimit::Last(count)] {
            let matches = open_entries(&path, None).filter_items(&is_odd, limit).unwrap();
            let expected = limit.apply_limit(entries.iter().filter(|entry| is_odd(entry)));
            prop_assert_eq!(json!(matches), json!(expected));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 3,
        ..ProptestConfig::default()
    })]

    #[test]
    fn cached_entries_equal_the_file_after_any_change(
        changes in prop::collection::vec(generate_change(), 5),
    ) {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("a.json");
        let cache_path = temp_dir.path().join("cache/index");
        let prompt = "x".repeat(MIN_CACHED_FILE_BYTES as usize / 12);
        let mut entries: Vec<_> = (10..28).map(|index| create_entry(index, &prompt)).collect();
        fs::write(&path, encode_transcript(&entries)).unwrap();
        let read_entries = || -> Value { json!(open_entries(&path, Some(&cache_path))) };
        for change in changes {
            // A file that has just changed is not cached.
            sleep(Duration::from_millis(25));
            read_entries();
            prop_assert!(!fs::read(&cache_path).unwrap().windows(4).any(|bytes| bytes == b"xxxx"));
            prop_assert!(read_entries() == json!(sort_entries(entries.clone())));
            apply_change(&change, &mut entries, &path, &cache_path);
            prop_assert!(read_entries() == json!(sort_entries(entries.clone())), "{change:?}");
        }
    }
}

fn apply_change(
    change: &FileChange,
    entries: &mut Vec<TranscriptEntry>,
    path: &Path,
    cache_path: &Path,
) {
    let modified_time = path.metadata().unwrap().modified().unwrap();
    let mut written_path = path.to_owned();
    match *change {
        FileChange::Append => entries.push(create_entry(99, "appended")),
        FileChange::Swap(left, right) => entries.swap(left, right),
        FileChange::Rename => {
            entries.remove(0);
            written_path.set_extension("new");
        }
        FileChange::Recreate => {
            entries[5].turn_index = 11;
            fs::remove_file(path).unwrap();
        }
        FileChange::CorruptCache => return fs::write(cache_path, [7; 64]).unwrap(),
    }
    fs::write(&written_path, encode_transcript(entries)).unwrap();
    let file = fs::File::options().write(true).open(&written_path).unwrap();
    file.set_modified(modified_time).unwrap();
    fs::rename(written_path, path).unwrap();
}
