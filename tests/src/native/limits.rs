//! Limits over a session's whole tree of processes. Every script here ends by itself if they fail.

use super::*;

async fn is_stopped_by(session: &Session, limit: Limit, code: &str) {
    let result = run(session, &format!("print('kept')\n{code}")).await;
    let outcome = (result.limit, &*result.stdout);
    assert_eq!(
        outcome,
        (Some(limit), "kept\n"),
        "{code}\n{}",
        result.stderr
    );
    assert_has(&result.stderr, &[limit.name()]);
    assert_eq!(printed(session, "print(await echo(1))").await, "1\n");
}

#[tokio::test]
async fn cpu_counts_children_even_those_that_nobody_waits_for() {
    on_every_host(async || {
        let code = "import os, signal, time\nsignal.signal(signal.SIGCHLD, signal.SIG_IGN)\n\
            for _ in range(40):\n    if not os.fork():\n        while time.process_time() < 0.1: pass\n        os._exit(0)\n    \
            try: os.wait()\n    except ChildProcessError: pass";
        is_stopped_by(&session("cpu_seconds = 0.4"), Limit::Cpu, code).await;
    })
    .await;
}

#[tokio::test]
async fn memory_is_summed_over_processes_and_shared_pages_count_once() {
    on_every_host(async || {
        let session = session("memory_mib = 64");
        let forks = "import os, time\nkept = b'x' * (30 << 20)\n\
            for _ in range(4):\n    if not os.fork():\n        WORK\n        time.sleep(0.4)\n        os._exit(0)\n\
            for _ in range(4): os.wait()";
        printed(&session, &forks.replace("WORK", "pass")).await;
        let growing = forks.replace("WORK", "own = b'y' * (20 << 20); time.sleep(30)");
        is_stopped_by(&session, Limit::Memory, &growing).await;
        is_stopped_by(&session, Limit::Memory, "kept = b'x' * (100 << 20)").await;
    })
    .await;
}

#[tokio::test]
async fn files_count_wherever_they_are_and_the_newest_are_removed() {
    on_every_host(async || {
        let session = session("scratch_mib = 2");
        session.write_file("given", b"kept").await.unwrap();
        for code in [
            "for n in range(8): open(f'f{n}', 'wb').write(bytes(1 << 19))",
            "import os\nos.mkdir('shut', 0o300)\nfor n in range(8): open(f'shut/{n}', 'wb').write(bytes(1 << 19))",
            "import tempfile\nfor n in range(8): open(tempfile.mktemp(), 'wb').write(bytes(1 << 19))",
            "import tempfile\nheld = [tempfile.TemporaryFile() for _ in range(8)]\nfor it in held: it.write(bytes(1 << 19))",
            "open('large', 'wb').write(bytes(3 << 20))",
            "import os\nfor _ in range(70): os.mkdir('d'); os.chdir('d')",
        ] {
            is_stopped_by(&session, Limit::Scratch, code).await;
            let files = session.list_files().await.unwrap();
            assert!(files.iter().map(|it| it.size).sum::<u64>() <= 2 << 20);
            assert_eq!(session.read_file("given").await.unwrap(), b"kept");
        }
        let refused = session.write_file("more", &vec![0; 3 << 20]).await;
        assert_has(&refused.unwrap_err().to_string(), &["scratch_mib"]);
    })
    .await;
}

#[tokio::test]
async fn processes_and_threads_are_capped() {
    on_every_host(async || {
        let session = session("processes = 8");
        let start = "import subprocess\nfor _ in range(COUNT): subprocess.Popen(['sleep', '60'], start_new_session=True)";
        printed(&session, &start.replace("COUNT", "7")).await;
        is_stopped_by(&session, Limit::Processes, &start.replace("COUNT", "1")).await;
        let threads = "import threading, time\n\
            for _ in range(30): threading.Thread(target=time.sleep, args=[60], daemon=True).start()";
        is_stopped_by(&session, Limit::Processes, threads).await;
    })
    .await;
}

#[tokio::test]
async fn a_command_meets_the_same_limits() {
    on_every_host(async || {
        let session = session("cpu_seconds = 2\nmemory_mib = 64\nscratch_mib = 2\nprocesses = 8");
        for (limit, command) in [
            (Limit::Cpu, "timeout 60 sh -c 'while :; do :; done' & wait"),
            (
                Limit::Memory,
                r#"for _ in 1 2 3; do python3 -Sc 'kept = b"x" * (30 << 20); import time; time.sleep(30)' & done; wait"#,
            ),
            (
                Limit::Scratch,
                "for n in {1..8}; do head -c 500000 /dev/zero > $TMPDIR/$n; done",
            ),
            (
                Limit::Processes,
                "for _ in {1..10}; do setsid sleep 30 & done; wait",
            ),
        ] {
            let result = session.bash(command).await.unwrap();
            assert_eq!(result.limit, Some(limit), "{command}: {}", result.stderr);
        }
        session.bash("setsid sleep 600 &").await.unwrap();
        session.close();
        assert!(has_no_session(), "{:?}", own_descendants());
    })
    .await;
}

#[tokio::test]
async fn waiting_for_a_command_counts_as_sleep() {
    let code = "import subprocess\nsubprocess.run(['sleep', '60'])";
    is_stopped_by(&session("sleep_seconds = 0.1"), Limit::Sleep, code).await;
}

#[tokio::test]
async fn limits_hold_between_cells_and_while_a_script_is_paused() {
    on_every_host(async || {
        let session = session("cpu_seconds = 0.4");
        let busy = "import subprocess\nkept = subprocess.Popen(['bash', '-c', 'while ((SECONDS < 100)); do :; done'])";

        printed(&session, busy).await;
        eventually(has_no_session);
        let result = run(&session, "print('next')").await;
        assert_eq!((result.return_code, &*result.stdout), (0, "next\n"));
        assert_has(&result.stderr, &["variables"]);

        let step = session.start(&format!("{busy}\nawait echo(1)")).await.unwrap();
        eventually(has_no_session);
        assert_eq!(finish(&session, step).await.limit, Some(Limit::Cpu));
    })
    .await;
}

#[tokio::test]
async fn sessions_count_against_the_runtimes_budgets() {
    let runtime = runtime("runtime_memory_mib = 64");
    let session = runtime.session(&catalog());
    printed(&session, "import time\nkept = b'x' * (30 << 20)").await;
    let stats = runtime.stats();
    assert!(
        stats.live_sessions == 1 && stats.memory_bytes > 30 << 20,
        "{stats:?}"
    );
    let result = run(&session, "more = kept * 2\nwhile True: pass").await;
    assert_eq!(result.limit, Some(Limit::RuntimeMemory));
    session.close();
    assert_eq!(runtime.stats().live_sessions, 0);
}
