"""Whatever holds the user's data, as named columns of one length."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.timegrid.rows import LIST_LEVELS, SOURCE, Rows, counted
from sojourn.timegrid.steps import Request, Steps

Raw: TypeAlias = Array | pd.Series | pd.Index | pd.Categorical  # a column as the user holds it


@dataclass(frozen=True)
class Concatenated:
    """One table whose sequences follow one another, as `lengths=` gives them."""

    table: Any
    lengths: Array  # int64, each at least 1


class RawTable(NamedTuple):
    """The columns that a model asks for, not yet checked or converted."""

    columns: dict[str, Raw]
    rows: Rows
    lengths: Array | None = None  # of the sequences, if the data were a list of them or `Concatenated`
    parts: Sequence[Any] = ()  # the tables as the user gave them: the members of a list, or just one


def gather(data: Any, request: Request) -> RawTable:
    """Pick the requested columns out of a frame, a mapping, an array or a list of them."""
    names = [*request.columns, *request.sequence]
    if request.time is not None:
        names.append(request.time)
    data, lengths = (data.table, data.lengths) if isinstance(data, Concatenated) else (data, None)
    if getattr(data, "ndim", None) == 3 and len(data):
        data = list(np.asanyarray(data))  # (sequences, steps, columns)
    if isinstance(data, list | tuple) and _holds_sequences(data, len(request.responses)):
        if lengths is not None:
            raise SojournError("The data are a list of sequences already, so leave lengths= out.")
        return _pick_from_each(data, names, request.responses)
    columns, rows, _, _ = _pick(data, names, request.responses)
    if lengths is not None and lengths.sum() != len(rows.labels):
        held = counted(len(rows.labels), "row")
        raise SojournError(f"lengths add up to {lengths.sum():,}, but the data have {held}.")
    return RawTable(columns, rows, lengths, [data])


def has_column(data: Any, name: str) -> bool:
    """Whether the data, or some sequence in a list, hold a column of this name."""
    data = data.table if isinstance(data, Concatenated) else data
    if isinstance(data, list | tuple):
        return any(has_column(member, name) for member in data if hasattr(member, "__len__"))
    if isinstance(data, pd.DataFrame | pd.Series) and name in data.index.names:
        return True
    return name in column_names(data)


def column_names(data: Any) -> Any:
    """Of any kind of table. A bare array has none."""
    if isinstance(data, np.ndarray):
        return data.dtype.names or ()
    if isinstance(data, Mapping):
        return data
    return getattr(data, "column_names" if isinstance(data, pa.Table) else "columns", ())


def _holds_sequences(data: Sequence[Any], responses: int) -> bool:
    if not data or not hasattr(data[0], "__len__") or isinstance(data[0], str):
        return False
    if isinstance(data[0], list | tuple) and responses > 1 and data[0] and np.ndim(data[0][0]) == 0:
        return False  # rows, even if they differ in length
    return not all(_is_row(member, responses) for member in data)


def _is_row(member: Any, responses: int) -> bool:
    is_flat = isinstance(member, list | tuple | np.ndarray) and len(member) == responses
    return is_flat and all(cell is None or np.isscalar(cell) for cell in member)


def _are_alike(members: Sequence[Any]) -> bool:
    """Whether all are plain arrays that differ only in their number of rows, and have some."""
    if not all(type(member) is np.ndarray and member.ndim and len(member) for member in members):
        return False
    return len({(member.dtype, member.shape[1:]) for member in members}) == 1


def _pick(data: Any, names: list[str], responses: tuple[str, ...]) -> RawTable:
    if isinstance(data, pd.DataFrame):
        columns = {name: _from_frame(data, name, responses) for name in names}
        table = RawTable(columns, Rows(data.index, data.attrs.get(SOURCE)))
    elif isinstance(data, pd.Series) and len(names) == 1 and (*names,) == responses:
        table = RawTable({names[0]: data}, Rows(data.index, data.attrs.get(SOURCE)))
    elif isinstance(data, pd.Series):
        name = responses[0] if len(responses) == 1 else data.name
        table = _pick(data.to_frame(name), names, responses)
    elif isinstance(data, Mapping) or hasattr(data, "get_column"):  # or polars
        table = _by_name(data, names)
    else:
        table = _from_array(data, names, responses)
    if not len(table.rows.labels):
        raise SojournError("The data have no rows, or one sequence in the list has none.")
    return table


def stored_column(frame: pd.DataFrame, place: int) -> Any:
    """A column's own array, only to be read. Making a Series of it takes longer than scoring 100 rows."""
    read = getattr(frame, "_get_column_array", None)  # not public, so it may go
    return read(place) if read else frame.iloc[:, place].array


def _from_frame(frame: pd.DataFrame, name: str, responses: tuple[str, ...]) -> Raw:
    if name in (columns := frame.columns):
        held = stored_column(frame, place) if type(place := columns.get_loc(name)) is int else None
        if (type(held) is np.ndarray and held.dtype.kind in "fiub") or type(held) is pd.Categorical:
            return held
        column = frame[name]
        if column.ndim > 1:
            raise SojournError(f"The data have more than one column named {name!r}. Rename or drop one.")
        return column
    if name in frame.index.names:
        return frame.index.get_level_values(name)
    if name in responses and frame.columns.equals(pd.RangeIndex(len(responses))):
        return frame[responses.index(name)]
    raise unknown("column", name, frame.columns)


def _by_name(data: Any, names: list[str]) -> RawTable:
    present, columns = column_names(data), {}
    for name in names or list(present)[:1]:  # any column tells the number of rows
        if name not in present:
            raise unknown("column", name, present)
        column = columns[name] = _as_column(data[name])
        if column.ndim != 1:
            raise SojournError(f"Column {name!r} must be a list of values, but has shape {column.shape}.")
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise SojournError(f"Columns must have the same number of rows, but {listed}.")
    first = next(iter(columns.values()), ())
    return RawTable(columns, Rows(first.index if isinstance(first, pd.Series) else pd.RangeIndex(len(first))))


def _as_column(values: Any) -> Raw:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    if isinstance(values, np.ndarray | pd.Series | pd.Index):
        return values
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if hasattr(values, "to_pandas"):  # polars and Arrow
        return from_arrow(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise SojournError("The data's rows differ in length. Give every row the same columns.") from None
    # Beside text, numpy would turn numbers and NaN into text too.
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" else array


def from_arrow(data: Any) -> Any:
    """A column or table of polars or Arrow for pandas. Their unordered categories come in the order of the rows."""

    def sort(column: pd.Series) -> pd.Series:
        is_unordered = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered
        return column.cat.reorder_categories(column.cat.categories.sort_values()) if is_unordered else column

    held = data.to_pandas()
    return held.apply(sort) if held.ndim == 2 else sort(held)


def _from_array(data: Any, names: list[str], responses: tuple[str, ...]) -> RawTable:
    if isinstance(data, str | os.PathLike):
        raise SojournError(f"The data must be a table, not a name. Read it with read_table({str(data)!r}).")
    array = _as_column(data)
    if isinstance(array, pd.DataFrame):
        return _pick(array, names, responses)
    if array.ndim not in (1, 2):
        raise SojournError(
            "The data must be a data frame, a dict of columns, an array with a row for each step, a list of "
            f"these, or an array of (sequences, steps, columns), not {type(data).__name__} of shape {array.shape}."
        )
    if isinstance(array, np.ndarray) and array.dtype.names:
        return _by_name(array, names)
    width = 1 if array.ndim == 1 else array.shape[1]
    if width != len(responses) and len(array):
        names_shown = ", ".join(responses if len(responses) < 9 else [*responses[:2], "...", responses[-1]])
        raise SojournError(
            f"The array has {counted(width, 'column')}, but the model has {len(responses)}: {names_shown}. "
            "Give a row for each step and a column for each response; several sequences go in a list."
        )
    for name in names:
        if name not in responses:
            raise SojournError(f"A bare array has no column {name!r}. Pass a data frame or a dict instead.")
    columns = [array] if array.ndim == 1 else list(array.T)
    return RawTable(dict(zip(responses, columns, strict=False)), Rows(pd.RangeIndex(len(array))))


def _pick_from_each(members: Sequence[Any], names: list[str], responses: tuple[str, ...]) -> RawTable:
    """The table of a list of sequences, whose index has each row's sequence and its own label."""
    if _are_alike(members):  # joined first, as ten thousand tables would take longer than the recursions
        columns, indexes = _pick(np.concatenate(members), names, responses).columns, []
    else:
        tables = [_pick(member, names, responses) for member in members]
        columns = {name: _stack([table.columns[name] for table in tables]) for name in names}
        indexes = [table.rows.labels for table in tables]
    lengths = np.array([len(item) for item in indexes or members])
    steps = Steps({}, np.cumsum(lengths), pd.RangeIndex(lengths.sum()))
    if all(isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1 for index in indexes):
        codes, labels = steps.places, pd.RangeIndex(lengths.max())
    else:
        codes, labels = indexes[0].append(indexes[1:]).to_flat_index().factorize()
    levels = [pd.RangeIndex(len(lengths)), labels.to_flat_index()]
    index = pd.MultiIndex(levels, [steps.owners, codes], names=LIST_LEVELS, verify_integrity=False)
    return RawTable(columns, Rows(index), lengths, members)


def _stack(parts: list[Raw]) -> Raw:
    if isinstance(parts[0].dtype, np.dtype) and all(part.dtype == parts[0].dtype for part in parts):
        return np.concatenate([part if isinstance(part, np.ndarray) else part.to_numpy() for part in parts])
    return pd.concat([pd.Series(part) for part in parts], ignore_index=True)
