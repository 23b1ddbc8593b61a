use serde_json::{Value, json};

use super::backend::Backend;
use super::{TOOLS, project};
use crate::support::{Finished, Folder, repository, toolcell};

#[test]
fn the_budget_example_names_those_who_overspent() {
    let mut command = toolcell();
    command.current_dir(repository("examples/budget"));
    command.args("run script.py --tools tools.json --replies replies.json".split(' '));
    assert_eq!(
        Finished::of(&mut command).success(),
        "Engineer 04 (staff) spent $9,481.36 of $8,000\n\
         Engineer 11 (staff) spent $10,120.07 of $8,000\n\
         Engineer 17 (staff) spent $9,348.70 of $8,000\n"
    );
}

#[test]
fn the_streams_and_the_code_are_the_scripts() {
    let folder =
        project("import sys\nprint('out \\x1b[1m')\nprint('err', file=sys.stderr)\nsys.exit(7)");
    let result = folder.run("run script.py --json").json();
    let (stdout, stderr) = ("out \x1b[1m\n", "err\n");
    assert_eq!(
        result,
        json!({"stdout": stdout, "stderr": stderr, "return_code": 7, "limit": null, "calls": [],
            "value": null, "text": format!("{stdout}[stderr]\n{stderr}[exit code 7]")})
    );
    let plain = folder.run("run script.py");
    assert_eq!(
        (plain.code, &*plain.stdout, &*plain.stderr),
        (Some(7), stdout, stderr)
    );
}

#[test]
fn a_limit_is_named() {
    let folder = project("print('began')\nwhile True: pass");
    folder.write("policy.toml", "[limits]\ncpu_seconds = 0.3");
    let result = folder
        .run("run script.py --policy policy.toml --json")
        .json();
    assert_eq!(
        (&result["limit"], &result["stdout"]),
        (&json!("cpu"), &json!("began\n"))
    );
}

#[test]
fn streamed_output_is_cut_as_the_result_is() {
    let folder = project("for n in range(30000): print(n, 'é')");
    let whole = folder.run("run script.py --json").json();
    assert_eq!(folder.run("run script.py").success(), whole["stdout"]);
}

#[test]
fn the_script_can_come_from_stdin() {
    let mut backend = Backend::start(&Folder::new(), "run -");
    backend.send("\u{feff}print('größe')\r");
    assert_eq!(backend.finish().success(), "größe\n");
}

#[test]
fn files_as_windows_saves_them_give_the_same_result() {
    let files = [
        (
            "script.py",
            "text = '''é\n日本'''\nprint(repr(text), repr(await look({'x': 'ü'})))\n",
        ),
        ("tools.json", TOOLS),
        (
            "replies.json",
            "[{\"tool\": \"look\", \"input\": {\"x\": \"ü\"}, \"result\": [\n\"ß\"]}]",
        ),
    ];
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(
            &format!("ö/{name}"),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        );
    }
    let run = folder
        .run("run ö/script.py --tools ö/tools.json --replies ö/replies.json --convention hosted");
    assert_eq!(run.success(), "'é\\n日本' '[\\n\"ß\"]'\n");
}

#[test]
fn a_bad_file_is_named_with_the_place_and_the_cause() {
    let folder = project("print('ran')");
    folder
        .write("comma.json", "[\n{\"name\": \"a\"}\n{}]")
        .write("latin1.py", b"print('\xe9')");
    for (arguments, parts) in [
        ("absent.py", &["cannot read absent.py"][..]),
        ("latin1.py", &["latin1.py", "UTF-8"]),
        (
            "script.py --tools absent.json",
            &["cannot read absent.json"],
        ),
        (
            "script.py --tools comma.json",
            &["comma.json", "not valid JSON", "line 3"],
        ),
        ("script.py --policy strcit", &["did you mean \"strict\""]),
        (
            "script.py --trace absent/trace",
            &["cannot write the trace absent/trace"],
        ),
        ("script.py --approver stdio", &["JSON-lines mode"]),
    ] {
        let run = folder.run(&format!("run {arguments}"));
        run.assert_refused(parts);
        assert_eq!((&*run.stdout, run.stderr.lines().count()), ("", 1));
    }
    for usage in ["run", "run script.py --convention sync"] {
        assert_eq!(folder.run(usage).code, Some(2));
    }
}

#[test]
fn a_name_cannot_forge_a_line_of_ours() {
    let folder = project("");
    folder.write(
        "replies.json",
        r#"[{"tool": "a\ntoolcell: fine \u001b[2J\u009b", "result": 1}]"#,
    );
    let warned = folder.run("run script.py --tools tools.json --replies replies.json");
    let refused = Finished::of(folder.command("run").arg("a\ntoolcell: fine \x1b[2J\u{9b}"));
    for stderr in [warned.stderr, refused.stderr] {
        let line = stderr.lines().last().unwrap();
        assert!(
            line.contains(r"a\ntoolcell: fine") && !line.contains(char::is_control),
            "{stderr:?}"
        );
    }
}

#[test]
fn the_trace_has_sizes_and_no_contents() {
    let folder = project("print(await look('secret'))\nawait charge()");
    folder.write("replies.json", r#"[{"tool": "look", "result": "hidden"}]"#);
    let result = folder
        .run("run script.py --tools tools.json --replies replies.json --trace trace --json")
        .json();
    let text = folder.read("trace");
    let events: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let kinds: Vec<_> = events.iter().map(|event| &event["event"]).collect();
    assert_eq!(kinds, ["call", "reply", "call", "reply", "cell"]);
    assert_eq!(events[0]["id"], result["calls"][0]["id"]);
    assert_eq!(events[0]["input_bytes"], r#"{"x":"secret"}"#.len());
    assert_eq!(events[1]["result_bytes"], r#""hidden""#.len());
    assert_eq!(events[3]["is_error"], true);
    assert_eq!(
        (&events[4]["calls"], &events[4]["stdout_bytes"]),
        (&json!(2), &json!(7))
    );
    assert!(events.is_sorted_by_key(|event| event["at_ms"].as_f64().unwrap()));
    assert!(!text.contains("secret") && !text.contains("hidden"));
}

#[test]
fn a_closed_pipe_stops_the_script_quietly() {
    let folder = project("while True:\n    print('more')\n    await asyncio.sleep(0.05)");
    let mut backend = Backend::start(&folder, "run script.py");
    assert_eq!(backend.line(), "more\n");
    backend.close_stdout();
    let run = backend.finish();
    assert_eq!(run.code, Some(141));
    assert!(
        run.stderr.lines().all(|line| line.contains("compiling")),
        "{run:?}"
    );
}

#[cfg(unix)]
#[test]
fn a_signal_stops_a_script_that_computes_or_sleeps() {
    for (code, signal, exit_code) in [
        ("while True: pass", "INT", 130),
        ("await asyncio.sleep(500)", "TERM", 143),
    ] {
        let folder = project(&format!("print('began')\n{code}"));
        let mut backend = Backend::start(&folder, "run script.py");
        assert_eq!(backend.line(), "began\n");
        backend.signal(signal);
        let run = backend.finish();
        assert_eq!(run.code, Some(exit_code));
        assert!(run.stderr.contains("cancelled"), "{run:?}");
    }
}

#[test]
fn only_the_first_run_says_that_it_is_compiling() {
    use std::io::{BufRead, BufReader};
    let folder = project("");
    let mut command = folder.command("run script.py");
    command
        .env("TOOLCELL_CACHE_DIR", folder.path("empty"))
        .stderr(std::process::Stdio::piped());
    let mut child = command.spawn().unwrap();
    let notice = BufReader::new(child.stderr.take().unwrap()).lines().next();
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(notice.unwrap().unwrap().starts_with("toolcell: compiling"));

    folder.run("run script.py").success();
    assert_eq!(folder.run("run script.py").stderr, "");
}
