use serde_json::{Value, json};

use super::backend::Backend;
use super::project;
use crate::support::Folder;

const SCRIPT: &str = "import uuid
key = uuid.uuid4().hex
print('first', await charge(key))
print('second', await look(key))";

/// Runs [`SCRIPT`] to its second call, which is returned.
fn pause(folder: &Folder) -> (Backend, Value) {
    let mut backend = Backend::start(
        folder,
        "run script.py --tools tools.json --checkpoint saved",
    );
    let first = backend.json();
    backend.answer(&first, "paid");
    let second = backend.json();
    (backend, second)
}

#[test]
fn a_killed_run_goes_on_with_only_its_unanswered_call() {
    let folder = project(SCRIPT);
    let (backend, unanswered) = pause(&folder);
    drop(backend);

    let again = "run --restore saved --checkpoint saved --tools tools.json";
    let mut backend = Backend::start(&folder, again);
    assert_eq!(backend.json(), unanswered);
    backend.answer(&unanswered, "seen");
    let result = backend.finish().json();
    assert_eq!(result["stdout"], "first paid\nsecond seen\n");

    let repeated = folder.run(again);
    assert_eq!(
        (repeated.json(), repeated.stdout.lines().count()),
        (result, 1)
    );
}

#[test]
fn the_end_of_stdin_leaves_the_script_paused() {
    let folder = project(SCRIPT);
    let (mut backend, call) = pause(&folder);
    let run = backend.finish();
    assert_eq!(run.code, Some(3));
    let line: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(line, json!({"type": "paused", "pending": [call["id"]]}));

    folder.write("replies.json", r#"[{"tool": "look", "result": "seen"}]"#);
    let run = folder.run("run --restore saved --tools tools.json --replies replies.json");
    assert_eq!(run.success(), "first paid\nsecond seen\n");
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_keeps_its_pause_in_a_private_file() {
    use std::os::unix::fs::PermissionsExt;
    let folder = project(SCRIPT);
    let (mut backend, _) = pause(&folder);
    backend.signal("INT");
    assert_eq!(backend.json()["limit"], "cancelled");
    assert_eq!(backend.finish().code, Some(130));
    assert_eq!(
        folder.run("inspect saved --json").json()["cells"][0]["return_code"],
        Value::Null
    );
    assert_eq!(
        folder
            .path("saved")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert_eq!(folder.path("").read_dir().unwrap().count(), 3);
}

#[test]
fn a_saved_session_takes_further_cells() {
    let folder = project("total = 40\nopen('note', 'w').write('kept')\nprint('one')");
    folder.write("next.py", "total += 1\nprint(total, open('note').read())");
    folder.run("run script.py --checkpoint saved").success();
    for expected in ["41 kept\n", "42 kept\n"] {
        assert_eq!(
            folder
                .run("run next.py --restore saved --checkpoint saved")
                .success(),
            expected
        );
    }
}

#[test]
fn a_restore_is_under_the_policy_given_then() {
    let folder = project(SCRIPT);
    drop(pause(&folder));
    folder.write("deny.toml", "[[rules]]\ntools = 'look'\nallow = false");
    let run = folder.run("run --restore saved --tools tools.json --policy deny.toml");
    assert_eq!(
        (&run.json()["return_code"], run.stdout.lines().count()),
        (&json!(1), 1)
    );
}

#[test]
fn flags_that_would_spoil_a_pause_are_refused() {
    let folder = project(SCRIPT);
    drop(pause(&folder));
    let before = std::fs::read(folder.path("saved")).unwrap();
    let run = |flags| folder.run(&format!("run --restore saved --checkpoint saved {flags}"));
    run("").assert_refused(&["give --tools"]);
    run("script.py --tools tools.json").assert_refused(&["finish it first"]);
    run("--tools tools.json --convention hosted").assert_refused(&["values convention"]);
    assert_eq!(std::fs::read(folder.path("saved")).unwrap(), before);

    for path in [".", "absent/saved"] {
        let run = folder.run(&format!("run script.py --checkpoint {path}"));
        run.assert_refused(&["cannot save the checkpoint", path]);
    }
}

#[test]
fn inspect_shows_the_cells_as_text() {
    let folder = project(&format!("# \x1b[2J\n{SCRIPT}"));
    drop(pause(&folder));
    let shown = folder.run("inspect saved");
    for part in [
        "cell 1: paused",
        "1 to charge, 1 to look",
        "answered: 1 of 2",
        "  | # \\u001b[2J\n",
    ] {
        assert!(shown.success().contains(part), "{part:?} in {shown:?}");
    }
}

#[test]
fn a_damaged_checkpoint_is_named() {
    let folder = project("x = 1");
    folder.run("run script.py --checkpoint saved").success();
    let mut bytes = std::fs::read(folder.path("saved")).unwrap();
    folder.write("short", &bytes[..bytes.len() - 1]);
    *bytes.last_mut().unwrap() ^= 1;
    folder.write("altered", bytes);
    for (name, cause) in [
        ("short", "truncated"),
        ("altered", "checksum"),
        ("script.py", "not a toolcell checkpoint"),
    ] {
        folder
            .run(&format!("inspect {name}"))
            .assert_refused(&[name, cause]);
        folder
            .run(&format!("run --restore {name}"))
            .assert_refused(&[name, cause]);
    }
}
