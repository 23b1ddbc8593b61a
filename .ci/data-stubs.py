#!/usr/bin/env python3
"""Checks stubs against real catalogs: data-stubs.py BINARY DATA_DIR.

Every server's tools must load, their .pyi files must pass mypy, and their prompts must be valid
Python that keeps every description. GitHub's prompt must be smaller than its JSON definitions.
"""

import ast
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Tool = dict[str, Any]
SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


def servers(data: Path) -> dict[tuple[str, str], list[Tool]]:
    """The tools of each catalog and server. Names are unique only within a server."""
    groups: dict[tuple[str, str], list[Tool]] = defaultdict(list)
    for path in sorted((data / "catalogs").glob("*.json")):
        for tool in json.loads(path.read_text(encoding="utf-8")):
            groups[path.stem, tool.pop("server")].append(tool)
    return groups


def render(binary: str, tools: Path, form: str) -> tuple[str, list[str]]:
    """The output of `toolcell stubs`, and its warnings."""
    command = [binary, "stubs", "--tools", str(tools), "--format", form]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        sys.exit(f"FAIL {' '.join(command)}: {done.stderr}")
    return done.stdout, done.stderr.splitlines()


def descriptions(schema: Any, root: Any, seen: set[int]) -> Iterator[str]:
    """The descriptions of a schema and of the subschemas that it uses."""
    if isinstance(schema, list):
        for item in schema:
            yield from descriptions(item, root, seen)
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    if isinstance(schema.get("description"), str):
        yield schema["description"]
    children = [*schema.get("properties", {}).values(), *map(schema.get, SUBSCHEMAS)]
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[int(step)] if isinstance(target, list) else target.get(step, {})
        children.append(target)
    yield from descriptions(children, root, seen)


def dropped(tools: list[Tool], prompt: str) -> list[str]:
    """The descriptions that the prompt lacks, whitespace apart."""
    code = ast.parse(prompt.split("\n\n", 1)[1])
    # Docstrings may hold escapes, so they are also searched as Python reads them.
    strings = [str(node.value) for node in ast.walk(code) if isinstance(node, ast.Constant)]
    shown = " ".join(" ".join([prompt, *strings]).split())
    wanted = [tool["description"] for tool in tools]
    for tool in tools:
        for schema in (tool["input_schema"], tool.get("output_schema")):
            wanted += descriptions(schema, schema, set())
    return [text for text in wanted if " ".join(text.split()) not in shown]


def main() -> int:
    binary, data = sys.argv[1:]
    groups = servers(Path(data))
    failures: list[str] = []
    sizes: dict[str, list[tuple[int, int]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, ((catalog, server), tools) in enumerate(groups.items()):
            definitions = json.dumps(tools, ensure_ascii=False, separators=(",", ":")).encode()
            (folder / "tools.json").write_bytes(definitions)
            pyi, warnings = render(binary, folder / "tools.json", "pyi")
            prompt, _ = render(binary, folder / "tools.json", "prompt")
            (folder / f"{catalog}_{number}.pyi").write_text(pyi, encoding="utf-8")
            for warning in warnings:
                print(f"{catalog}/{server}: {warning}")
            if sum(isinstance(n, ast.AsyncFunctionDef) for n in ast.parse(pyi).body) != len(tools):
                failures.append(f"{catalog}/{server}: not every tool has a stub")
            failures += [f"{catalog}/{server}: dropped {text!r}" for text in dropped(tools, prompt)]
            sizes[catalog].append((len(prompt.encode()), len(definitions)))
        mypy = [sys.executable, "-m", "mypy", "--strict", "."]
        if subprocess.run(mypy, cwd=folder, check=False).returncode != 0:
            failures.append("mypy")
    print(f"{sum(map(len, groups.values()))} tools of {len(groups)} servers loaded")
    for catalog, pairs in sizes.items():
        ours, theirs = map(sum, zip(*pairs, strict=True))
        print(f"{catalog}: prompts {ours} bytes, compact JSON {theirs} bytes ({ours / theirs:.0%})")
    if not any(ours < theirs for ours, theirs in sizes["github"]):
        failures.append("GitHub's prompt is not smaller than its JSON")
    for failure in failures:
        print(f"FAIL {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
