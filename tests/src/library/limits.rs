//! Each limit from both sides, and what is left of a session after it.

use toolcell::{Error, Limit};

use super::*;

/// `within` succeeds and `past` fails on `limit`, with its output kept and `advice` given.
async fn check(limits: &str, within: &str, past: &str, limit: Limit, advice: &str) -> CellResult {
    let session = session_with_limits(limits);
    printed(&session, within).await;
    let result = run(&session, &format!("print('started')\n{past}")).await;
    assert_eq!(
        (result.limit, &*result.stdout),
        (Some(limit), "started\n"),
        "{result:?}"
    );
    assert_ne!(result.return_code, 0);
    assert_has(&result.stderr, &[advice]);
    assert_eq!(printed(&session, "print('alive')").await, "alive\n");
    result
}

#[tokio::test]
async fn cpu() {
    let waits = "import time\ntime.sleep(0.6)\nsum(range(10**4))";
    for past in [
        "while True: pass",
        "import re\nre.match('(a*)*b', 'a' * 99)",
        "while True: refund.__doc__",
        "9**9**9",
        "sum(iter(int, 1))",
        "big = bytes(10**8)\nwhile True: big.find(1), big[1:]",
        "tree = ()\nfor _ in range(99): tree = (tree, tree)\nrepr(tree)",
        "rows = [[1] * 1000] * 9999\nwhile True: json.dumps(rows)",
        "text = str([1] * 10**6)\nwhile True: json.loads(text)",
        // A jump to itself, at which CPython does not look for signals.
        "import dis\njump = bytes([dis.opmap['JUMP_BACKWARD_NO_INTERRUPT'], 1])\n\
         exec(compile('', '', 'exec').replace(co_code=jump))",
    ] {
        check("cpu_seconds = 0.5", waits, past, Limit::Cpu, "0.5 s").await;
    }
}

#[tokio::test]
async fn sleep() {
    for past in [
        "await asyncio.sleep(3600)",
        "import time\nwhile True: time.sleep(0.1)",
        "await asyncio.sleep(float('inf'))",
    ] {
        check(
            "sleep_seconds = 0.5",
            "await asyncio.sleep(0.5)",
            past,
            Limit::Sleep,
            "0.5 s",
        )
        .await;
    }
}

#[tokio::test]
async fn deadlock() {
    let within = "import threading\nassert not threading.Event().wait(0.01)";
    for past in [
        "await asyncio.Queue().get()",
        "threading.Event().wait()",
        "lock = threading.Lock()\nlock.acquire()\nlock.acquire()",
    ] {
        check("", within, past, Limit::Deadlock, "deadlock").await;
    }
}

#[tokio::test]
async fn calls() {
    let result = check(
        "calls = 3",
        "for n in range(3): await echo(n)",
        "for n in range(4): await echo(n)",
        Limit::Calls,
        "3 tool calls",
    )
    .await;
    assert_eq!(result.calls.len(), 3);
}

#[tokio::test]
async fn calls_in_flight() {
    let session = session_with_limits("calls_in_flight = 2");
    let step = session
        .start("print(await asyncio.gather(*map(echo, range(5))))")
        .await
        .unwrap();
    assert_eq!(step.pending.len(), 2);
    let step = session.resume([echo(&step.pending[1])]).await.unwrap();
    assert_eq!((step.calls.len(), step.pending.len()), (1, 2));
    assert_eq!(finish(&session, step).await.stdout, "[0, 1, 2, 3, 4]\n");
}

#[tokio::test]
async fn input_size() {
    let within = "await echo('a' * (2**20 - len('{\"x\":\"\"}')))";
    for past in [
        "await echo('a' * (2**20 - 7))",
        "await echo('a' * 2**24)",
        "for _ in range(3): await echo('a' * 10**6)",
    ] {
        check(
            "input_mib = 1\ntotal_input_mib = 2",
            within,
            past,
            Limit::Input,
            "1 MiB",
        )
        .await;
    }
}

#[tokio::test]
async fn result_size() {
    check(
        "result_mib = 1",
        "await echo('a' * (2**20 - 2))",
        "await echo('a' * (2**20 - 1))",
        Limit::Result,
        "1 MiB",
    )
    .await;
}

#[tokio::test]
async fn call_time() {
    let session = session_with_limits("call_seconds = 0.5");
    let step = session
        .start("print(await echo(1))\nawait echo(2)")
        .await
        .unwrap();
    let step = session.resume([echo(&step.calls[0])]).await.unwrap();
    tokio::time::sleep_until(step.calls[0].expires.unwrap().into()).await;
    let result = finish(&session, step).await;
    assert_eq!(
        (result.limit, &*result.stdout),
        (Some(Limit::CallTime), "1\n")
    );
}

#[tokio::test]
async fn memory() {
    let within = "len(bytes(40 * 2**20))\ntry:\n    bytes(2**28)\nexcept MemoryError:\n    pass";
    for past in [
        "bytes(2**27)",
        "rows = []\nwhile True: rows.append([len(rows)])",
    ] {
        check("memory_mib = 96", within, past, Limit::Memory, "96 MiB").await;
    }
}

#[tokio::test]
async fn stack() {
    let within = "try:\n    json.loads('[' * 100_000)\nexcept RecursionError:\n    pass";
    let past = "import itertools\nit = iter([1])\nfor _ in range(4_000_000): it = itertools.chain(it)\nnext(it)";
    check("", within, past, Limit::Stack, "stack").await;
}

#[tokio::test]
async fn code_size() {
    let session = session_with_limits("code_kib = 1");
    printed(&session, &format!("{:#<1024}", "kept = 1")).await;
    assert_eq!(
        run(&session, &"#".repeat(1025)).await.limit,
        Some(Limit::Code)
    );
    assert_eq!(printed(&session, "print(kept)").await, "1\n");
}

#[tokio::test]
async fn output_size() {
    let session = session_with_limits("output_kib = 1");
    assert_eq!(printed(&session, "print('a' * 1023)").await.len(), 1024);
    let cut = printed(&session, "print('head' + '.' * 10**6 + 'tail')").await;
    assert!(cut.len() <= 1024 && cut.starts_with("head") && cut.ends_with("tail\n"));
    assert_has(&cut, &["999049 bytes cut"]);
}

#[tokio::test]
async fn catalog_size() {
    printed(&session_with_limits("tools = 3"), "pass").await;
    let refused = session_with_limits("tools = 2").start("pass").await;
    assert!(matches!(
        refused,
        Err(Error::TooManyTools {
            count: 3,
            limit: 2,
            ..
        })
    ));
}

#[tokio::test]
async fn a_killed_cell_is_rolled_back_without_a_call_repeated_or_refunded() {
    let policy = "[limits]\ncpu_seconds = 0.5\n[[rules]]\ntools = [\"refund\"]\nmax_calls = 2";
    let session = runtime(policy).session(&catalog());
    let state = "print(first, token, open('log').read())";
    let before = printed(&session, &format!("import uuid\nfirst = await refund(1)\ntoken = uuid.uuid4()\nopen('log', 'w').write('a')\n{state}")).await;

    let killed = run(
        &session,
        "first = await refund(2)\nopen('log', 'a').write('b')\nwhile True: pass",
    )
    .await;
    assert_eq!((killed.limit, killed.calls.len()), (Some(Limit::Cpu), 1));
    let after = session.start(state).await.unwrap();
    assert_eq!(after.result.unwrap().stdout, before);

    let capped = run(&session, "await refund(3)").await;
    assert_eq!(
        (capped.limit, capped.calls.len()),
        (Some(Limit::ToolCalls), 0)
    );
}

#[tokio::test]
async fn past_the_journal_budget_the_session_goes_on_unsaved() {
    for (limits, heavy) in [
        ("journal_mib = 1", "await echo('a' * 2**20)"),
        (
            "replay_seconds = 0.2",
            "import time\nwhile time.process_time() < 0.2 or sum(range(10**7)) == 0: pass",
        ),
    ] {
        let session = session_with_limits(&format!("{limits}\ncalls = 1"));
        let kill = "await echo(1)\nawait echo(2)";
        printed(&session, "n = 1").await;
        assert_eq!(
            run(&session, &format!("{heavy}\n{kill}")).await.limit,
            Some(Limit::Calls)
        );
        session.checkpoint().await.unwrap();

        assert_eq!(
            printed(&session, &format!("{heavy}\nprint(n)")).await,
            "1\n"
        );
        assert!(
            matches!(session.checkpoint().await, Err(Error::JournalFull)),
            "{limits}"
        );
        assert_has(
            &run(&session, kill).await.stderr,
            &["All variables and files are gone"],
        );
        assert_eq!(
            printed(&session, "print('n' in globals())").await,
            "False\n"
        );
    }
}

#[tokio::test]
async fn a_call_does_not_expire_while_the_script_keeps_its_reply_out() {
    let session = session_with_limits("call_seconds = 1");
    let code = "import time\nasync def dawdle():\n    await echo(1)\n    time.sleep(1.1)\nprint(await asyncio.gather(dawdle(), echo(2)))";
    let step = session.start(code).await.unwrap();
    let step = session.resume([echo(&step.calls[0])]).await.unwrap();
    assert_eq!(finish(&session, step).await.stdout, "[None, 2]\n");
}
