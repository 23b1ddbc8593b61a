#!/usr/bin/env python3
"""Fails if source files import each other in a circle.

A Rust file depends on the file that defines an item that it names, found through re-exports. A
re-export is no dependency, and tests are left out.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

Names = tuple[str, ...]
Graph = dict[Path, set[Path]]

USE = re.compile(r"^ *(pub(?:\([^)]*\))? +)?use +([^;]+);", re.MULTILINE)
FROM = re.compile(r"^ *from (\.+)([\w.]*) import (.*)", re.MULTILINE)


def tracked(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    paths = map(Path, subprocess.check_output(command, text=True).splitlines())
    return [path for path in paths if path.exists() and "tests" not in (*path.parts, path.stem)]


def used_paths(tree: str) -> Iterator[tuple[Names, str]]:
    """Each path in the text of a `use`, with the name that it gets."""
    prefixes: list[Names] = [()]
    for path, alias, mark in re.findall(r"([\w:*]*)(?: as (\w+))?\s*([{},]|$)", tree):
        names = prefixes[-1] + tuple(name for name in path.split("::") if name not in ("", "self"))
        if mark == "{":
            prefixes.append(names)
        elif path:
            yield names, alias or names[-1]
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, root: Path) -> None:
        self.files: dict[Names, Path] = {}
        self.sources: dict[Names, str] = {}
        for path in tracked(f"{root}/*.rs"):
            module = path.relative_to(root).with_suffix("").parts
            module = module[:-1] if module[-1] in ("lib", "mod") else module
            source = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", path.read_text())[0]
            self.files[module] = path
            self.sources[module] = re.sub(r"//.*", "", source)
        self.modules = {name[:end] for name in self.files for end in range(len(name) + 1)}

    def find(self, module: Names, path: Names, depth: int = 0) -> Names | None:
        """The module that defines what `path` names in `module`, or None in another crate."""
        for index, name in enumerate(path):
            if name in ("crate", "super"):
                module = module[:-1] if name == "super" else ()
            elif (*module, name) in self.modules:
                module = (*module, name)
            elif (target := self.imports(module).get(name)) and depth < 8:
                return self.find(module, target + path[index + 1 :], depth + 1)
            else:
                return module if index else None
        return module

    def imports(self, module: Names) -> dict[str, Names]:
        trees = (tree for _, tree in USE.findall(self.sources.get(module, "")))
        return {name: path for tree in trees for path, name in used_paths(tree)}

    def dependencies(self, module: Names) -> set[Path]:
        source = self.sources[module]
        trees = (tree for public, tree in USE.findall(source) if not public)
        paths = [path for tree in trees for path, _ in used_paths(tree)]
        written = re.findall(r"(?<![\w:])[a-z_]+(?:::\w+)+", USE.sub("", source))
        paths += [tuple(path.split("::")) for path in written]
        found = {self.find(module, path) for path in paths} - {module}
        return {self.files[other] for other in found if other in self.files}


def rust_graph() -> Graph:
    crates = [Crate(library.parent) for library in tracked("*/src/lib.rs")]
    return {
        path: crate.dependencies(name) for crate in crates for name, path in crate.files.items()
    }


def python_graph() -> Graph:
    def dependencies(path: Path) -> Iterator[Path]:
        # Not parsed, since the guest's Python may be newer than the one that runs this.
        for dots, module, names in FROM.findall(path.read_text()):
            for name in [module] if module else names.split(", "):
                yield path.parents[len(dots) - 1] / f"{name.replace('.', '/')}.py"

    paths = tracked("runtime/python/*.py", "runtime/guest/*.py")
    return {path: set(dependencies(path)) for path in paths}


def main() -> int:
    graph, circles = rust_graph() | python_graph(), 0
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            print(" -> ".join(map(str, circle)))
            circles += 1
            for path, dependency in pairwise(circle):
                graph[path].discard(dependency)
        else:
            print(f"{circles} import circles among {len(graph)} files")
            return 1 if circles else 0


if __name__ == "__main__":
    sys.exit(main())
