//! The Rust API on the work of `compare_speed.py`, with a fresh sandbox for each run.

mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use serde_json::{Value, json};
use toolcell::Toolbox;

const WORK: [(&str, &str, &str); 4] = [
    ("fresh", "print(1 + 1)", "2\n"),
    ("budget", include_str!("../scripts/budget.py"), "1990000\n"),
    ("calls", include_str!("../scripts/calls.py"), "124750\n"),
    (
        "compute",
        include_str!("../scripts/compute.py"),
        "897027000\n",
    ),
];

fn runs(criterion: &mut Criterion) {
    let executor = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let runtime = support::runtime("");
    let row = |n| json!({"id": format!("e{n}"), "category": "hotel", "amount": 500 + 10 * n, "date": "2026-08-14", "merchant": "Example Travel"});
    let rows: &Vec<Value> = Box::leak(Box::new((0..100).map(row).collect()));
    let expenses = move |_: Value| async move { Ok::<_, String>(rows) };
    let few = support::echo()
        .tool(support::tool("get_expenses"), expenses)
        .unwrap();
    let add = |tools: Toolbox, n| {
        tools
            .tool(support::tool(&format!("tool_{n}")), expenses)
            .unwrap()
    };
    let many = (0..5000).fold(few.clone(), add);

    let mut measure = |name: &str, code: &str, stdout: &str, tools: &Toolbox| {
        criterion.bench_function(name, |bencher| {
            bencher.to_async(&executor).iter(|| async {
                assert_eq!(runtime.run(code, tools).await.unwrap().stdout, stdout)
            });
        });
    };
    for (name, code, stdout) in WORK {
        measure(name, code, stdout, &few);
    }
    measure("fresh with 5,000 tools", WORK[0].1, WORK[0].2, &many);
}

criterion_group!(name = benches; config = Criterion::default().sample_size(20); targets = runs);
criterion_main!(benches);
