use super::{call, sample, stubs};
use crate::{
    Arguments,
    Convention::{self, Hosted, Values},
};

const RATE: &str = r#"{"required":["from","to"],"properties":{
    "maxAge":{"type":"integer"},"to":{"type":"string"},"from":{"type":"string"},
    "note":{"type":["string","null"]},"raw":{}}}"#;
const FIND: &str = r#"{"properties":{"filter":{"type":"object"},"limit":{"type":"integer"}}}"#;

/// Each case is a call's arguments, and its input or the first line of its error.
fn check(schema: &str, convention: Convention, cases: &[(&str, &str)]) {
    let stubs = stubs(schema);
    for (arguments, expected) in cases {
        let outcome =
            call(stubs.get("f").unwrap(), arguments, convention).unwrap_or_else(|message| message);
        assert_eq!(outcome.lines().next().unwrap(), *expected, "{arguments}");
    }
}

#[test]
fn arguments_may_be_positional_keywords_or_a_dict() {
    let cases = [
        (r#"[["a","b",3],{}]"#, r#"{"to":"a","from":"b","maxAge":3}"#),
        (r#"[["a"],{"from_":"b"}]"#, r#"{"to":"a","from":"b"}"#),
        (r#"[[],{"from":"b","to":"a"}]"#, r#"{"from":"b","to":"a"}"#),
        (
            r#"[[{"from":"b","to":"a","other":1}],{}]"#,
            r#"{"from":"b","to":"a","other":1}"#,
        ),
        (r#"[[{"from":"b"}],{"to":"a"}]"#, r#"{"from":"b","to":"a"}"#),
    ];
    check(RATE, Values, &cases);
    check(RATE, Hosted, &cases);
}

#[test]
fn none_is_left_out_only_where_it_is_optional_and_refused() {
    check(
        RATE,
        Values,
        &[
            (
                r#"[["a","b",null,null,null],{}]"#,
                r#"{"to":"a","from":"b","note":null,"raw":null}"#,
            ),
            (
                r#"[[{"maxAge": null ,"to":"a","from":"b"}],{}]"#,
                r#"{"to":"a","from":"b"}"#,
            ),
            (
                r#"[["a",null],{}]"#,
                "f(): `from` must be of type string, got null",
            ),
        ],
    );
}

#[test]
fn values_cross_untouched_but_for_line_breaks() {
    let value = format!(
        r#"{{"z": 1.10, "a": [{}, -0.0, "\u00e9\n"]}}"#,
        "9".repeat(400)
    );
    let input = format!(r#"{{"to":"a","from":"b","raw":{value}}}"#);
    check(
        RATE,
        Values,
        &[
            (&format!(r#"[["a","b"],{{"raw":{value}}}]"#), &input),
            (
                "[[\"a\",\"b\"],{\"raw\":[\r\n{}\n]}]",
                r#"{"to":"a","from":"b","raw":[{}]}"#,
            ),
        ],
    );
}

#[test]
fn a_dict_is_the_first_argument_when_it_fits_only_that() {
    check(
        FIND,
        Values,
        &[
            (r#"[[{"filter":{"a":1}}],{}]"#, r#"{"filter":{"a":1}}"#),
            (r#"[[{"limit":2}],{}]"#, r#"{"limit":2}"#),
            ("[[{}],{}]", "{}"),
            (
                r#"[[{"limit":"none"}],{}]"#,
                r#"{"filter":{"limit":"none"}}"#,
            ),
            (
                r#"[[{"status":"open"}],{}]"#,
                r#"{"filter":{"status":"open"}}"#,
            ),
            (
                r#"[[{"status":"open"}],{"limit":2}]"#,
                r#"{"filter":{"status":"open"},"limit":2}"#,
            ),
        ],
    );
    check(
        FIND,
        Hosted,
        &[(r#"[[{"status":"open"}],{}]"#, r#"{"status":"open"}"#)],
    );
    let put =
        r#"{"required":["row"],"properties":{"row":{"properties":{"id":{"type":"integer"}}}}}"#;
    check(
        put,
        Values,
        &[(
            r#"[[{"id":"1"}],{}]"#,
            r#"f(): `row.id` must be of type integer, got "1""#,
        )],
    );
    check(
        put,
        Hosted,
        &[(
            r#"[[{"id":1}],{}]"#,
            r#"f(): the input must have the required field "row""#,
        )],
    );
}

#[test]
fn unknown_keywords_pass_only_where_the_schema_invites_them() {
    for open in [
        "{}",
        r#"{"required":["b"]}"#,
        r#"{"properties":{"a":{}},"additionalProperties":true}"#,
        r#"{"properties":{"a":{}},"patternProperties":{"^b":{}}}"#,
    ] {
        check(open, Values, &[(r#"[[],{"b":1}]"#, r#"{"b":1}"#)]);
    }
    check(
        RATE,
        Values,
        &[
            (
                r#"[["a","b"],{"max_age":1}]"#,
                r#"f(): got an unexpected keyword argument "max_age"; did you mean "maxAge"?"#,
            ),
            (
                r#"[["a","b"],{"zzz":1}]"#,
                r#"f(): got an unexpected keyword argument "zzz""#,
            ),
        ],
    );
}

#[test]
fn an_argument_is_given_once() {
    let twice = r#"f(): got multiple values for "from", which would be a duplicate key"#;
    check(
        RATE,
        Values,
        &[
            (r#"[["a","b"],{"from":"c"}]"#, twice),
            (r#"[["a"],{"from":"b","from_":"c"}]"#, twice),
            (r#"[[{"to":"a","from":"b","from":"c"}],{}]"#, twice),
            (
                r#"[["a","b"],{"raw":{"k":1,"k":2}}]"#,
                r#"f(): the input has the duplicate key "k""#,
            ),
            (
                "[[1,2,3,4,5,6],{}]",
                "f(): too many positional arguments: it takes 5, got 6",
            ),
        ],
    );
}

#[test]
fn a_fault_comes_with_the_signature_and_an_example() {
    let stubs = sample();
    let message = call(
        stubs.get("orders_create").unwrap(),
        r#"[[[{"sku":7}],"web"],{}]"#,
        Values,
    );
    insta::assert_snapshot!(message.unwrap_err());
}

#[test]
fn malformed_arguments_get_a_short_message() {
    let long = format!("\"{}\"", "x".repeat(100_000));
    for text in [
        "",
        "[[]]",
        "[{},[]]",
        "[[NaN],{}]",
        "[[],{},1]",
        r#"[[],{"\ud83d":1}]"#,
        &long,
        &"[".repeat(1_000_000),
    ] {
        assert!(Arguments::parse(text).unwrap_err().len() < 300);
    }
}

#[test]
fn a_binding_does_not_apply_to_other_arguments() {
    let parse = |text| Arguments::parse(text).unwrap();
    let stubs = stubs(RATE);
    let (binding, _) = stubs
        .get("f")
        .unwrap()
        .bind(&parse(r#"[["a","b",null],{"raw":1}]"#), Values)
        .unwrap();
    for other in [
        r#"[["a","b"],{"raw":1}]"#,
        r#"[["a","b",2],{"raw":1}]"#,
        r#"[["a","b",null],{"note":1}]"#,
    ] {
        assert!(binding.apply(&parse(other)).is_none(), "{other}");
    }
}
