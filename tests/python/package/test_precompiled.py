"""When the interpreter that a wheel ships is used, and when the cache is used instead."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import toolcell
from toolcell import _native

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc and mount")

PACKAGE = Path(toolcell.__file__).parent
NAME = "interpreter.cwasm"
SHOW_MAPPED = """
import toolcell
runtime = toolcell.Runtime()
assert runtime.run_sync("print(6 * 7)").stdout == "42\\n"
print(*{line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if ".cwasm" in line})
"""


class Installed:
    """A copy of the package with no compiled interpreter."""

    def __init__(self, folder, cache):
        self.folder, self.cache, self.file = folder, cache, folder / "toolcell" / NAME
        shutil.copytree(PACKAGE, self.file.parent, ignore=shutil.ignore_patterns(NAME))
        self.module = self.file.with_name(Path(_native.__file__).name)
        self.module.chmod(0o755)

    def start(self, *arguments, before=(), cwd=None):
        settings = {"PYTHONPATH": str(self.folder), "TOOLCELL_CACHE_DIR": str(self.cache)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [*before, sys.executable, *arguments]
        return subprocess.Popen(command, env=os.environ | settings, cwd=cwd, text=True, **pipes)

    def mapped(self, **options):
        process = self.start("-c", SHOW_MAPPED, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return Path(stdout.strip())

    def run_command(self, **options):
        return self.start("-m", "toolcell", "run", "-", **options).communicate("print(42)")


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """An editable install has none."""
    if (PACKAGE / NAME).exists():
        return PACKAGE / NAME
    return Path(_native.precompile(str(tmp_path_factory.mktemp("shipped"))))


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    bare = Installed(tmp_path_factory.mktemp("bare"), tmp_path_factory.mktemp("cache"))
    assert bare.mapped().parent == bare.cache
    return bare.cache


@pytest.fixture
def installed(tmp_path, shipped, warm_cache):
    installed = Installed(tmp_path / "site", warm_cache)
    shutil.copyfile(shipped, installed.file)
    installed.file.chmod(0o644)
    yield installed
    shutil.rmtree(installed.folder)


def test_the_library_and_the_command_need_no_cache(installed, tmp_path):
    installed.cache = tmp_path / "empty"
    assert installed.mapped() == installed.file
    assert installed.run_command() == ("42\n", "")
    assert not installed.cache.exists()


@pytest.mark.parametrize(
    "position", [0x10_0000, -12, -1], ids=["in the code", "in the key", "in the checksum"]
)
def test_one_wrong_bit_keeps_it_from_running(installed, position):
    content = bytearray(installed.file.read_bytes())
    content[position] ^= 1
    installed.file.write_bytes(content)
    assert installed.mapped().parent == installed.cache


@pytest.mark.parametrize("length", [0, 5, 0x10_0000])
def test_a_file_that_was_cut_short_is_not_run(installed, length):
    os.truncate(installed.file, length)
    assert installed.mapped().parent == installed.cache


@pytest.mark.parametrize(
    ("module", "file", "is_used"),
    [(0o755, 0o664, False), (0o775, 0o666, False), (0o775, 0o664, True), (0o555, 0o444, True)],
)
def test_it_must_be_as_protected_as_the_module(installed, module, file, is_used):
    installed.module.chmod(module)
    installed.file.chmod(file)
    assert (installed.mapped() == installed.file) == is_used


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_it_must_have_the_owner_of_the_module(installed):
    os.chown(installed.file, 4321, -1)
    assert installed.mapped().parent == installed.cache
    os.chown(installed.module, 4321, -1)
    assert installed.mapped() == installed.file


def test_the_working_folder_is_not_searched(installed, tmp_path):
    installed.file.rename(tmp_path / NAME)
    assert installed.mapped(cwd=tmp_path).parent == installed.cache


def test_other_settings_need_another_compilation(installed):
    limited = ["sh", "-c", 'ulimit -v 16000000 && exec "$@"', "sh"]
    with installed.start("-m", "toolcell", "run", os.devnull, before=limited) as process:
        notice = process.stderr.readline()
        process.kill()
    assert "compiling" in notice


def test_a_cache_on_a_noexec_mount_is_used(installed, tmp_path):
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = 'mount -t tmpfs -o noexec tmpfs "$0"'
    warm, installed.cache = installed.cache, tmp_path / "noexec"
    installed.cache.mkdir()
    if subprocess.run([*in_namespace, mount, installed.cache], capture_output=True).returncode:
        pytest.skip("this user may not mount")
    installed.file.unlink()
    fill = f'{mount} && cp "$1"/*.cwasm "$0" && shift && exec "$@"'
    before = [*in_namespace, fill, installed.cache, warm]
    assert installed.run_command(before=before) == ("42\n", "")
