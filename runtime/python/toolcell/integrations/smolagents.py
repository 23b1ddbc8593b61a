"""An executor for the `CodeAgent` of smolagents."""

import re
from importlib import resources
from typing import Any

from smolagents.local_python_executor import (  # type: ignore[import-untyped]
    CodeOutput,
    InterpreterError,
    PythonExecutor,
)

from .. import _blocking
from .._approvers import Approver
from .._functions import tool
from .._runtime import Runtime
from .._session import Session
from ._smolagents_tools import convert

__all__ = ["CodeExecutor"]

_MAY_REBIND = re.compile(r"\bfinal_answer\b(?!\()")


class CodeExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs the agent's code in the sandbox, and its tools and managed agents in this process.

    Args:
        runtime: Has the policy and the engine.
        approve: Decides on the calls that the policy wants approved. The default says no.
    """

    def __init__(self, *, runtime: Runtime | None = None, approve: Approver | None = None) -> None:
        self._runtime = runtime or Runtime()
        self._approve = approve
        self._tools: list[Any] = []
        self._answers: list[Any] = []
        self._session: Session | None = None

    def send_tools(self, tools: dict[str, Any]) -> None:
        finish = tools.get("final_answer", lambda answer: answer)

        @tool(read_only=True)
        def final_answer(args: list[Any], kwargs: dict[str, Any]) -> None:
            self._answers.append(finish(*args, **kwargs))

        self._tools = [convert(it) for name, it in tools.items() if name != "final_answer"]
        self._tools.append(final_answer)

    def send_variables(self, variables: dict[str, Any]) -> None:
        if variables:
            _blocking.run(self._open().set_variables(variables))

    def __call__(self, code_action: str) -> CodeOutput:
        self._answers.clear()
        result = self._open().run_sync(code_action, self._tools, approve=self._approve)
        if self._answers:
            return CodeOutput(self._answers[0], result.stdout, is_final_answer=True)
        # Models use the name for a variable, and the agent could then never finish.
        if _MAY_REBIND.search(code_action):
            _define_final_answer(self._open())
        if result.return_code != 0:
            raise InterpreterError(result.text)
        # The model is shown both the logs and the output, which together are the text.
        if result.text.removeprefix(result.stdout).strip() == str(result.value):
            return CodeOutput(result.value, result.stdout, is_final_answer=False)
        return CodeOutput(None, result.text, is_final_answer=False)

    def cleanup(self) -> None:
        """Frees the session. The next code starts with no variables."""
        if self._session is not None:
            self._session.close()
            self._session = None

    def _open(self) -> Session:
        if self._session is None:
            session = self._runtime.session(convention="blocking")
            _define_final_answer(session)
            self._session = session
        return self._session


def _define_final_answer(session: Session) -> None:
    session.run_sync((resources.files(__package__) / "_final_answer.py").read_text())
