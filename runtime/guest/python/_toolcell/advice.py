"""A line after a traceback that tells the model what to do instead."""

import builtins
import re
import sys
import traceback
from collections.abc import Callable, Iterable

from . import calls, host, rules

Adviser = Callable[[BaseException], str | None]

NETWORK = "The sandbox has no network. Use the tools to reach outside it."
_NETWORK_MODULES = ("requests", "httpx", "aiohttp", "urllib3", "ssl", "_ssl")

# On what this engine lacks. Set by `startup.install`.
for_engine: Adviser


def give(error: BaseException) -> None:
    if hint := _for_error(error):
        print(hint, file=sys.stderr)


def _for_error(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name in _NETWORK_MODULES:
        return NETWORK
    if isinstance(error, TypeError | AttributeError) and "'coroutine'" in str(error):
        return "Tools and other async functions must be awaited: is an `await` missing?"
    if rules.current >= rules.FORGIVING and (hint := _on_names(error)):
        return hint
    return for_engine(error)  # noqa: F821


def near_miss(name: str, known: Iterable[str]) -> str | None:
    import difflib  # Only failures need it.

    by_lowercase = {it.lower(): it for it in known if isinstance(it, str)}
    close = difflib.get_close_matches(name.lower(), by_lowercase, 1, 0.75)
    return by_lowercase[close[0]] if close else None


def _on_names(error: BaseException) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    match error:
        case NameError(name=str(name)):
            hint = _on_tools(name)
            # Later versions say this themselves.
            if not hint and frames and sys.version_info < (3, 12):
                known = [*frames[-1].f_locals, *frames[-1].f_globals, *vars(builtins)]
                hint = (meant := near_miss(name, known)) and f"Did you mean: {meant!r}?"
            return hint
        case AttributeError(name=str(name)) if error.obj is calls.MODULE:
            return _on_tools(name)
        case ImportError(name="tools") if quoted := re.search(r"'(\w+)'", str(error)):
            return _on_tools(quoted[1])
        case TypeError() if calls.namesakes and calls.convention != "blocking":
            line = "".join(it.line or "" for it in traceback.extract_tb(error.__traceback__)[-1:])
            for name in (tool.__name__ for tool in calls.namesakes.values()):
                if f"{name}(" in line or "await" in str(error):
                    return f"{name} is Python's unless it is awaited. tools.{name} is the tool."
    return None


def _on_tools(name: str) -> str | None:
    names = host.request(f"meant\n{name:.200}") if name.isidentifier() else []
    if not names or names == [name]:
        return None
    if names[0].startswith(f"{name}__"):
        return f"There is no object {name}. Its tools are functions: {', '.join(names)}."
    return f"Did you mean the tool {' or '.join(names)}?"
