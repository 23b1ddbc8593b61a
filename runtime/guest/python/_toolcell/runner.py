"""Points asyncio's ways of getting and running a loop at ours."""

import asyncio
import contextvars
import sys
import types
import weakref
from collections.abc import AsyncGenerator, Awaitable
from typing import Any, Self

from . import loop, versions
from .loop import Loop, Loops

_OWNER: contextvars.ContextVar["Runner | None"] = contextvars.ContextVar("runner", default=None)


class Runner:
    """`asyncio.Runner`, cleaning up only what was started under it: the loop is shared."""

    def __init__(self, *, debug: bool | None = None, loop_factory: Any = None) -> None:
        self._loop = loop.loops.current()
        self._context = contextvars.copy_context()
        self.generators: weakref.WeakKeyDictionary[AsyncGenerator[Any], None]
        self.generators = weakref.WeakKeyDictionary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_loop(self) -> Loop:
        return self._loop

    def run(self, coro: Any, *, context: contextvars.Context | None = None) -> Any:
        context = self._context if context is None else context
        context.run(_OWNER.set, self)
        return self._loop.run_until_complete(coro, context)

    def close(self) -> None:
        self._loop.cancel_tasks(lambda task: versions.context_of(task).get(_OWNER) is self)
        for generator in list(self.generators):
            if not generator.ag_running:  # type: ignore[attr-defined]
                self._loop.run_until_complete(generator.aclose())


def run(main: Awaitable[Any], *, debug: bool | None = None, loop_factory: Any = None) -> Any:
    with Runner() as runner:
        return runner.run(main)


def _note_generator(generator: AsyncGenerator[Any]) -> None:
    if owner := _OWNER.get():
        owner.generators[generator] = None


def watch_generators(closer: Loop) -> None:
    """Each thread has hooks of its own."""
    sys.set_asyncgen_hooks(firstiter=_note_generator, finalizer=closer.close_generator)


class _Policy(versions.DefaultPolicy):  # type: ignore[misc]
    def get_event_loop(self) -> Loop:
        return loop.loops.current()

    def new_event_loop(self) -> Loop:
        return loop.loops.new()

    def set_event_loop(self, chosen: Any) -> None:
        loop.loops.set(chosen)


def _do_nothing(*args: Any) -> None:
    pass


def install(loops: Loops) -> None:
    loop.loops = loops
    versions.set_policy(_Policy())
    for module in (asyncio, asyncio.runners):
        vars(module).update(run=run, Runner=Runner)
    vars(asyncio)["set_event_loop_policy"] = _do_nothing

    # Scripts written for notebooks import this to get a re-entrant loop, which they have.
    nest_asyncio = sys.modules["nest_asyncio"] = types.ModuleType("nest_asyncio")
    vars(nest_asyncio)["apply"] = _do_nothing
