"""The cell that sets the host's variables. Checkpoints hold it, so what it imports must remain."""


def __set_variables__(text: str, note: str) -> None:
    # Earlier cells may have bound any global, even a builtin's name, so none is used.
    import json
    import keyword
    import linecache
    import sys
    import types
    import unicodedata

    from _toolcell import source

    # Leaves no trace, so that the next script has the number that this cell took.
    scope = sys.modules["__main__"].__dict__
    del scope["__set_variables__"]
    linecache.cache.pop(source.cells.popitem()[0], None)

    variables = json.loads(text)
    for name in variables:
        is_typable = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
        if not is_typable or keyword.iskeyword(name) or name[:2] == name[-2:] == "__":
            sys.exit(f"{name!r:.80} cannot be a variable's name")
    scope.update(variables)

    def tell_next_cell(frame: types.FrameType, event: str, argument: object) -> None:
        if event == "call" and frame.f_globals is scope:
            sys.setprofile(None)
            sys.stderr.write(note)

    if note:
        sys.setprofile(tell_next_cell)
