//! `--upstream`, against a scripted server on the loopback interface.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::number;
use crate::support::{Finished, Folder};

/// Runs the benchmark against `answer`, which also gets the number of earlier requests.
fn run(options: &str, answer: fn(&Value, usize) -> Result<Value, StatusCode>) -> Finished {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let (address, count) = (
        listener.local_addr().unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let handler = move |headers: HeaderMap, Json(request): Json<Value>| async move {
        let has_key = headers
            .values()
            .any(|value| value.as_bytes().ends_with(b"test-key"));
        assert!(has_key && request["model"] == "tiny");
        answer(&request, count.fetch_add(1, SeqCst)).map(Json)
    };
    runtime.spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    let folder = Folder::new();
    folder.write("stock.py", include_str!("stock.py"));
    let mut command = folder.command(&format!(
        "bench tokens --upstream http://{address} --upstream-model tiny {options}"
    ));
    Finished::of(command.env("TOOLCELL_UPSTREAM_KEY", "test-key"))
}

fn reply(block: Value) -> Result<Value, StatusCode> {
    let stop_reason = if block["type"] == "text" {
        "end_turn"
    } else {
        "tool_use"
    };
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 7});
    Ok(
        json!({"type": "message", "role": "assistant", "content": [block], "stop_reason": stop_reason, "usage": usage}),
    )
}

fn say(text: String) -> Result<Value, StatusCode> {
    reply(json!({"type": "text", "text": text}))
}

/// Files the ticket in any mode, and follows its conventions only if it has seen the examples.
fn file_ticket(request: &Value, number: usize) -> Result<Value, StatusCode> {
    let call = |name, input| {
        reply(
            json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": input}),
        )
    };
    let (text, has) = (request.to_string(), |name| {
        request["tools"]
            .as_array()
            .unwrap()
            .iter()
            .any(|tool| tool["name"] == name)
    });
    if let Some(at) = text.find("TCK-") {
        return say(format!(
            "Filed [1].\n```json\n{{\"ticket\": \"{}\"}}\n```",
            &text[at..at + 8]
        ));
    }
    if !text.contains("create_ticket") {
        return call("tool_search_tool_bm25", json!({"query": "ticket"}));
    }
    let id = if text.contains("USR-") {
        "USR-48213"
    } else {
        "48213"
    };
    let ticket = json!({
        "title": "502", "priority": "critical", "labels": ["type:bug", "env:production"], "due_date": "2025-10-06",
        "reporter": {"id": id, "name": "Ines Novak", "contact": {"email": "ines@example.com"}},
        "escalation": {"level": 3, "notify_manager": true, "sla_hours": 2},
    });
    if has("create_ticket") {
        return call("create_ticket", ticket);
    }
    call(
        "code_execution",
        json!({"code": format!("print(await create_ticket(json.loads('{ticket}')))")}),
    )
}

#[test]
fn usage_comes_from_the_replies_and_accuracy_is_given_with_and_without_examples() {
    let report = run("--json --task ticket --trials 3", file_ticket).json();
    assert_eq!(report["model"], "tiny");
    for (mode, turns) in [
        ("direct", 2),
        ("search", 3),
        ("code", 2),
        ("search+code", 3),
    ] {
        let (with, without) = (
            &report["tasks"][0]["modes"][mode],
            &report["tasks"][0]["without_examples"][mode],
        );
        assert_eq!(
            [
                &with["input_tokens"],
                &with["output_tokens"],
                &with["passed"]
            ],
            [1000 * turns, 7 * turns, 3],
            "{with}"
        );
        assert_eq!([&with["accuracy"], &without["accuracy"]], [1.0, 0.0]);
        assert!((number(&with["accuracy_interval"][0]) - 0.4385).abs() < 1e-4);
        assert!((number(&without["accuracy_interval"][1]) - 0.5615).abs() < 1e-4);
    }
}

#[test]
fn an_outage_is_not_a_wrong_answer() {
    let finished = run(
        "--task stock.py --mode direct --trials 4",
        |_, number| match number {
            1 => Err(StatusCode::BAD_REQUEST),
            2 => say("I cannot tell.".into()),
            _ => say(r#"{"count": 7.0}"#.into()),
        },
    );
    for part in [
        "2/3 (21-94%)",
        "not counted, since the upstream failed",
        "answered I cannot tell.",
    ] {
        assert!(finished.success().contains(part), "{}", finished.stdout);
    }
}

#[test]
fn an_openai_server_is_measured_and_invalid_arguments_go_back_to_it() {
    let finished = run(
        "--json --task stock.py --mode direct --trials 1 --upstream-api openai",
        |request, number| {
            let last =
                request["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
            let call = |arguments| {
                let function = json!({"name": "count_stock", "arguments": arguments});
                json!({"role": "assistant", "tool_calls": [{"id": format!("call{number}"), "type": "function", "function": function}]})
            };
            let message = match number {
                0 => call(r#"{"item": 5}"#),
                1 if last.contains("Invalid input") => call(r#"{"item": "bolt"}"#),
                _ => {
                    json!({"role": "assistant", "content": format!("{{\"count\": {}}}", last.trim_matches('"'))})
                }
            };
            Ok(
                json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"prompt_tokens": 50, "completion_tokens": 4}}),
            )
        },
    );
    let direct = &finished.json()["tasks"][0]["modes"]["direct"];
    assert_eq!(
        [
            &direct["input_tokens"],
            &direct["output_tokens"],
            &direct["passed"]
        ],
        [150, 12, 1],
        "{direct}"
    );
}

#[test]
fn a_model_that_never_answers_fails_its_trial() {
    let finished = run(
        "--json --task stock.py --mode direct --trials 1",
        |_, number| {
            reply(
                json!({"type": "tool_use", "id": format!("toolu_{number}"), "name": "count_stock", "input": {"item": "bolt"}}),
            )
        },
    );
    assert_eq!(
        finished.json()["tasks"][0]["modes"]["direct"]["failures"][0],
        "no answer after 100 turns"
    );
}

#[test]
fn a_server_that_cannot_be_measured_stops_the_run() {
    run("--task lookup", |_, _| Err(StatusCode::UNAUTHORIZED))
        .assert_refused(&["the upstream failed"]);
    let no_usage = run("--task lookup", |_, _| {
        Ok(json!({"content": [{"type": "text", "text": "hi"}], "stop_reason": "end_turn"}))
    });
    no_usage.assert_refused(&["no token usage"]);
}
