//! The built-in tasks.

use std::sync::LazyLock;

use serde_json::Value;

use super::{number, total};
use crate::support::{Folder, repository};

struct Suite {
    report: Value,
    page: String,
    chart: String,
}

static SUITE: LazyLock<Suite> = LazyLock::new(|| {
    let folder = Folder::new();
    let report = folder
        .run("bench tokens --json --html --svg chart.svg")
        .json();
    Suite {
        report,
        page: folder.read("token-savings.html"),
        chart: folder.read("chart.svg"),
    }
});

fn tasks() -> &'static [Value] {
    SUITE.report["tasks"].as_array().unwrap()
}

fn modes(name: &str) -> &'static Value {
    &tasks().iter().find(|task| task["name"] == name).unwrap()["modes"]
}

fn saving(task: &str, mode: &str) -> f64 {
    1.0 - total(&modes(task)[mode]) / total(&modes(task)["direct"])
}

#[test]
fn every_mode_of_every_task_is_right() {
    assert!(tasks().len() >= 12);
    for task in tasks() {
        for mode in ["direct", "search", "code", "search+code"] {
            assert_eq!(task["modes"][mode]["correct"], true, "{task}");
        }
    }
}

#[test]
fn code_and_search_save_what_they_promise_and_lose_on_small_work() {
    assert!(saving("budget", "code") >= 0.90);
    assert!(saving("large-catalog", "search") >= 0.85);
    assert!(saving("lookup", "code") < 0.0 && saving("lookup", "search") < 0.0);
    assert_eq!(
        number(&modes("budget")["code"]["saving"]),
        saving("budget", "code")
    );
}

#[test]
fn the_baseline_makes_the_same_calls_in_parallel() {
    for task in tasks() {
        assert_eq!(
            task["modes"]["direct"]["tool_calls"], task["modes"]["code"]["tool_calls"],
            "{task}"
        );
    }
    for (task, calls) in [("budget", 24), ("endpoints", 51)] {
        let direct = &modes(task)["direct"];
        assert_eq!(
            (&direct["tool_calls"], &direct["turns"]),
            (&calls.into(), &3.into())
        );
    }
}

#[test]
fn only_the_script_reads_the_whole_log() {
    assert!(number(&modes("log")["code"]["result_bytes"]) > 10e6);
    assert!(number(&modes("log")["direct"]["result_bytes"]) < 100e3);
}

#[test]
fn each_break_even_parts_the_losses_from_the_wins() {
    for name in ["result_size", "catalog_size"] {
        let sweep = &SUITE.report["break_even"][name];
        let points = sweep["points"].as_array().unwrap();
        let wins = |point: &Value| total(&point["with_mode"]) < total(&point["direct"]);
        assert!(!wins(&points[0]) && wins(points.last().unwrap()));
        for point in points {
            assert_eq!(
                wins(point),
                number(&point["size"]) >= number(&sweep["fewer_tokens_from"]),
                "{sweep}"
            );
        }
    }
}

#[test]
fn the_page_has_its_charts_and_loads_nothing() {
    assert_eq!(SUITE.page.matches("<svg").count(), 3);
    assert!(SUITE.page.contains(&SUITE.chart));
    for outside in ["<script", "<link", "src=", "href=", "url(", "NaN"] {
        assert!(!SUITE.page.contains(outside), "{outside}");
    }
}

/// The published chart must not flatter. Small changes to the prompt need not redraw it.
#[test]
fn the_published_chart_is_current() {
    let ratios = |svg: &str| -> Vec<f64> {
        let labels = svg.lines().filter_map(|line| {
            line.strip_suffix("%</text>")?
                .rsplit('>')
                .next()?
                .parse()
                .ok()
        });
        labels.map(|change: f64| 100.0 + change).collect()
    };
    let published = ratios(&std::fs::read_to_string(repository("docs/token-savings.svg")).unwrap());
    assert_eq!(published.len(), tasks().len() * 3);
    for (published, now) in published.into_iter().zip(ratios(&SUITE.chart)) {
        assert!(
            (published - now).abs() <= 1.0 + now * 0.15,
            "run `toolcell bench tokens --svg docs/token-savings.svg`"
        );
    }
}

#[test]
fn an_exported_task_gives_the_same_figures_and_another_seed_other_data() {
    let folder = Folder::new();
    folder.run("bench tokens --export mine").success();
    let run = |seed| {
        folder
            .run(&format!(
                "bench tokens --json --task mine/refund-batch.py --seed {seed}"
            ))
            .json()
    };
    assert_eq!(&run(1)["tasks"][0]["modes"], modes("refund-batch"));
    assert_ne!(&run(2)["tasks"][0]["modes"], modes("refund-batch"));

    folder.write("mine/lookup.py", "edited");
    folder
        .run("bench tokens --export mine")
        .assert_refused(&["already exists"]);
    assert_eq!(folder.read("mine/lookup.py"), "edited");
}

#[test]
fn the_table_names_losses_and_its_limits() {
    let finished = Folder::new().run("bench tokens --task lookup --mode code");
    let text = finished
        .success()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for part in [
        "MORE tokens on 1 of 1 (lookup +",
        "not Claude's",
        "written beforehand",
    ] {
        assert!(text.contains(part), "{text}");
    }
    assert!(finished.stderr.contains("[1/1] lookup"));
}

#[test]
fn a_wrong_guess_costs_a_turn_and_repeats_no_action() {
    let run = "bench tokens --wrong-guess --mode code --task refund-batch --task log";
    let report = Folder::new().run(&format!("{run} --json")).json();
    let both =
        |task: usize| ["modes", "wrong_guess"].map(|key| &report["tasks"][task][key]["code"]);

    let [ideal, wrong] = both(0);
    assert_eq!(wrong["correct"], true, "{wrong}");
    for count in ["turns", "tool_calls"] {
        assert_eq!(number(&wrong[count]), number(&ideal[count]) + 1.0);
    }
    assert!(number(&wrong["saving"]) < number(&ideal["saving"]));

    // The log is text, so there is nothing to guess.
    let [ideal, wrong] = both(1);
    assert_eq!(total(wrong), total(ideal));

    let finished = Folder::new().run(run);
    let (verdict, tables) = finished.success().split_once("== Tasks").unwrap();
    assert!(verdict.starts_with("== Verdict"), "{verdict}");
    assert!(verdict.contains("code with a wrong guess: Fewer tokens on 2 of 2"));
    assert!(tables.contains("Tokens without output schemas"));
}
