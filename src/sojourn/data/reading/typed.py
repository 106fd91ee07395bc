"""Formats whose columns have names and types of their own."""

import copy
import importlib
import io
import json
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.data.frames import from_arrow
from sojourn.data.order import TIME_NAMES
from sojourn.data.reading.header import plain
from sojourn.data.reading.sheet import Options, Sheet, spelt, trimmed


def read_parquet(source: Path | pa.Buffer, file: str, options: Options) -> Sheet:
    """A file, or a folder of parts. Columns that cannot be wanted are not read."""
    datasets = importlib.import_module("pyarrow.dataset")
    form = datasets.ParquetFileFormat({"coerce_int96_timestamp_unit": "us"})
    if isinstance(source, Path):
        parts = datasets.dataset(source, format=form).files
        parts.sort(key=partial(re.sub, r"\d+", lambda digits: digits[0].zfill(20)))  # month=2 before month=10
        held = datasets.dataset(parts, format=form, partitioning="hive", partition_base_dir=source.as_posix())
    else:
        held = form.make_fragment(source)
    schema = held.scanner().dataset_schema
    wanted = set(map(plain, (*options.in_header, *options.optional, *TIME_NAMES)))
    some = [field.name for field in schema if plain(field.name) in wanted or pa.types.is_temporal(field.type)]
    are_enough = options.required and set(map(plain, options.required)) <= set(map(plain, some))
    return sheet_of(held.to_table(columns=some if are_enough and not options.melt else None), file)


def read_json(text: str, file: str) -> Sheet:
    """Records, in a list or one to a line; or the longest lists in an object, as records or columns."""
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text):
        text = "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"
    held = json.loads(text, parse_int=str)
    if isinstance(held, dict):
        lists = {key: item for key, item in pd.json_normalize(held).iloc[0].items() if isinstance(item, list)}
        longest = [key for key in lists if len(lists[key]) == max(map(len, lists.values()))]
        is_records = len(longest) == 1 and isinstance(lists[longest[0]][0], dict)
        columns = {key: lists[key] for key in longest} or held
        held = lists[longest[0]] if is_records else pd.DataFrame(columns).to_dict("records")
    return sheet_of(pa.table(pd.json_normalize(held).map(spelt, na_action="ignore").astype("string")), file)


def _labelled(read: Callable[..., pd.DataFrame], source: io.BytesIO) -> pd.DataFrame:
    """A column takes its value labels if all its values have one."""
    frame = read(copy.copy(source), convert_categoricals=False)
    frame.attrs.clear()  # Arrow warns of those that it cannot store
    for name, cells in read(source).select_dtypes("category").items():
        if cells.cat.categories.inferred_type == "string":
            frame[name] = cells
    return frame


def _r_frame(source: io.BytesIO) -> pd.DataFrame:
    """R keeps a date as days since 1970, and a time as seconds."""

    def times(seconds: Any, attributes: Any) -> Any:
        zone = attributes.get("tzone", [""])[0] or "UTC"
        return pd.to_datetime(seconds, unit="s", utc=True).round("us").tz_convert(zone)

    rdata = importlib.import_module("rdata")
    classes = {"Date": lambda days, _: pd.to_datetime(days, unit="D"), "POSIXct": times}
    with warnings.catch_warnings(action="ignore"):  # of each class, such as a tibble's, that adds nothing
        frame = rdata.read_rds(source, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes})
    return frame.reset_index(drop=True)


READERS: dict[str, Callable[[io.BytesIO], pd.DataFrame]] = {
    ".dta": partial(_labelled, pd.read_stata),
    ".sav": partial(_labelled, pd.read_spss),
    ".rds": _r_frame,
    ".sas7bdat": partial(pd.read_sas, format="sas7bdat", encoding="infer"),
    ".feather": partial(pd.read_feather, dtype_backend="pyarrow"),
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
