//! Work and memory stay in proportion to the size of a schema.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use toolcell_catalog::{SearchIndex, Tool, ToolList};

use super::{allocations::measure, call, stubs};
use crate::{
    Convention::{Hosted, Values},
    Stubs,
};

/// Each puts `inner` into a schema once, and may use `next` many times.
const LAYERS: [fn(Value, &Value) -> Value; 16] = [
    |inner, _| json!({"type": ["array", "array"], "items": inner}),
    |inner, _| json!({"type": ["object", "object", "array"], "additionalProperties": inner}),
    |inner, next| json!({"allOf": [inner, next, next, next]}),
    |inner, next| json!({"anyOf": [next, next, inner]}),
    |inner, next| json!({"oneOf": [{"items": next}, {"items": inner, "minItems": 1}]}),
    |inner, next| json!({"not": {"allOf": [inner, next]}}),
    |inner, next| json!({"if": inner, "then": next, "else": next}),
    |inner, next| json!({"properties": {"a": inner, "b": next, "c": next}}),
    |inner, next| json!({"allOf": [next, {"properties": {"a": {"allOf": [inner, next]}}}]}),
    |inner, next| json!({"anyOf": [inner, next], "unevaluatedProperties": next}),
    |inner, next| json!({"contains": inner, "allOf": [next], "unevaluatedItems": next}),
    |inner, next| json!({"uniqueItems": true, "prefixItems": [inner, next], "items": next}),
    |inner, next| json!({"dependentSchemas": {"a": inner, "b": next}}),
    |inner, next| json!({"patternProperties": {"^a": inner, "a$": next}}),
    |inner, _| json!({"anyOf": [inner, {"enum": Vec::from_iter(0..100)}]}),
    |inner, _| json!({"description": "d".repeat(300), "properties": {"a": inner}}),
];

/// A chain of definitions made of the same layers. The last refers to the first, if `is_cyclic`.
fn schema(layers: &[usize], definitions: usize, is_cyclic: bool) -> Value {
    let link = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let definition = |index: usize| {
        let next = match index + 1 {
            next if next < definitions => link(next),
            _ if is_cyclic => json!({"items": link(0), "additionalProperties": link(0)}),
            _ => json!({}),
        };
        let wrap = |inner, &layer: &usize| LAYERS[layer](inner, &next);
        (format!("d{index}"), layers.iter().fold(next.clone(), wrap))
    };
    json!({"properties": {"x": link(0)}, "$defs": Value::from_iter((0..definitions).map(definition))})
}

/// Objects and arrays, one inside another.
fn input(levels: &[bool]) -> Value {
    let wrap = |inner, &is_object: &bool| match is_object {
        true => json!({"a": inner, "b": 1}),
        false => json!([inner, 1]),
    };
    json!({"x": levels.iter().fold(json!("end"), wrap)})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_schema_takes_work_in_proportion_to_its_size(
        kinds in prop::collection::vec(0..LAYERS.len(), 1..4),
        depth in 1..16_usize,
        definitions in 1..24_usize,
        is_cyclic: bool,
        levels in prop::collection::vec(any::<bool>(), 0..40),
    ) {
        let layers = Vec::from_iter(kinds.into_iter().cycle().take(depth));
        let (schema, input) = (schema(&layers, definitions, is_cyclic), input(&levels));
        let size = schema.to_string().len() + input.to_string().len();
        let tool = || Tool::new("f", "", &schema).unwrap().with_output_schema(&schema).unwrap();

        let loading = measure(|| {
            let list = ToolList::new([tool()]).unwrap();
            (list.warnings().len(), list.tools()[0].is_recursive(), SearchIndex::new(&list).memory_bytes())
        });
        let rendering = measure(|| {
            let stubs = Stubs::new(&ToolList::new([tool()]).unwrap());
            let stub = stubs.get("f").unwrap();
            let message = call(stub, r#"[[],{"y":1}]"#, Values).unwrap_err();
            stubs.pyi(Values).len() + stub.definition(Hosted).len() + message.len()
        });
        let checking = measure(|| tool().with_examples([&input]).is_ok());

        let per_byte = [loading.allocated, rendering.allocated, checking.allocated, rendering.value].map(|bytes| bytes / size);
        let limits = [1_000, 2_000, 3_000, 20];
        prop_assert!(per_byte.iter().zip(limits).all(|(&bytes, limit)| bytes < limit), "{:?}", per_byte);
    }
}

#[test]
fn a_type_that_is_repeated_at_each_level_counts_once() {
    let nested = |kind: Value| {
        let wrap = |inner, _| json!({"type": kind, "items": inner});
        let x = (0..30).fold(json!({"type": "string"}), wrap);
        stubs(&json!({"type": "object", "properties": {"x": x}}).to_string()).pyi(Values)
    };
    let pyi = nested(json!(["array", "array"]));
    assert_eq!(pyi, nested(json!("array")));
    assert_eq!(pyi.matches("list[").count(), 30);
}

#[test]
fn many_parameters_that_share_a_huge_union_read_it_once() {
    let allocated = |count: usize| {
        let link = json!({"$ref": "#/$defs/code"});
        let properties =
            Value::from_iter((0..count).map(|index| (format!("p{index}"), link.clone())));
        let code = json!({"enum": Vec::from_iter(0..count)});
        let schema = json!({"properties": properties, "$defs": {"code": code}}).to_string();
        measure(|| stubs(&schema).pyi(Values)).allocated
    };
    assert!(allocated(4000) < 6 * allocated(1000));
}

#[test]
fn estimates_of_memory_are_near_what_is_held() {
    let definitions = Value::from_iter((0..200).map(|index| {
        json!({
            "name": format!("list_issues_{index}"),
            "description": "List the issues of a repository, newest first.",
            "input_schema": {"type": "object", "required": ["repo"], "properties": {
                "repo": {"type": "string", "description": "The repository's name"},
                "state": {"enum": ["open", "closed"], "description": "Which issues to list"},
                "labels": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
                "page": {"properties": {"size": {"type": "integer", "minimum": 1}}},
            }},
        })
    }))
    .to_string();
    let build = || {
        let list = measure(|| ToolList::from_json(&definitions).unwrap());
        let index = measure(|| SearchIndex::new(&list.value));
        let stubs = measure(|| Stubs::new(&list.value));
        let growth = |work: &dyn Fn()| {
            let before = stubs.value.memory_bytes();
            let held = measure(work).held;
            (stubs.value.memory_bytes() - before, held)
        };
        [
            (list.value.memory_bytes(), list.held),
            (index.value.memory_bytes(), index.held),
            (stubs.value.memory_bytes(), stubs.held),
            growth(&|| drop(stubs.value.pyi(Values))),
            growth(&|| {
                for name in stubs.value.names() {
                    call(stubs.value.get(name).unwrap(), r#"[["a"],{}]"#, Values).unwrap();
                }
            }),
        ]
    };
    // The first time also fills the libraries' own tables.
    build();
    let parts = build();
    let is_near =
        |&(estimate, held): &(usize, usize)| estimate > held * 2 / 3 && estimate < held * 2;
    assert!(parts.iter().all(is_near), "{parts:?}");
}

#[test]
fn long_lists_that_share_a_target_compile_in_proportion() {
    for keyword in ["allOf", "anyOf", "oneOf", "dependentSchemas"] {
        let allocated = |count: usize| {
            let links = vec![json!({"$ref": "#/$defs/node"}); count];
            let list = match keyword {
                "dependentSchemas" => {
                    Value::from_iter((0..count).map(|key| key.to_string()).zip(links))
                }
                _ => links.into(),
            };
            let node = json!({"items": {"$ref": "#/$defs/node"}});
            let schema = json!({"properties": {"x": {keyword: list}}, "$defs": {"node": node}});
            measure(|| {
                Tool::new("f", "", &schema)
                    .unwrap()
                    .with_examples([json!({})])
                    .unwrap()
            })
            .allocated
        };
        let (short, long) = (allocated(1500), allocated(6000));
        // Four times the length; a square would take 16 times the work.
        assert!(long < 8 * short, "{keyword}: {short}, then {long}");
    }
}

#[test]
fn a_long_one_of_takes_exactly_one_match() {
    // 1 is there twice, side by side, and 2 twice, far apart.
    let constants = [1].into_iter().chain(1..600).chain([2]);
    let x = json!({"oneOf": Value::from_iter(constants.map(|value| json!({"const": value})))});
    let stubs = stubs(&json!({"properties": {"x": x}}).to_string());
    let accepts = |x: i32| call(stubs.get("f").unwrap(), &format!("[[{x}],{{}}]"), Values).is_ok();
    assert_eq!(
        [1, 2, 3, 599, 600].map(accepts),
        [false, false, true, true, false]
    );
}
