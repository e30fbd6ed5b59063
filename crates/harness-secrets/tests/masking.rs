//! Masking through the public API. In a template, `§` marks the position of a secret, so that
//! the source files contain none.

use std::assert_matches;

use harness_core::Event;
use harness_secrets::{
    FileSecrets, Masker, PlaceholderError, StreamMasker, find_placeholders, is_secret_variable,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const RANDOM_TEXT: &str = "Zq7xKp00Lm9wRt4Yb2Nc8Vd1Hs6Jf3Gu5Ea0Wi9Xo7Pl2Mk4Qr8Tz1Bn6Cv3Dy5Fh";

/// Masks `text`, and returns it with `§` for each placeholder.
fn mask_with_markers(text: &str) -> String {
    let masked_text = Masker::default().to_masked(text);
    find_placeholders(&masked_text).fold(masked_text.clone(), |text, placeholder| {
        text.replace(placeholder, "§")
    })
}

fn iter_cases(table: &str) -> impl Iterator<Item = String> {
    table
        .lines()
        .filter(|line| !line.is_empty())
        .map(|line| line.replace('⏎', "\n"))
}

struct SecretCase {
    template: String,
    secret: String,
}

impl SecretCase {
    fn new(template: &str, secret: &str) -> Self {
        Self {
            template: template.to_owned(),
            secret: secret.to_owned(),
        }
    }

    fn expand_template(&self) -> String {
        self.template.replace('§', &self.secret)
    }
}

fn list_secret_cases() -> Vec<SecretCase> {
    let mut cases = Vec::new();
    for template in iter_cases(include_str!("secret_syntaxes.txt")) {
        cases.push(SecretCase::new(&template, &RANDOM_TEXT[..12]));
        cases.push(SecretCase::new(&template, &RANDOM_TEXT[..40]));
    }
    let token_prefixes = "sk-ant-api03- sk-proj- sk_live_ sk_test_ rk_live_ whsec_ xai- gsk_ pplx- AIza GOCSPX- ya29. \
        hf_ npm_ pypi- glpat- dckr_pat_ dop_v1_ shpat_ lin_api_ hvs. SG. ghp_ gho_ github_pat_ xoxb-12- xapp-1-";
    for prefix in token_prefixes.split(' ') {
        cases.push(SecretCase::new(
            "use § now",
            &format!("{prefix}{RANDOM_TEXT}"),
        ));
    }
    let jwt = format!("eyJ{0}.eyJ{0}.{0}", &RANDOM_TEXT[..20]);
    let special_cases = [
        ("cookie §.", jwt.as_str()),
        ("Cookie: sid=§", "dwmcfsgjzqlranpgd6shvaaf"),
        ("id §.", &format!("AKIA{}", "B7".repeat(8))),
        ("DB_PASSWORD=§", "supersecretvalue"),
        ("DB_PASSWORD=§", "my-secret-password"),
        ("DB_PASSWORD=§", "ab&Zq7x;Kp(00"),
        ("API_TOKEN=§", "supersecretvalue"),
        ("export OPENAI_API_KEY=§", "abcd"),
        ("AWS_SECRET_ACCESS_KEY=§", "/Jal1r/K7MD+bPx9fi"),
        (r#"{"password": "§"}"#, "correct horse"),
        (r#"password = "§""#, "s3cret-pass"),
        (r#"password = "§""#, "password123"),
        (r#"password = "§""#, r#"a\"b7Kx"#),
        ("password = '§'", "pässwörter9"),
        (
            "SECRET_KEY = '§'",
            "django-insecure-(k$(d%s=_x2)w!9q^f@b#7z&m*e+4ur-c1hjt",
        ),
        ("DB_PASSWORD=§", r"Zq7x\Kp00Lm9w"),
        ("DB_PASSWORD=\"§\"", "Correct Horse 9 Battery"),
        ("PGPASSWORD='§'", "Zq7x$(Kp00Lm9w"),
        ("POSTGRES_PASSWORD: §", "ChangeMeNow"),
        ("password = '§'", "Password1"),
        ("Server=db; User Id=sa; Password=§;", "Summer2024!"),
        ("postgres://app:§@db/app", "Zq7x/Kp00,Lm?9w"),
        ("password: |\r\n  §\r\n", "Zq7xKp00Lm9w"),
        ("\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=§", "Zq7xKp00Lm9w"),
        ("AWS_SESSION_TOKEN=§ aws", &RANDOM_TEXT.repeat(20)),
        ("password: §", "hunter2"),
        ("password: §", "Summer2024!"),
        ("  password: §\n", "changeme"),
        ("secret = §\n", "swordfish"),
        ("api_key: §", "550e8400-e29b-41d4-a716-446655440000"),
        ("postgres://me:§@db/x", "p@ss#1"),
    ];
    cases.extend(special_cases.map(|(template, secret)| SecretCase::new(template, secret)));
    cases
}

#[test]
fn secrets_are_masked_in_every_syntax() {
    let failures: Vec<_> = list_secret_cases()
        .into_iter()
        .map(|case| (mask_with_markers(&case.expand_template()), case.template))
        .filter(|(masked_text, template)| masked_text != template)
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn source_code_is_not_masked() {
    let failures: Vec<_> = iter_cases(include_str!("not_secrets.txt"))
        .filter(|line| mask_with_markers(line) != *line)
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn private_key_is_masked_line_by_line() {
    let [header, footer] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let line = &RANDOM_TEXT[..64];
    for (text, expected) in [
        (
            format!("{header}\n{line}\n{line}\nQw==\n{footer}"),
            format!("{header}\n§\n§\n§\n{footer}"),
        ),
        (
            format!("{header}\\n{line}\\n{line}\\nQw==\\n{footer}"),
            format!("{header}\\n§\\n{footer}"),
        ),
        (
            format!("{header}\r\n     2\t{line}\r\n"),
            format!("{header}\r\n     2\t§\r\n"),
        ),
        (format!("{line}\nQw==\n{footer}"), format!("§\n§\n{footer}")),
    ] {
        assert_eq!(mask_with_markers(&text), expected);
    }
}

#[test]
fn placeholder_depends_on_the_value_and_the_key() {
    let mask_password = |key_byte, value| {
        Masker::new(move || Some([key_byte; 32])).to_masked(format!("PASSWORD={value}"))
    };
    assert_eq!(mask_password(1, "swordfish"), mask_password(1, "swordfish"));
    assert_ne!(mask_password(1, "swordfish"), mask_password(1, "swordfisk"));
    assert_ne!(mask_password(1, "swordfish"), mask_password(2, "swordfish"));
}

#[test]
fn values_of_secret_variables_are_masked_anywhere() {
    let variables = [
        ("TRACKER_TOKEN", &RANDOM_TEXT[..12]),
        ("DATABASE_URL", "postgres://me:hunter-22@db"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("PWD", "/srv/application"),
        ("SSH_KEY", "/home/ada/.ssh/id_ed25519"),
    ];
    let values = harness_secrets::list_secret_values(
        variables.map(|(name, value)| (name.into(), value.into())),
    );
    let masker = Masker::default().with_values(values);
    let masked_text = masker.to_masked(format!(
        "{} hunter-22 postgres /srv/application",
        &RANDOM_TEXT[..12]
    ));
    assert_eq!(find_placeholders(&masked_text).count(), 2, "{masked_text}");
    assert!(
        masked_text.ends_with("] postgres /srv/application"),
        "{masked_text}"
    );
}

#[test]
fn tool_argument_with_secret_name_is_masked() {
    let mut event = Event::ToolInvoked {
        name: "Login".into(),
        call_id: "c".into(),
        args: json!({"user": "ada", "auth": {"Password": "swordfish"}}),
        allowed_by: harness_core::DecisionSource::NoApprover,
    };
    assert_eq!(
        Masker::default().mask_event(&mut event),
        ["password".to_owned()].into()
    );
    assert!(!format!("{event:?}").contains("swordfish"));
}

const FILE_TEXT: &str = "# shown as [REDACTED:password]\nPASSWORD=swordfish77\n";

fn check_edit(new_text: &str) -> Result<(), PlaceholderError> {
    FileSecrets::new(&Masker::default(), FILE_TEXT).check_new_text(new_text)
}

#[test]
fn restore_values_keeps_literal_placeholder() {
    let masker = Masker::default();
    let secrets = FileSecrets::new(&masker, FILE_TEXT);
    assert_eq!(
        secrets.restore_values(&masker.to_masked(FILE_TEXT)),
        FILE_TEXT
    );
}

#[test]
fn edit_that_repeats_literal_placeholder_is_accepted() {
    assert_eq!(
        check_edit(&format!("{FILE_TEXT}# or [REDACTED:password]")),
        Ok(())
    );
}

#[test]
fn edit_that_deletes_secret_is_accepted() {
    assert_eq!(check_edit("# shown as [REDACTED:password]\n"), Ok(()));
}

#[test]
fn edit_that_replaces_secret_with_placeholder_is_rejected() {
    let result = check_edit("PASSWORD=[REDACTED:password]\n");
    assert_matches!(result, Err(PlaceholderError::UnknownPlaceholder(_)));
}

#[test]
fn edit_that_unmasks_secret_is_rejected() {
    let result = check_edit(&FILE_TEXT.replace("PASSWORD", "A"));
    assert_matches!(result, Err(PlaceholderError::ExposedValue(_)));
}

fn generate_text() -> impl Strategy<Value = String> {
    let fragment = r#"(PASSWORD|token|sk-|Bearer |://|\?key|-----(BEGIN|END) PRIVATE KEY-----|[=: "'@\\é\n(<;]|[a-zA-Z0-9]{1,30})"#;
    prop::collection::vec(fragment, 0..14).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 3000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn restoring_reverses_masking(text in generate_text()) {
        let masker = Masker::default();
        let masked_text = masker.to_masked(&*text);
        prop_assert_eq!(FileSecrets::new(&masker, &text).restore_values(&masked_text), &*text);
    }

    #[test]
    fn masking_twice_keeps_every_placeholder(text in generate_text()) {
        let masker = Masker::default();
        let masked_once = masker.to_masked(text);
        let masked_twice = masker.to_masked(&*masked_once);
        for placeholder in find_placeholders(&masked_once) {
            prop_assert!(masked_twice.contains(placeholder), "{} {}", masked_once, masked_twice);
        }
    }
}

#[test]
fn chunk_boundaries_do_not_change_the_result() {
    let cases = list_secret_cases();
    let lines = cases.iter().map(|case| case.expand_template() + "\n");
    let long_line = format!("{} PASSWORD={RANDOM_TEXT} ", "é".repeat(40)).repeat(8000);
    let text = lines.collect::<String>() + &long_line;
    let masker = Masker::default();
    for chunk_size in [1001, 65_537] {
        let mut stream = StreamMasker::new(masker.clone());
        let mut masked_text = String::new();
        for chunk in text.as_bytes().chunks(chunk_size) {
            stream.push_bytes(chunk);
            masked_text += &stream.take_complete_lines();
        }
        assert!(
            masked_text + &stream.take_all_text() == masker.to_masked(&*text),
            "{chunk_size}"
        );
    }
}

#[test]
fn line_by_line_masking_equals_masking_at_once() {
    let cases = list_secret_cases();
    let texts = cases.iter().map(|case| case.expand_template() + "\n");
    let masker = Masker::default();
    for text in texts {
        let text = "ordinary text\n".repeat(8) + &text;
        let mut stream = StreamMasker::new(masker.clone());
        let mut masked_text = String::new();
        for line in text.split_inclusive('\n') {
            stream.push_bytes(line.as_bytes());
            masked_text += &stream.take_complete_lines();
        }
        // Without a header, only its footer identifies a key, which is too late for a stream.
        if text.contains("-----BEGIN") || !text.contains("-----END") {
            assert_eq!(masked_text, masker.to_masked(&*text));
        }
    }
}

#[test]
fn scan_of_a_range_finds_the_secret_that_a_complete_scan_finds() {
    let masker = Masker::default();
    let padding = "ordinary text\n".repeat(1300);
    let cases = list_secret_cases();
    let texts = cases.iter().map(|case| case.expand_template() + "\n");
    let text = padding.clone() + &texts.collect::<String>() + &padding;
    let secrets = masker.find_secrets(text.as_bytes());
    assert!(secrets.len() > cases.len() / 2);
    for secret in secrets.iter().step_by(10) {
        let range = secret.range.start + 1..secret.range.end;
        let found_secrets = masker.find_secrets_in_range(text.as_bytes(), range);
        let found_ranges: Vec<_> = found_secrets.iter().map(|found| &found.range).collect();
        assert_eq!(found_ranges, [&secret.range]);
    }
}

#[test]
fn variable_with_sensitive_word_is_secret() {
    for name in [
        "SSHPASS",
        "DB_PASSWD_RO",
        "APP_SECRETS",
        "DB_PW",
        "STRIPE_KEY_EU",
        "GITLAB_PAT",
    ] {
        assert!(is_secret_variable(name, "x"), "{name}");
    }
}

#[test]
fn variable_with_similar_word_is_not_secret() {
    for name in [
        "PATH",
        "PWD",
        "OLDPWD",
        "GIT_AUTHOR_NAME",
        "GIT_CONFIG_KEY_0",
        "TOKENIZERS_PARALLELISM",
    ] {
        assert!(!is_secret_variable(name, "x"), "{name}");
    }
}

#[test]
fn quoted_password_argument_is_masked_whole() {
    let masked_text = mask_with_markers("mysql -p'Zq7x Kp00Lm' app");
    assert_eq!(masked_text, "mysql -p'§' app");
}

#[test]
fn password_option_is_found_on_a_continuation_line() {
    let masked_text = mask_with_markers("curl -s \\\n  -u ada:Zq7xKp00Lm https://example.com");
    assert_eq!(masked_text, "curl -s \\\n  -u ada:§ https://example.com");
}
