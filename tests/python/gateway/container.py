"""What the tests of the hosted container share."""

import functools
import shutil
import subprocess
import sys

import pytest

from .chat import CODE, Chat, sdk
from .upstream import call, text

BASH, EDITOR = "bash_code_execution", "text_editor_code_execution"
NATIVE = ("--engine", "native", "--python", sys.executable)


@functools.cache
def has_namespaces():
    command = ["unshare", "--user", "--map-root-user", "--mount", "true"]
    return bool(shutil.which("unshare")) and subprocess.run(command).returncode == 0


needs_native = pytest.mark.skipif(
    sys.version_info < (3, 11) or not has_namespaces(),
    reason="needs Python 3.11 and Linux with user namespaces",
)


def bash(command):
    return call(BASH, {"command": command})


def edit(command, path, **fields):
    return call(EDITOR, {"command": command, "path": path, **fields})


def upload(gateway, name, data, key="test-key"):
    """Uploads a file, and returns the block that puts it in a container."""
    file = sdk(gateway, key).files.upload(file=(name, data))
    return {"type": "container_upload", "file_id": file.id}


def skill_files(name, script):
    manifest = (
        f"---\nname: {name}\ndescription: |\n  Counts {name}\n  for you.\n---\nRun count.py.\n"
    )
    return [(f"{name}/SKILL.md", manifest.encode()), (f"{name}/count.py", script.encode())]


def add_skill(gateway, name, script):
    """Uploads a skill, and returns the item of `container.skills` that asks for it."""
    skill = sdk(gateway).skills.create(files=skill_files(name, script))
    return {"type": "custom", "skill_id": skill.id}


def contents(message):
    """What each server tool in a message gave."""
    return [block.content for block in message.content if block.type.endswith("_tool_result")]


def downloads(gateway, content):
    """The names and bytes of the files that a result lists."""
    files = sdk(gateway).files
    ids = [item.file_id for item in content.content]
    return {files.retrieve_metadata(id).filename: files.download(id).read() for id in ids}


class Work(Chat):
    """A conversation in which the model makes the calls that it is given, in one turn."""

    def __init__(self, gateway, upstream, tools=(CODE,), **options):
        super().__init__(gateway, tools, **options)
        self.upstream = upstream

    def run(self, *calls, saying=()):
        self.upstream.play(list(calls), [text("Done.")])
        return contents(self.say([text("Go."), *saying]))

    def stdout(self, command, saying=()):
        [result] = self.run(bash(command), saying=saying)
        assert (result.stderr, result.return_code) == ("", 0), result.stderr
        return result.stdout
