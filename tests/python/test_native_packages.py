"""The native engine with real packages: those of the Python that runs these tests."""

import json
import runpy
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy
import openpyxl
import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and Python 3.11"
)

ECHO = [{"name": "echo", "input_schema": {"type": "object", "properties": {"x": {}}}}]


@pytest.fixture
def run(toolcell_binary, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(ECHO))
    (tmp_path / "replies.json").write_text('[{"tool": "echo", "result": 2}]')

    def run(code, *flags, python=sys.executable):
        command = [toolcell_binary, "run", "-", "--json", "--engine", "native"]
        command += ["--python", python, "--tools", "tools.json"]
        command += ["--replies", "replies.json", *flags]
        return json.loads(subprocess.check_output(command, input=code.encode(), cwd=tmp_path))

    return run


@pytest.mark.parametrize("preload", [[], ["--preload", "pandas", "--preload", "matplotlib.pyplot"]])
def test_tool_results_become_a_chart_and_a_workbook(run, tmp_path, preload):
    code = """
import matplotlib.pyplot as plt, pandas as pd
sales = pd.DataFrame({"units": await asyncio.gather(*map(echo, range(3)))}).cumsum()
sales.plot(title="Units"); plt.savefig("units.png"); plt.show()
sales.to_excel("units.xlsx", index=False)"""
    result = run(code, "--out-dir", "out", *preload)
    assert result["return_code"] == 0 and "Warning" not in result["stderr"], result
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["units.png", "units.xlsx"]
    assert (tmp_path / "out/units.png").read_bytes().startswith(b"\x89PNG")
    sheet = openpyxl.load_workbook(tmp_path / "out/units.xlsx").active
    assert list(sheet.values) == [("units",), (2,), (4,), (6,)]


ARGUMENTS = {
    "[np.int64(3), np.uint8(4), np.bool_(True), np.str_('a')]": [3, 4, True, "a"],
    "[np.float32(0.1), np.float64(0.1), np.array([0.1], 'f4')]": [0.1, 0.1, [0.1]],
    "[np.arange(4).reshape(2, 2), np.array(7)]": [[[0, 1], [2, 3]], 7],
    "[np.datetime64('2026-01-02'), np.datetime64('NaT', 's')]": ["2026-01-02", None],
    "np.array(['2026-01-02T03:04'], 'M8[ns]')": ["2026-01-02T03:04:00"],
    "[pd.Timestamp('2026-01-02'), pd.NaT, pd.NA]": ["2026-01-02T00:00:00", None, None],
    "[pd.Timedelta(hours=1), pd.Period('2026-01')]": ["P0DT1H0M0S", "2026-01"],
    "{np.int64(1): {pd.Timestamp('2026-01-02'): 2}}": {"1": {"2026-01-02T00:00:00": 2}},
    "table": [{"city": "a", "n": 1, "x": 0.5}, {"city": "b", "n": 2, "x": None}],
    "table.groupby('city')[['n']].sum()": [{"city": "a", "n": 1}, {"city": "b", "n": 2}],
    "table.groupby('city').n.sum()": {"a": 1, "b": 2},
    "[table[table.n > 1].n, table.city.unique(), table.columns]": [
        [2],
        ["a", "b"],
        ["city", "n", "x"],
    ],
    "table.iloc[1]": {"city": "b", "n": 2, "x": None},
    "table.groupby('n').size()": [{"n": 1, "value": 1}, {"n": 2, "value": 1}],
    "table[['n']].describe().head(1)": [{"index": "count", "n": 2}],
    "table[:1].groupby('city').agg({'n': ['sum', 'max']})": [{"city": "a", "n_sum": 1, "n_max": 1}],
    "table[:1].groupby('city').agg({'n': ['sum']}).reset_index()": [{"city": "a", "n_sum": 1}],
    "table[:1].groupby('city').agg({'city': 'count'})": [{"index": "a", "city": 1}],
    "table[:1].set_index('city', drop=False)[['city']]": [{"city": "a"}],
    "table[:1].groupby([table.n + 1, table.n + 2]).x.sum()": [{"n": 2, "level_1": 3, "x": 0.5}],
    "pd.DataFrame({'index': [1]}, ['a'])": [{"index_": "a", "index": 1}],
    "pd.DataFrame({'n': [1]}, pd.date_range('2026-01-02', periods=1))": [
        {"index": "2026-01-02T00:00:00", "n": 1}
    ],
    "pd.Series(['a', None, 'a']).value_counts(dropna=False)": [
        {"index": "a", "count": 2},
        {"index": None, "count": 1},
    ],
    "table[:1].groupby(table.n[:1].astype('category'), observed=True).x.sum()": [
        {"n": 1, "x": 0.5}
    ],
    "[table[:0].groupby('city').n.sum(), table[:0].n]": [{}, []],
    "pd.Series(['a', None]).unique()": ["a", None],
    "pd.DataFrame({pd.Timestamp('2026-01-02').date(): [1]})": [{"2026-01-02": 1}],
    "[np.timedelta64(90, 'm'), pd.Timedelta('-1.25s'), pl.Series([pd.Timedelta('-1.25s')])]": [
        "P0DT1H30M0S",
        "P-1DT23H59M58.75S",
        ["P-1DT23H59M58.75S"],
    ],
    "[pl.DataFrame({'x': [np.nan]}), pa.array([np.nan])]": [[{"x": None}], [None]],
    "table.groupby(['city', 'n']).size().index": [["a", 1], ["b", 2]],
    "table.n.quantile([0.5])": [{"index": 0.5, "n": 1.5}],
    "table[['n']].corr().stack()": [{"level_0": "n", "level_1": "n", "value": 1}],
    "[pl.DataFrame({'city': ['a'], 'n': [1]}), pl.Series([2])]": [[{"city": "a", "n": 1}], [2]],
    "[pa.table({'city': ['a']}), pa.array([2]), pa.scalar(3)]": [[{"city": "a"}], [2], 3],
}


def test_numpy_and_pandas_values_are_arguments(run):
    code = "import numpy as np, pandas as pd, polars as pl, pyarrow as pa\n"
    code += "table = pd.DataFrame({'city': ['a', 'b'], 'n': [1, 2], 'x': [0.5, None]})\n"
    code += "".join(f"await echo(x={argument})\n" for argument in ARGUMENTS)
    result = run(code + "await echo(x=np.float32('nan'))")
    assert [call["input"]["x"] for call in result["calls"]] == list(ARGUMENTS.values()), result
    assert "ToolArgumentError" in result["stderr"]


def test_a_cell_ends_while_joblibs_pool_waits_for_more(run, tmp_path):
    (tmp_path / "policy.toml").write_text("[limits]\nsleep_seconds = 30")
    code = """
from joblib import Parallel, delayed, effective_n_jobs
print(Parallel(n_jobs=2)(delayed(abs)(-n) for n in range(3)), effective_n_jobs(-1))"""
    result = run(code, "--policy", "policy.toml")
    assert (result["return_code"], result["stdout"]) == (0, "[0, 1, 2] 1\n"), result


@pytest.mark.parametrize("kind", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_a_last_table_is_data_unless_it_is_large(run, kind):
    code = f"import numpy, {kind.split('.')[0]}\n{kind}({{'n': numpy.arange(ROWS)}})"
    assert run(code.replace("ROWS", "2"))["value"] == [{"n": 0}, {"n": 1}]
    large = run(code.replace("ROWS", "5_000_000"))
    assert (large["return_code"], large.get("value")) == (0, None) and "4999999" in large["text"]


def test_a_packages_frames_show_no_host_path(run):
    stderr = run("import pandas as pd\npd.DataFrame()['absent']")["stderr"]
    assert '"/python/site-packages/pandas/core/frame.py"' in stderr and sys.prefix not in stderr


def test_generators_that_a_preload_made_are_reseeded(run, tmp_path):
    """Each is seeded here, so a session that merely inherited it would draw what this test does."""
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    for folder in Path(numpy.__file__).parents[1].glob("numpy*"):
        shutil.copytree(folder, packages / folder.name, ignore=shutil.ignore_patterns("tests"))
    module = shutil.copy(Path(__file__).with_name("seeded_generators.py"), packages)
    inherited = runpy.run_path(module)["draw"]()

    code = "import seeded_generators\nreturn seeded_generators.draw()"
    result = run(code, "--preload", "seeded_generators", python=tmp_path / "venv/bin/python")
    drawn = json.loads(result["stdout"])
    assert len(drawn) == len(inherited) and not set(drawn) & set(inherited)
