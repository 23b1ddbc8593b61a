//! Tools as async closures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::{Barrier, mpsc};
use toolcell::{Limit, Tool, Toolbox, Tools};

use super::*;

fn tool(name: &str) -> Tool {
    Tool::new(
        name,
        "",
        &json!({"type": "object", "properties": {"x": {}}}),
    )
    .unwrap()
}

/// A tool that never answers. The receiver gets a sender at each call, which closes when the call is dropped.
fn hanging() -> (Toolbox, mpsc::UnboundedReceiver<mpsc::Sender<()>>) {
    let (calls, receiver) = mpsc::unbounded_channel();
    let hang = move |_: Value| {
        let (watcher, held) = mpsc::channel(1);
        calls.send(watcher).unwrap();
        async move {
            let _held = held;
            std::future::pending::<Result<(), String>>().await
        }
    };
    (Toolbox::new().tool(tool("hang"), hang).unwrap(), receiver)
}

#[tokio::test]
async fn a_batch_runs_concurrently() {
    let barrier = Arc::new(Barrier::new(20));
    let meet = move |input: Value| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok::<_, String>(input["x"].clone())
        }
    };
    let tools = Toolbox::new().tool(tool("meet"), meet).unwrap();
    let result = runtime("")
        .run(
            "print(sum(await asyncio.gather(*map(meet, range(20)))))",
            &tools,
        )
        .await
        .unwrap();
    assert_eq!((&*result.stdout, result.calls.len()), ("190\n", 20));
}

#[tokio::test]
async fn an_err_is_a_tool_error_and_a_name_is_taken_once() {
    let fail = |_: Value| async { Err::<(), _>("out of stock") };
    let tools = Toolbox::new().tool(tool("order"), fail).unwrap();
    let result = runtime("").run("await order()", &tools).await.unwrap();
    assert!(
        result.stderr.ends_with("\nToolError: out of stock\n"),
        "{result:?}"
    );
    assert!(tools.tool(tool("order"), fail).is_err());
}

#[tokio::test]
async fn a_tool_is_dropped_when_the_script_stops_waiting_or_its_time_is_up() {
    let (tools, mut calls) = hanging();
    let session = runtime("").session(&tools.catalog());
    let code = "await asyncio.gather(asyncio.wait_for(hang(), 0.2), return_exceptions=True)\nawait asyncio.sleep(500)";
    let dropped = async {
        calls.recv().await.unwrap().closed().await;
        session.cancel();
    };
    assert_eq!(
        tokio::join!(session.run(code, &tools), dropped)
            .0
            .unwrap()
            .limit,
        Some(Limit::Cancelled)
    );

    let result = runtime("[limits]\ncall_seconds = 0.2")
        .run("await hang()", &tools)
        .await
        .unwrap();
    assert_eq!(result.limit, Some(Limit::CallTime));
    assert_has(
        &result.stderr,
        &["\nTimeoutError: Calling tool ['hang'] timed out (no response after 0.2s)."],
    );
    assert!(calls.recv().await.unwrap().is_closed());
}

#[tokio::test]
async fn dropping_a_run_cancels_its_cell() {
    let (tools, mut calls) = hanging();
    let session = runtime("").session(&tools.catalog());
    tokio::select! {
        result = session.run("n = 1\nawait hang()", &tools) => panic!("{result:?}"),
        _ = calls.recv() => {}
    }
    assert_eq!(
        printed(&session, "print('n' in globals())").await,
        "False\n"
    );
}

#[tokio::test]
async fn a_tool_that_needs_approval_runs_only_on_a_yes() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counter = runs.clone();
    let pay = move |_: Value| std::future::ready(Ok::<_, String>(counter.fetch_add(1, SeqCst)));
    let tools = Toolbox::new().tool(tool("pay"), pay).unwrap();
    let runtime = runtime("extends = \"strict\"");
    let code = "for x in (1, 1000):\n    try:\n        print(await pay(x))\n    except ToolError as e:\n        print(e)";
    let refused = "pay was not called: it needs approval, which was refused\n";

    assert_eq!(
        runtime.run(code, &tools).await.unwrap().stdout,
        refused.repeat(2)
    );
    let tools = tools.approver(|call| async move { input(&call)["x"] == 1 });
    assert_eq!(
        runtime.run(code, &tools).await.unwrap().stdout,
        format!("0\n{refused}")
    );
    assert_eq!(runs.load(SeqCst), 1);
}

#[tokio::test]
async fn an_approved_call_expires_too() {
    let (tools, mut calls) = hanging();
    let tools = tools.approver(|_| async { true });
    let runtime = runtime("extends = \"strict\"\n[limits]\ncall_seconds = 0.2");
    let result = runtime.run("await hang()", &tools).await.unwrap();
    assert_eq!(result.limit, Some(Limit::CallTime));
    assert!(calls.recv().await.unwrap().is_closed());
}

#[tokio::test]
async fn a_restored_call_can_keep_the_time_that_it_has_waited() {
    let runtime = runtime("[[rules]]\ntools = \"refund\"\nneeds_approval = true");
    let session = runtime.session(&catalog());
    let code = "rows = await asyncio.gather(echo(1), echo(1000), refund(1000), return_exceptions=True)\nprint([isinstance(row, TimeoutError) for row in rows])";
    session.start(code).await.unwrap();
    let saved = session.checkpoint().await.unwrap();

    let (session, mut step) = runtime.restore(&saved, &catalog()).await.unwrap();
    session.backdate(&mut step, |call| {
        let seconds = input(call).as_object()?.values().next()?.as_u64()?;
        Some(Duration::from_secs(seconds))
    });
    assert!(step.wake_at().unwrap() < Instant::now());
    assert_eq!(
        finish(&session, step).await.stdout,
        "[False, True, False]\n"
    );
}

#[tokio::test]
async fn a_closure_and_its_future_can_read_their_call() {
    let id = || toolcell::current_call().map(|call| call.id);
    let both = move |_: Value| {
        let outer = id();
        async move {
            tokio::task::yield_now().await;
            Ok::<_, String>([outer, id()])
        }
    };
    let tools = Toolbox::new().tool(tool("ids"), both).unwrap();
    let code = "await asyncio.gather(ids(), ids())";
    let result = runtime("").run(code, &tools).await.unwrap();
    let expected = Vec::from_iter(result.calls.iter().map(|call| [&call.id, &call.id]));
    assert_eq!(result.value.unwrap().get(), json!(expected).to_string());
    assert_eq!(id(), None);
}

#[tokio::test]
async fn a_cancel_without_a_replay_still_tells_how_the_writes_ended() {
    let session = session();
    let step = session.start("await refund(1)\nawait refund(2)").await;
    let replies = step.unwrap().calls.iter().map(echo).collect::<Vec<_>>();
    session.resume(replies).await.unwrap();
    let saved = session.checkpoint().await.unwrap();
    let (_, step) = (runtime("").restore_cancelled(&saved, &catalog()).await).unwrap();
    let lists = "repeat (1):\n  refund\nUnknown, so check before repeating (1):\n  refund\n";
    assert_has(&step.result.unwrap().text, &[lists]);
}
