"""Tests inside the real frameworks, with scripted models."""

import os

import pytest
from package.conftest import pytest_pyfunc_call, runtime  # noqa: F401

# The frameworks read these as they are imported. With them, nothing leaves the machine.
os.environ.update(
    DO_NOT_TRACK="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@pytest.fixture
def done():
    """What the tools have done, in order."""
    return []
