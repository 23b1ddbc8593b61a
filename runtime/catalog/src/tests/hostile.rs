//! Input and schemas made to hang or overflow. Tests run on 2 MiB stacks, as validation does.

use serde_json::{Value, json};

use super::{accepts, taking, tool, verdict, warnings};
use crate::Tool;

fn nested(levels: usize, core: &str) -> String {
    format!("{}{core}{}", "[".repeat(levels), "]".repeat(levels))
}

/// A tool whose `x` is definition 0, where `step` makes each definition from a link to the next.
fn chain(length: usize, step: impl Fn(Value) -> Value, last: Value) -> Tool {
    let link = |index: usize| json!({"$ref": format!("#/$defs/{index}")});
    let steps = (0..length).map(|index| (index.to_string(), step(link(index + 1))));
    let definitions = Value::from_iter(steps.chain([(length.to_string(), last)]));
    tool(&json!({"properties": {"x": link(0)}, "$defs": definitions}).to_string())
}

#[test]
fn duplicate_keys_are_refused_at_any_depth() {
    let tool = tool("{}");
    assert_eq!(
        verdict(&tool, r#"{"a":1,"a":1}"#),
        r#"the input has the duplicate key "a""#
    );
    assert!(!accepts(&tool, r#"[{"k":{"a":1,"\u0061":2}}]"#));
    assert!(accepts(
        &tool,
        r#"[{"a":"a","b":{"a":"\\"}},{"a":"\"a\":"}]"#
    ));
}

#[test]
fn limits_on_an_input_hold_on_both_sides() {
    let tool = tool("{}");
    assert!(accepts(&tool, &nested(99, "")));
    for levels in [100, 1_000_000] {
        let input = format!(r#"{{"x":{}}}"#, nested(levels, ""));
        assert_eq!(
            verdict(&tool, &input),
            "the input is nested more than 100 levels deep"
        );
    }
    let objects = |count: usize| format!("[{}0]", "{},".repeat(count - 1));
    assert!(accepts(&tool, &objects(250_000)) && !accepts(&tool, &objects(250_001)));
}

#[test]
fn integers_of_any_size_are_integers() {
    let tool = taking(r#"{"type":"integer","minimum":0}"#);
    for digits in [20, 40, 400, 5000] {
        assert!(accepts(&tool, &"9".repeat(digits)));
        assert!(
            verdict(&tool, &format!(r#"{{"x":-{}}}"#, "9".repeat(digits))).contains("got -99999")
        );
    }
}

#[test]
fn messages_are_short_and_on_one_line() {
    let tool = tool(r#"{"additionalProperties":{"type":"null"}}"#);
    let long = "é".repeat(100_000);
    let message = verdict(&tool, &format!(r#"{{"\n\u001b{long}":"{long}"}}"#));
    assert!(
        message.chars().count() < 400 && !message.contains(['\n', '\u{1b}']),
        "{message}"
    );
    assert!(verdict(&tool, r#"{"x":"\ud83d"}"#).contains("surrogate"));
}

#[test]
fn references_that_consume_no_input_are_cut() {
    let back = json!({"$ref": "#/$defs/0", "type": "string"});
    for tool in [
        chain(0, |next| next, back.clone()),
        chain(3, |next| json!({"allOf": [next, next]}), back),
        chain(
            5000,
            |next| json!({"allOf": [next], "type": "string"}),
            json!({}),
        ),
    ] {
        assert!(accepts(&tool, r#""a""#) && !accepts(&tool, "1"));
        assert!(warnings(&tool).contains("loop or too long a chain"));
    }
}

#[test]
fn references_that_fan_out_take_no_exponential_time() {
    let null = json!({"type": "null"});
    for keyword in ["allOf", "anyOf"] {
        let wide = chain(10, |next| json!({keyword: vec![next; 12]}), null.clone());
        assert!(accepts(&wide, "null") && !accepts(&wide, "1"));
        let deep = chain(
            90,
            |next| json!({keyword: [{"items": next}, {"items": next, "minItems": 1}]}),
            null.clone(),
        );
        assert!(accepts(&deep, &nested(90, "null")) && !accepts(&deep, &nested(90, "1")));
        let closed = chain(
            10,
            |next| json!({keyword: vec![next; 12], "unevaluatedProperties": false}),
            json!({"properties": {"a": {}}}),
        );
        assert!(accepts(&closed, r#"{"a":1}"#) && !accepts(&closed, r#"{"b":1}"#));
    }
}

#[test]
fn recursive_unions_take_no_exponential_time() {
    let items = json!({"$ref": "#/$defs/0"});
    let branch = json!({"type": "array", "items": items});
    let tool = chain(0, |next| next, json!({"anyOf": [branch, branch, branch]}));
    assert!(accepts(&tool, &nested(99, "")) && !accepts(&tool, &nested(99, "1")));
}

#[test]
fn the_deepest_schemas_and_input_fit_the_stack() {
    let cycle = chain(
        20,
        |next| json!({"allOf": [next], "minItems": 0}),
        json!({"type": "array", "items": {"$ref": "#/$defs/0"}}),
    );
    assert!(accepts(&cycle, &nested(99, "")) && !accepts(&cycle, &nested(99, "1")));
    let bury = |next| (0..90).fold(next, |inner, _| json!({"items": inner}));
    let long = chain(20, bury, json!({}));
    assert!(accepts(&long, &nested(99, "")));
    assert!(accepts(
        &chain(3000, |next| json!({"items": next}), json!({})),
        &nested(99, "")
    ));
}

#[test]
fn patterns_take_linear_time() {
    assert!(!accepts(
        &taking(r#"{"pattern":"^(a+)+$"}"#),
        &format!(r#""{}!""#, "a".repeat(10_000))
    ));
}

#[test]
fn a_huge_key_is_not_copied_for_each_subschema_below_it() {
    let below = json!({"anyOf": vec![json!({"$ref": "#"}); 30_000]});
    let tool = tool(
        &json!({"dependentSchemas": {"k".repeat(500_000): below}, "required": ["x"]}).to_string(),
    );
    assert!(warnings(&tool).ends_with("lies at too long a path"));
    assert!(accepts(&tool, "1") && verdict(&tool, "{}") != "ok");
}

#[test]
fn nested_unevaluated_keywords_take_no_exponential_time() {
    let closed = |levels| {
        let wrap = |inner, _| json!({"allOf": [inner], "unevaluatedProperties": false});
        taking(
            &(0..levels)
                .fold(json!({"properties": {"a": {"type": "null"}}}), wrap)
                .to_string(),
        )
    };
    assert!(!accepts(&closed(4), r#"{"b":1}"#) && warnings(&closed(4)).is_empty());
    for tool in [closed(5), closed(45)] {
        assert!(accepts(&tool, r#"{"a":null}"#) && !accepts(&tool, r#"{"a":1}"#));
        assert!(warnings(&tool).contains("too many unevaluated keywords"));
    }
}

#[test]
fn items_that_are_equal_as_floats_are_told_apart_in_linear_time() {
    let tool = taking(r#"{"uniqueItems":true}"#);
    let pairs = (0..20_000)
        .map(|index: u64| json!([(1_u64 << 63) + index / 200, (1_u64 << 63) + index % 200]));
    assert!(accepts(&tool, &Value::from_iter(pairs).to_string()));
    assert!(accepts(&tool, &format!("[{0}0,{0}1]", "9".repeat(30))));
    assert_eq!(
        verdict(&tool, r#"{"x":[1,1.0]}"#),
        "`x` must not repeat an item, got [1,1.0]"
    );
    assert!(!accepts(&tool, r#"[{"a":1,"b":2},{"b":2,"a":1}]"#));
}
