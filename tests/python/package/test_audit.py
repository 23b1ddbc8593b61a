"""The audit trail."""

import json

import pytest

import toolcell

from .support import echo


def outline(events):
    return [(event["event"], event.get("outcome", event.get("by"))) for event in events]


async def test_each_event_is_recorded_before_what_follows_it():
    events = []

    def pay(to: str):
        return outline(events)

    code = "seen = await pay('ann')\nprint(seen[-1])\nawait pay('bob')"
    runtime = toolcell.Runtime("strict", audit=events.append)
    decisions = {"ann": toolcell.Decision(True, "Kim"), "bob": False}
    result = await runtime.run(code, pay, approve=lambda call: decisions[call.input["to"]])
    assert result.stdout == "['approval', 'Kim']\n"
    assert outline(events) == [
        ("cell", None),
        *[("call", None), ("approval", "Kim"), ("outcome", "ok")],
        *[("call", None), ("approval", "<lambda>"), ("outcome", "refused")],
        ("end", None),
    ]
    cell, call, approval, *_, end = events
    assert (cell["code"], call["input"], approval["approved"]) == (code, {"to": "ann"}, True)
    assert (call["id"], call["cell"], end["return_code"]) == (result.calls[0].id, cell["cell"], 1)


@pytest.mark.parametrize("broken", ["cell", "call", "approval"])
async def test_what_cannot_be_recorded_is_not_done(broken, caplog):
    def audit(event):
        if event["event"] == broken:
            raise OSError("the disk is full")

    ran = []
    running = toolcell.Runtime("strict", audit=audit).run(
        "await pay()", toolcell.tool(lambda: ran.append(1), name="pay"), approve=lambda _: True
    )
    if broken == "cell":
        with pytest.raises(toolcell.AuditError, match="the disk is full"):
            await running
    else:
        assert (await running).return_code != 0
    assert ran == [] and "the disk is full" in caplog.text


async def test_a_restore_records_only_what_happens_after_it(tmp_path):
    path = tmp_path / "audit"
    runtime = toolcell.Runtime(audit=path)
    session = runtime.session(echo)
    [first] = (await session.start("await echo(1)\nawait echo(2)")).calls
    runtime.record_approval(first, True, "Kim")
    await session.resume([first.reply(1)])
    before = path.read_text()

    restored, _ = await runtime.restore(await session.checkpoint(), echo)
    assert path.read_text() == before and '"by":"Kim"' in before
    await restored.finish()
    session.close()
    assert outline(map(json.loads, path.read_text().removeprefix(before).splitlines())) == [
        *[("restored_call", None), ("outcome", "ok"), ("end", None)],
        *[("outcome", "unknown"), ("end", None)],
    ]


def test_an_async_callback_is_refused():
    with pytest.raises(TypeError, match="plain function"):
        toolcell.Runtime(audit=echo)
