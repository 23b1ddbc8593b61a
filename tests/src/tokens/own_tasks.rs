//! Tasks from a user's files, and the ways in which a run can be wrong.

use serde_json::Value;

use crate::support::Folder;

const TASK: &str = include_str!("stock.py");
const SCRIPT: &str = "print(json.dumps({'count': int(await count_stock({'item': 'bolt'}))}))\n";

fn folder(task: &str, script: &str) -> Folder {
    let folder = Folder::new();
    folder
        .write("stock.py", task)
        .write("stock.script.py", script);
    folder
}

/// The first failure of each mode, from a run that must exit with 1.
fn failures(folder: &Folder, options: &str) -> [String; 4] {
    let finished = folder.run(&format!("bench tokens --json --task stock.py {options}"));
    assert_eq!(finished.code, Some(1), "{finished:?}");
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    ["direct", "search", "code", "search+code"].map(|mode| {
        let result = &report["tasks"][0]["modes"][mode];
        let failure = result["failures"][0].as_str().unwrap_or_default();
        assert_eq!(result["correct"], failure.is_empty());
        assert!(
            failure.is_empty() || result["saving"].is_null(),
            "a failure is no saving"
        );
        failure.into()
    })
}

#[test]
fn every_turn_counts_all_that_it_is_sent() {
    let report = folder(TASK, SCRIPT)
        .run("bench tokens --json --task .")
        .json();
    let direct = &report["tasks"][0]["modes"]["direct"];
    // Counted apart, with Python's tiktoken.
    let (definitions, prompt, call, result, answer) = (69, 15, 7, 1, 6);
    assert_eq!(
        direct["input_tokens"],
        2 * (definitions + prompt) + call + result
    );
    assert_eq!(direct["output_tokens"], call + answer);
    assert_eq!(
        direct["peak_context"],
        definitions + prompt + call + result + answer
    );
}

#[test]
fn files_saved_on_windows_give_the_same_figures() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let script = format!("count = 0\n# %%\n{SCRIPT}");
    let run = |folder: Folder| folder.run("bench tokens --json --task stock.py").json();
    assert_eq!(
        run(folder(&windows(TASK), &windows(&script))),
        run(folder(TASK, &script))
    );
}

#[test]
fn the_answer_depends_on_what_the_tool_returned() {
    let folder = folder(&TASK.replace(r#"{"bolt": 7}"#, r#"{"bolt": 8}"#), SCRIPT);
    assert_eq!(
        failures(&folder, ""),
        [r#"answered {"count": 8} instead of {"count":7}"#; 4]
    );
}

#[test]
fn a_search_that_misses_is_a_failure() {
    let folder = folder(&TASK.replace("count stock", "throw away"), SCRIPT);
    let missed = "the search missed count_stock";
    assert_eq!(failures(&folder, ""), ["", missed, "", missed]);
}

#[test]
fn actions_must_be_exactly_the_expected_ones() {
    let task = TASK.replace("count stock", "count stock, scrap");
    let unwanted = folder(&task, &format!("await scrap({{'item': 'nut'}})\n{SCRIPT}"));
    assert_eq!(
        failures(&unwanted, ""),
        [r#"an unwanted call of scrap with {"item":"nut"}"#; 4]
    );
    let task = task + "def expected_actions(): return [('scrap', {'item': 'nut'})]";
    assert_eq!(
        failures(&folder(&task, SCRIPT), ""),
        [r#"no call of scrap with {"item":"nut"}"#; 4]
    );
}

#[test]
fn a_failed_script_and_an_overfull_context_are_failures() {
    for failure in failures(&folder(TASK, &SCRIPT.replace("bolt", "nut")), "") {
        assert!(
            failure.starts_with("the script failed") && failure.contains("'nut'"),
            "{failure}"
        );
    }
    for failure in failures(&folder(TASK, SCRIPT), "--context-window 50") {
        assert!(
            failure.contains("does not fit the context window of 50"),
            "{failure}"
        );
    }
}

#[test]
fn definitions_can_come_from_a_file_beside_the_task() {
    let task = TASK.replace("@tool\n", "")
        + "import json, taskkit\ntaskkit.declare(json.load(open('stock.tools.json')))";
    let folder = folder(&task, SCRIPT);
    let tools = r#"[{"type": "function", "function": {"name": "count_stock", "parameters": {"type": "object", "properties": {"item": {}}}}}]"#;
    let report = folder
        .write("stock.tools.json", tools)
        .run("bench tokens --json --task stock.py")
        .json();
    assert_eq!(report["tasks"][0]["tools"], 2);
}

#[test]
fn a_tasks_text_stays_text_in_the_page() {
    let folder = Folder::new();
    folder
        .write("a&b.py", TASK)
        .write("a&b.script.py", "print('</li><script>alert(1)</script>')");
    assert_eq!(
        folder
            .run("bench tokens --task a&b.py --html page.html")
            .code,
        Some(1)
    );
    let page = folder.read("page.html");
    assert!(page.contains("&lt;script&gt;alert(1)") && page.contains(">a&amp;b<"));
    assert!(!page.contains("<script") && !page.contains("a&b"));
}

#[test]
fn faults_of_the_setup_are_named() {
    let refused = |task: &str, parts: &[&str]| {
        folder(task, SCRIPT)
            .run("bench tokens --task stock.py")
            .assert_refused(parts)
    };
    refused(
        &TASK.replace("PROMPT", "QUESTION"),
        &["task stock", "does not define PROMPT"],
    );
    refused("\n\n1 / 0", &["ZeroDivisionError", "stock.py", "line 3"]);
    refused(
        &TASK.replace("item: str) -> int", "item) -> int"),
        &["count_stock: annotate item"],
    );
    let folder = Folder::new();
    folder
        .write("stock.py", TASK)
        .run("bench tokens --task stock.py")
        .assert_refused(&["needs stock.script.py"]);
    folder
        .run("bench tokens --task budgte")
        .assert_refused(&["budgte", "budget, large-catalog"]);
    folder
        .run("bench tokens --html nowhere/page.html")
        .assert_refused(&["nowhere/page.html"]);
    assert_eq!(folder.run("bench tokens --output-speed 0").code, Some(2));
}
