"""A program written against a release keeps working."""

import re
from itertools import takewhile

from gateway.process import Gateway

from .support import command_surface, each_release, python_surface, read, run


def accepts_the_same_calls(then, now):
    """Parameters keep their order and defaults, and any new one is optional."""
    positional = list(takewhile(lambda parameter: not parameter.startswith("*"), then))
    added = [parameter for parameter in now if parameter not in then]
    return (
        now[: len(positional)] == positional
        and set(then) - {"*"} <= set(now)
        and all("=" in parameter or parameter.startswith("*") for parameter in added)
    )


@each_release
def test_python_names_and_parameters_remain(release):
    now = python_surface()
    broken = {
        name: (then, now.get(name, "gone"))
        for name, then in read(release / "surface.json")["python"].items()
        if name not in now or (then and not accepts_the_same_calls(then, now[name] or []))
    }
    assert broken == {}


@each_release
def test_commands_flags_and_variables_remain(release, toolcell_binary):
    now = command_surface(toolcell_binary)
    gone = [
        f"{command} {name}"
        for command, names in read(release / "surface.json")["command"].items()
        for name in names
        if name not in now.get(command, [])
    ]
    assert gone == []


@each_release
def test_routes_remain(release, toolcell_binary, tmp_path):
    gateway = Gateway(toolcell_binary, tmp_path)

    def is_unknown(route):
        response = gateway.send(*re.sub(r"\{.*?\}", "x", route).split(), {})
        return response.status == 405 or b"no such endpoint" in response.data

    try:
        assert is_unknown("GET /v1/nothing") and is_unknown("PUT /health")
        assert list(filter(is_unknown, read(release / "surface.json")["routes"])) == []
    finally:
        gateway.kill()


@each_release
def test_policies_mean_what_they_meant(release, toolcell_binary):
    for policy, then in read(release / "surface.json")["policies"].items():
        now = run(toolcell_binary, "policy", "show", policy, cwd=release, check=True).stdout
        (limits_then, *rules_then), (limits_now, *rules_now) = (
            [set(table.splitlines()) - {""} for table in shown.split("[[rules]]")]
            for shown in (then, now)
        )
        assert limits_then <= limits_now and rules_then == rules_now, policy
