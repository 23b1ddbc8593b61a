"""examples/approve_later.py, each step in a process of its own."""

from .support import ROOT, python


def test_a_script_goes_on_in_another_process_after_a_yes(runtime, tmp_path):
    saved = tmp_path / "job.ckpt"

    def step(*answer):
        return python(ROOT / "examples/approve_later.py", saved, *answer).splitlines()

    called, waiting = step()
    first = waiting.split()[3]
    assert called == "calling damaged_orders {}"
    assert waiting == f'waiting for approval: {first} refund {{"order":"o_1"}}'
    assert saved.stat().st_mode & 0o077 == 0
    assert step() == step("another id", "yes") == step(first, "maybe") == [waiting]

    called, waiting = step(first, "yes")
    assert called == 'calling refund {"order":"o_1"}' and waiting.endswith('{"order":"o_2"}')
    assert step(first, "yes") == [waiting]

    second = waiting.split()[3]
    assert step(second, "no") == ["o_1 was refunded", "o_2 was not refunded"]
    assert step(second, "yes") == ["o_1 was refunded", "o_2 was not refunded"]
