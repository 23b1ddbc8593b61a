use super::project;
use crate::support::Finished;

fn run(code: &str, replies: &str, flags: &str) -> Finished {
    let folder = project(code);
    folder.write("replies.json", replies);
    folder.run(&format!(
        "run script.py --tools tools.json --replies replies.json {flags}"
    ))
}

#[test]
fn a_call_takes_the_first_unused_match_and_the_last_repeats() {
    let replies = r#"[
        {"tool": "look", "input": {"x": 1}, "result": "a"},
        {"tool": "look", "result": "b"},
        {"tool": "charge", "result": "other tool"},
        {"tool": "look", "input": {"x": 1}, "result": "c"},
        {"tool": "look", "input": {"x": 2}, "result": null}
    ]"#;
    let code = "print(*[await look(x) for x in (1, 1, 1, 1, 2, 2, 3)])";
    assert_eq!(run(code, replies, "").success(), "a b c c None None b\n");
}

#[test]
fn inputs_are_compared_as_json_values() {
    let replies = r#"[
        {"tool": "look", "input": {"x": {"b": [1.0, 2e2, -0.0], "\u0061": "\u00e9"}}, "result": "nested"},
        {"tool": "look", "input": {"x": 123456789012345678901234567890}, "result": "big"},
        {"tool": "look", "input": {"x": 1}, "result": "one"},
        {"tool": "look", "input": {"x": 0.10}, "result": "tenth"}
    ]"#;
    let code = "
for x in {'a': 'é', 'b': [1, 200, 0]}, 123456789012345678901234567890, 1.0, 0.1, 123456789012345678901234567891, True, '1':
    try: print(await look(x=x))
    except ToolError as error: print('none' if 'no entry of --replies matches look' in str(error) else error)";
    assert_eq!(
        run(code, replies, "").success(),
        "nested\nbig\none\ntenth\nnone\nnone\nnone\n"
    );
}

#[test]
fn each_convention_gets_its_form_of_the_result() {
    let replies = r#"[
        {"tool": "look", "result": "[1]"},
        {"tool": "charge", "result": {"z": 18446744073709551617, "a": 1.50}}
    ]"#;
    let awaited = "print(repr(await look({})), repr(await charge({})))";
    assert_eq!(
        run(awaited, replies, "").success(),
        "'[1]' {'z': 18446744073709551617, 'a': 1.5}\n"
    );
    assert_eq!(
        run(awaited, replies, "--convention hosted").success(),
        "'[1]' '{\"z\": 18446744073709551617, \"a\": 1.50}'\n"
    );
    assert_eq!(
        run("print(charge().a)", replies, "--convention blocking").success(),
        "1.5\n"
    );
}

#[test]
fn an_error_entry_raises() {
    let run = run(
        "await look()",
        r#"[{"tool": "look", "error": "no such order"}]"#,
        "",
    );
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("ToolError: no such order"), "{run:?}");
}

#[test]
fn with_nobody_to_ask_approval_is_refused() {
    let replies =
        r#"[{"tool": "look", "result": "seen"}, {"tool": "charge", "result": "charged"}]"#;
    let code =
        "print(await look())\ntry: print(await charge())\nexcept ToolError as error: print(error)";
    for flags in ["--policy strict", "--policy strict --approver none"] {
        let run = run(code, replies, flags);
        assert_eq!(
            run.success(),
            "seen\ncharge was not called: it needs approval, which was refused\n"
        );
    }
}

#[test]
fn a_bad_entry_is_named() {
    for (replies, parts) in [
        ("", &["not valid JSON", "EOF"][..]),
        (r#"{"tool": "look"}"#, &["line 1", "expected a sequence"]),
        ("[\n{\"result\": 1}]", &["missing field `tool`", "line 2"]),
        (
            r#"[{"tool": "look", "inputs": {}, "result": 1}]"#,
            &["unknown field `inputs`"],
        ),
        (
            r#"[{"tool": "look", "result": 1}, {"tool": "charge"}]"#,
            &["entry 2", "charge"],
        ),
        (
            r#"[{"tool": "look", "result": 1, "error": "x"}]"#,
            &["entry 1", "either"],
        ),
        (
            r#"[{"tool": "look", "input": [1], "result": 1}]"#,
            &["must be an object"],
        ),
    ] {
        run("", replies, "").assert_refused(&[&["replies.json"], parts].concat());
    }
}

#[test]
fn a_very_deep_input_does_no_harm() {
    let deep = "[".repeat(20_000) + &"]".repeat(20_000);
    let replies = format!(r#"[{{"tool": "look", "input": {{"x": {deep}}}, "result": 1}}]"#);
    assert_eq!(run("print('ran')", &replies, "").success(), "ran\n");
}
