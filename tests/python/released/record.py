"""Records what a release offers and stores, for the tests beside this file to hold later ones to.

    cd tests/python && python -m released.record NAME BINARY POSTGRES_URL

The release's Python package must be the one that is installed. Then add NAME to `RELEASES`.
Never record a release again.
"""

import base64
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from gateway.chat import Chat
from gateway.database import PostgreSQL
from gateway.process import Gateway
from gateway.upstream import Upstream, code, text

from .support import CASES, command_surface, python_surface, read, run, run_case

TOOLS = [
    {"name": "echo", "input_schema": {"type": "object", "properties": {"x": {}}}},
    {"name": "refund", "input_schema": {"properties": {"order": {"type": "integer"}}}},
    {"name": "sum", "input_schema": {"properties": {"values": {}}}},
]
REPLIES = [
    {"tool": "echo", "input": {"x": "fail"}, "error": "it failed"},
    {"tool": "echo", "result": {"items": {"n": 2}, "big": 2**70, "text": "données"}},
    {"tool": "refund", "result": "refunded"},
    {"tool": "sum", "result": -1},
]
UNLISTED_ROUTES = ["POST /v1/messages", "POST /v1/messages/count_tokens"]
UNLISTED_ROUTES += ["GET /health", "GET /metrics", "GET /openapi.json"]


def checkpoints(binary, folder):
    """Each script case at its end, and a session of each convention paused in its last cell."""

    def take():
        saved = (folder / "saved").read_bytes()
        (folder / "saved").unlink()
        return base64.b64encode(saved).decode()

    def run_cell(case, source, *flags, **options):
        (folder / "cell.py").write_text(source)
        restore = ["--restore", "saved"] if (folder / "saved").exists() else flags
        arguments = ["cell.py", "--checkpoint", "saved", *restore]
        return run_case(binary, folder, case, *arguments, **options)

    for path in sorted(CASES.glob("scripts/*.json")):
        case = read(path)
        result = run_cell(case, case["code"])
        yield {"script": path.name, "result": result, "checkpoint": take()}

    case = {"tools": TOOLS, "replies": REPLIES}
    for path in sorted(CASES.glob("released/cells/*.py")):
        *earlier, last = path.read_text().split("# %%\n")[1:]
        for source in earlier:
            run_cell(case, source, "--convention", path.stem)
        run_cell(case, last, answered=False)
        result = run_case(binary, folder, case, "--restore", "saved")
        yield {"cells": path.name, **case, "result": result, "checkpoint": take()}


def fill_store(binary, folder, store):
    """Leaves a paused script behind each API, and gives what their clients hold."""
    upstream = Upstream()
    gateway = Gateway(binary, folder, "--upstream", upstream.url, store=store)
    upstream.play([code("import uuid\nkept = uuid.uuid4().hex\nprint(kept)")], [text("Kept.")])
    upstream.play([code("print(await lookup({'key': 'a'}), await lookup({'key': 'b'}), kept)")])
    chat = Chat(gateway)
    kept = chat.say().content[1].content.stdout
    chat.say("Go on.")
    answered = chat.prepare("first")
    chat.send()

    def post(path, body):
        return gateway.send("POST", path, body).json

    session = "/v1/sessions/" + post("/v1/sessions", {"tools": TOOLS})["id"]
    gateway.send("PUT", f"{session}/files/given.txt", "données".encode())
    post(f"{session}/cells", {"code": "n = 41"})
    post(f"{session}/cells", {"code": "n = 0\nawait echo()"})
    post(f"{session}/cancel", {})
    cell = {"id": "last", "code": "print(n, *await asyncio.gather(echo(1), echo(2)), 'end')"}
    first = post(f"{session}/cells", cell)["pending"][0]
    step = post(f"{session}/resume", {"results": [{"tool_use_id": first["id"], "value": [1.5]}]})

    held = {
        "now": round(time.time() * 1000),
        "kept": kept,
        "answered": answered,
        "response": gateway.post(answered).json,
        "next": chat.prepare("second"),
        "sent_upstream": upstream.bodies[-1],
        "session": session,
        "pending": step["pending"],
    }
    paths = gateway.send("GET", "/openapi.json").json["paths"]
    routes = [f"{m.upper()} {p}" for p in paths for m in paths[p] if m != "parameters"]
    gateway.kill()
    upstream.close()
    return held, sorted({*routes, *UNLISTED_ROUTES})


def main(name, binary, postgres):
    release = CASES / "released" / name
    release.mkdir(exist_ok=True)

    def write(file, value):
        (release / file).write_text(json.dumps(value, indent=1) + "\n")

    folder = Path(tempfile.mkdtemp())
    lines = (json.dumps(saved) + "\n" for saved in checkpoints(binary, folder))
    (release / "checkpoints.jsonl").write_text("".join(lines))

    held, routes = fill_store(binary, folder, None)
    write("sqlite-client.json", held)
    with closing(sqlite3.connect(folder / "store.db")) as database:
        (release / "sqlite.sql").write_text("\n".join(database.iterdump()) + "\n")

    url = PostgreSQL(postgres).url
    write("postgres-client.json", fill_store(binary, folder, url)[0])
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    statements = [line for line in dump.splitlines() if line[:2] not in ("", "--", "\\r", "\\u")]
    (release / "postgres.sql").write_text("\n".join(statements) + "\n")

    policies = [path.name for path in sorted(release.glob("*.toml"))]
    shown = {
        policy: run(binary, "policy", "show", policy, cwd=release, check=True).stdout
        for policy in ["default", "strict", "hosted", *policies]
    }
    surface = {"python": python_surface(), "command": command_surface(binary), "routes": routes}
    write("surface.json", surface | {"policies": shown})
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
