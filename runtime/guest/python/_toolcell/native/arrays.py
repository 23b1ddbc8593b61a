"""numpy's and pandas's values as plain ones. Neither is imported unless the script has done so."""

import datetime
import sys
from typing import Any


def plain(value: Any) -> Any:
    """A simpler value that means the same, or `value` itself."""
    numpy: Any = sys.modules.get("numpy")
    pandas: Any = sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value, numpy)
    return _from_pandas(value, pandas) if pandas else value


def _from_numpy(value: Any, numpy: Any) -> Any:
    kind = value.dtype.kind
    if value is getattr(sys.modules.get("numpy.ma"), "masked", None):
        return None
    if isinstance(value, numpy.ndarray):
        is_exact = kind in "biuUO" or value.dtype == numpy.float64
        return value.tolist() if is_exact else list(value) if value.ndim else value[()]
    if kind == "f":
        return float(str(value))  # A float32's 0.1 is 0.1, and not 0.10000000149011612.
    if kind == "M":
        # Finer units give a count, in place of a datetime.
        return value.item() if type(value.item()) is not int else value.astype("M8[us]").item()
    if kind == "m":
        return value.astype("m8[us]").item()
    if kind == "V" and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return value.item() if kind != "c" else complex(value)


def _from_pandas(value: Any, pandas: Any) -> Any:
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.DataFrame):
        # An index is data if it has a name, as after `groupby`, or is text, as after `describe`.
        if value.index.names == [None] and value.index.inferred_type == "string":
            value = value.rename_axis("index")
        named = [name for name in value.index.names if name is not None and name not in value]
        table = value.reset_index(named) if named else value
        if not table.columns.is_unique:
            raise ValueError("the DataFrame has two columns of one name")
        columns = [_items(column) for _, column in table.items()]
        return [dict(zip(table.columns, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, pandas.Series):
        has_names = value.index.inferred_type in ("string", "categorical") and value.index.is_unique
        if has_names:
            return dict(zip(value.index, _items(value), strict=True))
        if any(name is not None for name in value.index.names):
            has_own_name = value.name is not None and value.name not in value.index.names
            return _from_pandas(value.to_frame(value.name if has_own_name else "value"), pandas)
        return _items(value)
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, datetime.timedelta) and hasattr(value, "isoformat"):
        return value.isoformat()
    return value


def _items(series: Any) -> list[Any]:
    """pandas marks a missing value with NaN, which JSON lacks."""
    return [
        None if is_gap else item for item, is_gap in zip(series.array, series.isna(), strict=True)
    ]
