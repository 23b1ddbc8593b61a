"""Without threads, every loop that a script makes is the same one."""

from typing import Any

from ..loop import Loop


class _LoneLoop(Loop):
    def run_in_executor(self, executor: Any, func: Any, *args: Any) -> Any:  # type: ignore[override]
        async def inline() -> Any:
            return func(*args)

        return self.create_task(inline())

    def _write_to_self(self) -> None:
        """There is no other thread to wake."""


class OneLoop:
    def __init__(self) -> None:
        self._loop = _LoneLoop()

    def current(self) -> Loop:
        return self._loop

    def new(self) -> Loop:
        return self._loop

    def set(self, loop: Any) -> None:
        pass

    def end_cell(self, succeeded: bool) -> None:
        self._loop.end_cell(succeeded)
