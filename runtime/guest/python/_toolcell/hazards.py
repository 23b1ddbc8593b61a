"""What in a cell may keep a line from running, or make a missing name or module appear."""

import ast
import marshal
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from . import calls, source

Definition = ast.FunctionDef | ast.AsyncFunctionDef

# With these, a script may end without failing.
_EXITS = "SystemExit _exit exit quit execl execle execlp execlpe execv execve execvp execvpe"
# With these, it may do anything: define or rebind any name, supply any module, or exit.
_OPAQUE_BUILTINS = "__import__ breakpoint eval exec globals locals search_tools vars"
_OPAQUE = """
    __builtins__ __globals__ __main__ __self__ _getframe argparse builtins click ctypes doctest
    f_builtins f_globals f_locals fire gc gettext global_enum importlib meta_path mock modules
    optparse path_hooks pkgutil pydoc pytest runpy site typer unittest
"""
# Scripts give these names to their own variables too.
_ORDINARY = frozenset(["click", "fire", "gc", "mock", "modules", "site"])
# With these, it may make a file that can be imported.
_WRITERS = """
    FileIO NamedTemporaryFile PyZipFile ZipFile chdir copy copy_into create_subprocess_exec
    create_subprocess_shell extract extractall hardlink_to link makedirs mkdir mkdtemp mkstemp move
    move_into open popen py_compile rename renames replace savetxt shutil subprocess symlink
    symlink_to system to_csv tofile touch write_bytes write_text
"""
# Methods of strings and dicts have these names too.
_WRITERS_ON_PATHS = frozenset(["copy", "replace"])


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


class Hazards:
    def __init__(self, tree: ast.Module, filename: str, scope: dict[str, Any]) -> None:
        self._nodes, self._scope = list(ast.walk(tree)), scope
        self._parents = {
            child: node for node in self._nodes for child in ast.iter_child_nodes(node)
        }
        self.mentions: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self._nodes:
            for word in _words(node):
                self.mentions[word].append(node)

        earlier = [text for name, text in source.cells.items() if name != filename]
        uses_earlier_code = any(
            name in scope
            and any(name in text for text in earlier)
            and not _is_inert(name, scope[name], filename)
            for name in self.mentions
        )
        self._earlier = "\n".join(earlier).replace('"__main__"', "") if uses_earlier_code else ""
        # The calls and `raise` statements that may end the script, with the statements around them.
        self.exits: set[ast.AST] = set()
        self.is_opaque = self._may_do_anything() or not self._find_exits()

    def may_create(self, module: str) -> bool:
        if self._earlier and _any_of(_WRITERS).search(self._earlier):
            return True
        uses_paths = "pathlib" in self.mentions or "Path" in self.mentions or "os" in self.mentions
        return any(
            not _opens_another_file(self._parents[node], module)
            for word in _WRITERS.split()
            if uses_paths or word not in _WRITERS_ON_PATHS
            for node in self.mentions.get(word, [])
        )

    def _may_do_anything(self) -> bool:
        risky = f"{_EXITS} {_OPAQUE_BUILTINS} {_OPAQUE} global sys"
        if self._earlier and _any_of(risky).search(self._earlier):
            return True
        words = self.mentions.keys() & {*_OPAQUE.split(), "*"}
        if not all(map(self._is_a_variable, words)) or _has_own_modules():
            return True
        for word in _OPAQUE_BUILTINS.split():
            for node in self.mentions.get(word, []):
                match self._parents[node]:
                    case ast.Call(ast.Name("vars") as callee, [_]) if callee is node:
                        pass
                    case _ if isinstance(node, ast.Name):
                        return True
        return any(map(self._may_alter_a_module, self._nodes))

    def _is_a_variable(self, word: str) -> bool:
        return (
            word in _ORDINARY
            and all(isinstance(node, ast.Name) for node in self.mentions[word])
            and not isinstance(self._scope.get(word), ModuleType)
        )

    def _may_alter_a_module(self, node: ast.AST) -> bool:
        match node, self._parents.get(node):
            case ast.Name("sys"), ast.Attribute(_, "path"):
                return True
            case ast.Name("asyncio" | "os" | "sys" | "tools"), ast.Attribute(_, name, ast.Load()):
                return name.startswith("__")
            case ast.Name("asyncio" | "os" | "sys" | "tools"), _:
                return True
            case (ast.alias("os" | "sys" | "tools", str()), _) | (
                ast.alias("path"),
                ast.ImportFrom("sys"),
            ):
                return True
        return False

    def _find_exits(self) -> bool:
        """False if something that exits is passed around, so that it may run at any point."""
        # Each name, and whether calling it only makes a coroutine.
        pending = [(word, False) for word in _EXITS.split()]
        for word, is_async in pending:
            for node in self.mentions.get(word, []):
                if isinstance(node, ast.alias) and not node.asname:
                    continue
                if not self._runs_in_place(node, is_async):
                    return False
                outer = list(self._around(node))
                functions = [it for it in outer if isinstance(it, Definition)]
                if any(
                    isinstance(it, ast.Lambda | ast.GeneratorExp | ast.ClassDef) for it in outer
                ):
                    return False
                if not functions:
                    self.exits.update([node, *outer])
                    continue
                function = functions[0]
                if function.decorator_list or is_generator(function):
                    return False
                self.exits.update([node, *outer[: outer.index(function)]])
                if (
                    found := (function.name, isinstance(function, ast.AsyncFunctionDef))
                ) not in pending:
                    pending.append(found)
        return True

    def _runs_in_place(self, node: ast.AST, is_async: bool) -> bool:
        parent = self._parents[node]
        if isinstance(parent, ast.Raise):
            return True
        if not (isinstance(parent, ast.Call) and parent.func is node):
            return False
        match self._parents[parent]:
            case ast.Await() | ast.Expr() | ast.Raise():
                return True
            case ast.Call(ast.Attribute(_, "run" | "run_until_complete")):
                return True
        # A `SystemExit` that is not raised at once may be raised anywhere.
        return not is_async and "SystemExit" not in _words(node)

    def _around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All in these but the bodies of the functions that they define."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Definition):
            pending += [
                *node.decorator_list,
                *node.args.defaults,
                *filter(None, node.args.kw_defaults),
            ]
        else:
            pending += ast.iter_child_nodes(node)


def is_generator(function: Definition) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(function.body))


def _words(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(word) | ast.Attribute(_, word):
            return [word]
        case ast.alias(dotted) | ast.ImportFrom(str(dotted)):
            return dotted.split(".")
    return []


def _is_inert(name: str, value: Any, filename: str) -> bool:
    """Whether using this global cannot run an earlier cell's code, or reach the globals."""
    if isinstance(value, FunctionType):
        return value.__code__.co_filename == filename
    if isinstance(value, ModuleType):
        return value.__name__ == name
    try:
        return isinstance(value, calls.Tool) or bool(marshal.dumps(value))
    except ValueError:
        return False


def _has_own_modules() -> bool:
    """Whether a module of the working folder is loaded, whose code we have not read."""
    modules = [it for it in list(sys.modules.values()) if type(it) is ModuleType]
    folder = os.path.join(os.getcwd(), "")
    return any(str(vars(module).get("__file__")).startswith(folder) for module in modules)


def _opens_another_file(call: ast.AST, module: str) -> bool:
    match call:
        case ast.Call(ast.Name("open"), [ast.Constant(str(path)), *_]):
            return module.rpartition(".")[2] not in path
    return False
