"""The entry point."""

import logging
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _blocking, _native
from ._approvers import Approver
from ._callables import is_async
from ._catalog import Catalog, Convention, Tools, as_catalog
from ._native import Call, CellResult, Policy, Step
from ._operations import complete
from ._session import OnOutput, Session

Audit: TypeAlias = str | os.PathLike[str] | Callable[[dict[str, Any]], object]


class RuntimeStats(NamedTuple):
    """How much of a runtime's budgets is in use."""

    live_sessions: int
    memory_bytes: int
    hibernations: int


class Runtime:
    """A policy, and the budgets that its sessions share. One serves every thread and event loop.

    If the package has no interpreter that fits this machine, the first one compiles it for seconds.

    Args:
        policy: A preset's name, a file's path or a `Policy`.
        engine: The built-in Python on WebAssembly, or one of this machine's in a Linux jail.
        python: For "native": a Python 3.11 to 3.14, with its packages. The default is this one.
        preload: For "native": modules to import once, so that no session has to.
        packages: For "wasm": folders that `pip install --target` filled with pure-Python packages.
        audit: Takes the audit trail: a file's path, or a function that gets each event as a dict,
            on any thread. If it raises, the cell does not start or the call does not leave.
    """

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        engine: Literal["wasm", "native"] = "wasm",
        python: str | os.PathLike[str] | None = None,
        preload: Iterable[str] = (),
        packages: Iterable[str | os.PathLike[str]] | os.PathLike[str] = (),
        audit: Audit | None = None,
    ) -> None:
        self._policy = Policy(policy)
        if engine == "native" and python is None:
            python = sys.executable or None
        if engine == "wasm" and not _native.Runtime.is_compiled():
            logging.getLogger("toolcell").info("compiling the interpreter, once for this machine")
        modules = [preload] if isinstance(preload, str) else [*preload]
        folders = [packages] if isinstance(packages, str | os.PathLike) else [*packages]
        self._native = _native.Runtime(self._policy, engine, python, modules, folders)
        if audit is not None:
            self._set_audit(audit)

    def _set_audit(self, audit: Audit) -> None:
        if not callable(audit):
            self._native.audit_to_file(audit)
            return
        if is_async(audit):
            raise TypeError("audit= takes a plain function, since each call waits for it")

        def write(event: dict[str, Any]) -> None:
            try:
                audit(event)
            except Exception:
                logging.getLogger("toolcell").exception("cannot write the audit trail")
                raise

        self._native.audit_to_callback(write)

    def record_approval(self, call: Call, approved: bool, by: str) -> None:
        """Adds a decision to the audit trail, for a host that answers calls itself."""
        self._native.record_approval(call, approved, by)

    @property
    def policy(self) -> Policy:
        """The policy of every session."""
        return self._policy

    def catalog(self, tools: Tools = ()) -> Catalog:
        """The tools under this runtime's policy. Their prompt describes its engine and packages."""
        catalog = Catalog(tools)
        catalog._runtime, catalog._joined = self._native, None
        return catalog

    async def run(
        self,
        code: str,
        tools: Tools | None = None,
        *,
        approve: Approver | None = None,
        convention: Convention | None = None,
        on_output: OnOutput | None = None,
        id: str | None = None,
    ) -> CellResult:
        """Runs one script in a fresh interpreter. Cancelling the task stops it and its tools.

        Args:
            code: The script.
            tools: Functions, a `Catalog`, `McpServers`, or a list of any of them.
            approve: Decides on each `Call` that the policy wants approved. The default says no.
                It returns a bool, or a `Decision` that tells the audit trail who gave it.
            convention: How the script calls tools, in place of the catalog's.
            on_output: Takes the stream's name and the text, as the script prints. It runs on the
                event loop, and may be async.
            id: Becomes each call's `caller.tool_id`.
        """
        with self.session(tools, convention=convention, on_output=on_output) as session:
            return await session.run(code, approve=approve, id=id)

    def run_sync(
        self,
        code: str,
        tools: Tools | None = None,
        *,
        approve: Approver | None = None,
        convention: Convention | None = None,
        on_output: OnOutput | None = None,
        id: str | None = None,
    ) -> CellResult:
        """As `run`, for code that is not async and for notebooks. Ctrl-C stops the script."""
        return _blocking.run(
            self.run(
                code, tools, approve=approve, convention=convention, on_output=on_output, id=id
            )
        )

    def session(
        self,
        tools: Tools | None = None,
        *,
        convention: Convention | None = None,
        on_output: OnOutput | None = None,
    ) -> Session:
        """An interpreter that keeps its state. It costs nothing until its first cell."""
        catalog = as_catalog(tools)
        definitions = catalog._current()
        if convention is not None:
            definitions = definitions.with_convention(convention)
        return Session(self._native.session(definitions), catalog, on_output)

    async def restore(
        self,
        checkpoint: bytes | bytearray | memoryview,
        tools: Tools | None = None,
        *,
        on_output: OnOutput | None = None,
    ) -> tuple[Session, Step]:
        """Rebuilds a session from a checkpoint by replay, which calls no tool.

        Answer the step's `pending` calls, or let `Session.finish` do it. They have been checked
        again, against these tools and this runtime's policy. If the checkpoint was made between
        cells, the step has the last result.
        """
        catalog = as_catalog(tools)
        # Some database drivers give a memoryview.
        saved = bytes(checkpoint) if isinstance(checkpoint, memoryview) else checkpoint
        restoring = self._native.restore(saved, catalog._current(), catalog._held)
        native, step = await complete(restoring)
        return Session(native, catalog, on_output)._restored(step), step

    def stats(self) -> RuntimeStats:
        """How much of the budgets is in use now."""
        return RuntimeStats(*self._native.stats())
