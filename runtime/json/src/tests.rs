use serde_json::value::RawValue;

use crate::{
    DuplicateKeys::{KeepLast, Refuse},
    Object, ParseError, Tree, canonical, compact, escape_unsafe, object, strip_whitespace, to_text,
};

const SPACED: &str =
    r#"{ "z" : [1.10, 123456789012345678901234567890], "a": "\u00b0 \" \/", "s": "\ud800" }"#;

fn raw(text: &str) -> &RawValue {
    serde_json::from_str(text).unwrap()
}

#[test]
fn compact_changes_spelling_only() {
    assert_eq!(
        compact(SPACED),
        r#"{"z":[1.10,123456789012345678901234567890],"a":"° \" /","s":"\ud800"}"#
    );
    assert_eq!(compact(r#""unfinished \"#), r#""unfinished \"#);
}

#[test]
fn stripping_whitespace_keeps_escapes() {
    assert_eq!(
        strip_whitespace(raw(SPACED)).get(),
        r#"{"z":[1.10,123456789012345678901234567890],"a":"\u00b0 \" \/","s":"\ud800"}"#
    );
}

#[test]
fn an_object_keeps_order_and_digits() {
    let mut read = Object::parse(r#"{"z":1.10,"a":null,"z":2.50}"#).unwrap();
    assert!(!read.has("a"));
    read.extend(object! {"m": [1], "a": true});
    assert_eq!(to_text(&read), r#"{"z":2.50,"a":true,"m":[1]}"#);
}

#[test]
fn a_tree_keeps_order_and_digits_and_follows_the_rule_on_duplicates() {
    let json = raw(r#"{"z":1,"\u0061":[1.10],"m":"\n","z":2e0}"#);
    let tree = Tree::parse(json, KeepLast).unwrap();
    assert_eq!(
        Vec::from_iter(tree.members().map(|(key, _)| key)),
        ["z", "a", "m"]
    );
    assert!(matches!(tree.get("z"), Some(Tree::Number("2e0"))));
    assert!(matches!(tree.list("a"), [Tree::Number("1.10")]));
    assert_eq!((tree.text("m"), tree.depth()), (Some("\n"), 2));
    assert_eq!(
        Tree::parse(json, Refuse).unwrap_err(),
        ParseError::DuplicateKey(r#""z""#.to_owned())
    );
}

#[test]
fn canonical_text_is_equal_when_python_finds_the_values_equal() {
    for (left, right, is_equal) in [
        (r#"{"a":1,"b":[-0]}"#, r#"{"b":[0.0],"\u0061":1e0}"#, true),
        ("1e2", "100", true),
        ("true", "1", false),
        (r#""1""#, "1", false),
        ("[[1],2]", "[[1,2]]", false),
        (
            "123456789012345678901234567890",
            "123456789012345678901234567891",
            false,
        ),
    ] {
        assert_eq!(
            canonical(raw(left)) == canonical(raw(right)),
            is_equal,
            "{left} {right}"
        );
    }
}

#[test]
fn unsafe_characters_are_escaped() {
    assert_eq!(
        escape_unsafe("é\n\r\t\u{1b}\u{85}\u{2028}\u{202e}\u{2066}\u{feff}"),
        r"é\n\r\u0009\u001b\u0085\u2028\u202e\u2066\ufeff"
    );
}
