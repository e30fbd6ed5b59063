//! Compares the located blobs with the files of repositories that git has written.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::file_locator::PackedFileLocator;
use super::pack::Pack;

const FILE_COUNT: usize = 520;
/// The sleep makes the index newer than the files, also on a clock with ticks of 10 ms.
const ADD_AND_PACK: &str = "sleep 0.02; git add -A; git repack -adq";

struct TestRepository {
    temp_dir: TempDir,
}

impl TestRepository {
    /// Creates a repository whose directory `src` has similar files, which git stores as deltas.
    fn new(init_options: &str) -> Self {
        let repository = Self {
            temp_dir: TempDir::new().unwrap(),
        };
        fs::create_dir(repository.get_path("src")).unwrap();
        for index in 0..FILE_COUNT {
            let line_count = if index < 3 { 20_000 } else { 30 };
            let text: String = (index..index + line_count)
                .map(|number| format!("line {number}\n"))
                .collect();
            fs::write(repository.get_path(&format!("src/{index}")), text).unwrap();
        }
        repository.run_script(&format!("git init -q {init_options}; : > src/empty"));
        repository
    }

    fn get_path(&self, path: &str) -> PathBuf {
        self.temp_dir.path().join(path)
    }

    #[track_caller]
    fn run_script(&self, script: &str) {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.temp_dir.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Locates the files in `src`, runs `later_script`, and asserts that each located blob has the
    /// content of its file. Returns the names of the other files.
    #[track_caller]
    fn list_unlocated_files(&self, later_script: &str) -> Vec<String> {
        let mut locator = PackedFileLocator::default();
        let mut packs = Vec::new();
        drop(locator.add_directory(&self.get_path("src"), &mut packs));
        self.run_script(later_script);
        let mut names = Vec::new();
        for entry in fs::read_dir(self.get_path("src")).unwrap() {
            let entry = entry.unwrap();
            match locator.find_object(&entry.metadata().unwrap()) {
                Some(object) => {
                    let content = packs[object.pack_index].read_blob(object.offset).unwrap();
                    assert!(content == fs::read(entry.path()).unwrap(), "{entry:?}");
                }
                None => names.push(entry.file_name().into_string().unwrap()),
            }
        }
        names.sort();
        names
    }
}

#[test]
fn blobs_are_read_in_each_format_after_the_git_directory_is_deleted() {
    let repository = TestRepository::new("--object-format=sha256");
    repository.run_script(&format!("git config index.version 4; {ADD_AND_PACK}"));
    assert_eq!(repository.list_unlocated_files("rm -rf .git"), [""; 0]);

    // Deltas name their base by id, offsets have 64 bits, and there are two packs.
    repository.run_script(
        "git init -q --object-format=sha1; git add -A; git -c repack.useDeltaBaseOffset=false repack -adq
        for pack in .git/objects/pack/*.pack; do
            rm ${pack%pack}idx; git index-pack --no-rev-index --index-version=2,64 $pack
        done
        echo new > src/new; sleep 0.02; git add -A
        git rev-parse :src/new | git pack-objects -q .git/objects/pack/pack",
    );
    assert_eq!(repository.list_unlocated_files("rm -rf .git"), [""; 0]);
}

#[test]
fn file_whose_blob_may_differ_is_not_located() {
    let repository = TestRepository::new("");
    repository.run_script(&format!(
        r"cd src
        git config filter.upper.clean 'tr a-z A-Z'
        printf 'filtered filter=upper\ncrlf text\nident ident\n' > ../.git/info/attributes
        echo lower > filtered; printf 'a\r\n' > crlf; echo '$Id: 1 $' > ident; ln -s 0 link
        for name in assumed skipped modified; do echo $name > $name; done
        printf 'b\r\n' > autocrlf; git config core.autocrlf true
        {ADD_AND_PACK}; git config core.autocrlf false
        git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
        touch -r modified ../time; echo MODIFIED > modified; touch -r ../time modified
        echo loose > loose; echo intended > intended; sleep 0.02; git add loose; git add -N intended"
    ));
    let expected_names = [
        "assumed", "autocrlf", "crlf", "filtered", "ident", "intended", "link", "loose",
        "modified", "skipped",
    ];
    assert_eq!(repository.list_unlocated_files(""), expected_names);

    // No file is older than this index.
    repository.run_script("touch -r src/0 .git/index");
    assert!(repository.list_unlocated_files("").len() > FILE_COUNT);
}

fn find_file_with_extension(directory: &Path, extension: &str) -> PathBuf {
    let mut paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .find(|path| path.extension().is_some_and(|actual| actual == extension))
        .unwrap()
}

#[test]
fn corrupt_pack_never_yields_other_content() {
    let repository = TestRepository::new("");
    repository.run_script(&format!("{ADD_AND_PACK}; chmod u+w .git/objects/pack/*"));
    let mut locator = PackedFileLocator::default();
    locator
        .add_directory(&repository.get_path("src"), &mut Vec::new())
        .unwrap();
    let pack_path = find_file_with_extension(&repository.get_path(".git/objects/pack"), "pack");
    let mut bytes = fs::read(&pack_path).unwrap();
    for byte in bytes.iter_mut().step_by(101) {
        *byte ^= 0x55;
    }
    fs::write(&pack_path, &bytes[..bytes.len() - 100]).unwrap();

    let pack = Pack::open_pack(pack_path).unwrap();
    let mut error_count = 0;
    for index in 0..FILE_COUNT {
        let path = repository.get_path(&format!("src/{index}"));
        let object = locator.find_object(&path.metadata().unwrap()).unwrap();
        match pack.read_blob(object.offset) {
            Ok(content) => assert!(content == fs::read(&path).unwrap(), "{path:?}"),
            Err(_) => error_count += 1,
        }
    }
    assert!(error_count > 0);
}

/// A seeded fuzz test of the index, pack index, pack and delta parsers, which are private.
#[test]
fn randomly_corrupted_git_file_causes_no_panic() {
    let case_count = std::env::var("HARNESS_SOAK").map_or(12, |count| count.parse().unwrap());
    let repository = TestRepository::new("");
    repository.run_script(&format!("{ADD_AND_PACK}; chmod u+w .git/objects/pack/*"));
    let pack_directory = repository.get_path(".git/objects/pack");
    let paths = [
        repository.get_path(".git/index"),
        find_file_with_extension(&pack_directory, "idx"),
        find_file_with_extension(&pack_directory, "pack"),
    ];
    let mut random = fastrand::Rng::with_seed(27);
    let mut blob_count = 0;
    for path in paths.iter().cycle().take(case_count) {
        let original_bytes = fs::read(path).unwrap();
        let mut bytes = original_bytes.clone();
        for _ in 0..random.usize(1..20) {
            // Headers determine the most, so small offsets are more likely.
            let range_end = random.usize(1..=bytes.len());
            bytes[random.usize(..range_end)] = random.u8(..);
        }
        fs::write(path, bytes).unwrap();
        let mut locator = PackedFileLocator::default();
        let mut packs = Vec::new();
        drop(locator.add_directory(&repository.get_path("src"), &mut packs));
        for entry in fs::read_dir(repository.get_path("src"))
            .unwrap()
            .step_by(10)
        {
            if let Some(object) = locator.find_object(&entry.unwrap().metadata().unwrap()) {
                blob_count +=
                    usize::from(packs[object.pack_index].read_blob(object.offset).is_ok());
            }
        }
        fs::write(path, original_bytes).unwrap();
    }
    assert!(blob_count > 0);
}
