//! Detection of the scripts that a command line runs.

use crate::policy::shell::scripts::find_scripts;
use crate::test_support::TestProject;

fn list_script_names(line: &str) -> Vec<String> {
    let env = TestProject::with_files(&[
        ("check.py", "pass"),
        ("app.py", "pass"),
        ("../outside.py", "pass"),
    ]);
    find_scripts(&env.project, line)
        .iter()
        .map(|path| path.file_name().unwrap().display().to_string())
        .collect()
}

#[test]
fn only_first_file_operand_of_interpreter_is_a_script() {
    assert_eq!(
        list_script_names("python3.12 -u check.py app.py"),
        ["check.py"]
    );
}

#[test]
fn scripts_are_found_in_every_command_and_wrapper() {
    assert_eq!(
        list_script_names("timeout 5 uv run ../outside.py && ./check.py"),
        ["outside.py", "check.py"]
    );
}

#[test]
fn input_files_are_not_scripts() {
    let names = list_script_names("python3 -m py_compile app.py; wc -l app.py; node --check *.py");
    assert!(names.is_empty(), "{names:?}");
}
