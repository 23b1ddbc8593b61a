//! The pull API.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use toolcell::{Catalog, Error, Limit, Stream};

use super::*;

#[tokio::test]
async fn calls_made_together_leave_together_with_their_caller() {
    let session = session();
    let code = "print(await asyncio.gather(echo(1), echo(x=2), refund({'order': 3})))";
    let step = session.start_with_id(code, "cell_1").await.unwrap();
    let block = serde_json::to_value(&step.calls[2]).unwrap();
    let caller = json!({"type": "code_execution_20260120", "tool_id": "cell_1"});
    let expected = json!({"type": "tool_use", "id": step.calls[2].id, "name": "refund", "input": {"order": 3}, "caller": caller});
    assert_eq!((step.calls.len(), block), (3, expected));
    assert_eq!(
        finish(&session, step).await.stdout,
        "[1, 2, {'order': 3}]\n"
    );
}

#[tokio::test]
async fn late_repeated_and_foreign_replies_are_ignored() {
    let (session, other) = (session(), session());
    let code = "print(await asyncio.gather(echo(1), echo(2)))";
    let calls = session.start(code).await.unwrap().calls;
    let foreign = other.start(code).await.unwrap().calls;

    let step = session
        .resume([
            calls[1].reply("b"),
            calls[1].reply("again"),
            foreign[0].reply("wrong"),
        ])
        .await
        .unwrap();
    assert!(step.calls.is_empty());
    assert_eq!(
        step.pending.iter().map(|call| &call.id).collect::<Vec<_>>(),
        [&calls[0].id]
    );
    for _ in 0..2 {
        let step = session.resume([calls[0].reply_text("a")]).await.unwrap();
        assert_eq!(step.result.unwrap().stdout, "['a', 'b']\n");
    }
}

#[tokio::test]
async fn a_timer_fires_at_an_empty_resume_and_cancels_its_call() {
    let session = session();
    let code = "try:\n    await asyncio.wait_for(echo(1), 0.3)\nexcept TimeoutError:\n    print(await echo('next'))";
    let first = session.start(code).await.unwrap();
    tokio::time::sleep_until(first.deadline.unwrap().into()).await;

    let step = session.resume([]).await.unwrap();
    assert_eq!(step.cancelled[0].id, first.calls[0].id);
    assert_eq!((step.pending.len(), step.deadline), (1, None));
    assert_eq!(finish(&session, step).await.stdout, "next\n");
}

#[tokio::test]
async fn resume_never_sleeps_while_calls_are_pending() {
    let session = session();
    session
        .start("await asyncio.wait_for(echo(1), 500)")
        .await
        .unwrap();
    let step = session.resume([]).await.unwrap();
    assert!(step.result.is_none() && step.calls.is_empty() && step.deadline.is_some());
    assert_eq!(step.pending.len(), 1);
}

#[tokio::test]
async fn variables_persist_also_after_an_exception() {
    let session = session();
    assert_eq!(
        run(
            &session,
            "def double(n): return 2 * n\nkept = await echo(21)\n1 / 0"
        )
        .await
        .return_code,
        1
    );
    assert_eq!(printed(&session, "print(double(kept))").await, "42\n");
}

#[tokio::test]
async fn tasks_left_at_the_end_are_cancelled() {
    let session = session();
    let code = "left = asyncio.create_task(echo('left'))\nawait echo('awaited')";
    let calls = session.start(code).await.unwrap().calls;
    let awaited = calls
        .iter()
        .find(|call| input(call)["x"] == "awaited")
        .unwrap();
    let step = session.resume([echo(awaited)]).await.unwrap();
    assert_eq!(input(&step.cancelled[0])["x"], "left");
    assert_eq!(printed(&session, "print(left.cancelled())").await, "True\n");
}

#[tokio::test]
async fn dropping_a_resume_loses_nothing() {
    let session = session();
    let step = session
        .start("a = await echo(1)\nawait asyncio.sleep(0.05)\nprint(a, await echo(2))")
        .await
        .unwrap();
    assert!(
        session
            .resume([echo(&step.calls[0])])
            .now_or_never()
            .is_none()
    );
    let step = session.resume([]).await.unwrap();
    assert_eq!(input(&step.calls[0])["x"], 2);
    assert_eq!(finish(&session, step).await.stdout, "1 2\n");
}

#[tokio::test]
async fn cancel_stops_a_cell_that_computes_sleeps_or_waits() {
    let session = session();
    printed(&session, "n = 1").await;
    for stall in [
        "while True: pass",
        "import time; time.sleep(500)",
        "await echo(1)",
    ] {
        let started = Arc::new(tokio::sync::Notify::new());
        let notify = started.clone();
        session.on_output(move |_, text| {
            if text.ends_with('\n') {
                notify.notify_one();
            }
        });
        let code = format!("n = 2\nprint('started')\n{stall}");
        let _ = tokio::join!(
            session.start(&code),
            started.notified().map(|()| session.cancel())
        );

        let result = session.resume([]).await.unwrap().result.unwrap();
        assert_eq!(
            (result.limit, &*result.stdout),
            (Some(Limit::Cancelled), "started\n"),
            "{stall}"
        );
        session.cancel();
        assert_eq!(printed(&session, "print(n)").await, "1\n");
    }
}

#[tokio::test]
async fn misuse_is_an_error_that_loses_nothing() {
    let session = session();
    assert!(matches!(session.resume([]).await, Err(Error::NoCell)));
    let step = session.start("print(await echo(1))").await.unwrap();
    assert!(matches!(
        session.start("pass").await,
        Err(Error::CellRunning)
    ));
    assert!(matches!(
        step.calls[0].reply_json("{oops"),
        Err(Error::InvalidJson(_))
    ));
    assert_eq!(finish(&session, step).await.stdout, "1\n");
    session.close();
    assert!(matches!(session.start("pass").await, Err(Error::Closed)));
}

#[tokio::test]
async fn output_streams_before_the_end_and_adds_up_to_the_result() {
    let session = session_with_limits("output_kib = 1");
    let heard = Arc::new(Mutex::new([String::new(), String::new()]));
    let sink = heard.clone();
    session.on_output(move |stream, text| {
        sink.lock().unwrap()[usize::from(stream == Stream::Stderr)].push_str(text)
    });

    let code = "import os\nos.write(1, b'caf\\xc3')\nawait echo(1)\nos.write(1, b'\\xa9')\nprint('é' * 5000)\n1 / 0";
    let step = session.start(code).await.unwrap();
    assert_eq!(heard.lock().unwrap()[0], "caf");
    let result = finish(&session, step).await;
    assert!(result.stdout.starts_with("caféé") && !result.stdout.contains('\u{fffd}'));
    assert_eq!(*heard.lock().unwrap(), [result.stdout, result.stderr]);
}

#[tokio::test]
async fn tools_can_change_between_cells() {
    let session = session();
    printed(
        &session,
        "old = echo\nasync def later(): return await added()",
    )
    .await;
    session.set_tools(
        &Catalog::from_json(r#"[{"name": "added", "input_schema": {"type": "object"}}]"#).unwrap(),
    );
    assert_eq!(printed(&session, "print(await later())").await, "{}\n");
    assert_has(&run(&session, "echo").await.stderr, &["NameError"]);
    assert_has(
        &run(&session, "await old(1)").await.stderr,
        &["ToolError: no tool named \"echo\""],
    );
}

#[tokio::test]
async fn time_is_real_and_never_goes_back() {
    let code = "import time\nstart = time.monotonic()\ntime.sleep(0.05)\nslept = time.monotonic() - start\n\
        while time.monotonic() < start + 0.1: pass\nprint(slept >= 0.05, 0 < time.process_time(), int(time.time()))";
    let epoch_seconds = || {
        std::time::UNIX_EPOCH
            .elapsed()
            .unwrap_or(Duration::ZERO)
            .as_secs()
    };
    let before = epoch_seconds();
    let stdout = printed(&session(), code).await;
    let seconds = stdout
        .strip_prefix("True True ")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    assert!((before..=epoch_seconds()).contains(&seconds));
}

#[test]
fn futures_need_no_tokio() {
    let result = futures::executor::block_on(async {
        run(
            &session(),
            "await asyncio.sleep(0.01)\nprint(await echo(1))",
        )
        .await
    });
    assert_eq!(result.stdout, "1\n");
}
