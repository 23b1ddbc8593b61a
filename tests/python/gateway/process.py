"""A `toolcell serve` process with a store of its own."""

import http.client
import json
import os
import re
import subprocess
import time
import uuid
from dataclasses import dataclass


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def message(self):
        return self.json["error"]["message"]


def clean_environment():
    """Without the developer's own gateway settings."""
    settings = ("CONFIG", "API_KEYS", "UPSTREAM", "STORE", "POLICY", "MCP", "MAX_", "LOG")
    settings += ("APPROVAL", "CODE_TOOLS", "FILE_", "SKILLS")
    prefixes = (*(f"TOOLCELL_{setting}" for setting in settings), "AWS_", "OTEL_")
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


class Gateway:
    def __init__(self, binary, folder, *flags, store=None, env=None):
        self.store = store or f"sqlite:{folder}/store.db"
        self.command = [binary, "serve", "--store", self.store, *map(str, flags)]
        # On PostgreSQL, files would otherwise go to the developer's own data folder.
        files = (
            {"TOOLCELL_FILE_STORE": f"{folder}/files"} if self.store.startswith("postgres") else {}
        )
        self.env = clean_environment() | files | (env or {})
        self.log = folder / f"{uuid.uuid4()}.log"
        self.port = 0
        self.start()

    def start(self):
        with self.log.open("w") as log:
            command = [*self.command, "--listen", f"127.0.0.1:{self.port}"]
            # SIGXFSZ stays ignored, so a write past a limit on file size fails as on a full disk.
            self.process = subprocess.Popen(
                command, stderr=log, env=self.env, restore_signals=False
            )

        def listening():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"listening on http://127.0.0.1:(\d+)\n", self.log.read_text())

        self.port = int(wait_until(listening, 300)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def send(self, method, path, body=None, key="test-key", headers=None):
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        fixed = {"content-type": "application/json"} | ({"x-api-key": key} if key else {})
        connection = self.connect()
        try:
            connection.request(method, path, data, fixed | (headers or {}))
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post(self, body, **options):
        return self.send("POST", "/v1/messages", body, **options)

    def metric(self, name):
        """The sum over the samples whose name and labels start with `name`."""
        lines = self.send("GET", "/metrics").data.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"toolcell_{name}"))
