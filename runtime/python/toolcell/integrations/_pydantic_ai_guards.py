"""The filters and approval rules around a `CodeToolset`, which see only `run_python`."""

import inspect
from typing import Any

from pydantic_ai import (
    AbstractToolset,
    ApprovalRequiredToolset,
    FilteredToolset,
    RunContext,
    ToolDefinition,
    ToolsetTool,
)


class Guards:
    """For one call of `run_python`."""

    def __init__(self, toolset: AbstractToolset[Any], ctx: RunContext[Any]) -> None:
        assert ctx.tool_manager is not None
        around = _path(ctx.tool_manager.toolset, toolset)
        self._ctx = ctx
        self._filters = [it.filter_func for it in around if isinstance(it, FilteredToolset)]
        self._rules = [
            it.approval_required_func for it in around if isinstance(it, ApprovalRequiredToolset)
        ]

    async def allow(self, tool: ToolDefinition) -> bool:
        return all([await _settled(passes(self._ctx, tool)) for passes in self._filters])

    async def hold(self, tool: ToolsetTool[Any], input_json: str) -> bool:
        if not self._rules:
            return False
        # Rules expect the arguments with their types and defaults.
        arguments = tool.args_validator.validate_json(
            input_json, context=self._ctx.validation_context
        )
        return any([await _settled(it(self._ctx, tool.tool_def, arguments)) for it in self._rules])

    async def drop_rules_for(self, script: ToolDefinition, arguments: dict[str, Any]) -> None:
        """A rule that holds the script as a whole has had its yes."""
        self._rules = [
            rule for rule in self._rules if not await _settled(rule(self._ctx, script, arguments))
        ]


def _path(root: AbstractToolset[Any], target: AbstractToolset[Any]) -> list[AbstractToolset[Any]]:
    """Empty if it is not there. Each kind of toolset has its own name for those that it holds."""
    if root is target:
        return [root]
    for value in vars(root).values():
        for child in value if isinstance(value, list | tuple) else [value]:
            if isinstance(child, AbstractToolset) and (path := _path(child, target)):
                return [root, *path]
    return []


async def _settled(answer: object) -> bool:
    return bool(await answer if inspect.isawaitable(answer) else answer)
