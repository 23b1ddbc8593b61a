use insta::assert_snapshot;
use serde_json::{Value, json};
use toolcell_catalog::{Tool, ToolList};

use super::{sample, stubs};
use crate::{
    Convention::{Blocking, Hosted, Values},
    PromptLimits, Stubs,
};

const LIMITS: PromptLimits = PromptLimits {
    cpu_seconds: 2.5,
    sleep_seconds: 600.0,
    calls: 100,
    memory_mib: 512,
    output_kib: 64,
};

#[test]
fn prompts() {
    for convention in [Values, Hosted, Blocking] {
        assert_snapshot!(
            format!("prompt_{convention}"),
            sample().prompt(convention, &LIMITS)
        );
    }
}

#[test]
fn pyi_files() {
    for convention in [Values, Hosted] {
        assert_snapshot!(format!("pyi_{convention}"), sample().pyi(convention));
    }
}

#[test]
fn tools_share_equal_types_and_each_definition_stands_alone() {
    let tools = [("a", "string"), ("b", "string"), ("c", "integer")].map(|(name, kind)| {
        let schema = json!({"properties": {"user": {"properties": {"id": {"type": kind}}}}});
        Tool::new(name, "", &schema).unwrap()
    });
    let stubs = Stubs::new(&ToolList::new(tools).unwrap());
    let prompt = stubs.prompt(Values, &LIMITS);
    assert_eq!(prompt.matches("\nclass ").count(), 2);
    assert!(prompt.contains("b(user: User = ...)") && prompt.contains("c(user: User2 = ...)"));
    assert!(!prompt.contains("search_tools"));
    assert_eq!(
        stubs.get("c").unwrap().definition(Values),
        "class User(TypedDict, total=False):\n id: int\nasync def c(user: User = ...): ...\n"
    );
}

#[test]
fn long_and_branching_chains_of_references_render_in_bounded_space() {
    let steps: [fn(Value) -> Value; 4] = [
        |next| next,
        |next| json!({"properties": {"a": next, "b": next}}),
        |next| json!({"anyOf": [next, {"items": next}]}),
        |next| json!({"allOf": [next, {"properties": {"a": {"allOf": [next, next]}}}]}),
    ];
    for step in steps {
        let link = |index: usize| json!({"$ref": format!("#/$defs/d{}", index % 3000)});
        let definitions =
            Value::from_iter((0..3000).map(|index| (format!("d{index}"), step(link(index + 1)))));
        let stubs = stubs(&json!({"properties": {"x": link(0)}, "$defs": definitions}).to_string());
        let pyi = stubs.pyi(Values);
        assert!(
            pyi.contains("async def f(x: D0 = ...)") && pyi.len() < 100_000,
            "{}",
            pyi.len()
        );
    }
}

#[test]
fn merging_one_huge_schema_many_times_takes_bounded_space() {
    let merged = json!({"allOf": [{"$ref": "#/$defs/base"}, {"required": ["a"]}]});
    let base = json!({"properties": {"a": {"description": "d".repeat(600_000)}}});
    let properties = Value::from_iter((0..5000).map(|index| (format!("p{index}"), merged.clone())));
    let stubs = stubs(&json!({"properties": properties, "$defs": {"base": base}}).to_string());
    let stub = stubs.get("f").unwrap();
    assert_eq!(stub.parameters().count(), 5000);
    assert!(stub.definition(Values).len() < 20 << 20);
}

#[test]
fn references_by_anchor_and_by_id_are_typed() {
    let stubs = stubs(
        r##"{"properties":{"a":{"$ref":"#count"},"b":{"$ref":"https://example.com/label.json"}},
            "$defs":{"count":{"$anchor":"count","type":"integer"},
                     "label":{"$id":"https://example.com/label.json","type":"string"}}}"##,
    );
    assert_eq!(
        stubs.get("f").unwrap().definition(Values),
        "Count = int\nLabel = str\nasync def f(a: Count = ..., b: Label = ...): ...\n"
    );
}
