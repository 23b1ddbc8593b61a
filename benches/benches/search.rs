//! Indexing and searching 10,000 tools, in time and as multiples of parsing their JSON.
//!
//! The tools are generated. To measure real ones, give files of tools and of `{"query"}` lines:
//! `cargo bench --bench search -- TOOLS.json QUERIES.jsonl`. They are repeated up to 10,000.

use std::{fs, hint::black_box, time::Instant};

use rand_chacha::{
    ChaCha8Rng,
    rand_core::{Rng, SeedableRng},
};
use serde_json::{Map, Value, json};
use toolcell_catalog::{SearchIndex, ToolList};

const TOOLS: usize = 10_000;

/// Made-up words whose frequencies fall as in real text: the nth is n times rarer than the first.
struct Words(ChaCha8Rng);

impl Words {
    fn word(&mut self) -> String {
        const VOCABULARY: f64 = 20_000.0;
        const SYLLABLES: [&str; 12] = [
            "ba", "con", "de", "fil", "gra", "ing", "lo", "mer", "pro", "sta", "tion", "ur",
        ];
        let share = f64::from(self.0.next_u32()) / f64::from(u32::MAX);
        let mut number = VOCABULARY.powf(share) as usize + SYLLABLES.len();
        let mut word = String::new();
        while number > 0 {
            word += SYLLABLES[number % SYLLABLES.len()];
            number /= SYLLABLES.len();
        }
        word
    }

    fn joined(&mut self, count: usize, separator: &str) -> String {
        (0..count)
            .map(|_| self.word())
            .collect::<Vec<_>>()
            .join(separator)
    }

    fn tool(&mut self) -> Value {
        let parameter = |_| {
            (
                self.joined(2, "_"),
                json!({"type": "string", "description": self.joined(8, " ")}),
            )
        };
        let properties: Map<_, _> = (0..4).map(parameter).collect();
        json!({
            "name": self.joined(3, "_"),
            "description": self.joined(20, " "),
            "input_schema": {"type": "object", "properties": properties},
        })
    }
}

fn workload() -> (Vec<Value>, Vec<String>) {
    let files: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with("--"))
        .collect();
    if let [tools, queries] = files.as_slice() {
        let read =
            |path| fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"));
        let query = |line| {
            serde_json::from_str::<Value>(line).unwrap()["query"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        return (
            serde_json::from_str(&read(tools)).unwrap(),
            read(queries).lines().map(query).collect(),
        );
    }
    let mut words = Words(ChaCha8Rng::seed_from_u64(1));
    let tools = (0..TOOLS).map(|_| words.tool()).collect();
    (
        tools,
        (0..1000).map(|n| words.joined(2 + n % 10, " ")).collect(),
    )
}

/// Seconds for `work`, from the best of five runs.
fn time<T>(work: impl Fn() -> T) -> f64 {
    let runs = (0..5).map(|_| {
        let start = Instant::now();
        let _output = black_box(work());
        start.elapsed().as_secs_f64()
    });
    runs.fold(f64::INFINITY, f64::min)
}

fn main() {
    let (tools, queries) = workload();
    let renamed = tools.iter().cycle().zip(0..TOOLS).map(|(tool, number)| {
        let mut tool = tool.clone();
        tool["name"] = format!("{}_{number}", tool["name"].as_str().unwrap()).into();
        tool
    });
    let text = Value::from_iter(renamed).to_string();
    let tools = ToolList::from_json(&text).unwrap();

    let parsing = time(|| serde_json::from_str::<Value>(&text).unwrap());
    let report = |name: &str, seconds: f64| {
        println!(
            "{name:<28}{:>10.3} ms {:>9.4}x parsing",
            seconds * 1e3,
            seconds / parsing
        );
    };
    report(
        &format!("parse {:.1} MB of JSON", text.len() as f64 / 1e6),
        parsing,
    );
    report("index 10,000 tools", time(|| SearchIndex::new(&tools)));

    let index = SearchIndex::new(&tools);
    let mut times: Vec<_> = queries
        .iter()
        .map(|query| time(|| index.search(query, 5).unwrap()))
        .collect();
    times.sort_by(f64::total_cmp);
    report("query, median", times[times.len() / 2]);
    report("query, 99th percentile", times[times.len() * 99 / 100]);
    report(
        "regex with many matches",
        time(|| index.search_regex("pro|get", 5).unwrap()),
    );
    report(
        "regex with no match",
        time(|| index.search_regex("zebra|q.*xylophone", 5).unwrap()),
    );
}
