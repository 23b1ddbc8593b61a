"""Moves what a docstring says of each parameter out of its text, and keeps all the rest."""

import re
import textwrap
from collections.abc import Container

_INDENTED = r"(?:\n+[ \t]+.*)*"

# For each style: a list of parameters under its heading, and one entry of the dedented list.
_STYLES = [
    (re.compile(section, re.MULTILINE), re.compile(entry, re.MULTILINE))
    for section, entry in [
        (  # Google
            rf"^(?:Args|Arguments|Parameters|Keyword Args):(?P<entries>{_INDENTED})",
            rf"^(?P<name>\w+)(?: *\(.*?\))?:(?P<note>.*{_INDENTED})",
        ),
        (  # NumPy
            rf"^Parameters\n-+(?P<entries>(?:\n+\w+(?: *:.*)?$(?!\n-){_INDENTED})+)",
            rf"^(?P<name>\w+)(?: *:.*)?$(?P<note>{_INDENTED})",
        ),
        (  # Sphinx
            rf"^(?P<entries>:param .*{_INDENTED})(?:\n:type .*)?",
            rf"^:param (?:[^:\n]* )?(?P<name>\w+):(?P<note>.*{_INDENTED})",
        ),
    ]
]


def split(text: str, parameters: Container[str]) -> tuple[str, dict[str, str]]:
    """The text without its notes on these parameters, and those notes."""
    notes = {}
    for section_pattern, entry_pattern in _STYLES:
        for section in section_pattern.finditer(text):
            entries = textwrap.dedent(section["entries"])
            found = {
                it["name"]: " ".join(it["note"].split()) for it in entry_pattern.finditer(entries)
            }
            # A list with anything else in it stays as it was written.
            if (
                all(name in parameters for name in found)
                and not entry_pattern.sub("", entries).strip()
            ):
                notes.update(found)
                text = text.replace(section[0], "", 1) if found else text
    return re.sub(r"\n{3,}", "\n\n", text).strip(), notes
