"""Servers, tools and policy files as people and other programs save them."""

import json
from pathlib import Path

import pytest
from mcp_support import Toolcell, own_home, text

SHOW_ARGUMENTS = "print(json.dumps(await shop__where()))"
LOOK = '{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}'


@pytest.fixture
def toolcell(toolcell_binary, tmp_path):
    return Toolcell(toolcell_binary, tmp_path)


@pytest.mark.parametrize("keys", [{"disabledTools": ["wipe"]}, {"includeTools": ["look"]}])
def test_a_tool_that_the_entry_leaves_out_never_reaches_its_server(toolcell, keys):
    entry = toolcell.scripted(results={"look": text("ok"), "wipe": text("gone")})
    done = toolcell.run("await shop__look()\nawait shop__wipe()", {"shop": {**entry, **keys}})
    assert "NameError" in done.stderr
    assert toolcell.scripted_calls() == ["look"]


def test_a_restriction_that_is_not_understood_keeps_only_its_server_off(toolcell):
    entry = toolcell.scripted()
    servers = {"shop": {**entry, "toolsNeedingConsent": ["where"]}, "other": entry}
    done = toolcell.run("print(await other__where())\nawait shop__where()", servers)
    assert (done.stdout, toolcell.scripted_calls()) == ("[]\n", ["where"])
    assert 'it is not started, because "toolsNeedingConsent"' in done.stderr


def test_an_editors_file_loads_as_it_is(toolcell, tmp_path):
    home, project = tmp_path / "home", tmp_path / "project"
    entry = toolcell.scripted("${workspaceFolder}/a//b", "${userHome}/notes", "~/notes", "HEAD~1")
    home.mkdir()
    (home / "start").write_text(f'#!/bin/sh\nexec "{entry["command"]}" "$@"\n')
    (home / "start").chmod(0o755)
    entry = json.dumps({**entry, "command": "~/start", "startup_seconds": 90})
    (project / ".vscode").mkdir(parents=True)
    saved = f'\ufeff{{\r\n  // ours\r\n  "servers": {{"shop": {entry},}},\r\n}}'
    (project / ".vscode/mcp.json").write_bytes(saved.encode())

    shown = toolcell.output(SHOW_ARGUMENTS, "project/.vscode/mcp.json", own_home(home))
    *paths, other = json.loads(shown)
    assert [Path(path).resolve() for path in paths] == [project / "a/b", *[home / "notes"] * 2]
    assert other == "HEAD~1"


@pytest.mark.parametrize(
    "saved",
    [f"// our tools\n[{LOOK}]\n", f"[\n  {LOOK},\n]\n", f"```json\n[{LOOK}]\n```\n"],
    ids=["comment", "comma", "fence"],
)
def test_a_tools_file_that_is_nearly_json_gives_the_same_stubs(toolcell, tmp_path, saved):
    (tmp_path / "clean.json").write_text(f"[{LOOK}]")
    (tmp_path / "saved.json").write_text(saved)
    clean = toolcell.command("stubs", "--tools", "clean.json").stdout
    assert "def look" in clean
    assert toolcell.command("stubs", "--tools", "saved.json").stdout == clean


@pytest.mark.parametrize(
    ("saved", "warns"), [("", True), ("\ufeff# soon\r\n", True), ('extends = "default"', False)]
)
def test_a_policy_file_that_sets_nothing_is_warned_of(toolcell, tmp_path, saved, warns):
    (tmp_path / "team.toml").write_bytes(saved.encode())
    done = toolcell.command("run", "-", "--policy", "team.toml", given="print(1)")
    assert done.stdout == "1\n"
    assert ("warning: team.toml sets nothing" in done.stderr) == warns


def test_the_python_package_warns_of_an_empty_policy_file(tmp_path):
    from toolcell import Policy

    (tmp_path / "team.toml").touch()
    with pytest.warns(UserWarning, match="team.toml sets nothing"):
        Policy(tmp_path / "team.toml")


def test_a_fence_around_a_policy_is_named(toolcell, tmp_path):
    (tmp_path / "team.toml").write_text('```toml\nextends = "strict"\n```\n')
    done = toolcell.command("policy", "show", "team.toml")
    assert (done.returncode, "remove the Markdown fence" in done.stderr) == (2, True)
