//! `--audit`, and what the result says of calls that were made.

use std::fs::{Permissions, metadata, set_permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::backend::Backend;
use super::project;

#[test]
fn the_file_is_private_and_only_grows() {
    let folder = project("await charge('\u{202e}\u{9b}')");
    folder.write(
        "replies.json",
        r#"[{"tool": "charge", "result": "secret"}]"#,
    );
    let path = folder.write("audit", "{}\n").path("audit");
    set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    let run = "run script.py --tools tools.json --replies replies.json --audit audit";
    folder.run(run).success();

    let text = folder.read("audit");
    let parse = |line| serde_json::from_str(line).unwrap();
    let events: Vec<Value> = text.lines().skip(1).map(parse).collect();
    let kinds: Vec<_> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(kinds, ["cell", "call", "outcome", "end"]);
    assert_eq!(events[1]["input"], json!({"x": "\u{202e}\u{9b}"}));
    assert!(text.is_ascii() && !text.contains("secret"), "{text}");
    assert_eq!(metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn without_json_the_writes_follow_the_traceback() {
    let folder = project("await charge(7)\nprint('paid')\n1 / 0");
    folder.write("replies.json", r#"[{"tool": "charge", "result": 1}]"#);
    let run = folder.run("run script.py --tools tools.json --replies replies.json");
    assert_eq!((run.code, &*run.stdout), (Some(1), "paid\n"));
    assert!(run.stderr.ends_with("  charge {\"x\":7}\n"), "{run:?}");
}

#[test]
fn nothing_runs_without_the_file() {
    let run = project("print(1)").run("run script.py --audit no/folder");
    assert_eq!((run.code, &*run.stdout), (Some(2), ""));
    assert!(run.stderr.contains("audit trail no/folder"), "{run:?}");
}

#[test]
fn an_approval_line_can_say_who_gave_it() {
    let folder = project("await charge()");
    let run = "run script.py --tools tools.json --policy strict --approver stdio --audit audit";
    let mut backend = Backend::start(&folder, run);
    let id = &backend.json()["id"];
    let no =
        json!({"type": "approval_response", "tool_use_id": id, "approved": false, "by": "Kim"});
    backend.send(no);
    assert_eq!(backend.finish().json()["outcomes"], json!(["refused"]));
    assert!((folder.read("audit")).contains(r#""approved":false,"by":"Kim""#));
}

#[test]
fn a_failed_script_takes_answers_to_its_writes_until_stdin_ends() {
    let folder = project("await asyncio.gather(*map(charge, range(3)))");
    let mut backend = Backend::start(&folder, "run script.py --tools tools.json");
    let (first, second, _) = (backend.json(), backend.json(), backend.json());
    backend.send(json!({"tool_use_id": first["id"], "is_error": true}));
    backend.answer(&second, "paid");
    let result = backend.finish().json();
    assert_eq!(result["outcomes"], json!(["error", "ok", "unknown"]));
    assert!(
        result["text"]
            .as_str()
            .unwrap()
            .contains(r#"charge {"x":2}"#)
    );
}
