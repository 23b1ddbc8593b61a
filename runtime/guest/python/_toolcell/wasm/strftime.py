"""glibc's strftime on top of musl's, which returns nothing at all for a directive that it lacks."""

import calendar
import re
import time
from typing import Any

_musl_strftime = time.strftime
_PLAIN = re.compile(r"(?:[^%]|%[aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%])*")
_DIRECTIVE = re.compile(r"%([-_0^#]*)(\d{0,3})[EO]?(.?)", re.DOTALL)
_SPACE_PADDED = {"k": "H", "l": "I", "e": "d"}
_NUMERIC = frozenset("CdeGgHIjklmMsSuUVwWyY")


def strftime(format: str, moment: Any = None, /) -> str:
    if moment is None:
        moment = time.localtime()
    if not isinstance(format, str) or _PLAIN.fullmatch(format):
        return _musl_strftime(format, moment)
    return _DIRECTIVE.sub(lambda match: _expand(match, moment), format)


def _expand(directive: re.Match[str], moment: Any) -> str:
    flags, width, letter = directive.groups()
    if letter == "s":
        text = str(calendar.timegm(moment))
    elif letter == "P":
        text = _musl_strftime("%p", moment).lower()
    elif letter in _SPACE_PADDED or _PLAIN.fullmatch("%" + letter):
        text = _musl_strftime("%" + _SPACE_PADDED.get(letter, letter), moment)
    else:
        return directive[0]

    if letter in _NUMERIC:
        if "-" in flags:
            return str(int(text))
        spaces = "_" in flags or (letter in _SPACE_PADDED and "0" not in flags)
        return str(int(text)).rjust(max(len(text), int(width or 0)), " " if spaces else "0")
    if "#" in flags and letter in "pZ":
        text = text.lower()
    elif "^" in flags or "#" in flags:
        text = text.upper()
    return text.rjust(int(width or 0), "0" if "0" in flags else " ")
