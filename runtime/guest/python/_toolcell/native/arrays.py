"""The values of numpy and of table libraries as plain ones. This imports none of those."""

import datetime
import math
import sys
from typing import Any

# The methods that give rows with their columns' names, a column's items, or one item.
_CONVERTERS = {"polars": ("to_dicts", "to_list"), "pyarrow": ("to_pylist", "as_py")}


def plain(value: Any) -> Any:
    """A simpler value that means the same, or `value` itself."""
    numpy: Any = sys.modules.get("numpy")
    pandas: Any = sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value, numpy)
    if (library := type(value).__module__.partition(".")[0]) in _CONVERTERS:
        method = next((it for it in _CONVERTERS[library] if hasattr(type(value), it)), None)
        return _as_from_pandas(getattr(value, method)()) if method else value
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
        return _as_from_pandas(value.astype("m8[us]").item())
    if kind == "V" and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return value.item() if kind != "c" else complex(value)


def _from_pandas(value: Any, pandas: Any) -> Any:
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, pandas.DataFrame):
        return _rows(value)
    if isinstance(value, pandas.Series):
        if _has_names(value.index):
            return dict(zip(value.index, _items(value), strict=True))
        if _labelled_levels(value.index):
            has_own_name = value.name is not None and value.name not in value.index.names
            name = _flat(value.name) if has_own_name else "value"
            return _rows(value.to_frame(name))
        return _items(value)
    if isinstance(value, pandas.Index):
        return _items(value.to_series())
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _items(pandas.Series(value))
    if isinstance(value, pandas.Period | pandas.Interval):
        return str(value)
    if isinstance(value, datetime.timedelta) and hasattr(value, "isoformat"):
        return value.isoformat()
    return value


def _as_from_pandas(value: Any) -> Any:
    """Writes the gaps and durations in another library's values as those of pandas are written."""
    match value:
        case list():
            return [_as_from_pandas(item) for item in value]
        case dict():
            return {key: _as_from_pandas(item) for key, item in value.items()}
        case float() if math.isnan(value):
            return None
        case datetime.timedelta():
            minutes, seconds = divmod(value.seconds, 60)
            fraction = f".{value.microseconds:06}".rstrip("0.")
            return f"P{value.days}DT{minutes // 60}H{minutes % 60}M{seconds}{fraction}S"
    return value


def _has_names(index: Any) -> bool:
    """The type decides for an empty index, so that it takes the form that a full one would."""
    may_be_text = index.nlevels == 1 and index.dtype.kind == "O"
    return may_be_text and index.is_unique and all(isinstance(it, str) for it in index)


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
    if isinstance(name, tuple):
        return "_".join(str(it) for it in name if it != "")
    return name.isoformat() if isinstance(name, datetime.date) else name


def _items(series: Any) -> list[Any]:
    """pandas marks a missing value with NaN, which JSON lacks."""
    return [
        None if is_gap else item for item, is_gap in zip(series.array, series.isna(), strict=True)
    ]
