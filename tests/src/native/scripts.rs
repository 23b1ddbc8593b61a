//! What scripts can rely on.

use toolcell::{Convention, Stream};

use super::*;
use crate::support::repository;

#[tokio::test]
async fn the_guest_cases_hold_as_on_wasm() {
    let runtime = runtime("");
    for name in [
        "blocking",
        "event_loops",
        "hosted",
        "scratch_files",
        "values",
    ] {
        let convention = name.parse().unwrap_or(Convention::Values);
        let session = runtime.session(&catalog().with_convention(convention));
        let code = std::fs::read_to_string(repository(&format!("tests/cases/guest/{name}.py")));
        let code = code
            .unwrap()
            .replace("\"/tmp/", "os.environ['TMPDIR'] + \"/");
        printed(&session, &code).await;
    }
}

#[tokio::test]
async fn threads_and_subprocesses_are_real() {
    printed(&session(""), include_str!("../../cases/native/threads.py")).await;
}

#[tokio::test]
async fn multiprocessing_works_with_every_start_method_and_names_what_it_lacks() {
    on_every_host(async || {
        let session = session("");
        printed(&session, include_str!("../../cases/native/multiprocess.py")).await;
        let result = run(&session, "multiprocessing.Manager()").await;
        assert_has(&result.stderr, &["Manager needs a socket"]);
    })
    .await;
}

#[tokio::test]
async fn commands_work_in_the_sessions_folders() {
    on_every_host(async || {
        let runtime = runtime("");
        let session = runtime.session(&catalog());
        printed(&session, include_str!("../../cases/native/commands.py")).await;
        if runtime.jail().unwrap().namespaces.is_ok() {
            printed(&session, include_str!("../../cases/native/namespaces.py")).await;
        } else {
            let result = run(&session, "open('/tmp/toolcell-test-chart.png', 'w')").await;
            assert_has(&result.stderr, &["PermissionError", "Use a relative path"]);
        }
    })
    .await;
}

/// No reply comes until all six calls have left, so this hangs unless they are concurrent.
#[tokio::test]
async fn threads_call_tools_at_the_same_time() {
    let session = runtime("").session(&catalog().with_convention(Convention::Blocking));
    let code = "from concurrent.futures import ThreadPoolExecutor\n\
        with ThreadPoolExecutor(6) as pool: print(list(pool.map(echo, range(6))))";
    let mut step = session.start(code).await.unwrap();
    while step.pending.len() < 6 {
        tokio::time::sleep_until(step.deadline.unwrap().into()).await;
        step = session.resume([]).await.unwrap();
    }
    assert_eq!(finish(&session, step).await.stdout, "[0, 1, 2, 3, 4, 5]\n");
}

#[tokio::test]
async fn a_call_leaves_while_a_command_runs_and_a_command_ends_while_a_call_waits() {
    let session = session("");
    let code = "call = asyncio.create_task(echo('slow'))\n\
        await (await asyncio.create_subprocess_shell('sleep 0.2')).wait()\nawait echo('after')\ncall.cancel()";
    let mut step = session.start(code).await.unwrap();
    while step.pending.len() < 2 {
        tokio::time::sleep_until(step.deadline.unwrap().into()).await;
        step = session.resume([]).await.unwrap();
    }
    assert_eq!(input(&step.pending[1])["x"], "after");
    let step = session.resume([echo(&step.pending[1])]).await.unwrap();
    assert_eq!(finish(&session, step).await.return_code, 0);
}

#[tokio::test]
async fn a_wait_that_nothing_can_end_is_cut_short() {
    on_every_host(async || {
        let session = session("");
        printed(&session, "import os, queue, subprocess, threading\nkept = 1").await;
        for code in [
            "await asyncio.Event().wait()",
            "await asyncio.to_thread(abs, 1); await asyncio.Event().wait()",
            "queue.Queue().get()",
            "lock = threading.Lock(); lock.acquire(); lock.acquire()",
            "subprocess.run('cat', stdin=os.pipe()[0])",
            "thread = threading.Thread(target=threading.Event().wait); thread.start(); thread.join()",
        ] {
            let result = run(&session, code).await;
            assert_eq!(result.limit, Some(Limit::Deadlock), "{code}: {result:?}");
            assert_has(&result.stderr, &["DeadlockError", code]);
        }
        assert_eq!(printed(&session, "print(await echo(kept))").await, "1\n");
    })
    .await;
}

#[tokio::test]
async fn a_cell_waits_for_its_threads_but_not_for_pools_or_daemons() {
    let session = session("");
    let code = "import threading, time\nfrom concurrent.futures import ThreadPoolExecutor\n\
        pool = ThreadPoolExecutor()\npool.submit(int).result()\n\
        threading.Thread(target=time.sleep, args=[9999], daemon=True).start()\n\
        threading.Timer(0.1, lambda: print(asyncio.run(echo('late')))).start()";
    assert_eq!(printed(&session, code).await, "late\n");
    assert_eq!(
        printed(&session, "print(pool.submit(abs, -1).result())").await,
        "1\n"
    );
}

#[tokio::test]
async fn large_values_cross_both_ways_and_output_is_streamed() {
    let session = session("input_mib = 4");
    let (sender, streamed) = std::sync::mpsc::channel();
    session.on_output(move |stream, text| sender.send((stream, text.to_owned())).unwrap());
    let code = "import os\nos.system('printf é >&2')\ntext = 'é' * 1_500_000\nassert await echo(text) == text";
    let step = session.start(code).await.unwrap();
    assert_eq!(
        streamed.try_recv().unwrap(),
        (Stream::Stderr, "é".to_owned())
    );
    assert_eq!(finish(&session, step).await.return_code, 0);
    assert_eq!(
        run(&session, "await echo(text * 2)").await.limit,
        Some(Limit::Input)
    );
    assert_eq!(
        printed(&session, "print(await echo(len(text)))").await,
        "1500000\n"
    );
}

#[tokio::test]
async fn messages_show_the_scripts_frames_and_no_host_path() {
    on_every_host(async || {
        let session = session("");
        let library = printed(&session, "import os\nprint(os.path.dirname(os.__file__), end='')").await;
        for code in [
            "json.loads('{')",
            "from json import absent",
            "import threading\nthreading.Thread(target=json.loads, args=['{']).start()",
            "import warnings\njson.loads('1', parse_int=lambda _: warnings.warn('odd', stacklevel=2))",
        ] {
            let stderr = run(&session, code).await.stderr;
            assert!(stderr.contains("/python/json/") && !stderr.contains(&library), "{stderr}");
        }
        let stderr = run(&session, "asyncio.run(refund('seven'))").await.stderr;
        assert_eq!(stderr.matches("  File ").count(), 1, "{stderr}");
        let stderr = run(&session, "open(os.path.abspath('absent'))").await.stderr;
        assert!(stderr.contains("/absent'") && !stderr.contains("toolcell"), "{stderr}");
    })
    .await;
}
