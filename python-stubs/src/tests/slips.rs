use super::stubs;
use crate::{
    Arguments, Binding,
    Convention::{self, Hosted, Values},
};

/// What `x` becomes under this schema, which a stored binding must give again.
fn converted(schema: &str, x: &str) -> Option<String> {
    let stubs = stubs(&format!(
        r#"{{"properties":{{"x":{schema}}},"required":["x"],"$defs":{{"n":{{"type":"integer"}}}}}}"#
    ));
    let text = format!(r#"[[],{{"x":{x}}}]"#);
    let arguments = Arguments::parse(&text).unwrap();
    let stub = stubs.get("f").unwrap();
    let (binding, input) = stub.bind_converting(&arguments, Values).ok()?;
    let stored: Binding = serde_json::from_str(&serde_json::to_string(&binding).unwrap()).unwrap();
    assert_eq!(stored.apply(&arguments).unwrap().get(), input.get());
    let input = input.get();
    Some(input[r#"{"x":"#.len()..input.len() - 1].to_owned())
}

#[test]
fn a_value_is_converted_only_without_loss() {
    for (kind, given, expected) in [
        ("integer", r#""2""#, Some("2")),
        ("integer", r#""-2.00""#, Some("-2")),
        (
            "integer",
            r#""123456789012345678901""#,
            Some("123456789012345678901"),
        ),
        ("number", r#""1.10""#, Some("1.10")),
        ("boolean", r#""False""#, Some("false")),
        ("string", "12", Some(r#""12""#)),
        ("array", r#""[1,\n2]""#, Some("[1,2]")),
        (
            "object",
            r#""{\"b\": 1, \"a\": 2}""#,
            Some(r#"{"b":1,"a":2}"#),
        ),
        ("integer", r#""2.5""#, None),
        ("integer", r#""007""#, None),
        ("integer", r#""+2""#, None),
        ("integer", r#""""#, None),
        ("integer", r#""1,\"y\":2""#, None),
        ("integer", "true", None),
        ("number", r#""NaN""#, None),
        ("number", r#""1e999""#, None),
        ("boolean", r#""no""#, None),
        ("boolean", "1", None),
        ("string", "3.1", None),
        ("string", "null", None),
        ("array", r#""a""#, None),
        ("object", r#""{\"a\":1,\"a\":2}""#, None),
    ] {
        let outcome = converted(&format!(r#"{{"type":"{kind}"}}"#), given);
        assert_eq!(outcome.as_deref(), expected, "{given} as {kind}");
    }
}

#[test]
fn conversion_follows_the_schema_to_any_depth_and_validation_decides() {
    let tagged = r#"{"oneOf":[{"properties":{"kind":{"const":"a"},"id":{"type":"integer"}}},
        {"properties":{"kind":{"const":"b"},"id":{"type":"string"}}}]}"#;
    for (schema, given, expected) in [
        (
            r##"{"items":{"properties":{"n":{"$ref":"#/$defs/n"},"s":{"type":"string"}}}}"##,
            r#"[{"s":"1","n":"2"},{"z":["3"],"n":"4"}]"#,
            Some(r#"[{"s":"1","n":2},{"z":["3"],"n":4}]"#),
        ),
        (
            r#"{"prefixItems":[{"type":["string","integer"]}],"items":{"type":"integer"}}"#,
            r#"["1","2"]"#,
            Some(r#"["1",2]"#),
        ),
        (
            r#"{"additionalProperties":{"anyOf":[{"const":"all"},{"type":"integer"}]}}"#,
            r#"{"1":"2","3":"all"}"#,
            Some(r#"{"1":2,"3":"all"}"#),
        ),
        (
            tagged,
            r#"{"kind":"a","id":"1"}"#,
            Some(r#"{"kind":"a","id":1}"#),
        ),
        (
            tagged,
            r#"{"kind":"b","id":1}"#,
            Some(r#"{"kind":"b","id":"1"}"#),
        ),
        (r#"{"enum":[1,2]}"#, r#""2""#, Some("2")),
        (r#"{"enum":[1,2]}"#, r#""3""#, None),
        (r#"{"type":"integer","minimum":5}"#, r#""2""#, None),
    ] {
        assert_eq!(converted(schema, given).as_deref(), expected, "{given}");
    }
}

const PAY: &str = r#"{"required":["to"],"properties":{"to":{"type":"string"},"memo":{}}}"#;
const PUT: &str = r#"{"required":["row"],"properties":{"row":{"type":"object"}}}"#;
const CLOSED: &str = r#"{"properties":{"n":{"type":"integer"}},"additionalProperties":false}"#;

fn misfits(schema: &str, outline: &str, convention: Convention) -> bool {
    let (stubs, outline) = (stubs(schema), Arguments::parse(outline).unwrap());
    stubs
        .get("f")
        .unwrap()
        .misfit(&outline, convention)
        .is_some()
}

#[test]
fn a_misfit_is_a_call_that_no_values_could_mend() {
    for (schema, outline, expected) in [
        (PAY, "[[],{}]", true),
        (PAY, r#"[[null],{"mem":0}]"#, true),
        (PAY, r#"[[0],{"to":0}]"#, true),
        (PAY, r#"[[{"too":0}],{}]"#, true),
        (CLOSED, r#"[[{"m":0}],{}]"#, true),
        (PAY, r#"[[null],{"to":0}]"#, false),
        (PAY, r#"[[{"to":0,"other":0}],{}]"#, false),
        (PUT, r#"[[{"id":0}],{}]"#, false),
        ("{}", r#"[[null],{"any":0}]"#, false),
        (r#"{"anyOf":[{"required":["a"]},{}]}"#, "[[],{}]", false),
        (r#"{"required":["a",1]}"#, "[[],{}]", false),
    ] {
        assert_eq!(misfits(schema, outline, Values), expected, "{outline}");
    }
    assert!(misfits(PUT, r#"[[{"id":0}],{}]"#, Hosted));
}

#[test]
fn the_skim_doubts_misfits_and_passes_ordinary_calls() {
    let stubs = stubs(PAY);
    for (code, expected) in [
        ("f(to=g(a, b=1), memo='), x=')", false),
        ("f(  # to (whom)\n  'a', memo={'b': [1, 2]},\n)", false),
        (
            "f(a == b); f(*c); f({'to': \"\"\"é\"\"\", **d}); éf()",
            false,
        ),
        ("f()", true),
        ("print(f'{await f (too=1)}')", true),
        ("f({'too': 'a'})", true),
        ("f('a', 2, 3)", true),
        ("f('a", true),
    ] {
        assert_eq!(stubs.may_misfit(code, Values), expected, "{code}");
    }
}
