use serde_json::json;

use super::*;

fn tool() -> Tool {
    let description = "Gives each one's thrust and torque.";
    Tool::new("list_gizmos", description, &json!({"type": "object"})).unwrap()
}

fn seen(results: &[&str]) -> Seen {
    Seen::of(&tool(), results.iter().map(|it| (ReplyKind::Json, *it)))
}

fn shown(results: &[&str]) -> String {
    seen(results).describe(Convention::Values)
}

#[test]
fn results_and_items_add_up_to_one_shape() {
    let page = r#"{"items": [{"id": 1, "note": "x"}, {"id": 2.5e999, "tags": []}], "next": null}"#;
    assert_eq!(
        shown(&[page, r#"{"items": [], "next": "\ud83d"}"#]),
        r#"{"items": [{"id": int | float, "note"?: str, "tags"?: []}], "next": str | None}"#
    );
}

#[test]
fn keys_that_are_data_are_hidden() {
    for (json, expected) in [
        (r#"{"ann@example.com": 1}"#, "{<key>: int}"),
        (r#"{"o_1": {"paid": true}}"#, r#"{<key>: {"paid": bool}}"#),
        (r#"{"2026-01-02": 1, "U024BE7LH": 2}"#, "{<key>: int}"),
        (
            r#"{"alice": 1, "bob": 2.5, "cy": null}"#,
            "{<key>: int | float | None}",
        ),
        (r#"{"alice": {"age": 3}}"#, r#"{<key>: {"age": int}}"#),
        (r#"{"Alice": [1]}"#, "{<key>: [int]}"),
        (r#"{"alice": 5}"#, "{<key>: int}"),
        (r#"[{"bob": ""}, {"bob": ""}]"#, "[{<key>: str}]"),
        (
            r#"{"total": 3, "maria": 1}"#,
            r#"{"total": int, <key>: int}"#,
        ),
        (
            r#"{"frob": [{"id": 1}], "zork": [{"id": 2}], "quux": []}"#,
            r#"{<key>: [{"id": int}]}"#,
        ),
        (r#"{"Ann Page": 1, "José": 2, "page": 3}"#, "{<key>: int}"),
        (r#"{"user_alice": "", "user_bob": ""}"#, "{<key>: str}"),
        (
            r#"{"ann.lee": 1, "unit": ""}"#,
            r#"{"unit": str, <key>: int}"#,
        ),
        (
            r#"{"owed": {"ann": 1}, "ok": true}"#,
            r#"{"owed": {<key>: int}, "ok": bool}"#,
        ),
        (
            r#"[{"ann": 1, "bob": 2}, {"ann": 3, "bob": 4}]"#,
            "[{<key>: int}]",
        ),
        (
            r#"{"ann": {"id": 1}, "bob": {"id": 2}, "count": 2, "page": 1}"#,
            r#"{"count": int, "page": int, <key>: {"id": int}}"#,
        ),
    ] {
        assert_eq!(shown(&[json]), expected, "{json}");
    }
}

#[test]
fn the_names_of_fields_are_kept() {
    for json in [
        r#"{"width": 1, "height": 2}"#,
        r#"{"First Name": "", "lastName": "", "line_1": "", "sha256": "", "@type": ""}"#,
        r#"{"frobs": []}"#,
        r#"{"thrust": 1, "torque": 2}"#,
        r#"{"temp_c": 1, "wind_kph": 2, "pressure_hpa": 3}"#,
        r#"{"o": 1, "h": 2, "l": 3, "c": 4}"#,
        r#"{"gizmos": {}}"#,
        r#"{"frob": 1, "zork": ""}"#,
        r#"{"bid": 1.5, "ask": 2.5}"#,
        r#"{"wins": 1, "losses": 2, "draws": 3}"#,
        r#"{"items": [{"frob": "", "zork": ""}]}"#,
        r#"{"frobs": [{"id": 1}], "zorks": [{"name": ""}]}"#,
        r#"[{"frob": "", "zork": ""}, {"frob": "", "zork": ""}]"#,
    ] {
        assert!(!shown(&[json]).contains("<key>"), "{json}");
    }
}

#[test]
fn json_inside_text_is_said_to_be_so() {
    let text = |text| Seen::of(&tool(), [(ReplyKind::Text, text)]);
    let expected = r#"a str, whose json.loads is {"id": int}"#;
    assert_eq!(text(r#" {"id": 1}"#).describe(Convention::Values), expected);
    assert_eq!(
        seen(&[r#"{"id": 1}"#]).describe(Convention::Hosted),
        expected
    );
    assert_eq!(text("[warning] no").describe(Convention::Hosted), "str");
    assert_eq!(text("[1]").schema(Convention::Values).kind(), "string");
    assert_eq!(text("[1]").schema(Convention::Hosted).kind(), "array");
}

#[test]
fn a_schema_requires_what_was_always_there() {
    let seen = seen(&[
        r#"{"id": 1, "scores": {"Ann Lee": null, "Bo Wu": 1}}"#,
        r#"{"id": 2}"#,
    ]);
    let scores = json!({"type": "object", "additionalProperties": {"type": ["integer", "null"]}});
    assert_eq!(
        serde_json::to_value(seen.schema(Convention::Values)).unwrap(),
        json!({"type": "object", "properties": {"id": {"type": "integer"}, "scores": scores}, "required": ["id"]})
    );
}

/// Each of 12 fields holds the same again.
fn bushy(depth: usize) -> String {
    let field = |letter| format!(r#""{letter}_id": {}"#, bushy(depth - 1));
    match depth {
        0 => "1".to_owned(),
        _ => format!("{{{}}}", Vec::from_iter(('a'..='l').map(field)).join(",")),
    }
}

#[test]
fn wide_deep_and_broken_json_has_a_short_shape() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_eq!(shown(&[&deep]), "[[[[[[[[[...]]]]]]]]]");
    let wide = shown(&[&bushy(4)]);
    assert!(wide.len() <= SHOWN_BYTES && wide.contains(r#""l_id": {...}"#));
    for broken in ["", "{", r#"{""#, "]", r#"{"é":"#] {
        assert!(shown(&[broken]).len() < 20);
    }
}

#[test]
fn a_long_lists_first_items_stand_for_it_and_what_follows_is_read() {
    let rows = format!("[{}null]", r#"{"id": [1]},"#.repeat(40_000));
    assert_eq!(shown(&[&rows]), r#"[{"id": [int]}]"#);
    assert_eq!(
        shown(&[&format!(r#"{{"items": {rows}, "next": "b"}}"#)]),
        r#"{"items": [{"id": [int]}], "next": str}"#
    );
}

#[test]
fn memory_is_bounded_and_kept_apart_by_owner() {
    let (shapes, large) = (Shapes::default(), seen(&[&bushy(3)]));
    for tool in 0..200 {
        shapes.learn(&tool.to_string(), large.clone());
    }
    assert!((MEMORY_BYTES / 2..=MEMORY_BYTES).contains(&shapes.bytes()));
    assert!(shapes.get("0").is_none() && shapes.get("199").is_some());
    let owner = "other".into();
    assert!(Shapes { owner, ..shapes }.get("199").is_none());
}
