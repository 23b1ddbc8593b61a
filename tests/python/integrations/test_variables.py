import dataclasses
import datetime
from pathlib import Path

import pytest
from package.support import ECHO, printed

import toolcell


@pytest.fixture(scope="module", params=["wasm", "native"])
def runtime(request):
    policy = toolcell.Policy(cpu_seconds=5, code_kib=1, input_mib=1)
    return toolcell.Runtime(policy, engine=request.param)


async def test_values_cross_exactly(runtime):
    values = {
        "big": 7**400,
        "floats": [0.1, 1.0, -0.0, 5e-324, 1.7976931348623157e308],
        "ordered": {"z": None, "a": [True, {}]},
        "größe": "é\u2028\x00\r\n\ufeff😀\ud800",
        "source": "\"\"\"'''\\\n```\nraise SystemExit(3)\n```\\N{DASH}\\x4{1}",
    }
    with runtime.session() as session:
        await session.set_variables(values)
        result = await session.run(f"print(ascii([{', '.join(values)}]))")
    assert printed(result) == ascii([*values.values()]) + "\n"


async def test_objects_cross_as_results_do(runtime):
    order = dataclasses.make_dataclass("Order", ["day"])(datetime.date(2026, 7, 1))
    with runtime.session() as session:
        await session.set_variables({"order": order})
        assert (await session.run("order")).value == {"day": "2026-07-01"}


async def test_scripts_see_nothing_but_the_variables(runtime):
    async def transcript(variables):
        with runtime.session() as session:
            texts = []
            for code in ["def f(): 1 / 0\nf()", "f()", "sorted(globals().keys() - {'x'})"]:
                if variables:
                    await session.set_variables(variables)
                texts.append((await session.run(code)).text)
            return texts

    texts = await transcript({"x": 1})
    assert '"cell_2.py"' in texts[1]
    assert texts == await transcript({})


async def test_they_replace_variables_whatever_a_script_has_bound(runtime):
    with runtime.session() as session:
        await session.run("x = json = sys = str = isinstance = globals = 0")
        await session.set_variables({"x": 1, "type": "a"})
        await session.set_variables({"y": 2})
        assert (await session.run("x, y, type, json")).value == [1, 2, "a", 0]


async def test_they_survive_a_rollback_and_a_restore(runtime):
    with runtime.session([ECHO]) as session:
        await session.set_variables({"x": [1]})
        await session.start("x.append(2); await echo(0)")
        session.cancel()
        assert (await session.resume()).result.limit == "cancelled"
        await session.start("await echo(x); x")
        saved = await session.checkpoint()
    session, step = await runtime.restore(saved, [ECHO])
    assert [call.input for call in step.pending] == [{"x": [1]}]
    assert (await session.resume([step.pending[0].reply(0)])).result.value == [1]


async def test_a_stored_checkpoint_with_variables_opens():
    saved = Path(__file__).with_name("variables.ckpt").read_bytes()
    assert toolcell.inspect(saved)["format"] == 1
    session, _ = await toolcell.Runtime().restore(saved)
    assert (await session.run("x, __file__")).value == [2**70, "cell.py"]


async def test_the_model_still_hears_of_lost_variables():
    runtime = toolcell.Runtime(engine="native")
    with runtime.session([ECHO]) as session:
        await session.start("await echo(open('/dev/urandom', 'rb').read(16).hex())")
        await session.finish()
        session, _ = await runtime.restore(await session.checkpoint(), [ECHO])
    await session.set_variables({"x": 1})
    await session.set_variables({"y": 2})
    first, second = [await session.run("x + y") for _ in range(2)]
    assert first.value == 3
    assert first.stderr.count("could not be brought back") == 1
    assert second.stderr == ""


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        *[
            ({name: 1}, "cannot be a variable's name")
            for name in ["", "a b", "x=1;y", "class", "__builtins__", "ﬁle", 3]
        ],
        ({"x": float("nan")}, "NaN"),
        ({"x": object()}, "JSON has no form"),
        ({"x": "a" * (1 << 20)}, "input_mib is 1"),
    ],
)
async def test_bad_variables_change_nothing(runtime, variables, message):
    with runtime.session() as session:
        await session.set_variables({"kept": "a" * 500_000})
        with pytest.raises(ValueError, match=message):
            await session.set_variables({"kept": "", **variables})
        assert (await session.run("len(kept), __file__")).value == [500_000, "cell.py"]


async def test_only_an_object_and_only_between_cells(runtime):
    with runtime.session([ECHO]) as session:
        with pytest.raises(ValueError, match="not a JSON object"):
            await session.set_variables([1])
        step = await session.start("await echo(1)")
        with pytest.raises(toolcell.SessionError, match="still running"):
            await session.set_variables({"x": 1})
        assert (await session.resume([step.calls[0].reply(5)])).result.value == 5
