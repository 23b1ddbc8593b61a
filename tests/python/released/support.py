"""What the recorder and the tests of a release share."""

import inspect
import json
import re
import subprocess
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[2] / "cases"
RELEASES = [CASES / "released/618b2b0"]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def read(path):
    return json.loads(path.read_text())


def run(binary, *arguments, **options):
    command = [binary, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, input="", **options)


def run_case(binary, folder, case, *flags, answered=True):
    """The last JSON line of `toolcell run` with the case's tools, and its replies if `answered`."""
    for name in ["tools", "replies"] if answered else ["tools"]:
        (folder / f"{name}.json").write_text(json.dumps(case[name]))
        flags += (f"--{name}", f"{name}.json")
    done = run(binary, "run", "--json", *flags, cwd=folder)
    assert done.returncode == (0 if answered else 3), done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def command_surface(binary, *words):
    """Each flag, variable and choice that the help names, for a command and those below it."""
    text = run(binary, *words, "--help").stdout
    names = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", text, re.MULTILINE)
    found = {name for pair in names for name in pair if name}
    found |= set(re.findall(r"\[env: (\w+)", text))
    found |= {f"={value}" for value in re.findall(r"^ +- ([\w-]+):", text, re.MULTILINE)}
    for values in re.findall(r"\[possible values: (.*?)\]", text):
        found |= {f"={value}" for value in values.split(", ")}
    surface = {" ".join(["toolcell", *words]): sorted(found)}
    commands = text.partition("Commands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\S+)", commands, re.MULTILINE):
        if command != "help":
            surface |= command_surface(binary, *words, command)
    return surface


def python_surface():
    """Each public name, with its parameters if it can be called."""
    import toolcell

    surface = {}
    for name in toolcell.__all__:
        value = getattr(toolcell, name)
        if isinstance(value, type) and issubclass(value, BaseException):
            surface |= {f"{name} is {base.__name__}": None for base in value.__mro__}
        elif isinstance(value, type):
            members = {member for member in dir(value) if is_public(value, member)}
            # Only a runtime can make a session.
            surface[name] = None if name == "Session" else parameters(value)
            surface |= {
                f"{name}.{member}": None for member in getattr(value, "__annotations__", {})
            }
            surface |= {f"{name}.{key}": parameters(getattr(value, key)) for key in members}
        else:
            surface[name] = parameters(value) if inspect.isroutine(value) else None
    return dict(sorted(item for item in surface.items() if not re.search(r"\._[a-z]", item[0])))


def is_public(owner, member):
    protocols = r"__(a?enter|a?exit|len|iter|contains|getitem)__"
    is_own = not any(
        issubclass(owner, base) and hasattr(base, member) for base in (dict, str, tuple)
    )
    return is_own and (not member.startswith("_") or re.fullmatch(protocols, member))


def parameters(function):
    """As written in a signature, without annotations, and led by `async` if it must be awaited."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return None
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    written = re.sub(r"<[^>]*>", "...", str(inspect.Signature(plain)))[1:-1].split(", ")
    return ["async"] * inspect.iscoroutinefunction(function) + list(filter(None, written))
