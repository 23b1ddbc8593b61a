//! What paused scripts, checkpoints and long sessions cost.

mod support;

use std::time::Instant;

use futures::{StreamExt, stream};
use support::{percentile, private_mib};
use toolcell::{Catalog, Runtime, Tools};

const SMALL: &str =
    "order = await echo({'x': {'id': 7, 'total': 120.5}})\nprint(await echo(order['total']))";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (runtime, tools) = (
        support::runtime("call_seconds = 3600"),
        support::echo().catalog(),
    );
    checkpoint_sizes(&runtime, &tools).await;
    cost_of_a_step(&runtime, &tools).await;
    paused_sessions(&runtime, &tools).await;
}

async fn checkpoint_sizes(runtime: &Runtime, tools: &Catalog) {
    // Random characters, so that compression flatters the result as little as it can with text.
    let mut state = 1u64;
    let mut random_text = |count| {
        let next = |_| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            char::from(b'!' + (state >> 33) as u8 % 94)
        };
        (0..count).map(next).collect::<String>()
    };
    for (calls, size) in [(1, 1), (24, 8000), (100, 100), (1000, 100), (1000, 3)] {
        let code = format!("for n in range({calls}):\n    await echo(n)");
        let session = runtime.session(tools);
        let mut step = session.start(&code).await.unwrap();
        while step.result.is_none() {
            step = session
                .resume(
                    step.calls
                        .iter()
                        .map(|call| call.reply_text(random_text(size))),
                )
                .await
                .unwrap();
        }
        let (saved, held) = (
            session.checkpoint().await.unwrap().len(),
            calls * size + code.len(),
        );
        println!(
            "{calls:>4} results of {size:>4} B: checkpoint {saved:>6} B, results and code {held:>6} B"
        );
    }
}

async fn cost_of_a_step(runtime: &Runtime, tools: &Catalog) {
    let session = runtime.session(tools);
    let mut step = session
        .start("while True:\n    await echo(1)")
        .await
        .unwrap();
    let (mut times, mut sizes) = (Vec::new(), Vec::new());
    for _ in 0..1000 {
        let start = Instant::now();
        step = session
            .resume([step.calls[0].reply(&[0; 50][..])])
            .await
            .unwrap();
        sizes.push(session.checkpoint_increment().await.unwrap().len());
        times.push(start.elapsed());
    }
    for from in [0, 900] {
        let median = percentile(&times[from..from + 100], 50);
        println!(
            "steps {from}-{}, each with its increment: {median:.1?}, {} B",
            from + 100,
            sizes[from + 50]
        );
    }
}

async fn paused_sessions(runtime: &Runtime, tools: &Catalog) {
    let pause = async |_| {
        let session = runtime.session(tools);
        let first = session.start(SMALL).await.unwrap().calls.remove(0);
        let reply = first.reply_json(r#"{"id": 7, "total": 120.5}"#).unwrap();
        let call = session.resume([reply]).await.unwrap().calls.remove(0);
        (session, call)
    };
    let mut paused = Vec::new();
    for count in [500, 10_000, 100_000] {
        let (before, added) = (private_mib(), count - paused.len());
        paused.extend(
            stream::iter(0..added)
                .map(pause)
                .buffered(4)
                .collect::<Vec<_>>()
                .await,
        );
        let (now, live) = (private_mib(), runtime.stats().live_sessions);
        let each = (now - before) * 1024.0 / added as f64;
        println!(
            "{count:>6} paused sessions, {live} live: {now:.0} MiB, {each:.1} KiB for each one added"
        );
    }

    let mut times = Vec::new();
    for (session, call) in &paused[..1000] {
        let start = Instant::now();
        let step = session.resume([call.reply(&120.5)]).await.unwrap();
        times.push(start.elapsed());
        assert_eq!(step.result.unwrap().stdout, "120.5\n");
    }
    println!(
        "waking and finishing one: median {:.2?}, p99 {:.2?}",
        percentile(&times, 50),
        percentile(&times, 99)
    );
}
