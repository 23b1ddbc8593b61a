"""The event loop. It is re-entrant, so `asyncio.run` works at any depth and beside `await`."""

import asyncio
import functools
import heapq
import itertools
import sys
import time
import weakref
from asyncio import Task, current_task, events
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import Context, copy_context
from typing import Any, Protocol

from . import errors, host, tracebacks, versions

# Calls leave when the loop goes idle. A loop that stays busy lets them out after this many passes,
# and after twice as many each time that nothing comes back.
_FEWEST_BUSY_PASSES = 64
_MOST_BUSY_PASSES = 8192

# A nested run starts other ready tasks on top of its own stack, and they may nest in turn. Past
# this depth it holds them back.
_DEEPEST_SHARED_RUN = 16

# A task that swallows its cancellation gets this many, this far apart, and is then left behind.
_CANCELLATIONS = 3
_CLEAN_UP_SECONDS = 0.5

_FEWEST_PRUNED = 1024

_swap_current_task = versions.swap_current_task
_new_handle = functools.partial(object.__new__, asyncio.Handle)


class Loop(asyncio.BaseEventLoop):
    _ready: Any
    _scheduled: Any
    _stopping: bool
    _closed: bool
    _debug: bool
    _task_factory: Any

    def __init__(self) -> None:
        self.unanswered: dict[int, asyncio.Future[tuple[str, Any]]] = {}
        self._busy_passes = 0
        self._patience = _FEWEST_BUSY_PASSES
        self._depth = 0
        self._held: list[asyncio.Handle] = []
        self.abandoned: weakref.WeakSet[Task[Any]] = weakref.WeakSet()
        self._awaited: object = None
        self._cell_tasks: list[weakref.ref[Any]] = []
        self._prune_at = _FEWEST_PRUNED
        self._closing: set[Task[None]] = set()
        super().__init__()

    def set_debug(self, enabled: bool) -> None:
        super().set_debug(enabled)
        # Each task and future asks, and this way no Python code runs.
        self.get_debug = itertools.repeat(enabled).__next__  # type: ignore[method-assign]

    def run_until_complete(self, future: Any, context: Context | None = None) -> Any:
        if not isinstance(future, Awaitable):
            raise TypeError(f"a coroutine or another awaitable is required, got {future!r}")
        held = len(self._held)
        if self._depth >= _DEEPEST_SHARED_RUN:
            self._held.extend(self._ready)
            self._ready.clear()
        if asyncio.iscoroutine(future):
            task = self.create_task(future, context=context)
        else:
            task = asyncio.ensure_future(future, loop=self)
        try:
            self._run_until(task.done, task)
        except BaseException:
            if task.done() and not task.cancelled():
                task.exception()  # It is being raised, so do not report it as never retrieved.
            raise
        finally:
            self._release(held)
        return task.result()

    def _release(self, keep: int) -> None:
        while len(self._held) > keep:
            self._ready.appendleft(self._held.pop())

    def run_forever(self) -> None:
        try:
            self._run_until(lambda: self._stopping)
        finally:
            self._stopping = False

    def _run_until(self, finished: Callable[[], bool], task: object = None) -> None:
        outer_awaited, self._awaited = self._awaited, task
        outer_loop = events._get_running_loop()
        events._set_running_loop(self)
        outer_task = _swap_current_task(self, None)
        self._depth += 1
        try:
            while not finished():
                self._one_pass()
        finally:
            self._depth -= 1
            self._awaited = outer_awaited
            _swap_current_task(self, outer_task)
            events._set_running_loop(outer_loop)

    def _one_pass(self) -> None:
        ready, timers = self._ready, self._scheduled
        while timers and timers[0]._cancelled:
            heapq.heappop(timers)._scheduled = False

        if not (ready or timers or self.unanswered):
            self._release(0)
        if not ready:
            self._idle(float(timers[0]._when) if timers else None)
        elif self.unanswered:
            self._busy_passes += 1
            if self._busy_passes >= self._patience:
                self._patience = min(2 * self._patience, _MOST_BUSY_PASSES)
                self._wait("0")

        if timers:
            now = time.monotonic()
            while timers and timers[0]._when <= now:
                timer = heapq.heappop(timers)
                timer._scheduled = False
                ready.append(timer)

        # A nested run may drain the queue under us.
        for _ in range(len(ready)):
            if not ready:
                break
            handle = ready.popleft()
            if not handle._cancelled:
                handle._run()

    def _idle(self, until: float | None) -> None:
        """Nothing is ready, and the first timer is due at `until`."""
        if until is None and not self.unanswered:
            raise self.deadlock()
        self._wait("" if until is None else repr(until))

    def deadlock(self) -> errors.DeadlockError:
        return errors.DeadlockError(tracebacks.describe_deadlock(asyncio.all_tasks(self)))

    def has_only_the_caller(self) -> bool:
        """Whether nothing else can happen until the running task goes on, so it need not yield."""
        if self._ready or self._scheduled or self.unanswered or self._awaited is None:
            return False
        return current_task(self) is self._awaited

    def _wait(self, until: str) -> None:
        """Sends the calls made so far. Returns on a reply, or when the clock reads `until`."""
        self._busy_passes = 0
        for number, kind, size in host.request("wait\n" + until):
            self._deliver(number, host.announced_reply(kind, size))

    def _deliver(self, number: int, reply: tuple[str, Any]) -> None:
        self._patience = _FEWEST_BUSY_PASSES
        future = self.unanswered.pop(number, None)
        if future is not None and not future.done():
            future.set_result(reply)

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        """A task that makes one call comes here three times. The base class takes five calls."""
        if self._debug or self._closed:
            return super().call_soon(callback, *args, context=context)
        handle: Any = _new_handle()
        handle._callback, handle._args, handle._loop = callback, args, self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        handle._repr = handle._source_traceback = None
        self._ready.append(handle)
        return handle

    def create_task(self, coro: Any, **options: Any) -> Any:
        if options or self._debug or self._closed or self._task_factory:
            task = super().create_task(coro, **options)
        else:
            task = Task(coro, loop=self)
        self._cell_tasks.append(weakref.ref(task))
        if len(self._cell_tasks) > self._prune_at:
            self._cell_tasks = [
                reference for reference in self._cell_tasks if reference() is not None
            ]
            self._prune_at = 2 * len(self._cell_tasks) + _FEWEST_PRUNED
        return task

    def close_generator(self, generator: AsyncGenerator[Any]) -> None:
        """For an async generator that is freed before its end."""
        task = self.create_task(generator.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def cancel_tasks(self, chosen: Callable[[Task[Any]], bool]) -> int:
        """Returns how many of them the script had not cancelled itself."""
        unfinished = set()
        for _ in range(_CANCELLATIONS):
            left = [task for task in asyncio.all_tasks(self) if chosen(task)]
            if not left:
                break
            # By name, which counts up, because the order of a set of tasks follows their addresses.
            left.sort(key=lambda task: (len(task.get_name()), task.get_name()))
            for task in left:
                if task not in self._closing:
                    if not task.cancelling():
                        unfinished.add(task)
                    task.cancel()
            # Cleaning up may take a tool call, however long that is.
            while self.run_until_complete(asyncio.wait(left, timeout=_CLEAN_UP_SECONDS))[1]:
                if not self.unanswered:
                    break
        return len(unfinished)

    def end_cell(self, succeeded: bool) -> None:
        if not (self._cell_tasks or self._ready or self._scheduled or self.unanswered):
            return
        try:
            unfinished = self.cancel_tasks(lambda task: task not in self.abandoned)
            self.abandoned.update(asyncio.all_tasks(self))
            if unfinished and succeeded:
                note = f"unfinished tasks ({unfinished}) were cancelled; await what must finish."
                print(f"toolcell: {note}", file=sys.stderr)
            # CPython reports these as it exits, at the latest, and a session never does.
            for reference in self._cell_tasks:
                if (task := reference()) is not None and task._log_traceback:
                    self.call_exception_handler(
                        {
                            "message": "Task exception was never retrieved",
                            "exception": task.exception(),
                        }
                    )
        finally:
            for leftovers in (
                self._cell_tasks,
                self._ready,
                self._scheduled,
                self.unanswered,
                self._closing,
            ):
                leftovers.clear()

    def is_running(self) -> bool:
        return self._depth > 0

    def close(self) -> None:
        """The cell and later ones go on using it, so it stays open."""

    async def shutdown_asyncgens(self) -> None:
        """Generators may be used by a later cell; abandoned ones are closed as they are freed."""

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        """Cancelled timers are dropped when they come due."""


class Loops(Protocol):
    """Which loop serves whom, which depends on whether the engine has threads."""

    def current(self) -> Loop:
        """The one that runs, or else the one that the calling thread would run."""

    def new(self) -> Loop: ...

    def set(self, loop: Any) -> None: ...

    def end_cell(self, succeeded: bool) -> None: ...


# Set by `runner.install`.
loops: Loops
