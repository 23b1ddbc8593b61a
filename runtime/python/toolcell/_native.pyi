import os
from collections.abc import Callable
from typing import Any, Generic, Literal, TypedDict, TypeVar, final, type_check_only

from ._values import Caller

_T = TypeVar("_T")

VERSION: str

@final
class Call:
    """A call that has been checked against the catalog and the policy."""

    @property
    def id(self) -> str:
        """The same after a restore, so it serves as an idempotency key."""
    @property
    def name(self) -> str:
        """The tool's name in the catalog, which may differ from its name in the script."""
    @property
    def input(self) -> dict[str, Any]:
        """The arguments. They fit the tool's schema."""
    @property
    def input_json(self) -> str:
        """The arguments as JSON text."""
    @property
    def caller(self) -> Caller:
        """The cell that made the call."""
    @property
    def needs_approval(self) -> bool:
        """The policy wants a yes before the tool runs. Answer a no with `refuse`."""
    @property
    def expires(self) -> float | None:
        """The `time.monotonic()` at which it times out. None while it needs approval."""
    @property
    def outcome(self) -> Literal["ok", "error", "refused", "unknown"]:
        """What became of it. Only the calls of a `CellResult` know."""
    def reply(self, value: object) -> Reply:
        """Answers with a value. One that JSON cannot hold fails the call."""
    def reply_json(self, text: str | bytes) -> Reply:
        """Answers with JSON text, whose key order and digits reach the script untouched."""
    def reply_text(self, text: str) -> Reply:
        """Answers with text, which is a `str` in the script under every convention."""
    def fail(self, message: str | BaseException) -> Reply:
        """Raises `ToolError(message)` in the script."""
    def refuse(self) -> Reply:
        """Raises a `ToolError` which says that approval was refused."""
    def time_out(self) -> Reply:
        """Raises `TimeoutError` in the script."""
    def to_dict(self) -> dict[str, Any]:
        """The call as a `tool_use` block."""

@final
class Reply:
    """The answer to one call."""

    @property
    def id(self) -> str:
        """The id of the call."""
    @property
    def text(self) -> str:
        """The JSON, the text or the error message."""
    @property
    def is_error(self) -> bool:
        """Whether it raises in the script."""

@final
class Step:
    """A pause of a cell, or its end."""

    @property
    def calls(self) -> list[Call]:
        """The calls made since the last step."""
    @property
    def pending(self) -> list[Call]:
        """Every call that has no reply yet, oldest first."""
    @property
    def cancelled(self) -> list[Call]:
        """Calls that need no reply any more: the script gave up on them, or they expired."""
    @property
    def deadline(self) -> float | None:
        """The `time.monotonic()` of the script's next timer."""
    @property
    def timeout(self) -> float | None:
        """How many more seconds to wait for tools before resuming anyway; None for no limit."""
    @property
    def result(self) -> CellResult | None:
        """Set when the cell has ended."""

@final
class CellResult:
    """How a cell ended. `text` is all that the model needs to see."""

    @property
    def stdout(self) -> str:
        """What it printed. Past the policy's `output_kib`, the middle is cut."""
    @property
    def stderr(self) -> str:
        """Its error output and traceback, and what to do about a limit."""
    @property
    def return_code(self) -> int:
        """0 for success, 1 for an exception, 137 when it was killed, or its exit code."""
    @property
    def limit(self) -> str | None:
        """The limit that ended it, such as `cpu`, `memory` or `cancelled`."""
    @property
    def calls(self) -> list[Call]:
        """The calls that left the sandbox, in order."""
    @property
    def usage(self) -> Usage:
        """What it used."""
    @property
    def value(self) -> Any:
        """Its last expression as JSON data, or None."""
    @property
    def text(self) -> str:
        """What to give the model: the output and the value, and after a failure how to mend it."""
    def to_dict(self) -> dict[str, Any]:
        """The object that `toolcell run --json` prints."""

@final
class Usage:
    """What a cell used."""

    @property
    def input_bytes(self) -> int: ...
    @property
    def result_bytes(self) -> int: ...
    @property
    def cpu_seconds(self) -> float: ...

@final
class Policy:
    """A preset, a file or another policy, with any limits replaced by keyword."""

    def __new__(
        cls, extends: str | os.PathLike[str] | Policy | None = None, **limits: float
    ) -> Policy: ...
    @staticmethod
    def from_toml(text: str) -> Policy:
        """Reads the text of a policy file."""
    def to_toml(self) -> str:
        """A file that gives this policy, with every limit and rule written out."""
    @property
    def limits(self) -> dict[str, float]:
        """A copy of the limits, by name."""

def inspect(checkpoint: bytes | bytearray) -> dict[str, Any]:
    """Describes a checkpoint without running anything in it."""

# The rest is private to the package.

def main(args: list[str], python: str) -> int: ...
def precompile(folder: str) -> str: ...

@final
class Wakeups:
    def fileno(self) -> int: ...
    def take(self) -> list[int]: ...

@final
class Operation(Generic[_T]):
    def poll(self, wakeups: Wakeups, token: int) -> bool: ...
    def result(self) -> _T: ...
    def abandon(self) -> None: ...

@final
class Catalog:
    def __new__(cls, json: str) -> Catalog: ...
    @staticmethod
    def merge(parts: tuple[Catalog, ...]) -> Catalog: ...
    def with_convention(self, convention: str) -> Catalog: ...
    def with_policy(self, policy: Policy) -> Catalog: ...
    def with_shapes_of(self, other: Catalog) -> Catalog: ...
    def with_new_shapes(self, is_brief: bool) -> Catalog: ...
    def output_schemas(self) -> dict[str, dict[str, Any]]: ...
    def with_ranker(self, rank: object, fuse: bool) -> Catalog: ...
    def search(self, query: str, limit: int, regex: bool) -> list[tuple[str, str | None, str]]: ...
    def names(self) -> list[str]: ...
    def tools(self) -> list[dict[str, Any]]: ...
    def get(self, name: str) -> dict[str, Any] | None: ...
    def code_tool(self) -> dict[str, Any]: ...
    def prompt(self) -> str: ...
    def pyi(self) -> str: ...
    def warnings(self) -> list[str]: ...
    def __contains__(self, name: str, /) -> bool: ...
    def __len__(self) -> int: ...

@final
class Runtime:
    def __new__(
        cls,
        policy: Policy,
        engine: str,
        python: str | os.PathLike[str] | None,
        preload: list[str],
        packages: list[str | os.PathLike[str]],
    ) -> Runtime: ...
    def catalog(self, tools: Catalog) -> Catalog: ...
    @staticmethod
    def is_compiled() -> bool: ...
    def audit_to_file(self, path: str | os.PathLike[str]) -> None: ...
    def audit_to_callback(self, write: Callable[[dict[str, Any]], None]) -> None: ...
    def record_approval(self, call: Call, approved: bool, by: str) -> None: ...
    def session(self, tools: Catalog) -> Session: ...
    def restore(
        self, checkpoint: bytes | bytearray, tools: Catalog, held: list[str] | None = None
    ) -> Operation[tuple[Session, Step]]: ...
    def stats(self) -> tuple[int, int, int]: ...

@final
class Session:
    def start(
        self, code: str, id: str | None, held: list[str] | None = None
    ) -> Operation[Step]: ...
    def bash(self, command: str) -> Operation[Step]: ...
    def resume(self, replies: list[Reply], held: list[str] | None = None) -> Operation[Step]: ...
    def collect_output(self) -> None: ...
    def take_output(self) -> list[tuple[Literal["stdout", "stderr"], str]]: ...
    def set_tools(self, tools: Catalog) -> None: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...
    def write_file(self, path: str, contents: bytes | bytearray) -> Operation[object]: ...
    def set_variables(self, json: str) -> Operation[object]: ...
    def record_approval(self, call: Call, approved: bool, by: str) -> None: ...
    def read_file(self, path: str) -> Operation[bytes]: ...
    def list_files(self) -> Operation[list[tuple[str, int]]]: ...
    def checkpoint(self, increment: bool) -> Operation[bytes]: ...

@final
class Driver:
    def __new__(cls, session: Session) -> Driver: ...
    def begin(self, step: Step) -> None: ...
    def advance(
        self, session: Session, wakeups: Wakeups, token: int
    ) -> tuple[
        list[tuple[Literal["ask", "start", "stop"], Call]], float | None, CellResult | None
    ]: ...
    def decide(self, call: Call, approved: bool, by: str) -> Call | None: ...
    def reply(self, reply: Reply) -> None: ...
    def wake(self) -> None: ...
    def abandon(self) -> None: ...

@type_check_only
class SpanStart(TypedDict):
    name: str
    attributes: dict[str, str | int | float | bool]

@type_check_only
class SpanEnd(TypedDict):
    attributes: dict[str, str | int | float | bool]
    error: str | None

@final
class SpanFormat:
    def cell(self, tool: str, id: str | None, code: str, is_command: bool) -> SpanStart: ...
    def restored_cell(self, tool: str, id: str | None) -> SpanStart: ...
    def call(self, call: Call) -> SpanStart: ...
    def cell_end(self, result: CellResult) -> SpanEnd: ...
    def call_end(self, call: Call, reply: Reply | None) -> SpanEnd: ...
    def failure(self, kind: str, message: str) -> SpanEnd: ...

@final
class Config:
    @staticmethod
    def from_json(text: str) -> Config: ...
    @staticmethod
    def load(path: str | os.PathLike[str]) -> Config: ...
    def connect(self) -> Operation[Servers]: ...

@final
class Servers:
    def changed_catalog(self, known: Catalog) -> Catalog | None: ...
    def warnings(self) -> list[str]: ...
    def instructions(self) -> list[tuple[str, str]]: ...
    def call(self, call: Call) -> Operation[Reply]: ...
    def close(self) -> Operation[object]: ...
