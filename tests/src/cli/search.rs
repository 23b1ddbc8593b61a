//! `toolcell search`, and search from inside a script.

use serde_json::json;

use crate::support::Folder;

fn folder() -> Folder {
    let tools = json!([
        {
            "name": "orders.refund",
            "description": "Give a customer their money back.",
            "input_schema": {"type": "object", "properties": {"order_id": {"type": "string"}}},
            "input_examples": [{"order_id": "A-17"}],
            "defer_loading": true,
        },
        {"name": "list_orders", "description": "列出订单", "input_schema": {"type": "object"}},
        {"name": "page_customer", "input_schema": {"type": "object"}, "allowed_callers": ["direct"]},
    ]);
    let folder = Folder::new();
    folder.write("tools.json", tools.to_string());
    folder
}

#[test]
fn json_is_names_best_first() {
    let folder = folder();
    let search = |arguments: &str| {
        folder
            .run(&format!("search --tools tools.json --json {arguments}"))
            .json()
    };
    assert_eq!(
        search("refund an order"),
        json!(["orders.refund", "list_orders"])
    );
    assert_eq!(search("--limit 1 list_orders"), json!(["list_orders"]));
    assert_eq!(
        search("--regex ^PAGE|money"),
        json!(["page_customer", "orders.refund"])
    );
    assert_eq!(search("sourdough"), json!([]));
}

#[test]
fn a_hit_brings_its_signature_and_examples() {
    let found = folder().run("search --tools tools.json customer");
    for part in [
        "# orders.refund\nasync def orders_refund(order_id",
        "A-17",
        "# page_customer\n{\"name\"",
    ] {
        assert!(found.success().contains(part), "no {part:?} in {found:?}");
    }
}

#[test]
fn each_line_of_queries_gets_a_line() {
    let folder = folder();
    folder.write(
        "good",
        "\u{feff}{\"query\": \"我的订单\", \"gold\": 1}\r\n\r\n{\"query\": \"zzz\"}",
    );
    assert_eq!(
        folder
            .run("search --tools tools.json --queries good")
            .success(),
        "[\"list_orders\"]\n[]\n"
    );

    folder.write("bad", "{\"query\": \"a\"}\n{\"text\": \"b\"}\n");
    folder
        .run("search --tools tools.json --queries bad")
        .assert_refused(&["bad, line 2", "`query`"]);
}

#[test]
fn bad_patterns_are_refused() {
    let search =
        |pattern: &str| folder().run(&format!("search --tools tools.json --regex {pattern}"));
    search("a(").assert_refused(&["invalid regular expression: unclosed group"]);
    search(&"a".repeat(201)).assert_refused(&["201", "200"]);
}

#[test]
fn a_script_calls_what_it_finds() {
    let folder = folder();
    let script = "[hit] = await search_tools('customer', limit=1)\nprint(await globals()[hit['name']]('A-1'))";
    folder.write("script.py", script).write(
        "replies.json",
        r#"[{"tool": "orders.refund", "result": "done"}]"#,
    );
    assert_eq!(
        folder
            .run("run script.py --tools tools.json --replies replies.json")
            .success(),
        "done\n"
    );
}

#[test]
fn direct_tools_do_not_crowd_out_what_a_script_can_call() {
    let tools = (0..42).map(|index| {
        let caller = if index < 40 {
            "direct"
        } else {
            "code_execution_20260120"
        };
        json!({"name": format!("weather_{index}"), "input_schema": {}, "allowed_callers": [caller]})
    });
    let folder = folder();
    folder
        .write(
            "tools.json",
            serde_json::Value::from_iter(tools).to_string(),
        )
        .write("replies.json", "[]")
        .write(
            "script.py",
            "print([hit['name'] for hit in await search_tools('weather')])",
        );
    assert_eq!(
        folder
            .run("run script.py --tools tools.json --replies replies.json")
            .success(),
        "['weather_40', 'weather_41']\n"
    );
}
