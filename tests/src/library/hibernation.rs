//! The budgets that a runtime's sessions share.

use toolcell::{Error, Limit};

use super::*;

#[tokio::test]
async fn idle_sessions_hibernate_and_wake_unseen() {
    let runtime = runtime("[limits]\nlive_sessions = 2");
    let code = "import uuid\ntoken = str(uuid.uuid4())\nprint('before')\nassert await echo(token) == token\nprint(await echo('after'))";
    let mut paused = Vec::new();
    for _ in 0..6 {
        let session = runtime.session(&catalog());
        let step = session.start(code).await.unwrap();
        paused.push((session, step));
    }
    assert_eq!(
        (runtime.stats().live_sessions, runtime.stats().hibernations),
        (2, 4)
    );

    let (cancelled, _) = paused.remove(0);
    cancelled.cancel();
    assert_eq!(
        cancelled.resume([]).await.unwrap().result.unwrap().stdout,
        "before\n"
    );
    for (session, step) in paused {
        let result = finish(&session, step).await;
        assert_eq!(
            (&*result.stdout, result.calls.len()),
            ("before\nafter\n", 2)
        );
    }
}

#[tokio::test]
async fn past_the_budget_of_running_sessions_work_is_busy_and_loses_nothing() {
    let runtime =
        runtime("[limits]\nlive_sessions = 1\nbusy_wait_seconds = 0.1\ncpu_seconds = 3600");
    let (waiter, hog) = (runtime.session(&catalog()), runtime.session(&catalog()));
    let step = waiter.start("print(await echo(1))").await.unwrap();
    let call = hog
        .start("await echo(1)\nwhile True: pass")
        .await
        .unwrap()
        .calls
        .remove(0);

    let refused = async {
        let refused = (
            waiter.resume([echo(&step.calls[0])]).await,
            runtime.session(&catalog()).start("pass").await,
        );
        hog.cancel();
        refused
    };
    let (_, refused) = tokio::join!(biased; hog.resume([echo(&call)]), refused);
    assert!(matches!(
        refused,
        (
            Err(Error::Busy {
                budget: "live_sessions",
                ..
            }),
            Err(Error::Busy { .. })
        )
    ));
    assert_eq!(
        waiter.resume([]).await.unwrap().result.unwrap().stdout,
        "1\n"
    );
}

#[tokio::test]
async fn memory_is_shared_out_and_given_back() {
    let runtime =
        runtime("[limits]\nruntime_memory_mib = 128\nmemory_mib = 128\nscratch_mib = 128");
    let sessions = [runtime.session(&catalog()), runtime.session(&catalog())];
    for session in &sessions {
        printed(session, "block = bytes(70 * 2**20)").await;
    }
    assert_eq!(runtime.stats().hibernations, 1);
    assert_eq!(
        printed(&sessions[0], "print(len(block) >> 20)").await,
        "70\n"
    );

    let greedy = run(
        &sessions[0],
        "open('copy', 'wb').write(block)\nawait echo(1)",
    )
    .await;
    assert_eq!(greedy.limit, Some(Limit::RuntimeMemory));
    assert!(runtime.stats().memory_bytes < 1 << 20);
}

#[tokio::test]
async fn a_long_sleep_makes_room() {
    let runtime = runtime("[limits]\nlive_sessions = 1\nbusy_wait_seconds = 60");
    let (sleeper, other) = (runtime.session(&catalog()), runtime.session(&catalog()));
    let step = sleeper
        .start("print('tired')\nawait echo(1)\nawait asyncio.sleep(500)")
        .await
        .unwrap();
    let neighbour = async {
        let stdout = printed(&other, "print('awake')").await;
        sleeper.cancel();
        stdout
    };
    let (slept, stdout) = tokio::join!(biased; finish(&sleeper, step), neighbour);
    assert_eq!((&*slept.stdout, &*stdout), ("tired\n", "awake\n"));
}

#[tokio::test]
async fn more_sessions_can_be_live_than_the_pool_has_slots() {
    let runtime = runtime("[limits]\ncpu_seconds = 0.5\nlive_sessions = 600");
    let sessions: Vec<_> = (0..560).map(|_| runtime.session(&catalog())).collect();
    for (n, session) in sessions.iter().enumerate() {
        printed(session, &format!("n = {n}")).await;
    }
    assert_eq!(runtime.stats().live_sessions, 560);
    assert_eq!(
        run(&sessions[559], "while True: pass").await.limit,
        Some(Limit::Cpu)
    );
    assert_eq!(printed(&sessions[558], "print(n)").await, "558\n");
}

#[tokio::test]
async fn a_cancel_does_not_wait_for_a_replay() {
    let session = session();
    printed(&session, "kept = sum(n * n for n in range(15_000_000)) > 0").await;
    run(&session, "import os; os._exit(1)").await;

    // The listing starts the replay, and the cell queues behind it.
    let began = std::time::Instant::now();
    let cancelled = async {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        let cancel = async { session.cancel() };
        let (result, ()) = tokio::join!(biased; run(&session, "print(1)"), cancel);
        (result.limit, began.elapsed())
    };
    let (files, (limit, until_cancelled)) = tokio::join!(session.list_files(), cancelled);
    assert_eq!((files.unwrap(), limit), (vec![], Some(Limit::Cancelled)));
    assert!(
        until_cancelled < began.elapsed() / 2,
        "{until_cancelled:?} of {:?}",
        began.elapsed()
    );
    assert_eq!(printed(&session, "print(kept)").await, "True\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pages_written_in_the_image_or_on_the_stack_are_counted() {
    let deep = "import json\ntry: json.loads('[' * 10**6)\nexcept RecursionError: pass";
    for code in ["import gc\ngc.unfreeze()\ngc.collect()", deep] {
        let runtime = runtime("");
        let session = runtime.session(&catalog());
        let idle = runtime.stats().memory_bytes;
        printed(&session, code).await;
        let counted = runtime.stats().memory_bytes - idle;
        assert!(counted > 5 << 20, "{counted} for {code}");
    }
}

#[tokio::test]
async fn a_catalog_is_counted_once_for_all_its_sessions() {
    let runtime = runtime("");
    let (shared, other) = (catalog(), catalog());
    let first = runtime.session(&shared);
    let once = runtime.stats().memory_bytes;
    let (second, reserved) = (runtime.session(&shared), runtime.reserve_catalog(&shared));
    assert!(once > 0 && runtime.stats().memory_bytes == once);
    second.set_tools(&other);
    assert_eq!(runtime.stats().memory_bytes, 2 * once);
    drop((first, reserved));
    second.close();
    assert_eq!(runtime.stats().memory_bytes, 0);
}

#[tokio::test]
async fn output_that_outlasts_the_instance_is_counted() {
    for ending in ["pass", "await echo()", "import os; os._exit(1)"] {
        let runtime = runtime("[limits]\noutput_kib = 8192\nlive_sessions = 1");
        let (session, other) = (runtime.session(&catalog()), runtime.session(&catalog()));
        let code = format!("print('x' * 6_000_000, flush=True)\n{ending}");
        session.start(&code).await.unwrap();
        printed(&other, "pass").await;
        let counted = runtime.stats().memory_bytes;
        assert!(counted > 6_000_000, "{counted} for {ending}");
    }
}
