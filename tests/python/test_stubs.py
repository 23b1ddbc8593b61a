"""Stubs of awkward tools, as Python itself and mypy read them."""

import ast
import json
import subprocess
import sys

NAMES = [
    *["list", "str", "dict", "Any", "Literal", "TypedDict", "Exception", "ToolError", "_list"],
    *["None", "none", "from", "self", "extra", "__x", "__doc__", "a-b", "a.b", "a_b", "1", "名"],
    *["ﬁ", "fi", 'x\n"y', "\\"],
]
TEXTS = ['"""', "ends in \\", 'ends in "', "\\N{x}", "type: int", "a\0b", "a\x1b[0m", "a\nb = 1"]


def awkward_tools():
    def described(index, schema):
        return {**schema, "description": TEXTS[index % len(TEXTS)]}

    for index, name in enumerate(NAMES):
        values = {"enum": [name, 1.5, 10**30, True, None, [1]], "default": {"wrong": "type"}}
        inner = {name: described(index, values), "next": {"$ref": "#"}, "rest": {"type": "array"}}
        schema = {
            "properties": {key: described(n, {"properties": inner}) for n, key in enumerate(NAMES)},
            "required": [name],
            "additionalProperties": {"type": "string"},
        }
        yield described(index, {"name": name, "input_schema": schema, "output_schema": schema})


def stubs(binary, folder, tools, form):
    (folder / "tools.json").write_text(json.dumps(list(tools)), encoding="utf-8")
    command = [binary, "stubs", "--tools", folder / "tools.json", "--format", form]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_awkward_tools_pass_mypy(toolcell_binary, tmp_path):
    pyi = stubs(toolcell_binary, tmp_path, awkward_tools(), "pyi")
    (tmp_path / "tools.pyi").write_text(pyi, encoding="utf-8")
    (tmp_path / "use.py").write_text("import tools\n_ = tools.a_b(a_b=1)\n", encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    # The one error is the script's wrong argument.
    [error] = done.stdout.splitlines()
    assert error.startswith("use.py:2") and error.endswith("[arg-type]")


def test_descriptions_stay_text_in_the_prompt(toolcell_binary, tmp_path):
    tools = list(awkward_tools())
    code = stubs(toolcell_binary, tmp_path, tools, "prompt").split("\n\n", 1)[1]
    module = ast.parse(code, type_comments=True)
    functions = [node for node in module.body if isinstance(node, ast.AsyncFunctionDef)]
    assert len({function.name for function in functions}) == len(tools)
    for function, tool in zip(functions, tools, strict=True):
        assert len(function.body) == 1
        assert len(function.args.args) == len(NAMES)
        docstring = ast.get_docstring(function, clean=False)
        assert docstring.split("\nReturns:")[0] == tool["description"]
