//! A check takes work in proportion to the schema and the input, or is refused.

use serde_json::{Value, json, value::to_raw_value};

use super::{accepts, taking, tool, verdict, warnings};
use crate::{CatalogError, schema::Schema};

const TOO_MUCH: &str = "the input could not be checked: this schema needs too much work for an input of this size; pass less in each call";

/// The steps that accepting `x` takes.
fn steps(schema: &Value, x: Value) -> usize {
    let schema = Schema::new(&to_raw_value(schema).unwrap()).unwrap();
    let input = to_raw_value(&json!({"x": x})).unwrap();
    let mut budget = 1 << 40;
    schema.validate(&input, &mut budget).unwrap();
    (1 << 40) + 32 * (schema.text().get().len() + input.get().len()) - budget
}

fn repeated(item: Value, count: usize) -> Value {
    vec![item; count].into()
}

#[test]
fn unique_items_at_each_level_read_a_deep_input_once() {
    let node = json!({"type": ["array", "integer"], "uniqueItems": true, "items": {"$ref": "#/$defs/node"}});
    let schema = json!({"properties": {"x": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}});
    let numbers = || Value::from_iter(0..100_000);
    let alone = (0..90).fold(numbers(), |inner, _| Value::from(vec![inner]));
    let with_siblings = (0..90).fold(numbers(), |inner, _| Value::from(vec![inner, json!(0)]));
    let flat = steps(&schema, numbers());
    assert!(steps(&schema, alone) < 2 * flat);
    assert!(steps(&schema, with_siblings) < 2 * flat);
}

#[test]
fn a_large_schema_on_each_of_many_items_is_refused() {
    let floats = Value::from_iter((0..10_000).map(|index| f64::from(index) + 0.5));
    for (items, item) in [
        (json!({"enum": floats}), json!(9999.5)),
        (
            json!({"allOf": repeated(json!({"minimum": 0}), 10_000)}),
            json!(1),
        ),
        // These never look at the input.
        (json!({"allOf": repeated(json!({}), 10_000)}), json!(1)),
        (
            json!({"not": {"anyOf": repeated(json!(false), 10_000)}}),
            json!(1),
        ),
    ] {
        let tool = taking(&json!({"items": items}).to_string());
        assert!(accepts(&tool, &repeated(item.clone(), 100).to_string()));
        assert_eq!(
            verdict(&tool, &json!({"x": repeated(item, 20_000)}).to_string()),
            TOO_MUCH
        );
    }
}

#[test]
fn running_out_of_steps_under_not_lets_nothing_through() {
    let each = json!({"items": {"allOf": repeated(json!({"minimum": 0}), 10_000)}});
    let tool = taking(&json!({"not": each}).to_string());
    assert_eq!(
        verdict(&tool, &json!({"x": repeated(json!(1), 20_000)}).to_string()),
        TOO_MUCH
    );
}

#[test]
fn a_pattern_with_many_active_states_is_refused_on_long_text_only() {
    let text = |length: usize| json!({"x": "a".repeat(length)}).to_string();
    let costly = taking(r#"{"pattern":"a[ab]{4000}$"}"#);
    assert_eq!(verdict(&costly, &text(4001)), "ok");
    assert_eq!(verdict(&costly, &text(1_000_000)), TOO_MUCH);
    assert_eq!(
        verdict(
            &taking(r#"{"pattern":"^[A-Za-z0-9+/]*={0,2}$"}"#),
            &text(4_000_000)
        ),
        "ok"
    );
    let bounded = taking(r#"{"items":{"pattern":"^[a-z]{0,5000}$"}}"#);
    assert!(accepts(
        &bounded,
        &repeated(json!("a".repeat(5000)), 200).to_string()
    ));
}

#[test]
fn large_patterns_share_one_limit() {
    let patterns =
        (0..200).map(|index| json!({"pattern": format!("^(aa|[^b]){{0,{}}}$", 800 + index)}));
    let tool = taking(&json!({"allOf": Value::from_iter(patterns)}).to_string());
    assert!(
        warnings(&tool).contains("limit on compiling patterns"),
        "{}",
        warnings(&tool)
    );
    assert!(accepts(&tool, r#""a""#) && !accepts(&tool, &json!("c".repeat(801)).to_string()));
}

#[test]
fn examples_share_one_budget() {
    let floats = Value::from_iter((0..2000).map(|index| f64::from(index) + 0.5));
    let tool = taking(&json!({"enum": floats}).to_string());
    let examples = |count: usize| {
        tool.clone()
            .with_examples(vec![json!({"x": 1999.5}); count])
    };
    assert!(examples(20).is_ok());
    let Err(CatalogError::Example { cause, .. }) = examples(2000) else {
        panic!("they were all checked");
    };
    assert_eq!(cause.to_string(), TOO_MUCH);
}

#[test]
fn explaining_a_union_does_not_copy_a_huge_enum_for_each_branch() {
    let names = Value::from_iter((0..30_000).map(|index| format!("name {index}")));
    let x = json!({"anyOf": repeated(json!({"$ref": "#/$defs/name"}), 10_000)});
    let tool =
        tool(&json!({"properties": {"x": x}, "$defs": {"name": {"enum": names}}}).to_string());
    assert_eq!(
        verdict(&tool, r#"{"x":1}"#),
        "`x` must fit one of its alternatives, got 1"
    );
}

#[test]
fn targets_inside_targets_are_not_compiled_once_for_each() {
    let compiled = |targets: usize| {
        let nested = (0..80).fold(
            json!({"enum": Vec::from_iter(0..5000)}),
            |inner, _| json!({"items": inner}),
        );
        let link = |level| json!({"$ref": format!("#/$defs/a{}", "/items".repeat(level))});
        let x = json!({"anyOf": Value::from_iter((0..targets).map(link))});
        let tool = tool(&json!({"properties": {"x": x}, "$defs": {"a": nested}}).to_string());
        let deep = |core| format!("{}{core}{}", "[".repeat(80), "]".repeat(80));
        assert!(accepts(&tool, &deep(7)) && warnings(&tool).is_empty());
        assert!(targets > 1 || !accepts(&tool, &deep(5000)));
        tool.validator_bytes()
    };
    assert!(compiled(80) < 6 * compiled(1));
}

#[test]
fn many_unevaluated_keywords_do_not_each_collect_a_huge_schema() {
    let keys = Value::from_iter((0..2000).map(|index| (format!("k{index}"), json!(true))));
    let closed = json!({"$ref": "#/$defs/base", "unevaluatedProperties": false});
    let sharing = |count: usize| {
        let x = json!({"prefixItems": repeated(closed.clone(), count)});
        tool(&json!({"properties": {"x": x}, "$defs": {"base": {"properties": keys}}}).to_string())
    };
    assert!(warnings(&sharing(20)).is_empty() && !accepts(&sharing(20), r#"[{"z":1}]"#));
    assert!(warnings(&sharing(2000)).contains("too many unevaluated keywords"));
}

#[test]
fn patterns_that_are_slow_to_read_are_left_out() {
    for (start, piece) in [("", r"\cA"), ("", r"\p{L}"), ("(?i)", "[\u{1}-\u{10ffff}]")] {
        let with = |count| {
            taking(&json!({"pattern": start.to_owned() + &piece.repeat(count)}).to_string())
        };
        assert!(warnings(&with(2)).is_empty() && !accepts(&with(2), r#""""#));
        assert!(warnings(&with(20_000)).contains("limit on compiling patterns"));
    }
}

#[test]
fn a_union_over_references_that_fan_out_compiles() {
    let link = |index: usize| json!({"$ref": format!("#/$defs/{index}")});
    let steps = (0..8).map(|index| {
        (
            index.to_string(),
            json!({"allOf": repeated(link(index + 1), 300)}),
        )
    });
    let definitions = Value::from_iter(steps.chain([("8".to_owned(), json!({"required": ["a"]}))]));
    let x = json!({"anyOf": repeated(link(0), 3)});
    let tool = tool(&json!({"properties": {"x": x}, "$defs": definitions}).to_string());
    assert!(accepts(&tool, r#"{"a":1}"#) && !accepts(&tool, "{}"));
}

#[test]
fn a_tag_picks_the_branch_of_a_large_union() {
    let branch = |index: usize| json!({"properties": {"kind": {"const": format!("k{index}")}, "n": {"maximum": index}}, "required": ["kind"]});
    let items = Value::from_iter((0..250).map(branch).chain([json!({"type": "null"})]));
    let schema = json!({"properties": {"x": {"items": {"oneOf": items}}}});
    let spent = steps(&schema, repeated(json!({"kind": "k249", "n": 1}), 100));
    assert!(spent < 100 * 250 * 2, "{spent}");
    assert_eq!(
        verdict(&tool(&schema.to_string()), r#"{"x":[{"kind":"k7","n":8}]}"#),
        "`x[0].n` must be at most 7, got 8"
    );
}
