"""A table as CSV."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.io.escaping import all_escaped, escaped
from sojourn.kernels.threads import in_parallel
from sojourn.timegrid.times.clock import to_ticks

_CHUNK = 50_000  # rows that a thread writes at a time


def csv_text(frame: pd.DataFrame) -> str:
    """No label or name can run as a spreadsheet formula. Numbers keep every digit; a missing value is empty."""
    table = pa.table([_cells(column) for _, column in frame.items()], names=list(map(str, frame.columns)))

    def lines(start: int) -> str:
        # Arrow's own writer would quote every label and time, and use one core.
        cells = [column.cast(pa.string()).combine_chunks() for column in table.slice(start, _CHUNK).columns]
        rows = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        return pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_py()

    header = ",".join(_quoted(all_escaped(pa.array(table.column_names))).to_pylist())
    return "\n".join([header, *in_parallel(lines, range(0, len(frame), _CHUNK)), ""])


def time_text(column: pd.Series) -> pa.Array:
    """As 2024-03-31 02:00:00, with fractions only if some stamp has one, and with the offset if there is a zone."""
    wall = column.dt.tz_localize(None)
    unit = next(unit for unit in ("s", "ms", "us", "ns") if wall.dt.floor(unit).equals(wall))
    text = pa.array(wall.dt.as_unit(unit)).cast(pa.string())
    if column.dt.tz is None:
        return text
    return with_offsets(text, to_ticks(pd.DatetimeIndex(wall)) - to_ticks(pd.DatetimeIndex(column)))


def with_offsets(local: pa.Array, offsets: Array) -> pa.Array:
    """Local times as text, each followed by its offset from UTC, which is given in microseconds."""
    codes, distinct = pd.factorize(offsets)
    zones = (datetime.timezone(datetime.timedelta(microseconds=int(size))) for size in distinct)
    suffixes = pa.array([str(zone).removeprefix("UTC") or "+00:00" for zone in zones], pa.string())
    return pc.binary_join_element_wise(local, suffixes.take(codes), "")


def _cells(column: pd.Series) -> pa.Array:
    """What Arrow's cast to text will spell rightly."""
    if column.dtype.kind in "fiu":
        return pa.array(column)
    if column.dtype.kind == "M":
        only_dates = column.dt.tz is None and column.dt.normalize().equals(column)
        return pa.array(column.to_numpy()).cast(pa.date32()) if only_dates else time_text(column)
    if isinstance(column.dtype, pd.StringDtype):
        return _quoted(all_escaped(pa.array(column).cast(pa.string())))
    codes, distinct = pd.factorize(column)
    labels = _quoted(pa.array([str(escaped(cell)) for cell in distinct], pa.string()))
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), labels)


def _quoted(text: pa.Array) -> pa.Array:
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[,"\r\n]'), quoted, text)
