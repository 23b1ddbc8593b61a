//! What tools cost the host, as multiples of parsing the same JSON into a `serde_json::Value`.

use std::{hint::black_box, time::Instant};

use serde_json::{Value, json};
use toolcell_catalog::ToolList;
use toolcell_stubs::{Arguments, Convention, Stubs};

const TOOLS: usize = 10_000;

fn definitions() -> String {
    let tools = (0..TOOLS).map(|index| {
        json!({
            "name": format!("server-{}.list_issues_{index}", index / 20),
            "description": "List the issues of a repository, newest first, one page at a time.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "owner": {"type": "string", "description": "Who owns the repository"},
                    "repo": {"type": "string", "description": "The repository's name"},
                    "state": {"enum": ["open", "closed"], "description": "Which issues to list"},
                    "labels": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
                    "page": {"type": "integer", "minimum": 1, "default": 1},
                },
                "required": ["owner", "repo"],
            },
        })
    });
    Value::from_iter(tools).to_string()
}

/// Seconds for one run of `work`, from the best of several rounds.
fn time<T>(runs: u32, work: impl Fn() -> T) -> f64 {
    let rounds = (0..9).map(|_| {
        let start = Instant::now();
        (0..runs).for_each(|_| drop(black_box(work())));
        start.elapsed().as_secs_f64() / f64::from(runs)
    });
    rounds.fold(f64::INFINITY, f64::min)
}

fn compare<T>(name: &str, text: &str, runs: u32, work: impl Fn() -> T) {
    let parsing = time(runs, || serde_json::from_str::<Value>(text).unwrap());
    let seconds = time(runs, work);
    println!(
        "{name:<36}{:>12.1} us {:>6.1}x parsing",
        seconds * 1e6,
        seconds / parsing
    );
}

fn main() {
    let text = definitions();
    let load = || ToolList::from_json(&text).unwrap();
    compare("load and name 10,000 tools", &text, 1, || {
        Stubs::new(&load())
    });
    compare("load them and list the warnings", &text, 1, || {
        load().warnings().len()
    });

    let stubs = Stubs::new(&load());
    let stub = stubs.get("server_0_list_issues_0").unwrap();
    let call = r#"[["octo","site"],{"state":"open","labels":["bug","ui"],"page":2}]"#;
    compare("bind and validate one call", call, 5000, || {
        stub.bind(&Arguments::parse(call).unwrap(), Convention::Values)
            .unwrap()
    });
}
