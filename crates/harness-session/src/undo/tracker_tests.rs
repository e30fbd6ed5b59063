//! A tracker that scans only what its watcher reports must find every change.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::baseline::ProjectBaseline;
use super::scan::list_excluded_directories;
use super::tracker::{ChangeTracker, RefreshKind};
use crate::test_support::TestStore;

const NAMES: [&str; 3] = ["a", "b", "c"];

type FileHashes = BTreeMap<PathBuf, blake3::Hash>;

fn choose_path(root: &Path, rng: &mut fastrand::Rng) -> PathBuf {
    let mut path = root.to_owned();
    for _ in 0..rng.usize(1..=3) {
        path.push(NAMES[rng.usize(..NAMES.len())]);
    }
    path
}

fn apply_random_operation(root: &Path, rng: &mut fastrand::Rng) -> io::Result<()> {
    let path = choose_path(root, rng);
    match rng.usize(..16) {
        0..3 => fs::create_dir_all(path),
        3 => fs::remove_file(path),
        4 => fs::remove_dir_all(path),
        5 | 6 => fs::rename(path, choose_path(root, rng)),
        7 => fs::hard_link(path, choose_path(root, rng)),
        8 | 9 => fs::write(path, rng.u64(..).to_le_bytes()),
        10 => {
            let external_path = root.with_file_name("external-link");
            fs::hard_link(path, &external_path)?;
            append_byte(&external_path)?;
            fs::remove_file(external_path)
        }
        _ => append_byte(&path),
    }
}

fn append_byte(path: &Path) -> io::Result<()> {
    OpenOptions::new().append(true).open(path)?.write_all(b"x")
}

fn hash_files(root: &Path, directory: &Path, hashes: &mut FileHashes) {
    for path in NAMES.map(|name| directory.join(name)) {
        if let Ok(content) = fs::read(root.join(&path)) {
            hashes.insert(path, blake3::hash(&content));
        } else if root.join(&path).is_dir() {
            hash_files(root, &path, hashes);
        }
    }
}

#[test]
fn recorded_changes_reproduce_the_current_files() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let env = TestStore::new();
        let session = env.create_session("main", &["one"]);
        let (storage, root) = (session.get_storage(), &env.project_root);
        let baseline = ProjectBaseline::open_cache(storage, root).unwrap();
        let mut tracker = ChangeTracker::new(root, list_excluded_directories(storage), baseline);
        let mut tracked_hashes = FileHashes::new();
        for call_index in 0..40 {
            tracker
                .refresh_baseline(/* call_start_ns */ None, RefreshKind::Complete)
                .unwrap();
            for _ in 0..rng.usize(1..10) {
                // Many operations do not apply to the current tree.
                drop(apply_random_operation(root, &mut rng));
            }
            let call_start_ns = Some(tracker.refresh_time_ns);
            let changes = tracker.refresh_baseline(call_start_ns, RefreshKind::Complete);
            for change in changes.unwrap() {
                let previous_hash = match change.after.as_file() {
                    Some(file) => tracked_hashes.insert(change.path, file.hash),
                    None => tracked_hashes.remove(&change.path),
                };
                assert_eq!(previous_hash, change.before.as_file().map(|file| file.hash));
            }
            let mut actual_hashes = FileHashes::new();
            hash_files(root, Path::new(""), &mut actual_hashes);
            assert_eq!(
                tracked_hashes, actual_hashes,
                "seed {seed}, call {call_index}"
            );
        }
    }
}
