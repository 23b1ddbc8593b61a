//! Whether runaway scripts leave anything behind, and how much they slow their neighbours.

mod support;

use std::time::Instant;

use futures::{StreamExt, future::join_all, stream};
use support::{percentile, private_mib};
use toolcell::{Session, Tools};

const SMALL: &str = "print(await echo(1) + 1)";
const RUNAWAYS: [&str; 8] = [
    "while True: pass",
    "rows = []\nwhile True: rows.append(bytes(2**20))",
    "while True: print('x' * 1000)",
    "import time\ntime.sleep(10**6)",
    "await asyncio.Event().wait()",
    "while True: await echo(1)",
    "import os\nos.abort()",
    "with open('f', 'wb') as f:\n    while True: f.write(bytes(2**16))",
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    memory_over_many_runs().await;
    latency_beside_endless_loops().await;
}

async fn memory_over_many_runs() {
    let runtime =
        support::runtime("cpu_seconds = 0.02\nmemory_mib = 64\nscratch_mib = 1\ncalls = 50");
    let tools = support::echo();
    for round in 1..=10 {
        let run = async |n: usize| {
            let runaway = n
                .is_multiple_of(10)
                .then(|| RUNAWAYS[n / 10 % RUNAWAYS.len()]);
            let result = runtime.run(runaway.unwrap_or(SMALL), &tools).await.unwrap();
            assert_eq!(result.return_code != 0, runaway.is_some(), "{result:?}");
        };
        stream::iter(0..5000).for_each_concurrent(4, run).await;
        println!(
            "after {:>6} runs, a tenth of them runaway: {:6.1} MiB",
            round * 5000,
            private_mib()
        );
    }
}

async fn latency_beside_endless_loops() {
    let (runtime, tools) = (support::runtime("cpu_seconds = 3600"), support::echo());
    for loops in [0, 4] {
        let sessions: Vec<_> = (0..loops)
            .map(|_| runtime.session(&tools.catalog()))
            .collect();
        let small_runs = async {
            let mut times = Vec::new();
            for _ in 0..1000 {
                let start = Instant::now();
                assert_eq!(runtime.run(SMALL, &tools).await.unwrap().stdout, "2\n");
                times.push(start.elapsed());
            }
            sessions.iter().for_each(Session::cancel);
            times
        };
        let (_, times) = tokio::join!(biased; join_all(sessions.iter().map(|it| it.start(RUNAWAYS[0]))), small_runs);
        let (median, p99) = (percentile(&times, 50), percentile(&times, 99));
        println!("a small script beside {loops} endless loops: median {median:.2?}, p99 {p99:.2?}");
    }
}
