use serde_json::Value;

use super::LazyDocument;
use super::parser::parse_tokens;
use crate::text::{LazyText, parse_json};

const DOCUMENT: &str = concat!(
    r#"{"plain":"a string that is longer than one block, and so has a block of its own: 日本語","#,
    r#""numbers":[0,10,-1,0.25,2.5e3,9999999999999999999,18446744073709551616], "empty" : [ [], {} ],"#,
    r#""literals":[true,false,null],"common\n":"\\\"\n\t\r, which are decoded only if they are used\\","#,
    r#""another string that separates the two blocks":"from each other","unusual":"\u00e9\ud83d\ude00\/"}"#
);

fn assert_equals_serde_json(json: &[u8]) {
    let expected_value = parse_json::<Value>(json).ok();
    let document = LazyDocument::from_json(json).ok();
    let context = json.escape_ascii();
    assert_eq!(
        document.as_deref().map(Value::from),
        expected_value,
        "{context}"
    );
    let copy = document.map(|document| document.to_document());
    assert_eq!(
        copy.as_deref().map(Value::from),
        expected_value,
        "{context}"
    );
}

#[test]
fn value_equals_that_of_serde_json_after_any_edit() {
    assert!(parse_tokens(DOCUMENT).is_some());
    for offset in 0..DOCUMENT.len() {
        let (prefix, suffix) = DOCUMENT.as_bytes().split_at(offset);
        let replacements = b"\"\\,: 0-.e]}\0\t\xFF".chunks(1);
        for replacement in replacements.chain([&b""[..], "é".as_bytes()]) {
            assert_equals_serde_json(&[prefix, replacement, &suffix[1..]].concat());
            assert_equals_serde_json(&[prefix, replacement].concat());
        }
    }
}

#[test]
fn backslashes_are_paired_at_any_offset_in_a_block() {
    for offset in 0..64 {
        for backslash_count in (0..6).chain(127..130) {
            for suffix in ["", "\"", "n", "q"] {
                let text = "x".repeat(offset) + &"\\".repeat(backslash_count) + suffix;
                let json = format!(r#"["{text}",""]"#);
                let is_valid = json.parse::<Value>().is_ok();
                assert_eq!(parse_tokens(&json).is_some(), is_valid, "{json}");
                assert_equals_serde_json(json.as_bytes());
            }
        }
    }
}

#[test]
fn both_forms_of_a_text_have_the_same_encoding() {
    let document = LazyDocument::from_json(DOCUMENT.as_bytes()).unwrap();
    let text = document["common\n"].as_lazy_text().unwrap();
    std::assert_matches!(text, LazyText::Encoded(_));
    let decoded_text = LazyText::from(document["common\n"].as_str().unwrap());
    assert_eq!(decoded_text.to_encoded(), text.to_encoded());
}

#[test]
fn index_that_does_not_exist_yields_null() {
    let document = LazyDocument::from_json(DOCUMENT.as_bytes()).unwrap();
    assert_eq!(document["numbers"][2].as_i64(), Some(-1));
    assert!(document["numbers"][7]["missing"][0].is_null());
    assert!(document["numbers"][""].is_null());
    assert!(document[0].is_null());
}

#[test]
fn deep_nesting_is_left_to_serde_json() {
    assert_equals_serde_json(("[".repeat(100) + &"]".repeat(100)).as_bytes());
    assert!(LazyDocument::from_json(&[b'['; 100_000]).is_err());
}

#[test]
fn last_member_with_a_key_is_used_in_an_object_of_any_size() {
    for member_count in [1, 1000] {
        let members: String = (0..member_count)
            .map(|index| format!(r#""{index}":[{index}],"#))
            .collect();
        let json = format!(r#"{{"key":1,{members}"key":2}}"#);
        let document = LazyDocument::from_json(json.as_bytes()).unwrap();
        assert_eq!(document["key"].as_u64(), Some(2));
        assert_eq!(document["0"][0].as_u64(), Some(0));
        assert!(document["missing"].is_null());
    }
}
