"""A line after a traceback that tells the model what to do instead."""

from collections.abc import Callable

Adviser = Callable[[BaseException], str | None]

NETWORK = "The sandbox has no network. Use the tools to reach outside it."
_NETWORK_MODULES = ("requests", "httpx", "aiohttp", "urllib3", "ssl", "_ssl")

# On what this engine lacks. Set by `startup.install`.
for_engine: Adviser


def for_error(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name in _NETWORK_MODULES:
        return NETWORK
    if isinstance(error, TypeError | AttributeError) and "'coroutine'" in str(error):
        return "Tools and other async functions must be awaited: is an `await` missing?"
    return for_engine(error)  # noqa: F821
