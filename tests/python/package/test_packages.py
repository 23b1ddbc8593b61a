"""Pure-Python packages on the wasm engine."""

import importlib.util
import io
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest

import toolcell

from .support import echo, printed


def install(folder, *names):
    """Copies packages of this Python, as `pip install --target` would lay them out."""
    folder.mkdir(exist_ok=True)
    for name in names:
        path = Path(importlib.util.find_spec(name).origin)
        if path.name == "__init__.py":
            ignored = shutil.ignore_patterns("tests", "__pycache__")
            shutil.copytree(path.parent, folder / name, ignore=ignored)
        else:
            shutil.copy(path, folder)
        for metadata in path.parents[1].glob(f"{name}-*.dist-info"):
            shutil.copytree(metadata, folder / metadata.name)
    return folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    first = install(tmp_path_factory.mktemp("first"), "openpyxl", "et_xmlfile", "yaml", "numpy")
    second = install(tmp_path_factory.mktemp("second"), "dateutil", "tabulate")
    # What dateutil needs depends on its release.
    install(second, *filter(importlib.util.find_spec, ["six", "tzdata"]))
    (second / "stock.py").write_text("IS_OPEN = True")
    (second / "rates").mkdir()
    (second / "rates/__init__.py").touch()
    (second / "rates/2026.csv").write_text("EUR,1.1")
    secret = tmp_path_factory.mktemp("outside") / "secret.py"
    secret.write_text("KEY = 1")
    (second / "secret.py").symlink_to(secret)
    return [first, second]


@pytest.fixture(scope="module")
def runtime(folders):
    return toolcell.Runtime(packages=folders)


@pytest.mark.parametrize(
    "code, expected",
    [
        ("import yaml\nprint(yaml.safe_load('a: [1, no]'))", "{'a': [1, False]}"),
        ("from tabulate import tabulate\nprint(tabulate([[1, 'a']], tablefmt='plain'))", "1  a"),
        ("from dateutil.parser import parse\nprint(parse('3 May 2026').date())", "2026-05-03"),
        (
            "from importlib.resources import files\n"
            "print(files('rates').joinpath('2026.csv').read_text())",
            "EUR,1.1",
        ),
    ],
)
async def test_packages_import_with_their_data(runtime, code, expected):
    assert printed(await runtime.run(code)) == f"{expected}\n"


async def test_a_script_writes_a_workbook(runtime):
    session = runtime.session()
    code = "import openpyxl\nbook = openpyxl.Workbook()\nbook.active.append([1, 'é'])\n"
    printed(await session.run(code + "book.save('out.xlsx')"))
    book = openpyxl.load_workbook(io.BytesIO(await session.read_file("out.xlsx")))
    assert list(book.active.values) == [(1, "é")]


@pytest.mark.parametrize(
    "change",
    [
        "open('/packages/stock.py', 'w')",
        "open('/packages/stock.py', 'r+')",
        "open('/packages/new.py', 'x')",
        "os.remove('/packages/stock.py')",
        "os.mkdir('/packages/yaml/new')",
        "os.rename('/packages/yaml', 'mine')",
        "os.rename('/packages', '/tmp/mine')",
        "open('mine', 'w').close(); os.replace('mine', '/packages/stock.py')",
        "os.ftruncate(os.open('/packages/stock.py', os.O_RDONLY), 0)",
        "os.close(os.open('/packages/stock.py', os.O_RDONLY | os.O_TRUNC)); raise OSError",
    ],
)
async def test_packages_are_read_only(runtime, change):
    session = runtime.session()
    assert "OSError" in (await session.run(f"import os\n{change}")).stderr
    assert printed(await session.run("import stock\nprint(stock.IS_OPEN)")) == "True\n"


@pytest.mark.parametrize(
    "name, advice",
    [("numpy", "--engine native"), ("secret", "lacks it"), ("pandas", "lacks it")],
)
async def test_what_cannot_be_imported_says_why(runtime, name, advice):
    result = await runtime.run(f"import {name}")
    assert result.return_code == 1 and advice in result.stderr


async def test_a_checkpoint_names_the_packages_that_it_needs(runtime, folders):
    session = runtime.session([echo])
    assert toolcell.inspect(await session.checkpoint())["format"] == 1
    await session.start("import stock\nprint(await echo(stock.IS_OPEN))")
    saved = await session.checkpoint()
    assert toolcell.inspect(saved)["packages"] == ["stock"]

    with pytest.raises(toolcell.CheckpointError, match=r"--packages\): stock$"):
        await toolcell.Runtime(packages=folders[:1]).restore(saved, [echo])
    restored, _ = await toolcell.Runtime(packages=folders[1:]).restore(saved, [echo])
    assert printed(await restored.finish()) == "True\n"


async def test_a_package_stays_in_the_checkpoint_after_a_killed_cell_imported_it_too(folders):
    runtime = toolcell.Runtime(packages=folders[1])
    session = runtime.session([echo])
    await session.start("import stock\nawait echo(1)")
    session.cancel()
    await session.resume()
    assert "packages" not in toolcell.inspect(await session.checkpoint())
    printed(await session.run("import stock"))
    assert toolcell.inspect(await session.checkpoint())["packages"] == ["stock"]


def test_the_prompt_names_only_the_packages_that_work(runtime):
    prompt = runtime.catalog().prompt().replace(" six,", "").replace(" tzdata,", "")
    assert "include dateutil, et_xmlfile, openpyxl, rates, stock, tabulate, yaml;" in prompt
    assert "no network, processes, threads or third" in toolcell.Runtime().catalog().prompt()


def test_the_command_takes_packages(toolcell_binary, folders, tmp_path):
    def run(*flags):
        command = [toolcell_binary, "run", "-", "--json", *flags]
        return subprocess.run(command, input="import stock", capture_output=True, text=True)

    assert json.loads(run("--packages", folders[1]).stdout)["return_code"] == 0
    for flags, cause in [
        (["--packages", tmp_path / "absent"], "absent: No such file"),
        (["--packages", folders[1], "--engine", "native"], "is for --engine wasm"),
    ]:
        refused = run(*flags)
        assert refused.returncode == 2 and cause in refused.stderr
        assert refused.stderr.count("\n") == 1
