use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{accepts, taking, tool, verdict, warnings};

#[test]
fn a_refusal_names_the_field_and_the_value() {
    let shapes = r#"{"oneOf":[
        {"properties":{"kind":{"const":"circle"},"radius":{"type":"number"}}},
        {"properties":{"kind":{"const":"square"},"side":{"type":"number"}}}]}"#;
    let rows = r#"{"anyOf":[{"type":"null"},{"items":{"required":["id"],"properties":{"a/b":{"minimum":1}}}}]}"#;
    for (schema, x, message) in [
        (
            r#"{"type":"integer"}"#,
            r#"{"b": 1.50, "a": 2}"#,
            r#"`x` must be of type integer, got {"b":1.50,"a":2}"#,
        ),
        (
            r#"{"enum":["Q1","Q2"]}"#,
            r#""Q5""#,
            r#"`x` must be one of ["Q1","Q2"], got "Q5""#,
        ),
        (
            r#"{"anyOf":[{"type":"string"},{"type":"null"}]}"#,
            "1",
            "`x` must be of type string or be of type null, got 1",
        ),
        (
            rows,
            r#"[{"id":1},{"id":2,"a/b":0}]"#,
            "`x[1].a/b` must be at least 1, got 0",
        ),
        (rows, "[{}]", r#"`x[0]` must have the required field "id""#),
        (
            shapes,
            r#"{"kind":"square","side":"2"}"#,
            r#"`x.side` must be of type number, got "2""#,
        ),
        (
            shapes,
            r#"{"kind":"oval"}"#,
            r#"`x.kind` must be "circle" or be "square", got "oval""#,
        ),
        (
            shapes,
            "{}",
            "`x` must fit exactly one of its alternatives, not several, got {}",
        ),
        (
            r#"{"properties":{"a":{}},"additionalProperties":false}"#,
            r#"{"b":1}"#,
            r#"`x` must not have the unknown field "b""#,
        ),
        (
            r#"{"additionalProperties":false}"#,
            r#"{"b":1}"#,
            r#"`x` must not have the unknown field "b""#,
        ),
    ] {
        assert_eq!(
            verdict(&taking(schema), &format!(r#"{{"x":{x}}}"#)),
            message
        );
    }
    assert_eq!(
        verdict(&tool("{}"), "[]"),
        "the input must be an object, got []"
    );
}

#[test]
fn older_drafts_and_local_references_are_enforced_without_a_warning() {
    for (schema, good, bad) in [
        (
            r#"{"items":[{"type":"string"}],"additionalItems":false}"#,
            r#"["a"]"#,
            r#"["a",1]"#,
        ),
        (
            r#"{"dependencies":{"a":["b"]}}"#,
            r#"{"a":1,"b":1}"#,
            r#"{"a":1}"#,
        ),
        (
            r#"{"type":"string","nullable":true,"format":"date"}"#,
            "null",
            "1",
        ),
        (
            r##"{"$ref":"#/properties/x/a%20b/c~1d","a b":{"c/d":{"type":"null"}}}"##,
            "null",
            "1",
        ),
        (
            r##"{"$ref":"#n","$defs":{"n":{"$anchor":"n","type":"null"}}}"##,
            "null",
            "1",
        ),
        (
            r##"{"$id":"urn:x","$ref":"#/$defs/n","$defs":{"n":{"type":"null"}}}"##,
            "null",
            "1",
        ),
        (
            r##"{"type":"array","items":{"$ref":"#/properties/x"}}"##,
            "[[[]]]",
            "[[[1]]]",
        ),
        (r#"{"pattern":"^\\d+$"}"#, r#""12""#, r#""1a""#),
    ] {
        let tool = taking(schema);
        assert!(accepts(&tool, good) && !accepts(&tool, bad), "{schema}");
        assert_eq!(warnings(&tool), "");
    }
}

#[test]
fn a_broken_keyword_gives_a_warning_and_the_rest_is_enforced() {
    for (schema, good, bad, place) in [
        (r#"{"type":{"2":"EDGE"},"maximum":3}"#, "2", "4", "x/type"),
        (
            r#"{"minimum":0,"exclusiveMinimum":true}"#,
            "1",
            "0",
            "x/exclusiveMinimum",
        ),
        (
            r#"{"type":"string","required":true}"#,
            r#""""#,
            "1",
            "x/required",
        ),
        (
            r#"{"properties":{"a":{"type":"null"},"required":["a"]}}"#,
            "{}",
            r#"{"a":1}"#,
            "x/properties/required",
        ),
        (
            r#"{"type":"string","pattern":"(a)\\1"}"#,
            r#""b""#,
            "1",
            "x/pattern",
        ),
        (
            r#"{"type":"string","$ref":"other.json"}"#,
            r#""""#,
            "1",
            "x/$ref",
        ),
        (
            r##"{"type":"string","$ref":"#/gone"}"##,
            r#""""#,
            "1",
            "x/$ref",
        ),
        // Leaving the broken part out must not refuse more.
        (
            r#"{"type":"string","not":{"pattern":"("}}"#,
            r#""""#,
            "1",
            "x/not/pattern",
        ),
        (
            r##"{"type":"string","not":{"$ref":"#/properties/x/d"},"d":{"pattern":"("}}"##,
            r#""""#,
            "1",
            "x/d/pattern",
        ),
        (
            r#"{"type":"string","oneOf":[{"pattern":"("},{"const":"a"}]}"#,
            r#""a""#,
            "1",
            "x/oneOf/0/pattern",
        ),
        (
            r#"{"type":"object","patternProperties":{"(":{}},"additionalProperties":false}"#,
            r#"{"a":1}"#,
            "1",
            "x/patternProperties",
        ),
    ] {
        let tool = taking(schema);
        assert!(accepts(&tool, good) && !accepts(&tool, bad), "{schema}");
        assert!(
            warnings(&tool).contains(&format!(" at /properties/{place} ")),
            "{}",
            warnings(&tool)
        );
    }
}

fn values() -> impl Strategy<Value = Value> {
    let scalars = prop::sample::select(vec![
        json!(null),
        json!(true),
        json!(0),
        json!(2.5),
        json!(""),
        json!("ab"),
    ]);
    scalars.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[abc]", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn schemas() -> impl Strategy<Value = Value> {
    let leaves = prop::sample::select(vec![
        json!({}),
        json!(false),
        json!({"type": "object"}),
        json!({"type": ["integer", "array"]}),
        json!({"enum": [0, "ab", null]}),
        json!({"required": ["a"], "minLength": 1}),
        json!({"pattern": "^a", "exclusiveMaximum": 2, "uniqueItems": true}),
        json!({"items": {"$ref": "#/properties/x"}}),
        json!({"$ref": "#/$defs/small"}),
        json!({"oneOf": [
            {"properties": {"a": {"const": 0}}},
            {"properties": {"a": {"enum": ["ab"]}, "b": false}},
            {"$ref": "#/$defs/small"},
        ]}),
    ]);
    leaves.prop_recursive(3, 16, 3, |inner| {
        let single = "not|if|then|else|items|contains|propertyNames|(additional|unevaluated)Properties|unevaluatedItems";
        let keyword = prop_oneof![
            (single, inner.clone()),
            ("allOf|anyOf|oneOf|prefixItems", prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from)),
            ("properties|patternProperties|dependentSchemas", prop::collection::vec(("[ab]", inner), 1..3).prop_map(Value::from_iter)),
        ];
        prop::collection::vec(keyword, 1..4).prop_map(Value::from_iter)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rebuilding_a_sound_schema_changes_no_verdict(x in schemas(), inputs in prop::collection::vec(values(), 12)) {
        let schema = json!({"properties": {"x": x}, "$defs": {"small": {"maxItems": 1, "properties": {"c": true}}}});
        let (original, rebuilt) = (jsonschema::validator_for(&schema).unwrap(), tool(&schema.to_string()));
        prop_assert_eq!(warnings(&rebuilt), "");
        for input in inputs {
            prop_assert_eq!(accepts(&rebuilt, &input.to_string()), original.is_valid(&json!({"x": input})), "{}", input);
        }
    }
}

#[test]
fn a_schema_is_recursive_when_a_subschema_in_use_leads_back_to_itself() {
    for (x, is_recursive) in [
        (r##"{"items":{"$ref":"#"}}"##, true),
        (r##"{"$anchor":"n","items":{"$ref":"#n"}}"##, true),
        (r##"{"$id":"urn:n","items":{"$ref":"urn:n"}}"##, true),
        (r##"{"items":{"$ref":"#/properties/%78"}}"##, true),
        (r##"{"properties":{"definitions":{"$ref":"#"}}}"##, true),
        (r##"{"$defs":{"unused":{"$ref":"#"}}}"##, false),
        (
            r##"{"default":{"$ref":"#"},"items":{"$ref":"#/gone"}}"##,
            false,
        ),
        (
            r##"{"prefixItems":[{"$ref":"#n"},{"$ref":"#n"}],"$defs":{"n":{"$anchor":"n"}}}"##,
            false,
        ),
    ] {
        assert_eq!(taking(x).is_recursive(), is_recursive, "{x}");
    }
}
