"""The values of numpy and of table libraries as plain ones. This imports none of those."""

import datetime
import sys
from typing import Any

# The methods that give rows with their columns' names, a column's items, or one item.
_CONVERTERS = {"polars": ("to_dicts",), "pyarrow": ("to_pylist", "as_py")}


def plain(value: Any) -> Any:
    """A simpler value that means the same, or `value` itself."""
    numpy: Any = sys.modules.get("numpy")
    pandas: Any = sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value, numpy)
    if (library := type(value).__module__.partition(".")[0]) in _CONVERTERS:
        method = next((it for it in _CONVERTERS[library] if hasattr(type(value), it)), None)
        return getattr(value, method)() if method else value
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
        return _rows(value)
    if isinstance(value, pandas.Series):
        has_names = value.index.inferred_type in ("string", "categorical") and value.index.is_unique
        if has_names:
            return dict(zip(value.index, _items(value), strict=True))
        if _labelled_levels(value.index):
            has_own_name = value.name is not None and value.name not in value.index.names
            name = _flat(value.name) if has_own_name else "value"
            return _rows(value.to_frame(name))
        return _items(value)
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, datetime.timedelta) and hasattr(value, "isoformat"):
        return value.isoformat()
    return value


def _rows(table: Any) -> list[dict[Any, Any]]:
    columns = {_flat(name): _items(column) for name, column in table.items()}
    if len(columns) < len(table.columns):
        raise ValueError("the DataFrame has two columns of one name")
    labels: dict[Any, list[Any]] = {}
    for level in _labelled_levels(table.index):
        name, items = table.index.names[level], _items(table.index.get_level_values(level))
        if columns.get(name) == items:  # As after `set_index(drop=False)`.
            continue
        if name is None or name in columns or name in labels:
            name = "index" if table.index.nlevels == 1 else f"level_{level}"
        while name in columns or name in labels:
            name += "_"
        labels[name] = items
    columns = labels | columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _labelled_levels(index: Any) -> list[int]:
    """All but those that only number the rows."""
    return [
        level
        for level, name in enumerate(index.names)
        if name is not None or index.get_level_values(level).inferred_type != "integer"
    ]


def _flat(name: Any) -> Any:
    """`("amount", "sum")`, as `agg` and `pivot_table` name a column, is `amount_sum`."""
    return "_".join(str(it) for it in name if it != "") if isinstance(name, tuple) else name


def _items(series: Any) -> list[Any]:
    """pandas marks a missing value with NaN, which JSON lacks."""
    return [
        None if is_gap else item for item, is_gap in zip(series.array, series.isna(), strict=True)
    ]
