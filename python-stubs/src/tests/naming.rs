use std::{collections::HashSet, sync::LazyLock};

use proptest::{prelude::*, test_runner::RngSeed};
use regex::Regex;
use serde_json::{Value, json};
use toolcell_catalog::{Tool, ToolList};
use unicode_normalization::is_nfkc;

use super::{call, stubs};
use crate::{Convention, Stubs};

fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Stubs {
    Stubs::new(
        &ToolList::new(
            names
                .into_iter()
                .map(|name| Tool::new(name, "", &json!({})).unwrap()),
        )
        .unwrap(),
    )
}

#[test]
fn valid_names_are_kept_and_the_rest_are_told_apart() {
    let mut pairs = [
        ("a-b", "a_b_3"),
        ("a.b", "a_b_4"),
        ("a_b", "a_b"),
        ("a_b_2", "a_b_2"),
        ("github.createPullRequest", "github_createPullRequest"),
        ("ﬁle", "file_2"),
        ("file", "file"),
        ("查询", "查询"),
        ("21st", "_21st"),
        ("class", "class_"),
        ("print", "print_"),
        ("filter", "filter"),
        ("__import__", "tool__import__"),
        ("new\u{10940}", "new_"),
    ];
    for _ in 0..2 {
        let stubs = named(pairs.map(|(wire, _)| wire));
        assert_eq!(
            Vec::from_iter(stubs.names()),
            pairs.map(|(_, python)| python)
        );
        pairs.reverse();
    }
}

fn wire_names() -> impl Strategy<Value = Vec<String>> {
    let name = prop_oneof![
        "(?s).{1,4}",
        "[aª_.2\u{301}＿-]{1,4}",
        "(if|ｉf|None|print|json|__debug__)[_-]?"
    ];
    prop::collection::btree_set(name, 1..12).prop_map(Vec::from_iter)
}

fn assert_valid_and_distinct<'a>(names: impl Iterator<Item = &'a str>) {
    static IDENTIFIER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[_\p{XID_Start}]\p{XID_Continue}*$").unwrap());
    let mut taken = HashSet::from(["if", "None", "__debug__"]);
    for name in names {
        assert!(
            IDENTIFIER.is_match(name) && is_nfkc(name) && taken.insert(name),
            "{name:?}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_tool_names_give_distinct_valid_python_that_maps_back(wire in wire_names()) {
        let stubs = named(wire.iter().map(String::as_str));
        assert_valid_and_distinct(stubs.names().chain(["print", "json"]));
        for name in &wire {
            let python_name = stubs.for_tool(name).unwrap().python_name();
            prop_assert_eq!(stubs.get(python_name).unwrap().tool().name(), name);
        }
    }

    #[test]
    fn any_parameter_names_give_distinct_valid_python_that_maps_back(wire in wire_names()) {
        let properties = Value::from_iter(wire.iter().map(|key| (key, json!({}))));
        let stubs = stubs(&json!({"properties": properties}).to_string());
        let stub = stubs.get("f").unwrap();
        assert_valid_and_distinct(stub.parameters().map(|(name, _)| name));
        let expected = Value::from_iter(wire.iter().zip(0..));
        for keywords in [Value::from_iter(stub.parameters().map(|(name, _)| name).zip(0..)), expected.clone()] {
            let input = call(stub, &json!([[], keywords]).to_string(), Convention::Values).unwrap();
            prop_assert_eq!(&serde_json::from_str::<Value>(&input).unwrap(), &expected);
        }
    }
}
