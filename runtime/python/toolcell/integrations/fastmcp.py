"""A sandbox provider for FastMCP's code mode."""

from collections.abc import Callable
from typing import Any

from fastmcp.exceptions import ToolError

from .._approvers import Approver
from .._functions import tool
from .._runtime import Runtime

__all__ = ["CodeSandbox"]

_READ_ONLY = {"read_resource", "get_prompt"}


class CodeSandbox:
    """For `CodeMode(sandbox_provider=...)`. Each script has a fresh interpreter.

    Args:
        runtime: Has the policy and the engine.
        approve: Decides on the calls that the policy wants approved. The default says no.
    """

    def __init__(self, *, runtime: Runtime | None = None, approve: Approver | None = None) -> None:
        self._runtime = runtime or Runtime()
        self._approve = approve

    async def run(
        self,
        code: str,
        *,
        inputs: dict[str, Any] | None = None,
        external_functions: dict[str, Callable[..., Any]] | None = None,
    ) -> str:
        """Gives the cell's text, or raises it as a `ToolError` if the script failed."""
        tools = [
            tool(function, name=name, read_only=name in _READ_ONLY)
            for name, function in (external_functions or {}).items()
        ]
        with self._runtime.session(tools) as session:
            if inputs:
                await session.set_variables(inputs)
            result = await session.run(code, approve=self._approve)
        if result.return_code != 0:
            raise ToolError(result.text)
        return result.text
