"""Points asyncio's ways of getting and running a loop at the one loop."""

import asyncio
import contextvars
import sys
import types
import weakref
from asyncio import events
from collections.abc import AsyncGenerator, Awaitable
from typing import Any

from .loop import LOOP, Loop

_OWNER: contextvars.ContextVar[Runner | None] = contextvars.ContextVar("runner", default=None)


class Runner:
    """`asyncio.Runner`, cleaning up only what was started under it: the loop is shared."""

    def __init__(self, *, debug: bool | None = None, loop_factory: Any = None) -> None:
        self._context = contextvars.copy_context()
        self.generators: weakref.WeakKeyDictionary[AsyncGenerator[Any], None]
        self.generators = weakref.WeakKeyDictionary()

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_loop(self) -> Loop:
        return LOOP

    def run(self, coro: Any, *, context: contextvars.Context | None = None) -> Any:
        context = self._context if context is None else context
        context.run(_OWNER.set, self)
        return LOOP.run_until_complete(coro, context)

    def close(self) -> None:
        LOOP.cancel_tasks(lambda task: task.get_context().get(_OWNER) is self)
        for generator in list(self.generators):
            if not generator.ag_running:  # type: ignore[attr-defined]
                LOOP.run_until_complete(generator.aclose())


def run(main: Awaitable[Any], *, debug: bool | None = None, loop_factory: Any = None) -> Any:
    with Runner() as runner:
        return runner.run(main)


def _note_generator(generator: AsyncGenerator[Any]) -> None:
    if owner := _OWNER.get():
        owner.generators[generator] = None


class _Policy(events._BaseDefaultEventLoopPolicy):
    def get_event_loop(self) -> Loop:
        return LOOP

    def new_event_loop(self) -> Loop:
        return LOOP


def _do_nothing(*args: Any) -> None:
    pass


def install() -> None:
    events._set_event_loop_policy(_Policy())
    for module in (asyncio, asyncio.runners):
        vars(module).update(run=run, Runner=Runner)
    vars(asyncio)["set_event_loop_policy"] = _do_nothing
    sys.set_asyncgen_hooks(firstiter=_note_generator, finalizer=LOOP.close_generator)

    # Scripts written for notebooks import this to get a re-entrant loop, which they have.
    nest_asyncio = sys.modules["nest_asyncio"] = types.ModuleType("nest_asyncio")
    vars(nest_asyncio)["apply"] = _do_nothing
