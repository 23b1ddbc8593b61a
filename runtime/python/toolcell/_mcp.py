"""MCP servers as tools."""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from . import _blocking, _native
from ._catalog import Catalog
from ._errors import Error
from ._operations import complete


class McpServers(Catalog):
    """The tools of MCP servers, named `server__tool`: a catalog that follows their changes.

    Use it in `async with` or `with`, or call `connect` and `close`. A server that fails takes only
    its own calls with it, and is started again; `warnings` says which are not up.

    Args:
        config: The path of an `mcpServers` file, or its contents as a dict.
    """

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        # Catalog's own state is not set up: the two methods that read it are replaced below.
        if isinstance(config, Mapping):
            self._config = _native.Config.from_json(json.dumps(config, default=os.fspath))
        else:
            self._config = _native.Config.load(config)
        self._listed = _native.Catalog("[]")
        self._servers: _native.Servers | None = None
        self._process = 0

    async def connect(self) -> McpServers:
        """Starts the servers, and waits until each has listed its tools or has failed."""
        if self._process != os.getpid():
            self._servers = await complete(self._config.connect())
            self._process = os.getpid()
        return self

    async def close(self) -> None:
        """Stops the servers, and waits until they have ended. Later calls fail."""
        if self._process == os.getpid():
            servers, self._process = self._connected(), 0
            await complete(servers.close())

    def _connected(self) -> _native.Servers:
        # A forked child has the handle, but not the thread behind it.
        if self._servers is None or self._process not in (0, os.getpid()):
            raise Error("the MCP servers are not connected in this process: use `async with`")
        return self._servers

    def _current(self) -> _native.Catalog:
        if (changed := self._connected().changed_catalog(self._listed)) is not None:
            self._listed = changed
        return self._listed

    def _implementation(self, name: str) -> Callable[[_native.Call], Awaitable[Any]]:
        return lambda call: complete(self._connected().call(call))

    @property
    def warnings(self) -> list[str]:
        """Servers that are not up, and tools that are left out or enforced only in part."""
        return self._connected().warnings() + super().warnings

    @property
    def instructions(self) -> dict[str, str]:
        """What each server asks a model to know, by the server's name. Add it to your prompt."""
        return dict(self._connected().instructions())

    async def __aenter__(self) -> McpServers:
        return await self.connect()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __enter__(self) -> McpServers:
        return _blocking.run(self.connect())

    def __exit__(self, *exception: object) -> None:
        _blocking.run(self.close())

    def __repr__(self) -> str:
        return super().__repr__() if self._process == os.getpid() else "<McpServers, not connected>"
