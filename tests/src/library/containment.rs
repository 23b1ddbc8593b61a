//! Scripts that go round the stubs. docs/security.md names these tests.

use std::net::TcpListener;

use toolcell::Limit;

use super::*;
use crate::support::Folder;

const RAW: &str = "from _toolcell.host import request, CHANNEL\nimport os\n";

#[tokio::test]
async fn the_host_refuses_raw_calls_that_the_stubs_would_not_make() {
    let session = runtime("[[rules]]\ntools = [\"ech*\"]\nallow = false").session(&catalog());
    assert!(
        !session.tools().prompt().contains("echo")
            && session.tools().search("echo", 5).unwrap().is_empty()
    );
    assert_has(&run(&session, "echo").await.stderr, &["NameError"]);

    for (tool, arguments, kind) in [
        ("echo", "[[], {}]", "failed"),
        ("ask_user", "[[], {}]", "failed"),
        ("invented", "[[], {}]", "failed"),
        ("refund", r#"[[], {"order": 0}]"#, "argument"),
        ("refund", r#"[[], {"order": 0, "order": 1}]"#, "argument"),
        (
            "refund",
            r#"[[{"order": 1, "note": {"a": 1, "a": 2}}], {}]"#,
            "argument",
        ),
        ("refund", r#"[[1], {}] trailing"#, "argument"),
        ("refund", &"[".repeat(100_000), "argument"),
    ] {
        let result = run(
            &session,
            &format!(
                "{RAW}print(request('''call\n{tool}\n{arguments}''')[0])\nrequest('wait\\n0')"
            ),
        )
        .await;
        assert_eq!(
            (result.stdout.trim(), result.calls.len()),
            (kind, 0),
            "{tool} {arguments:.60}"
        );
    }
}

#[tokio::test]
async fn a_script_cannot_choose_ids_or_its_caller() {
    let session = session();
    let code = format!(
        "{RAW}call = 'call\\necho\\n[[{{\"x\": 1, \"id\": \"mine\", \"caller\": {{\"type\": \"direct\"}}}}], {{}}]'\n\
         request(call)\nrequest(call)\nrequest('cancel\\n99')\nrequest('wait\\n')"
    );
    let step = session.start_with_id(&code, "stamped").await.unwrap();
    assert_ne!(step.calls[0].id, step.calls[1].id);
    assert!(
        step.cancelled.is_empty()
            && step
                .calls
                .iter()
                .all(|call| call.caller.tool_id == "stamped")
    );
}

#[tokio::test]
async fn raw_batches_meet_the_same_limits() {
    let session = session_with_limits("calls = 100\ncalls_in_flight = 10");
    let flood = |count| {
        format!(
            "{RAW}for _ in range({count}): request('call\\necho\\n[[], {{}}]')\nrequest('wait\\n')"
        )
    };
    assert_eq!(run(&session, &flood(101)).await.limit, Some(Limit::Calls));
    assert_eq!(session.start(&flood(100)).await.unwrap().pending.len(), 10);
}

#[tokio::test]
async fn a_broken_protocol_or_a_false_limit_is_only_a_result() {
    let session = session();
    for (request, limit) in [
        ("b'\\xff'", None),
        ("b''", None),
        ("b'wait\\nsoon'", None),
        ("b'wait\\n'", Some(Limit::Deadlock)),
        ("b'wait\\n1e308'", Some(Limit::Sleep)),
        ("b'done\\n1\\ncpu'", None),
    ] {
        let result = run(&session, &format!("{RAW}os.write(CHANNEL, {request})")).await;
        assert!(
            result.return_code != 0 && result.limit == limit,
            "{request}: {result:?}"
        );
    }
}

#[tokio::test]
async fn handles_run_out() {
    let code = "import os\nopened = []\ntry:\n    while True: opened.append(os.open('.', os.O_RDONLY))\n\
        except OSError as e:\n    print(len(opened), e.errno == __import__('errno').EMFILE)";
    assert_eq!(printed(&session(), code).await, "1024 True\n");
}

#[tokio::test]
async fn nothing_of_the_host_is_reachable() {
    let folder = Folder::new();
    let secret = folder.write("secret", "host").path("secret");
    let _open = std::fs::File::open(&secret).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();

    let code = format!(
        "import os, posix, _socket
def fails(attempt, *arguments):
    try:
        attempt(*arguments)
    except OSError:
        return True
assert fails(open, {secret:?}) and fails(open, '../..' + {secret:?}) and fails(os.symlink, {secret:?}, 'link')
assert all(fails(os.fstat, fd) and fails(os.read, fd, 1) and fails(os.write, fd, b'x') for fd in range(3, 2000))
assert fails(lambda: _socket.socket().connect(('127.0.0.1', {port})))
assert fails(_socket.getaddrinfo, 'localhost', {port})
print(os.listdir('/'), dict(os.environ), posix.environ.get(b'PATH'), os.read(0, 1))"
    );
    assert_eq!(
        printed(&session(), &code).await,
        "['scratch', 'tmp'] {} None b''\n"
    );
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

#[tokio::test]
async fn nothing_carries_over_between_sessions() {
    let runtime = runtime("");
    let code = "import builtins, os, random, uuid\nprint(hasattr(builtins, 'mark'), hasattr(json, 'mark'), os.listdir('/tmp'))\n\
        builtins.mark = json.mark = open('/tmp/mark', 'w')\nprint(random.random(), uuid.uuid4())";
    let mut draws = std::collections::HashSet::new();
    for _ in 0..40 {
        let stdout = printed(&runtime.session(&catalog()), code).await;
        let drawn = stdout.strip_prefix("False False []\n").unwrap();
        assert!(drawn.split(' ').all(|draw| draws.insert(draw.to_owned())));
    }
}

/// On one thread, so that a script which held it would hang the test.
#[tokio::test]
async fn endless_loops_starve_neither_sessions_nor_the_embedder() {
    let runtime = runtime("[limits]\ncpu_seconds = 3600\nreplay_seconds = 3600");
    let count = 2 * std::thread::available_parallelism().unwrap().get();
    let sessions: Vec<_> = (0..count).map(|_| runtime.session(&catalog())).collect();
    let loops = futures::future::join_all(
        sessions
            .iter()
            .map(|it| run(it, "await echo(1)\nwhile True: pass")),
    );
    let neighbour = async {
        let stdout = printed(
            &runtime.session(&catalog()),
            "await asyncio.sleep(0.05)\nprint(await echo(2))",
        )
        .await;
        sessions.iter().for_each(Session::cancel);
        stdout
    };
    let (loops, stdout) = tokio::join!(loops, neighbour);
    assert_eq!(stdout, "2\n");
    assert!(
        loops
            .iter()
            .all(|result| result.limit == Some(Limit::Cancelled))
    );
}

/// The ranker returns only after a neighbour has run, so holding a worker or the caller would hang.
#[tokio::test]
async fn a_slow_search_holds_up_nobody_else() {
    let runtime = runtime("");
    let count = std::thread::available_parallelism().unwrap().get() + 1;
    let (entered, mut entries) = tokio::sync::mpsc::unbounded_channel();
    let gate = std::sync::Arc::new(std::sync::Barrier::new(count + 1));
    let waiting = gate.clone();
    let tools = catalog().with_ranker(move |_: &str, _: &[toolcell::Tool]| {
        entered.send(()).unwrap();
        waiting.wait();
        Ok(vec!["refund".to_owned()])
    });

    let sessions: Vec<_> = (0..count).map(|_| runtime.session(&tools)).collect();
    let code = "await echo(1)\nprint((await search_tools('money back'))[0]['name'])";
    let searches = futures::future::join_all(sessions.iter().map(|it| printed(it, code)));
    let neighbour = async {
        for _ in 0..count {
            entries.recv().await;
        }
        printed(&runtime.session(&catalog()), "pass").await;
        gate.wait();
    };
    assert_eq!(tokio::join!(searches, neighbour).0, vec!["refund\n"; count]);
}
