//! What scripts can rely on. Each file in `tests/cases/guest` asserts one topic from inside.

use toolcell::Convention;

use super::*;
use crate::support::repository;

#[tokio::test]
async fn guest_cases_hold() {
    let files: Vec<_> = std::fs::read_dir(repository("tests/cases/guest"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    for file in files {
        // A file named after a convention runs under it.
        let convention = file
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .parse()
            .unwrap_or(Convention::Values);
        let session = runtime("").session(&catalog().with_convention(convention));
        let result = run(&session, &std::fs::read_to_string(&file).unwrap()).await;
        assert_eq!((result.return_code, &*result.stderr), (0, ""), "{file:?}");
    }
}

#[tokio::test]
async fn code_is_accepted_as_models_and_editors_write_it() {
    let session = session();
    for (code, stdout) in [
        ("```python\nprint(await echo(1))\n```", "1\n"),
        ("\n  ```py\n  print(1)\n  ```\n", "1\n"),
        (
            "Here's the script:\n\n```python\nprint(1)\n```\nIt prints one.",
            "1\n",
        ),
        ("```python\nprint(1)", "1\n"),
        ("print(1)\n```", "1\n"),
        (
            "```python\na = 1\n```\nThen:\n```text\n1\n```\n```python\nprint(a)\n```",
            "1\n",
        ),
        (
            "```python\nprint('''\n```\nx\n```''')\n```",
            "\n```\nx\n```\n",
        ),
        (
            "print('''\n```\nx\n```\n''')\nreturn 1",
            "\n```\nx\n```\n\n1\n",
        ),
        (
            "    for n in (1, 2):\n# note\n\n        print(await echo(n))\n",
            "1\n2\n",
        ),
        ("\ttext = '''a\n\tb'''\n\tprint(text)", "a\nb\n"),
        (
            "    text = '''a\nb\n    c'''\n    print(text)",
            "a\nb\n    c\n",
        ),
        (
            "\u{feff}größe = 'é'\r\nif größe:\r\n    print(größe)\r\n",
            "é\n",
        ),
        ("", ""),
    ] {
        assert_eq!(printed(&session, code).await, stdout, "{code}");
    }
}

#[tokio::test]
async fn a_top_level_return_prints_json_and_ends_the_cell() {
    let session = session();
    for (code, stdout) in [
        (
            "import datetime\nreturn {'é': await echo(1), 'on': datetime.date(2026, 1, 2)}",
            "{\"é\": 1, \"on\": \"2026-01-02\"}\n",
        ),
        ("print('a')\nreturn\nprint('b')", "a\n"),
        (
            "for a in 'xy':\n    while True:\n        try:\n            return a\n        except:\n            print('caught')\n        finally:\n            print('finally')\nprint('after')",
            "finally\n\"x\"\n",
        ),
        (
            "for a in []:\n    pass\nelse:\n    return 1\nprint('after')",
            "1\n",
        ),
        (
            "from __future__ import annotations\nfrom math import *\ndef f(): return floor(pi)\nkept: int = f()\nreturn kept",
            "3\n",
        ),
        ("print(kept)", "3\n"),
    ] {
        assert_eq!(printed(&session, code).await, stdout, "{code}");
    }
}

#[tokio::test]
async fn tracebacks_show_the_scripts_frames_only() {
    let session = session();
    printed(
        &session,
        "async def give_back(order):\n    return await refund(order)",
    )
    .await;
    let result = run(&session, "```python\nasyncio.run(give_back('seven'))\n```").await;
    let frames: Vec<_> = result
        .stderr
        .lines()
        .filter(|line| line.starts_with("  File"))
        .collect();
    assert_eq!(
        frames,
        [
            "  File \"cell_2.py\", line 2, in <module>",
            "  File \"cell.py\", line 2, in give_back"
        ]
    );
    assert_has(
        &result.stderr,
        &[
            "return await refund(order)",
            "order",
            "\"seven\"",
            "refund(order: int)",
            "refund(order=7)",
        ],
    );
    assert!(result.calls.is_empty());
}

#[tokio::test]
async fn what_is_missing_says_what_to_use() {
    let session = session();
    for (code, advice) in [
        ("import requests", "Use the tools"),
        (
            "import urllib.request\nurllib.request.urlopen('https://127.0.0.1:9')",
            "Use the tools",
        ),
        (
            "import subprocess\nsubprocess.run(['ls'])",
            "cannot start processes",
        ),
        ("import os\nos.system('ls')", "cannot start processes"),
        (
            "import threading\nthreading.Thread(target=print).start()",
            "asyncio.gather",
        ),
        ("import pandas as pd", "sqlite3"),
        ("import pytz", "zoneinfo"),
        ("import ctypes", "cannot load C code. Use struct"),
        ("import mmap", "lacks this part of the standard library"),
        ("echo(1)['id']", "`await` missing"),
        (
            "await echo(x=b'raw')",
            "argument 'x' (b'raw') cannot be sent",
        ),
        (
            "event = asyncio.Event()\nawait event.wait()",
            "line 2: await event.wait()",
        ),
    ] {
        let result = run(&session, code).await;
        assert_eq!(result.return_code, 1, "{code}");
        assert_has(&result.stderr, &[advice]);
    }
}

#[tokio::test]
async fn exits_keep_their_code_and_the_output() {
    let session = session();
    for (exit, code) in [
        ("import sys; sys.exit(3)", 3),
        ("exit()", 0),
        ("import os; os._exit(4)", 4),
        (
            "async def main(): raise SystemExit(5)\nawait asyncio.create_task(main())",
            5,
        ),
    ] {
        let result = run(&session, &format!("print('kept')\n{exit}\nprint('never')")).await;
        assert_eq!(
            (
                &*result.stdout,
                &*result.stderr,
                result.return_code,
                result.limit
            ),
            ("kept\n", "", code, None)
        );
    }
}

#[tokio::test]
async fn a_failure_that_nothing_awaited_is_reported() {
    let code = "task = asyncio.create_task(refund(0))\nawait asyncio.sleep(0)";
    assert_has(
        &run(&session(), code).await.stderr,
        &["never retrieved", "ToolArgumentError"],
    );
}

#[tokio::test]
async fn a_cell_ends_whatever_it_leaves_behind() {
    let session = session();
    let stubborn = "async def stubborn():\n    while True:\n        try: await asyncio.sleep(400)\n        except BaseException: pass\n\
        task = asyncio.create_task(stubborn())\nawait asyncio.sleep(0)";
    let result = run(&session, stubborn).await;
    assert_eq!(result.return_code, 0);
    assert_has(&result.stderr, &["unfinished tasks (1) were cancelled"]);

    let code = "import atexit, os, tempfile\nfolder = tempfile.TemporaryDirectory()\natexit.register(print, 'bye')\nawait echo(1)";
    assert_eq!(printed(&session, code).await, "bye\n");
    let code = "class Odd:\n    def __str__(self): raise OSError\nraise SystemExit(Odd())";
    assert_eq!(run(&session, code).await.return_code, 1);
    assert_eq!(
        printed(&session, "print(os.path.isdir(folder.name))").await,
        "True\n"
    );
}

#[tokio::test]
async fn output_survives_what_scripts_do_to_their_streams() {
    let session = session_with_limits("sleep_seconds = 1");
    let rewrap = "import io, sys, time\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')\nprint('é')";
    assert_eq!(
        run(&session, &format!("{rewrap}\ntime.sleep(9)"))
            .await
            .stdout,
        "é\n"
    );
    printed(&session, "import io, sys\nkept = sys.stdout\nkept.reconfigure(encoding='ascii', write_through=False)\nkept.close()").await;
    let code = "print('é', isinstance(open('f', 'w'), io.TextIOWrapper), file=kept)";
    assert_eq!(printed(&session, code).await, "é True\n");
}
