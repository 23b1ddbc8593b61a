"""`$INPUT_DIR` and `$OUTPUT_DIR`, which cells and commands have under the hosted convention."""

import contextlib
import os

# What comes before `/files`. In a jail without namespaces it is the session's folder in the host.
root = ""


def prepare_cell(code: str) -> None:
    """On wasm nothing is made until it is needed, so a script that uses neither finds no trace."""
    # An earlier script may have patched `os`, which must not stop this one.
    with contextlib.suppress(Exception):
        if "_DIR" in code or os.path.isdir(f"{root}/files"):
            os.environ.update(prepare())


def prepare() -> dict[str, str]:
    """Empties `$OUTPUT_DIR`, and returns the variables."""
    found = {"INPUT_DIR": f"{root}/files/input", "OUTPUT_DIR": f"{root}/files/output"}
    # A script may have done anything to the folders, which must not stop the next.
    with contextlib.suppress(OSError):
        _make_folder(found["OUTPUT_DIR"])
        _empty(found["OUTPUT_DIR"])
    with contextlib.suppress(OSError):
        _make_folder(found["INPUT_DIR"])
        _link_large_uploads(found["INPUT_DIR"])
    if os.path.isdir(f"{root}/skills"):
        found["SKILLS_DIR"] = f"{root}/skills"
    return found


def _make_folder(path: str) -> None:
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)
    os.makedirs(path, exist_ok=True)


def _empty(folder: str) -> None:
    """The folder itself stays, since it may be a script's working folder."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            import shutil

            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            os.unlink(entry.path)


def _link_large_uploads(folder: str) -> None:
    """The host keeps those in a read-only folder, which is in neither the quota nor the journal."""
    # Without namespaces, the folder has another path after each restore.
    uploads = "../../uploads" if root else "/uploads"
    for entry in list(os.scandir(f"{root}/uploads")):
        with contextlib.suppress(FileExistsError):
            os.symlink(f"{uploads}/{entry.name}", os.path.join(folder, entry.name))
