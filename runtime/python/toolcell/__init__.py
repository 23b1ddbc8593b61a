"""Run a model's Python script against your tools, in sandboxed CPython.

runtime = toolcell.Runtime()
result = await runtime.run(code, tools=[get_expenses])
print(result.text)
"""

from ._approvers import Decision
from ._catalog import Catalog, Convention, Hit, Tools
from ._driver import current_call
from ._errors import (
    AuditError,
    Busy,
    CatalogError,
    CheckpointError,
    ConfigError,
    Diverged,
    Error,
    FileError,
    JournalFull,
    PolicyError,
    SearchError,
    SessionError,
)
from ._functions import tool
from ._mcp import McpServers
from ._native import VERSION as _VERSION
from ._native import Call, CellResult, Policy, Reply, Step, Usage, inspect
from ._runtime import Runtime, RuntimeStats
from ._session import FileInfo, Session
from ._values import Caller

__version__ = _VERSION

__all__ = [
    "AuditError",
    "Busy",
    "Call",
    "Caller",
    "Catalog",
    "CatalogError",
    "CellResult",
    "CheckpointError",
    "ConfigError",
    "Convention",
    "Decision",
    "Diverged",
    "Error",
    "FileError",
    "FileInfo",
    "Hit",
    "JournalFull",
    "McpServers",
    "Policy",
    "PolicyError",
    "Reply",
    "Runtime",
    "RuntimeStats",
    "SearchError",
    "Session",
    "SessionError",
    "Step",
    "Tools",
    "Usage",
    "current_call",
    "inspect",
    "tool",
]
