"""Formats whose columns have names and types of their own."""

import importlib
import io
import json
import re
import warnings
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.io.reading.header import plain
from sojourn.io.reading.sheet import ReadOptions, Sheet, spelt, trimmed
from sojourn.io.reading.workbook import chosen_table
from sojourn.timegrid.gridding.order import TIME_NAMES
from sojourn.timegrid.tables.frames import from_arrow

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(source: Path | pa.BufferReader, file: str, options: ReadOptions) -> Sheet:
    """A file, or a folder of parts whose paths may hold more columns, as in month=2/part.parquet."""
    if not isinstance(source, Path):
        return sheet_of(_part(source, options), file)
    paths = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
    paths.sort(key=partial(re.sub, r"\d+", lambda digits: digits[0].zfill(20)))  # month=2 before month=10
    parts = []
    for path in (path for path in paths if not re.search("(^|/)[._]", path)):
        part = _part(source / path, options)
        keys = {name: unquote(value) for name, value in re.findall("([^/=]+)=([^/]*)/", path)}
        for name in (name for name in keys if name not in part.column_names):
            part = part.append_column(name, pa.repeat(keys[name].replace(_NO_KEY, ""), len(part)))
        parts.append(part)
    return sheet_of(pa.concat_tables(parts, promote_options="permissive"), file)


def _part(source: Any, options: ReadOptions) -> pa.Table:
    """Without the columns that cannot be wanted."""
    opened = importlib.import_module("pyarrow.parquet").ParquetFile(source, coerce_int96_timestamp_unit="us")
    wanted = set(map(plain, (*options.in_header, *options.optional, *TIME_NAMES)))
    some = [f.name for f in opened.schema_arrow if plain(f.name) in wanted or pa.types.is_temporal(f.type)]
    are_enough = options.required and set(map(plain, options.required)) <= set(map(plain, some))
    return opened.read(some if are_enough and not options.melt else None)


def read_json(text: str, file: str, options: ReadOptions) -> Sheet:
    """Records, in a list or one to a line; or the long lists in an object, as records or as columns."""
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        text = "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"
    held = json.loads(text, parse_int=str)
    if isinstance(held, dict):
        lists = {key: item for key, item in pd.json_normalize(held).iloc[0].items() if isinstance(item, list)}
        most = max(map(len, lists.values()), default=0)
        tables = [key for key, item in lists.items() if len(item) > most / 4 and isinstance(item[0], dict)]
        columns = {key: item for key, item in lists.items() if len(item) == most} or held
        chosen = tables and lists[chosen_table(tables, options.sheet, file)]
        held = chosen or pd.DataFrame(columns).to_dict("records")
    held = [record for item in held if isinstance(item, list) for record in item] or held
    return sheet_of(pa.table(pd.json_normalize(held).map(spelt, na_action="ignore").astype("string")), file)


def _stata(source: io.BytesIO, options: ReadOptions) -> pd.DataFrame:
    # pandas applies no labels at all if two values share one, and tells a column's set of them only in private.
    with pd.read_stata(source, convert_categoricals=False, iterator=True) as reader:
        frame, sets = reader.read(), reader.value_labels()
        return _labelled(frame, dict(zip(frame, map(sets.get, reader._lbllist), strict=True)), options)


def _spss(source: io.BytesIO, options: ReadOptions) -> pd.DataFrame:
    frame, about = importlib.import_module("pyreadstat").read_sav(source, dates_as_pandas_datetime=True)
    return _labelled(frame, about.variable_value_labels, options)


def _labelled(frame: pd.DataFrame, labels: dict[str, Any], options: ReadOptions) -> pd.DataFrame:
    """A column takes its value labels if all its values have one, or if it is among `labels`."""

    def is_among(name: str, names: tuple[str, ...]) -> bool:
        return any(fnmatch(plain(name), plain(text)) for n in names for text in options.melt.get(n, [n]))

    for name in (name for name in labels if labels[name] and not is_among(name, options.codes)):
        distinct = np.unique(frame[name].dropna()).tolist()
        values = [value for value in distinct if spelt(value) not in (options.missing or ())]
        if labels[name].keys() >= set(values) or is_among(name, options.labels):
            named = {value: spelt(labels[name].get(value, value)) for value in values}
            frame[name] = pd.Categorical(frame[name].map(named), list(dict.fromkeys(named.values())))
    return frame


def _r_frame(source: io.BytesIO, _: ReadOptions) -> pd.DataFrame:
    """R keeps a date as days since 1970, and a time as seconds."""

    def times(seconds: Any, attributes: Any) -> Any:
        zone = attributes.get("tzone", [""])[0] or "UTC"
        return pd.to_datetime(seconds, unit="s", utc=True).round("us").tz_convert(zone)

    rdata = importlib.import_module("rdata")
    classes = {"Date": lambda days, _: pd.to_datetime(days, unit="D"), "POSIXct": times}
    with warnings.catch_warnings(action="ignore"):  # of each class, such as a tibble's, that adds nothing
        frame = rdata.read_rds(source, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes})
    return frame.reset_index(drop=True)


READERS: dict[str, Callable[[io.BytesIO, ReadOptions], pd.DataFrame]] = {
    ".dta": _stata,
    ".sav": _spss,
    ".rds": _r_frame,
    ".sas7bdat": lambda source, _: pd.read_sas(source, format="sas7bdat", encoding="infer"),
    ".feather": lambda source, _: pd.read_feather(source, dtype_backend="pyarrow"),
}


def sheet_of(table: pa.Table, file: str) -> Sheet:
    """Its columns, with text trimmed. Whole numbers that floats might merge become text."""

    def cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = column.type
        if pa.types.is_dictionary(kind) and not table.schema.pandas_metadata:
            return pa.chunked_array([from_arrow(column)])  # only pandas stores an order that someone chose
        if pa.types.is_decimal(kind) and kind.scale:
            return column.cast(pa.float64())
        is_whole = pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and column.null_count)
        is_text = kind in (pa.string(), pa.large_string(), pa.string_view())
        return trimmed(column.cast(pa.string())) if is_whole or is_text else column

    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Sheet(file, names, list(map(cells, table.columns)), np.arange(len(table)) + 1)
