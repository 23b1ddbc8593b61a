"""A script that waits for a person's approval while no process is running.

python approve_later.py job.ckpt          goes as far as it can, and says what needs a yes
python approve_later.py job.ckpt ID yes   any time later; or `no`
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import toolcell

SCRIPT = """
for order in await damaged_orders():
    try:
        print(await refund(order))
    except ToolError:
        print(order, "was not refunded")
"""
POLICY = toolcell.Policy.from_toml('[[rules]]\ntools = "refund"\nneeds_approval = true')


def damaged_orders() -> list[str]:
    """The orders that arrived damaged."""
    return ["o_1", "o_2"]


def refund(order: str) -> str:
    """Pays an order back."""
    return f"{order} was refunded"


def run_tool(call: toolcell.Call) -> toolcell.Reply:
    # A crash before the next save repeats the call under the same id: use it as an idempotency key.
    print("calling", call.name, call.input_json)
    return call.reply(refund(**call.input) if call.name == "refund" else damaged_orders())


def save(path: Path, checkpoint: bytes) -> None:
    """Replaces the file in one move. Only its owner can read it, since it holds tool results."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(checkpoint)
    Path(draft.name).replace(path)


async def main(file: str, call_id: str = "", answer: str = "") -> None:
    runtime, path = toolcell.Runtime(POLICY), Path(file)
    tools = toolcell.Catalog([damaged_orders, refund])
    if path.exists():
        session, step = await runtime.restore(path.read_bytes(), tools)
    else:
        session = runtime.session(tools)
        step = await session.start(SCRIPT)

    while True:
        save(path, await session.checkpoint())
        if step.result is not None:
            print(step.result.text, end="")
            return
        replies = []
        for call in step.pending:
            # An answer counts for the one call that the person saw, whose input is part of its id.
            if not call.needs_approval or (call.id, answer) == (call_id, "yes"):
                replies.append(run_tool(call))
            elif (call.id, answer) == (call_id, "no"):
                replies.append(call.refuse())
        if not replies:
            for call in step.pending:
                print("waiting for approval:", call.id, call.name, call.input_json)
            return
        step = await session.resume(replies)


asyncio.run(main(*sys.argv[1:]))
