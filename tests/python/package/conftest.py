"""Tests of the installed `toolcell` package."""

import asyncio
import inspect

import pytest

import toolcell


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each async test on its own loop. The time limit only turns a hang into a failure."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), 120))
    return True


@pytest.fixture(scope="session")
def runtime():
    return toolcell.Runtime()
