//! `--tools`, `--mcp` and `--transcripts`.

use serde_json::{Value, json};

use super::{number, total};
use crate::support::{Folder, binary};

fn catalog(count: usize) -> Value {
    let tool = |number| {
        let schema = json!({"type": "object", "properties": {"id": {"type": "string", "description": "Café's id"}}});
        json!({"name": format!("get_shelf_{number}"), "description": "Get a shelf of the warehouse.", "input_schema": schema})
    };
    (0..count).map(tool).collect()
}

fn definitions(text: String) -> Value {
    Folder::new()
        .write("tools.json", text)
        .run("bench tokens --json --tools tools.json")
        .json()["definitions"][0]
        .take()
}

/// Text of exactly `count` tokens.
fn words(count: usize) -> String {
    " word".repeat(count)
}

/// Two calls, one after the other, each of a one-token name and the one token `{}`.
fn anthropic() -> Value {
    let call = |id| json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "find", "input": {}}]});
    let result = |id, content| json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]});
    json!({"system": words(100), "messages": [
        {"role": "user", "content": words(10)},
        call("a"), result("a", json!(words(1000))),
        call("b"), result("b", json!([{"type": "text", "text": words(500)}])),
        {"role": "assistant", "content": [{"type": "text", "text": words(20)}]},
    ]})
}

fn openai() -> Value {
    let call = |id| {
        let call =
            json!({"id": id, "type": "function", "function": {"name": "find", "arguments": "{}"}});
        json!({"role": "assistant", "content": null, "tool_calls": [call]})
    };
    json!([
        {"role": "system", "content": words(100)},
        {"role": "user", "content": words(10)},
        call("a"), {"role": "tool", "tool_call_id": "a", "content": words(1000)},
        call("b"), {"role": "tool", "tool_call_id": "b", "content": words(500)},
        {"role": "assistant", "content": words(20)},
    ])
}

fn transcripts(text: impl ToString) -> Value {
    Folder::new()
        .write("log", text.to_string())
        .run("bench tokens --json --transcripts log")
        .json()["transcripts"]
        .take()
}

#[test]
fn search_pays_for_many_tools_and_not_for_few() {
    let (many, few) = (
        definitions(catalog(200).to_string()),
        definitions(catalog(3).to_string()),
    );
    assert_eq!(many["tools"], 200);
    assert_eq!(
        total(&many["modes"]["direct"]),
        3.0 * number(&many["modes"]["direct"]["definition_tokens"])
    );
    assert!(number(&many["modes"]["search"]["saving"]) > 0.9);
    assert!(number(&few["modes"]["search"]["saving"]) < 0.0);
}

#[test]
fn the_layout_of_a_file_costs_nothing() {
    let saved = format!("\u{feff}{:#}", catalog(9))
        .replace('\n', "\r\n")
        .replace('é', "\\u00e9");
    assert_eq!(definitions(saved), definitions(catalog(9).to_string()));
}

#[test]
fn tools_of_several_servers_may_share_a_name() {
    let tool =
        |server| json!({"server": server, "name": "find", "input_schema": {"type": "object"}});
    let report = definitions(json!([tool("a"), tool("b")]).to_string());
    assert_eq!(
        report["largest"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["a__find", "b__find"]
    );
}

#[test]
fn the_tools_of_mcp_servers_are_priced() {
    let folder = Folder::new();
    let config = json!({"mcpServers": {"inner": {"command": binary(), "args": ["mcp", "--config", folder.path("none.json")]}}});
    folder
        .write("none.json", r#"{"mcpServers": {}}"#)
        .write("mcp.json", config.to_string());
    let report = folder.run("bench tokens --json --mcp mcp.json").json();
    assert!(
        number(&report["definitions"][0]["largest"]["inner__run_python"]) > 50.0,
        "{report}"
    );
}

#[test]
fn the_verdict_names_a_server_that_was_down() {
    let folder = Folder::new();
    let up = json!({"command": binary(), "args": ["mcp", "--config", folder.path("none.json")]});
    let config = json!({"mcpServers": {"inner": up, "billing": {"command": "false"}}});
    folder
        .write("none.json", r#"{"mcpServers": {}}"#)
        .write("mcp.json", config.to_string());
    let finished = folder.run("bench tokens --mcp mcp.json");
    let (verdict, _) = finished.success().split_once("Definitions in").unwrap();
    for part in ["mcp.json: Search", "INCOMPLETE", "billing"] {
        assert!(verdict.contains(part), "{verdict}");
    }
    let report = folder.run("bench tokens --json --mcp mcp.json").json();
    assert!(report["warnings"][0].as_str().unwrap().contains("billing"));
}

#[test]
fn a_conversation_is_counted_on_every_turn_and_bounded() {
    let report = transcripts(anthropic());
    assert_eq!(report["input_tokens"], 110 + 1112 + 1614);
    assert_eq!(report["output_tokens"], 2 + 2 + 20);
    let kinds = json!({"definitions": 0, "system": 300, "user": 30, "assistant": 20, "tool_calls": 10, "tool_results": 2500});
    assert_eq!(report["tokens_by_kind"], kinds);
    assert_eq!(
        report["results_by_tool"],
        json!({"find": {"results": 2, "tokens": 2500}})
    );
    let bound = &report["upper_bound"];
    assert_eq!(
        (
            total(&bound["code"]),
            &bound["code"]["turns"],
            &bound["search"]
        ),
        (240.0, &json!(2), &Value::Null)
    );
}

#[test]
fn every_way_to_record_it_gives_the_same_analysis() {
    let expected = transcripts(anthropic());
    let messages = openai().as_array().unwrap().clone();
    let lines = |line: fn(&Value) -> Value| {
        messages
            .iter()
            .map(|it| format!("{}\r\n", line(it)))
            .collect::<String>()
    };
    let item = |kind, id, key: &str, text: String| json!({"type": kind, "call_id": id, "name": "find", key: text});
    let responses = json!([
        messages[0],
        messages[1],
        item("function_call", "a", "arguments", "{}".into()),
        item("function_call_output", "a", "output", words(1000)),
        item("function_call", "b", "arguments", "{}".into()),
        item("function_call_output", "b", "output", words(500)),
        messages[6],
    ]);
    for text in [
        openai().to_string(),
        format!("\u{feff}{:#}", json!([openai()])),
        json!([{"messages": openai()}]).to_string(),
        lines(Value::clone),
        lines(|message| json!({"type": "event", "message": message})) + r#"{"type": "summary"}"#,
        responses.to_string(),
    ] {
        assert_eq!(transcripts(&text), expected, "{text:.300}");
    }
    assert_eq!(
        transcripts(format!("{}\n{}\n", anthropic(), openai()))["input_tokens"],
        2 * 2836
    );
}

#[test]
fn results_that_went_to_a_script_were_never_sent() {
    let mut conversation = anthropic();
    conversation["messages"][1]["content"][0]["caller"] =
        json!({"type": "code_execution_20260120", "tool_id": "s"});
    assert_eq!(
        transcripts(conversation)["tokens_by_kind"]["tool_results"],
        500
    );
}

#[test]
fn unused_definitions_bound_what_search_saves() {
    let mut conversation = anthropic();
    conversation["tools"] = catalog(4);
    let all = number(&definitions(catalog(4).to_string())["modes"]["direct"]["definition_tokens"]);
    let report = transcripts(conversation);
    assert_eq!(report["undefined_tools"], json!(["find"]));
    assert_eq!(number(&report["tokens_by_kind"]["definitions"]), 3.0 * all);
    assert_eq!(
        total(&report["upper_bound"]["search"]),
        total(&report) - 3.0 * all
    );
}

#[test]
fn a_tools_name_stays_text() {
    let folder = Folder::new();
    let name = "<img src=x>\nforged\u{1b}[2J";
    folder.write(
        "tools.json",
        json!([{"name": name, "input_schema": {"type": "object"}}]).to_string(),
    );
    folder.write(
        "log",
        anthropic()
            .to_string()
            .replace("\"find\"", &json!(name).to_string()),
    );
    let finished = folder.run("bench tokens --tools tools.json --transcripts log --html page.html");
    assert!(
        finished.success().contains("upper bounds, not forecasts")
            && !finished.stdout.contains('\u{1b}')
    );
    let page = folder.read("page.html");
    assert_eq!(
        (
            page.matches("&lt;img src=x&gt; forged").count(),
            page.contains("<img")
        ),
        (2, false)
    );
}

#[test]
fn files_that_are_not_conversations_or_tools_are_refused() {
    let folder = Folder::new();
    for (text, cause) in [
        ("", "no conversation"),
        ("[]\n{\"messages\": [", "line 2"),
        ("[1]", "expected a message"),
        (
            r#"[{"chat": []}]"#,
            "conversation 1: message 1: it has no \"role\"",
        ),
        (
            r#"[[{"role": "user"}], [{"role": "robot"}]]"#,
            "conversation 2: message 1: \"robot\"",
        ),
    ] {
        folder
            .write("log", text)
            .run("bench tokens --transcripts log")
            .assert_refused(&["log", cause]);
    }
    folder
        .write("tools.json", "[]")
        .run("bench tokens --tools tools.json")
        .assert_refused(&["tools.json", "no tools"]);
}
