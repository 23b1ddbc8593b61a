use serde_json::{Value, json};

use super::backend::Backend;
use super::project;

const RUN: &str = "run script.py --tools tools.json";

#[test]
fn replies_may_come_in_any_order_and_wrong_ones_are_passed_over() {
    let folder = project("print(await asyncio.gather(look(1), look(2)))");
    let mut backend = Backend::start(&folder, RUN);
    let (first, second) = (backend.json(), backend.json());
    assert_eq!(
        (&first["type"], &first["name"]),
        (&json!("tool_use"), &json!("look"))
    );
    assert_eq!(first["caller"]["type"], "code_execution_20260120");
    assert_eq!(second["input"], json!({"x": 2}));
    backend.answer(&second, "two");
    backend.answer(&second, "repeated");
    backend.answer(&json!({"id": "toolu_wrong"}), "stray");
    backend.send("\r");
    backend.answer(&first, "one");
    let run = backend.finish();
    assert_eq!(run.json()["stdout"], "['one', 'two']\n");
    assert_eq!(run.json()["calls"], json!([first, second]));
    assert_eq!(run.stderr.matches("warning").count(), 1, "{run:?}");
    assert!(run.stderr.contains("toolu_wrong"));
}

#[test]
fn text_is_parsed_when_it_is_json_except_under_hosted() {
    let blocks = |text: &str| json!([{"type": "text", "text": text}]);
    let contents = [
        (
            json!("{\"n\": 18446744073709551617}"),
            "{'n': 18446744073709551617}",
            "'{\"n\": 18446744073709551617}'",
        ),
        (blocks("[1]"), "[1]", "'[1]'"),
        (json!("plain é"), "'plain é'", "'plain é'"),
        (
            json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]),
            "'a\\nb'",
            "'a\\nb'",
        ),
        (json!([{"id": 1}]), "[{'id': 1}]", "'[{\"id\":1}]'"),
        (
            json!([["text", "row"]]),
            "[['text', 'row']]",
            "'[[\"text\",\"row\"]]'",
        ),
        (Value::Null, "None", "'null'"),
    ];
    let folder = project(&format!(
        "for _ in range({}): print(repr(await look({{}})))",
        contents.len()
    ));
    for convention in ["values", "hosted"] {
        let mut backend = Backend::start(&folder, &format!("{RUN} --convention {convention}"));
        let mut expected = String::new();
        for (content, value, hosted) in &contents {
            let call = backend.json();
            backend.answer(&call, content.clone());
            expected += &format!(
                "{}\n",
                if convention == "hosted" {
                    hosted
                } else {
                    value
                }
            );
        }
        assert_eq!(backend.json()["stdout"], expected);
    }
}

#[test]
fn an_error_result_raises() {
    let folder = project(
        "for _ in 1, 2:\n    try: await look()\n    except ToolError as error: print(error)",
    );
    let mut backend = Backend::start(&folder, RUN);
    let call = backend.json();
    backend.send(json!({"type": "tool_result", "tool_use_id": call["id"], "content": "404", "is_error": true}));
    let call = backend.json();
    backend.send(json!({"type": "tool_result", "tool_use_id": call["id"], "content": "down", "status": "failed"}));
    assert_eq!(backend.json()["stdout"], "404\ndown\n");
}

#[test]
fn timers_fire_and_calls_expire_while_stdin_is_silent() {
    let folder = project(
        "
try: await asyncio.wait_for(look(1), 0.01)
except TimeoutError as error: print('gave up', error)
try: await look(2)
except TimeoutError as error: print(error)",
    );
    folder.write("policy.toml", "[limits]\ncall_seconds = 1");
    let mut backend = Backend::start(&folder, &format!("{RUN} --policy policy.toml"));
    let result = std::iter::repeat_with(|| backend.json()).find(|line| line["type"].is_null());
    assert_eq!(
        result.unwrap()["stdout"],
        "gave up \nCalling tool ['look'] timed out (no response after 1s).\n"
    );
}

#[test]
fn a_script_cannot_forge_a_line() {
    let folder = project(r#"print('{"type": "tool_use"}'); await look('\n\x85\u2028\x1b')"#);
    let mut backend = Backend::start(&folder, RUN);
    let line = backend.line();
    assert!(
        line.trim_end()
            .chars()
            .all(|c| c == ' ' || c.is_ascii_graphic()),
        "{line:?}"
    );
    let call: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(call["input"]["x"], "\n\u{85}\u{2028}\x1b");
    backend.answer(&call, 1);
    assert_eq!(backend.finish().success().lines().count(), 1);
}

#[test]
fn a_bad_line_or_the_end_of_stdin_ends_the_run_and_keeps_the_output() {
    let folder = project("print('began')\nawait look()");
    for (line, parts) in [
        ("", &["stdin ended", "--replies"][..]),
        ("oops", &["line 1 of stdin", "column 1"]),
        ("\n{\"content\": 1}", &["line 2 of stdin", "tool_use_id"]),
        (
            r#"{"type": "tool_use", "tool_use_id": "a"}"#,
            &["expected `tool_result`"],
        ),
    ] {
        let mut backend = Backend::start(&folder, RUN);
        backend.json();
        backend.send(line);
        let result_and_error = backend.finish();
        result_and_error.assert_refused(parts);
        let result: Value = serde_json::from_str(&result_and_error.stdout).unwrap();
        assert_eq!(
            (&result["stdout"], &result["limit"]),
            (&json!("began\n"), &json!("cancelled"))
        );
    }
}

#[test]
fn stdin_can_carry_the_script_too() {
    let folder = project("");
    let mut backend = Backend::start(&folder, "run - --tools tools.json");
    backend.send(json!({"code": "x = await look()\nprint(x)"}));
    let call = backend.json();
    backend.answer(&call, 5);
    assert_eq!(backend.json()["stdout"], "5\n");

    let mut backend = Backend::start(&folder, "run - --tools tools.json");
    backend.send("x = 1\nprint(x)");
    assert_eq!(backend.finish().json()["stdout"], "1\n");

    let mut backend = Backend::start(&folder, "run - --tools tools.json");
    backend.send("await look()");
    backend.finish().assert_refused(&["first line {\"code\""]);
}

#[test]
fn a_call_goes_out_only_once_it_is_approved() {
    let folder = project(
        "for x in 1, 2:\n    try: print(await charge(x))\n    except ToolError: print('refused')",
    );
    let unasked = folder.run(&format!("{RUN} --policy strict"));
    assert_eq!(unasked.success().lines().count(), 1);
    assert_eq!(unasked.json()["stdout"], "refused\nrefused\n");

    let mut backend = Backend::start(&folder, &format!("{RUN} --policy strict --approver stdio"));
    let verdict = |request: &Value, approved| {
        assert_eq!(request["type"], "approval_request");
        json!({"type": "approval_response", "tool_use_id": request["id"], "approved": approved})
    };
    let request = backend.json();
    backend.answer(&request, "too early");
    backend.send(verdict(&request, false));
    let request = backend.json();
    backend.send(verdict(&request, true));
    let call = backend.json();
    assert_eq!(
        (&call["type"], &call["id"]),
        (&json!("tool_use"), &request["id"])
    );
    backend.answer(&call, "charged");
    assert_eq!(backend.json()["stdout"], "refused\ncharged\n");
}

#[test]
fn a_program_may_answer_each_call_before_it_reads_the_next() {
    // Both directions carry more than a pipe holds.
    let folder = project(
        "print(sum(map(len, await asyncio.gather(*(look('q' * 100_000) for _ in range(8))))))",
    );
    let mut backend = Backend::start(&folder, RUN);
    for _ in 0..8 {
        let call = backend.json();
        backend.answer(&call, "a".repeat(200_000));
    }
    assert_eq!(backend.json()["stdout"], "1600000\n");
}
