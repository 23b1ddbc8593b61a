//! Whatever a session writes can be read back, and writing it holds nothing up.

use futures::{FutureExt, executor::block_on};
use proptest::prelude::*;
use toolcell::{Error, Limit};

use super::{properties::check, *};

/// Runs a cell that takes in `size` bytes, and cancels it. `save` is called at both pauses and the end.
async fn roll_back(session: &Session, size: usize, mut save: impl AsyncFnMut()) {
    let step = session.start("await echo()\nawait echo()").await.unwrap();
    save().await;
    let noise = (0..size / 8).map(|n| format!("{:08x}", (n as u32).wrapping_mul(0x9e37_79b1)));
    let reply = step.calls[0].reply_text(noise.collect::<String>());
    session.resume([reply]).await.unwrap();
    save().await;
    session.cancel();
    save().await;
}

async fn kept_after_restore(runtime: &Runtime, saved: &[u8]) -> String {
    let (restored, _) = runtime.restore(saved, &catalog()).await.unwrap();
    printed(&restored, "print(kept)").await
}

#[tokio::test]
async fn a_killed_cell_with_much_output_leaves_a_checkpoint_that_restores() {
    let runtime = runtime("[limits]\noutput_kib = 8192\ncpu_seconds = 0.5\njournal_mib = 1");
    let session = runtime.session(&catalog());
    printed(&session, "kept = 42").await;
    // Bytes that are not UTF-8 take three times the room.
    let code =
        "import os\nprint('x' * 5_000_000)\nos.write(2, b'\\xff' * 8_000_000)\nwhile True: pass";
    let killed = run(&session, code).await;
    assert!(killed.limit == Some(Limit::Cpu) && killed.stderr.len() > 24_000_000);
    let saved = session.checkpoint().await.unwrap();
    let (_, step) = runtime.restore(&saved, &catalog()).await.unwrap();
    assert!(step.result.unwrap().stdout == killed.stdout);
    assert_eq!(kept_after_restore(&runtime, &saved).await, "42\n");
}

#[tokio::test]
async fn a_series_restores_however_much_was_rolled_back() {
    let runtime = runtime("[limits]\njournal_mib = 1");
    let session = runtime.session(&catalog());
    printed(&session, "kept = 42").await;
    let mut series = Vec::new();
    for _ in 0..14 {
        let save = async || series.extend(session.checkpoint_increment().await.unwrap());
        roll_back(&session, 800_000, save).await;
    }
    assert_eq!(kept_after_restore(&runtime, &series).await, "42\n");
}

#[tokio::test]
async fn such_a_series_from_the_first_release_restores() {
    let series = include_bytes!("../../cases/checkpoints/format-1-rolled-back.ckpt");
    let runtime = runtime("[limits]\njournal_mib = 1");
    assert_eq!(kept_after_restore(&runtime, series).await, "42\n");
}

#[tokio::test]
async fn a_series_that_can_be_replaced_stays_near_the_size_of_the_journal() {
    let (session, mut series) = (session(), Vec::new());
    printed(&session, "kept = 42").await;
    for _ in 0..14 {
        let save = async || extend(&mut series, &session, true).await.unwrap();
        roll_back(&session, 800_000, save).await;
        assert!(series.len() < 100_000, "{}", series.len());
    }
    assert!(session.increment().await.unwrap().bytes.is_empty());
    assert_eq!(kept_after_restore(&runtime(""), &series).await, "42\n");
}

#[tokio::test]
async fn a_large_increment_is_made_off_the_callers_thread_and_may_be_dropped() {
    let session = session();
    let mut series = session.checkpoint_increment().await.unwrap();
    session
        .write_file("large", &vec![1; 60 << 20])
        .await
        .unwrap();
    printed(&session, "kept = 42").await;
    assert!(session.checkpoint_increment().now_or_never().is_none());
    series.extend(session.checkpoint_increment().await.unwrap());
    assert_eq!(toolcell::inspect(&series).unwrap().files, ["large"]);
    assert_eq!(kept_after_restore(&runtime(""), &series).await, "42\n");
}

async fn extend(series: &mut Vec<u8>, session: &Session, may_replace: bool) -> Result<(), Error> {
    if !may_replace {
        series.extend(session.checkpoint_increment().await?);
        return Ok(());
    }
    let increment = session.increment().await?;
    if increment.replaces_earlier {
        series.clear();
    }
    series.extend(increment.bytes);
    Ok(())
}

#[derive(Clone, Debug)]
enum Act {
    /// Starts this cell, or answers the running one's first call with this many bytes.
    Go(&'static str, usize),
    Cancel,
    Write(&'static str, usize),
    /// Makes the session hibernate.
    Crowd,
    /// Goes on from the series.
    Restart,
}

const CELLS: [&str; 12] = [
    "log.append(len(await echo(time.time())))",
    "log.append(await asyncio.gather(*[echo(random.random()) for _ in 'abc'], return_exceptions=True) and 1)",
    "log.append(1)\nwhile True: await echo()",
    "log.append([(it.name, it.stat().st_mtime_ns) for it in os.scandir()])\nawait echo(str(log))",
    "open('made', 'a').write('x' * 600_000)",
    "log.append(2)\nprint('x' * 5_000_000)\nos._exit(3)",
    "os.write(2, b'\\xff' * 3_000_000)\nawait echo()\nbytes(2**30)",
    "log.append(3)\nwhile True: pass",
    "log.append(4)\n1 / 0",
    "time.sleep(0.002)\nlog.append(time.monotonic())",
    "try: await asyncio.wait_for(echo(), 0.001)\nexcept TimeoutError: log.append(5)",
    "log.append(6)\ntime.sleep(9999)",
];

fn act() -> impl Strategy<Value = Act> {
    let size = || prop::sample::select(&[0, 100, 400_000, 900_000, 1_100_000][..]);
    prop_oneof![
        10 => (prop::sample::select(&CELLS[..]), size()).prop_map(|(code, size)| Act::Go(code, size)),
        2 => (prop::sample::select(&["a", "b/c", "a/d", "../e"][..]), size())
            .prop_map(|(path, size)| Act::Write(path, size)),
        2 => Just(Act::Cancel),
        1 => Just(Act::Crowd),
        1 => Just(Act::Restart),
    ]
}

/// What a restore must bring back of a step.
fn summary(step: &Step) -> impl PartialEq + use<> {
    let pending: Vec<_> = step.pending.iter().map(|call| call.id.clone()).collect();
    let result = step.result.clone();
    (
        pending,
        result.map(|it| (it.stdout, it.stderr, it.return_code, it.limit)),
    )
}

/// Returns how many checkpoints were restored.
async fn play(policy: &str, may_replace: bool, acts: Vec<Act>) -> usize {
    const PRELUDE: &str = "import os, random, time\nlog = globals().get('log', [])\n";
    let (home, elsewhere) = (runtime(policy), runtime(policy));
    let mut session = home.session(&catalog());
    let mut step = session.start("pass").await.unwrap();
    let (mut series, mut restores) = (Vec::new(), 0);
    for act in acts {
        match act {
            Act::Go(code, _) if step.result.is_some() => {
                step = session.start(&format!("{PRELUDE}{code}")).await.unwrap()
            }
            Act::Go(_, size) => {
                let reply = step
                    .pending
                    .first()
                    .map(|call| call.reply_text("y".repeat(size)));
                step = session.resume(reply).await.unwrap();
            }
            Act::Cancel => {
                session.cancel();
                step = session.resume([]).await.unwrap();
            }
            Act::Write(path, size) => _ = session.write_file(path, &vec![7; size]).await,
            Act::Crowd => _ = home.session(&catalog()).start("pass").await,
            Act::Restart if !series.is_empty() => {
                session.close();
                (session, step) = home.restore(&series, &catalog()).await.unwrap();
            }
            Act::Restart => {}
        }
        match extend(&mut series, &session, may_replace).await {
            Err(Error::JournalFull) => continue,
            outcome => outcome.unwrap(),
        }
        let mut states = Vec::new();
        for saved in [&series, &session.checkpoint().await.unwrap()] {
            let (restored, again) = elsewhere.restore(saved, &catalog()).await.unwrap();
            assert!(summary(&again) == summary(&step), "the steps differ");
            restored.cancel();
            let probe = format!("{PRELUDE}print(log)");
            states.push((
                printed(&restored, &probe).await,
                restored.list_files().await.unwrap(),
            ));
            restores += 1;
        }
        assert_eq!(states[0], states[1]);
        if step.result.is_some() {
            assert_eq!(states[0].1, session.list_files().await.unwrap());
        }
    }
    restores
}

#[test]
fn whatever_a_session_does_every_checkpoint_and_series_restores() {
    let limits = (1..3u8, prop::sample::select(&[1, 64, 8192][..]), 1..4u8);
    let restores = std::cell::Cell::new(0);
    check(
        40,
        (limits, any::<bool>(), prop::collection::vec(act(), 4..20)),
        |((journal_mib, output_kib, calls_in_flight), may_replace, acts)| {
            let policy = format!(
                "[limits]\njournal_mib = {journal_mib}\noutput_kib = {output_kib}\n\
                 calls_in_flight = {calls_in_flight}\ncalls = 4\nresult_mib = 1\nscratch_mib = 1\n\
                 cpu_seconds = 0.25\nlive_sessions = 1\nbusy_wait_seconds = 0"
            );
            restores.set(restores.get() + block_on(play(&policy, may_replace, acts)));
        },
    );
    assert!(restores.get() > 400, "{restores:?}");
}
