"""Fixtures for the tests that need Python packages."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def toolcell_binary() -> Path:
    """The command under test: $TOOLCELL_BINARY, or else the release build."""
    binary = Path(os.environ.get("TOOLCELL_BINARY") or ROOT / "target/release/toolcell").resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} is missing: run `cargo build --release` or set TOOLCELL_BINARY")
    return binary


@pytest.fixture
def postgres() -> str:
    """The URL of a PostgreSQL server."""
    return os.environ.get("TOOLCELL_TEST_POSTGRES") or pytest.skip(
        "TOOLCELL_TEST_POSTGRES is not set; `.ci/postgres.sh start` prints a URL for it"
    )


@pytest.fixture
def s3() -> str:
    """The URL of a bucket on an S3-compatible server, with its keys."""
    return os.environ.get("TOOLCELL_TEST_S3") or pytest.skip(
        "TOOLCELL_TEST_S3 is not set; `.ci/s3.sh start` prints a URL for it"
    )


@pytest.fixture
def anyio_backend() -> str:
    """Tests marked `anyio` run on asyncio alone."""
    return "asyncio"
