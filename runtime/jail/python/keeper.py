"""Describes this Python, then removes the jail's folder once nothing uses it.

It must get as far as the description on any Python 3, so that one that is too old is named.
"""

import sys

del sys.path[0]  # The host's working folder may hold a `json.py`.

import ctypes  # noqa: F401  (The jail needs it, and some builds lack it.)
import json
import os
import site


def own_paths() -> "list[str]":
    """Not all of a prefix, which may be a project or a home, and nothing that a .pth file adds."""
    prefixes = {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}
    paths = [sys.executable, os.path.dirname(os.__file__), *site.getsitepackages()]
    for prefix in prefixes:
        names = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"]
        if any(os.path.exists(os.path.join(prefix, it)) for it in ("pyvenv.cfg", "conda-meta")):
            names += ["share", "fonts", "etc/fonts"]
        paths += [os.path.join(prefix, name) for name in names]
    if site.ENABLE_USER_SITE:
        paths.append(site.getusersitepackages())
    return paths + shared_libraries()


def shared_libraries() -> "list[str]":
    with open("/proc/self/maps") as maps:
        names = {line.split(None, 5)[-1].strip() for line in maps}
    return sorted(name for name in names if name.startswith("/") and ".so" in name)


def environment() -> "dict[str, str]":
    programs = [os.path.dirname(sys.executable), "/usr/local/bin", "/usr/bin", "/bin"]
    variables = {"PATH": ":".join(dict.fromkeys(programs))}
    if site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages()):
        variables["PYTHONUSERBASE"] = site.getuserbase()
    else:
        variables["PYTHONNOUSERSITE"] = "1"
    for library in shared_libraries():
        if "LD_LIBRARY_PATH" in os.environ and "libpython" in library:
            variables["LD_LIBRARY_PATH"] = os.path.dirname(library)
    return variables


def remove(top: str) -> None:
    """Moves folders up before emptying them, since a script can nest them too deep to name."""
    left = [top]
    while left:
        folder = left.pop()
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            left.append(os.path.join(top, str(entry.inode())))
            os.rename(entry.path, left[-1])
        if folder != top:
            os.rmdir(folder)
    os.rmdir(top)


def main() -> None:
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    description = {
        "version": sys.version_info[:3],
        "executable": sys.executable,
        "paths": own_paths(),
        "environment": list(environment().items()),
    }
    os.chdir("/")
    try:
        print("\n" + json.dumps(description), flush=True)
        os.close(1)
    finally:
        os.read(0, 1)  # The end of the lifeline, or the fork server's word that the host has gone.
        remove(sys.argv[1])


main()
