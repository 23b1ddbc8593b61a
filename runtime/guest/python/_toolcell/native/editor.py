"""The gateway's text editor. It runs in the jail, so it reaches only what a script can.

A request is a command that starts with `MARK`. `server_tools/editor.rs` is the other end.
"""

import base64
import difflib
import errno
import io
import json
import os
import re
import string
from typing import Any, BinaryIO

MARK = b"#!editor\n"

# The host takes the first file by name, and a background job may be writing others.
_REPLY = "\x01"
_CONTEXT_LINES = 3
_LARGEST_EDITED_BYTES = 16 << 20
# 5 MB in base64, which is the most that Anthropic's API takes for an image.
_LARGEST_PICTURE_BYTES = 3_750_000
_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)

Result = dict[str, Any]


class _Refusal(Exception):
    """Its message tells the model what to do instead."""


def serve(command: bytes, folder: str, environment: dict[str, str]) -> None:
    """The result goes to `$OUTPUT_DIR`, because the limit on output could cut it."""
    request = json.loads(command.removeprefix(MARK))
    given = request["path"]
    expanded = string.Template(re.sub(r"^~(?=/|$)", "$HOME", given)).safe_substitute(environment)
    try:
        result = _run(request, os.path.join(folder, expanded), environment["OUTPUT_DIR"])
        result["type"] = request["command"]
    except (OSError, ValueError, _Refusal) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        is_missing = isinstance(error, FileNotFoundError)
        result = {"type": "refusal", "is_missing": is_missing, "message": f"{given}: {reason}"}
    with open(os.path.join(environment["OUTPUT_DIR"], _REPLY), "w", encoding="ascii") as file:
        json.dump(result, file)


def _run(request: dict[str, Any], path: str, output_folder: str) -> Result:
    # Opening a pipe would wait for its other end.
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise _Refusal("it is not a regular file")
    if os.path.realpath(path).startswith(os.path.realpath(output_folder) + "/"):
        if request["command"] == "create":
            raise _Refusal("write it elsewhere, then `cp` with bash to hand it over")
        reason = "what was left there has been handed to the user. Keep a copy elsewhere to open it"
        raise FileNotFoundError(errno.ENOENT, reason)
    if request["command"] == "view":
        first, last = request["view_range"]
        return _view(path, first, last, request["most_bytes"])
    if request["command"] == "create":
        return _create(path, request["file_text"])
    return _replace(path, request["old_str"], request["new_str"], request["most_bytes"])


def _view(path: str, first: int, last: int, most_bytes: int) -> Result:
    if os.path.isdir(path):
        names = sorted(entry.name + "/" * entry.is_dir() + "\n" for entry in os.scandir(path))
        return _view_text(io.BytesIO(os.fsencode("".join(names))), first, last, most_bytes)
    with open(path, "rb") as file:
        head = file.read(8192)
        file.seek(0)
        kind = "image" if _IMAGE.match(head) else "pdf" if head.startswith(b"%PDF-") else "text"
        if kind != "text":
            data = _read_at_most(file, _LARGEST_PICTURE_BYTES)
            return {"file_type": kind, "content": base64.b64encode(data).decode()}
        if b"\0" in head:
            raise _Refusal("it holds NUL bytes, so it is binary or UTF-16. Read it with bash")
        return _view_text(file, first, last, most_bytes)


def _view_text(file: BinaryIO, first: int, last: int, most_bytes: int) -> Result:
    """Lines `first` to `last`, or as many as fit. A `last` of -1 is the end."""
    total, room, count, at_line_start = 0, most_bytes, 0, True
    shown: list[bytes] = []
    # In pieces, since one line of an upload may be larger than the session's memory.
    while piece := file.readline(most_bytes + 1):
        total += at_line_start
        at_line_start = piece.endswith(b"\n")
        if room >= 0 and total >= first and (last == -1 or total <= last):
            room -= len(piece)
            count += room >= 0
            if room >= 0 or not shown:
                shown.append(piece[:most_bytes])
    if first > max(total, 1):
        raise _Refusal(f"view_range starts after its last line, which is {total}")
    return {
        "file_type": "text",
        "content": b"".join(shown).decode("utf-8-sig", "replace"),
        "num_lines": count,
        "start_line": first,
        "total_lines": total,
    }


def _create(path: str, text: str) -> Result:
    existed = os.path.exists(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(text.encode())
    return {"is_file_update": existed}


def _replace(path: str, old: str, new: str, most_bytes: int) -> Result:
    """Works on bytes, so that all but the match stays as it was, in any encoding."""
    with open(path, "rb") as file:
        before = _read_at_most(file, _LARGEST_EDITED_BYTES)
    wanted, given = old.encode(), new.encode()
    if 0 < before.count(b"\r\n") == before.count(b"\n"):
        wanted, given = (re.sub(rb"\r?\n", b"\r\n", text) for text in (wanted, given))
    at = before.find(wanted)
    if at < 0:
        raise _Refusal("old_str is not in it. It must match exactly, spaces included")
    if (again := before.find(wanted, at + 1)) >= 0:
        one, two = (before.count(b"\n", 0, place) + 1 for place in (at, again))
        raise _Refusal(f"old_str is in it more than once (lines {one} and {two}). Give more of it")
    after = before[:at] + given + before[at + len(wanted) :]
    # Not emptied first, so that a write which is refused loses nothing.
    with open(path, "r+b") as file:
        file.write(after)
        file.truncate()
    return _hunk(_lines(before), _lines(after), most_bytes)


def _read_at_most(file: BinaryIO, most: int) -> bytes:
    if os.fstat(file.fileno()).st_size > most:
        raise _Refusal(f"the editor takes at most {most:,} bytes for this. Use bash")
    return file.read(most)


def _lines(data: bytes) -> list[str]:
    lines = io.BytesIO(data.removeprefix(b"\xef\xbb\xbf"))
    return [line.rstrip(b"\r\n").decode(errors="replace") for line in lines]


def _hunk(old: list[str], new: list[str], most_bytes: int) -> Result:
    """All the changes as one hunk of a unified diff."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    start, end = max(head - _CONTEXT_LINES, 0), len(old) - tail
    removed, added = old[head:end], new[head : len(new) - tail]
    lines = [" " + line for line in old[start:head]]
    for kind, a, b, c, d in difflib.SequenceMatcher(None, removed, added).get_opcodes():
        if kind == "equal":
            lines += [" " + line for line in removed[a:b]]
        else:
            lines += ["-" + line for line in removed[a:b]] + ["+" + line for line in added[c:d]]
    lines += [" " + line for line in old[end : end + _CONTEXT_LINES]]
    return {
        "old_start": start + 1,
        "old_lines": sum(line[0] != "+" for line in lines),
        "new_start": start + 1,
        "new_lines": sum(line[0] != "-" for line in lines),
        "lines": lines if sum(map(len, lines)) <= most_bytes else None,
    }


def _common_length(one: list[str], other: list[str]) -> int:
    unequal = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))
