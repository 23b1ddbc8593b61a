"""Runs the documentation's Python blocks.

A page's blocks run in order in one namespace, and may await at the top level. A `print(...)` that
ends in a `# > text` comment must print that text. A block after `<!-- not run -->` is left out.
"""

import ast
import asyncio
import inspect
import re

import pytest

from .support import ROOT

BLOCK = re.compile(r"^(<!-- not run -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
async def test_snippets(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text, namespace = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = [block for block in BLOCK.finditer(text) if not block[1]]
    assert blocks
    for block in blocks:
        source = "\n" * text.count("\n", 0, block.start(2)) + block[2]
        code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        if code.co_flags & inspect.CO_COROUTINE:
            await eval(code, namespace)
        else:
            # It may call asyncio.run, which needs a thread with no loop.
            await asyncio.to_thread(exec, code, namespace)
        lines = iter(capsys.readouterr().out.splitlines())
        for expected in re.findall(r"# ?> (.*)", block[2]):
            assert expected in lines, f"{page} promises {expected!r} in:\n{block[2]}"
    if page == "README.md":
        assert (tmp_path / "sales.png").read_bytes().startswith(b"\x89PNG")
