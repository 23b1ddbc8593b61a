"""Run a model's Python script against your tools, in sandboxed CPython.

runtime = toolcell.Runtime()
result = await runtime.run(code, tools=[get_expenses])
print(result.stdout)
"""

from ._catalog import Catalog, Convention, Hit, Tools
from ._errors import (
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
    "Busy",
    "Call",
    "Caller",
    "Catalog",
    "CatalogError",
    "CellResult",
    "CheckpointError",
    "ConfigError",
    "Convention",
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
    "inspect",
    "tool",
]
