"""A large request holds up no other, even on a gateway with one worker thread."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from .chat import BM25, CODE, FROM_CODE, tool
from .test_requests import HELLO, request


def long_history(attempt):
    pair = [{"role": "assistant", "content": f"Answer {attempt}."}, *HELLO]
    return request(messages=HELLO + pair * 25_000)


def many_tools(attempt):
    """Half are rendered in the prompt, and half are indexed for the search that is waiting."""
    tools = [
        tool(f"tool_{attempt}_{n}", f"Reads table {n}.", defer_loading=n % 2 == 0, **FROM_CODE)
        for n in range(10_000)
    ]
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": BM25["name"]}
    waiting = {"role": "assistant", "content": [search | {"input": {"query": "table"}}]}
    return request(tools=[CODE, BM25, *tools], messages=[*HELLO, waiting])


def longest_wait(gateway, path, body):
    """The request's status, and the longest that a small one waited, as a share of its time."""
    with ThreadPoolExecutor() as pool:
        began, longest = time.monotonic(), 0
        large = pool.submit(gateway.send, "POST", path, body)
        while not large.done():
            asked = time.monotonic()
            gateway.send("GET", "/openapi.json")
            longest = max(longest, time.monotonic() - asked)
            time.sleep(0.002)
        return large.result().status, longest / (time.monotonic() - began)


@pytest.mark.parametrize("make", [long_history, many_tools])
@pytest.mark.parametrize(("path", "status"), [("messages", 502), ("messages/count_tokens", 200)])
def test_other_requests_are_answered_meanwhile(serve, make, path, status):
    # An upstream that refuses connections, so that all of the time is the gateway's.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = ["--upstream", f"http://127.0.0.1:{closed.getsockname()[1]}"]
        flags += ["--upstream-api", "openai"]
        gateway = serve(*flags, api=None, env={"TOKIO_WORKER_THREADS": "1"})
        # A busy machine can delay any one request, but work on the executor delays every attempt.
        shares = []
        while len(shares) < 5 and min(shares, default=1) > 0.2:
            body = json.dumps(make(len(shares))).encode()
            answered, share = longest_wait(gateway, f"/v1/{path}", body)
            assert answered == status
            shares.append(share)
    assert min(shares) <= 0.2
