//! File writes preserve encodings, hard links and attributes, and never replace unread content.

use crate::support::*;

#[test]
fn write_and_edit_preserve_encoding() {
    // UTF-8 with a byte order mark (LF and CRLF), UTF-16LE and UTF-16BE.
    let cases: [(&[u8], &[u8]); 4] = [
        (b"\xEF\xBB\xBFa\n", b"\xEF\xBB\xBF\xC3\xA9\n"),
        (b"\xEF\xBB\xBFa\r\n", b"\xEF\xBB\xBF\xC3\xA9\r\n"),
        (b"\xFF\xFEa\0\r\0\n\0", b"\xFF\xFE\xE9\0\r\0\n\0"),
        (b"\xFE\xFF\0a\0\n", b"\xFE\xFF\0\xE9\0\n"),
    ];
    for (initial_content, expected_content) in cases {
        let (env, server) = TestEnvironment::with_model([]);
        env.write_file("written", initial_content);
        env.write_file("edited", initial_content);
        env.run_turn(
            &server,
            [
                Step::call_read("written"),
                Step::call_write("written", "é\n"),
                Step::call_edit("edited", "a", "é"),
            ],
        );
        for name in ["written", "edited"] {
            assert_eq!(
                std::fs::read(env.project.join(name)).unwrap(),
                expected_content,
                "{name}"
            );
        }
    }
}

#[test]
fn non_ascii_text_is_rejected_for_file_of_unknown_encoding() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("latin", b"caf\xE9\none\n");
    env.run_turn(
        &server,
        [
            Step::call_read("latin"),
            Step::call_edit("latin", "one", "thé"),
            Step::call_write("latin", "café"),
            Step::call_edit("latin", "one", "two"),
        ],
    );
    for output in &env.read_tool_outputs()[1..3] {
        assert_contains!(output, "not UTF-8, so 'é' cannot be written");
    }
    assert_eq!(
        std::fs::read(env.project.join("latin")).unwrap(),
        b"caf\xE9\ntwo\n"
    );
}

#[test]
fn edit_and_rewind_preserve_hard_link() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo one > a; ln a b").assert_success();
    env.run_turn(&server, [Step::call_edit("a", "one", "2")]);
    assert_eq!(env.read_file("b"), "2\n");
    env.rewind_files().assert_success();
    env.run_shell("test a -ef b").assert_success();
    assert_eq!(env.read_file("b"), "one\n");
}

#[test]
fn edit_and_rewind_preserve_acls_and_extended_attributes() {
    if !is_command_available(
        "f=$(mktemp) && setfacl -m u:99:r $f && setfattr -n user.a $f && rm $f",
        "ACLs",
    ) {
        return;
    }
    let (env, server) = TestEnvironment::with_model([]);
    env.run_script(&[
        "echo one | tee a plain",
        "chmod 600 a; setfacl -m user:99:rw a; setfattr -n user.tag -v red a",
        // A replacement file would inherit this default ACL.
        "setfacl -dm user:98:rw .",
    ]);
    let read_attributes = || {
        env.run_shell("getfacl a plain; getfattr -d a")
            .assert_success()
            .stdout
    };
    let initial_attributes = read_attributes();
    env.run_turn(
        &server,
        [
            Step::call_edit("a", "one", "two"),
            Step::call_edit("plain", "one", "two"),
        ],
    );
    assert_eq!(read_attributes(), initial_attributes);
    env.run_turn(&server, [Step::call_bash("rm a plain")]);
    env.rewind_files().assert_success();
    assert_eq!(read_attributes(), initial_attributes);
}

#[test]
fn write_rejects_unread_file_even_after_edit() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("data", "one two");
    env.run_turn(
        &server,
        [
            Step::call_write("data", "x"),
            Step::call_edit("data", "one", "1"),
            Step::call_write("data", "x"),
        ],
    );
    let outputs = env.read_tool_outputs();
    assert_contains!(outputs[0], "you have not read it");
    assert_contains!(outputs[2], "you have not read it");
    assert_eq!(env.read_file("data"), "1 two");
}

#[test]
fn write_replaces_file_read_or_written_in_earlier_turn() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("data", "one two");
    env.run_turn(
        &server,
        [Step::call_read("data"), Step::call_write("created", "1")],
    );
    env.run_turn(
        &server,
        [
            Step::call_write("data", "x"),
            Step::call_write("created", "2"),
        ],
    );
    assert_eq!(env.read_file("data"), "x");
    assert_eq!(env.read_file("created"), "2");
}
