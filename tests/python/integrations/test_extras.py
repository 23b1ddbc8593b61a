from importlib import metadata

import pytest
import tomllib
from package.support import ROOT
from packaging.requirements import Requirement


@pytest.mark.parametrize(
    "extra", ["fastmcp", "langchain", "openai-agents", "pydantic-ai", "smolagents"]
)
def test_an_extra_is_bounded_around_the_version_under_test(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["optional-dependencies"][extra]):
        assert {it.operator for it in requirement.specifier} == {">=", "<"}
        assert metadata.version(requirement.name) in requirement.specifier
