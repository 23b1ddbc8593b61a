use serde_json::json;

use super::raw;
use crate::{Tool, ToolList};

fn names(list: &ToolList, keep: fn(&Tool) -> bool) -> Vec<&str> {
    list.tools()
        .iter()
        .filter(|tool| keep(tool))
        .map(Tool::name)
        .collect()
}

#[test]
fn every_shape_gives_the_same_tool() {
    let schema = r#"{"type":"object","properties":{"z":{},"a":{}}}"#;
    let head = r#""name":"查","description":"d""#;
    for entry in [
        format!(r#"{{{head},"input_schema":{schema}}}"#),
        format!(r#"{{"type":"custom",{head},"input_schema":{schema}}}"#),
        format!(r#"{{{head},"inputSchema":{schema},"annotations":null}}"#),
        format!(r#"{{"type":"function",{head},"parameters":{schema},"strict":true}}"#),
        format!(r#"{{"type":"function","function":{{{head},"parameters":{schema}}}}}"#),
        format!(
            r#"{{"type":"namespace","name":"n","tools":[{{"type":"function",{head},"parameters":{schema}}}]}}"#
        ),
    ] {
        let saved = format!(
            "\u{feff}{{\"tools\":[{}]}}\r\n",
            entry.replace(',', ",\r\n  ")
        );
        for text in [format!("[{entry}]"), saved] {
            let loaded =
                serde_json::to_string(ToolList::from_json(&text).unwrap().tools()).unwrap();
            assert_eq!(loaded, format!(r#"[{{{head},"input_schema":{schema}}}]"#));
        }
    }
}

#[test]
fn a_serialized_tool_loads_without_loss() {
    let text = r#"{"name":"t","inputSchema":{},"outputSchema":{"type":"string"},"defer_loading":true,
        "tool_use_examples":[{"b": 1.50, "a": 2}],"allowed_callers":["programmatic"],
        "annotations":{"readOnlyHint":true}}"#;
    let tool =
        Tool::from_json(&serde_json::to_string(&Tool::from_json(text).unwrap()).unwrap()).unwrap();
    assert_eq!(tool.output_schema().unwrap().get(), r#"{"type":"string"}"#);
    assert_eq!(tool.input_examples()[0].get(), r#"{"b":1.50,"a":2}"#);
    assert!(tool.defer_loading() && tool.read_only() && !tool.destructive());
    assert!(tool.callable_from_code() && !tool.callable_directly());
}

#[test]
fn tools_must_opt_in_once_the_list_mentions_code_execution() {
    let plain = json!({"name": "plain", "input_schema": {}});
    let direct = json!({"name": "direct", "input_schema": {}, "allowed_callers": ["direct"]});
    let code =
        json!({"name": "code", "input_schema": {}, "allowed_callers": ["code_execution_20250825"]});
    let execution = json!({"type": "code_execution_20260120", "name": "code_execution"});
    let search = json!({"type": "tool_search", "execution": "client", "parameters": {}});
    let load = |tools: serde_json::Value| ToolList::from_json(&tools.to_string()).unwrap();

    assert_eq!(
        names(
            &load(json!([plain, direct, search])),
            Tool::callable_from_code
        ),
        ["plain"]
    );
    let with_entry = load(json!([plain, execution]));
    assert_eq!(names(&with_entry, |_| true), ["plain"]);
    assert!(names(&with_entry, Tool::callable_from_code).is_empty());
    let with_caller = load(json!([plain, direct, code]));
    assert_eq!(names(&with_caller, Tool::callable_from_code), ["code"]);
    assert_eq!(
        names(&with_caller, Tool::callable_directly),
        ["plain", "direct"]
    );
    assert!(
        names(
            &with_caller.filter(|tool| tool.name() == "plain"),
            Tool::callable_from_code
        )
        .is_empty()
    );
    let opt_in = ToolList::from_json_opt_in(&json!([plain]).to_string()).unwrap();
    assert!(!opt_in.get("plain").unwrap().callable_from_code());
}

#[test]
fn a_malformed_list_names_the_place_and_the_cause() {
    for (text, message) in [
        (
            "[\n{\"name\" 1}]",
            "not valid JSON: expected `:` at line 2 column 9",
        ),
        (
            r#"{"tool":[]}"#,
            r#"tools (line 1, column 1): expected an array of tools, or {"tools": [...]}"#,
        ),
        (
            "[\r\n [1]]",
            "tools[0] (line 2, column 2): a tool must be an object, not [1]",
        ),
        (
            "[\n{\"input_schema\":{},\n \"name\":7}]",
            "tools[0].name (line 3, column 9): invalid type: integer `7`, expected a string",
        ),
        (
            r#"[{"type":"function","function":{}}]"#,
            r#"tools[0].function (line 1, column 32): the tool has no "name""#,
        ),
        (
            r#"[{"name":"é","schema":{}}]"#,
            r#"tools[0] (line 1, column 2): tool "é" has no "input_schema", "inputSchema" or "parameters""#,
        ),
        (
            r#"[{"name":"a","input_schema":"{}"}]"#,
            r#"tools[0] (line 1, column 2): tool "a": its input schema must be an object, not "{}""#,
        ),
        (
            r#"[{"name":"a","input_schema":{},"allowed_callers":["code"]}]"#,
            r#"tools[0] (line 1, column 2): tool "a" has "code" in allowed_callers; expected "direct" or "code_execution_20260120""#,
        ),
        (
            r#"[{"name":"a","input_schema":{}},{"name":"a","input_schema":{}}]"#,
            r#"two tools are named "a"; names must be unique"#,
        ),
        (
            r#"[{"name":"a","input_schema":{"properties":{"n":{"maximum":3}}},"input_examples":[{},{"n":4}]}]"#,
            r#"tool "a": input_examples[1] does not fit the input schema: `n` must be at most 3, got 4"#,
        ),
    ] {
        assert_eq!(ToolList::from_json(text).unwrap_err().to_string(), message);
    }
}

#[test]
fn limits_on_a_tool_hold_on_both_sides() {
    let load = |schema: String| Tool::new("t", "", raw(&schema)).map_err(|error| error.to_string());
    let nested = |levels: usize| {
        format!(
            "{}{{}}{}",
            r#"{"not":"#.repeat(levels - 1),
            "}".repeat(levels - 1)
        )
    };
    assert!(load(nested(100)).is_ok());
    for levels in [101, 100_000] {
        assert!(
            load(nested(levels))
                .unwrap_err()
                .contains("nested more than 100 levels")
        );
    }
    let sized = |bytes: usize| format!(r#"{{"title":"{}"}}"#, "x".repeat(bytes - 12));
    assert!(load(sized(1 << 20)).is_ok());
    assert!(
        load(sized((1 << 20) + 1))
            .unwrap_err()
            .contains("larger than 1 MiB")
    );
    let named =
        [0, 1, 1024, 1025].map(|bytes| Tool::new(&"n".repeat(bytes), "", raw("{}")).is_ok());
    assert_eq!(named, [false, true, true, false]);
}

#[test]
fn merged_tools_keep_their_callers_also_when_saved_and_loaded() {
    let plain = |name| Tool::new(name, "", &serde_json::json!({})).unwrap();
    let opted = ToolList::new([plain("code").with_callers(false, true), plain("direct")]).unwrap();
    let (merged, left_out) =
        ToolList::merge([opted.tools().to_vec(), vec![plain("both"), plain("code")]]);
    let reloaded = ToolList::from_json(&serde_json::to_string(merged.tools()).unwrap()).unwrap();
    for list in [merged, reloaded] {
        let callers = list.tools().iter().map(|tool| {
            (
                tool.name(),
                tool.callable_directly(),
                tool.callable_from_code(),
            )
        });
        assert_eq!(
            Vec::from_iter(callers),
            [
                ("code", false, true),
                ("direct", true, false),
                ("both", true, true)
            ]
        );
    }
    assert!(matches!(&left_out[..], [(1, tool)] if tool.name() == "code"));
}
