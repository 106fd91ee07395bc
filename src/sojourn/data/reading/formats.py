"""From a path or an open file to cells, whatever the format."""

import bz2
import gzip
import importlib
import io
import json
import lzma
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.data.files import expanded
from sojourn.data.frames import from_arrow
from sojourn.data.order import TIME_NAMES
from sojourn.data.reading.delimited import read_delimited
from sojourn.data.reading.header import plain
from sojourn.data.reading.margins import keep_data
from sojourn.data.reading.sheet import Options, Sheet, spelt, trimmed
from sojourn.data.reading.workbook import chosen_sheet, read_workbook, several_sheets
from sojourn.errors import SojournError

_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "zstd").read(),
}
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".dta", ".sav", ".rds")


def read_cells(source: Any, options: Options) -> Sheet:
    """The rows of data, under their header."""
    if is_path := isinstance(source, str | os.PathLike) and source != "-":
        file = expanded(source).name or os.fspath(source)
    elif isinstance(source, str):
        file, source = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
    elif hasattr(source, "read"):
        file = os.path.basename(str(getattr(source, "name", "the file")))
    else:
        raise SojournError(f"read_table takes a path or an open file, not {type(source).__name__}.")
    if is_path and expanded(source).is_dir():
        with _reading(file, "folder of Parquet files"):
            return _parquet(expanded(source), file, options)
    try:
        content = expanded(source).read_bytes() if is_path else source.read()
    except OSError as error:
        raise SojournError(f"Cannot read {source if is_path else file}: {error.strerror or error}.") from None
    if isinstance(content, str):
        content, options = content.encode(), replace(options, encoding="utf-8")
    return _cells(content, file, PurePath(file.lower()), options)


@contextmanager
def _reading(file: str, kind: str) -> Iterator[None]:
    """Each library has errors of its own for a file that it cannot read."""
    try:
        yield
    except SojournError:
        raise
    except MemoryError:
        raise SojournError(f"{file} is too large for the memory. Read fewer columns, or split it.") from None
    except ImportError:
        raise SojournError(f"{file} needs another reader: pip install 'sojourn[formats]'.") from None
    except Exception as error:
        raise SojournError(
            f"{file} is a damaged {kind}, or none ({str(error)[:100]}). Export it again."
        ) from None


def _cells(content: bytes, file: str, name: PurePath, options: Options) -> Sheet:
    if not content or content.isspace():
        raise SojournError(f"There is nothing in {file}.")
    with _reading(file, "archive"):
        if name.suffix in _UNPACK:
            return _cells(_UNPACK[name.suffix](content), file, PurePath(name.stem), options)
        if name.suffix == ".zip":
            return _member(zipfile.ZipFile(io.BytesIO(content)), file, options)
    if name.suffix in _FRAMES:
        kind, read = _FRAMES[name.suffix]
        with _reading(file, f"{kind} file"):
            return _typed(pa.Table.from_pandas(read(io.BytesIO(content)).rename(columns=str)), file)
    if content.startswith(b"PAR1"):
        with _reading(file, "Parquet file"):
            return _parquet(pa.py_buffer(content), file, options)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        with _reading(file, "workbook"):
            sheet = read_workbook(content, file, options)
    elif re.match(rb'\s*(\[\s*)?\{\s*"', content := _as_utf8(content, file, options.encoding)):
        with _reading(file, "JSON file"):
            return _json(content, file)
    else:
        sheet = read_delimited(content, file, options)
    keep_data(sheet, options)
    return sheet


def _as_utf8(content: bytes, file: str, encoding: str | None) -> bytes:
    encodings = (
        [encoding.lower().removesuffix("sig").strip("-_")] if encoding else ["utf_8", "utf_16", "cp1252"]
    )
    # The first encoding that decodes wins. A test of how much the text looks like prose would misjudge tables.
    text = charset_normalizer.from_bytes(
        content, 1, 1, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    if text is None or str(text)[:100].strip("\0").count("\0") > 4:
        raise SojournError(
            f"{file} is no text in {' or '.join(encodings)}, nor does it end as the name of a known format does. "
            "Save it as CSV in UTF-8, or name its encoding, such as utf-16-le, with encoding= (--encoding)."
        )
    return str(text).encode()


def _member(archive: zipfile.ZipFile, file: str, options: Options) -> Sheet:
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|$)", name)]
    tables = [name for name in names if name.lower().endswith(_TABLES)] or names
    if options.sheet is not None:
        tables = [chosen_sheet(names, options.sheet, file)]
    if len(tables) > 1:
        raise several_sheets(tables, file)
    return _cells(
        archive.read(tables[0]), tables[0], PurePath(tables[0].lower()), replace(options, sheet=None)
    )


def _json(content: bytes, file: str) -> Sheet:
    """Records, in a list or one to a line; an object with one such list; or an object of columns."""
    lines = content.splitlines() if re.match(rb"\s*\{.*\}\s*\n\s*\{", content) else []
    held = json.loads(b"[%s]" % b",".join(filter(bytes.strip, lines)) if lines else content, parse_int=str)
    if isinstance(held, dict):
        lists = [
            item for item in held.values() if isinstance(item, list) and item and isinstance(item[0], dict)
        ]
        held = lists[0] if len(lists) == 1 else pd.DataFrame(held).to_dict("records")
    frame = pd.json_normalize(held).map(spelt, na_action="ignore")
    return _typed(
        pa.table({name: pa.array(cells, pa.string()) for name, cells in frame.astype(object).items()}), file
    )


def _labelled(read: Callable[..., pd.DataFrame], source: io.BytesIO) -> pd.DataFrame:
    """A column takes its value labels if all its values have one."""
    codes, named = (
        read(io.BytesIO(source.getvalue()), convert_categoricals=label) for label in (False, True)
    )
    categories = named.select_dtypes("category").items()
    return codes.assign(
        **{name: cells for name, cells in categories if cells.cat.categories.inferred_type == "string"}
    )


def _r_frame(source: io.BytesIO) -> pd.DataFrame:
    """R keeps a date as days since 1970, and a time as seconds."""
    rdata = importlib.import_module("rdata")

    def times(seconds: Any, attributes: Any) -> Any:
        zone = attributes.get("tzone", [""])[0] or "UTC"
        return pd.to_datetime(seconds, unit="s", utc=True).round("us").tz_convert(zone)

    classes = {"Date": lambda days, _: pd.to_datetime(days, unit="D"), "POSIXct": times}
    with warnings.catch_warnings(action="ignore"):  # of each class, such as a tibble's, that adds nothing
        held = rdata.read_rds(source, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **classes})
    return held.reset_index(drop=True)


_FRAMES: dict[str, tuple[str, Callable[[io.BytesIO], pd.DataFrame]]] = {
    ".dta": ("Stata", partial(_labelled, pd.read_stata)),
    ".sav": ("SPSS", partial(_labelled, pd.read_spss)),
    ".rds": ("R", _r_frame),
    ".sas7bdat": ("SAS", partial(pd.read_sas, format="sas7bdat", encoding="infer")),
    ".feather": ("Feather", partial(pd.read_feather, dtype_backend="pyarrow")),
}


def _parquet(source: Path | pa.Buffer, file: str, options: Options) -> Sheet:
    datasets = importlib.import_module("pyarrow.dataset")
    form = datasets.ParquetFileFormat({"coerce_int96_timestamp_unit": "us"})
    if isinstance(source, Path):
        # In the order of their numbers, as month=10 would come before month=2.
        parts = sorted(
            datasets.dataset(source, format=form).files,
            key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), part),
        )
        held = datasets.dataset(parts, format=form, partitioning="hive", partition_base_dir=source.as_posix())
        schema = held.schema
    else:
        held = form.make_fragment(source)
        schema = held.physical_schema
    wanted = set(map(plain, (*options.required, *options.optional, *options.where, *TIME_NAMES)))
    is_all = (
        not options.required
        or options.melt
        or not set(map(plain, options.required)) <= set(map(plain, schema.names))
    )
    names = [f.name for f in schema if is_all or plain(f.name) in wanted or pa.types.is_temporal(f.type)]
    return _typed(held.to_table(columns=names), file)


def _typed(table: pa.Table, file: str) -> Sheet:
    """The cells of a format that has types."""

    def plain_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_dictionary(column.type) and not table.schema.pandas_metadata:
            return pa.chunked_array([from_arrow(column)])  # only pandas stores an order that someone chose
        is_decimal = pa.types.is_decimal(column.type)
        # As floats, long ids would merge.
        is_long = (is_decimal and not column.type.scale) or (
            pa.types.is_integer(column.type) and column.null_count
        )
        if is_long or column.type in (pa.string(), pa.large_string(), pa.string_view()):
            return trimmed(column.cast(pa.string()))
        return column.cast(pa.float64()) if is_decimal else column

    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Sheet(file, names, list(map(plain_type, table.columns)), np.arange(len(table)) + 1)
