"""From a path or an open file to cells, whatever the format."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from charset_normalizer import from_bytes

from sojourn.errors import SojournError
from sojourn.io.files import expanded
from sojourn.io.reading import typed
from sojourn.io.reading.delimited import read_delimited
from sojourn.io.reading.margins import keep_data
from sojourn.io.reading.sheet import ReadOptions, Sheet
from sojourn.io.reading.workbook import chosen_table, read_workbook

_UNPACK: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNPACK[".zst"] = partial(pa.input_stream, compression="zstd")
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", *typed.READERS)


def read_cells(source: Any, options: ReadOptions) -> Sheet:
    """The rows of data, under their header."""
    if isinstance(source, str) and source == "-":
        file, source = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        source = source if hasattr(source, "read") else expanded(source)
        file = os.path.basename(str(getattr(source, "name", "the file")))
    else:
        raise SojournError(f"read_table takes a path or an open file, not {type(source).__name__}.")
    content = b""
    try:
        if not hasattr(source, "read") and source.is_dir():
            return typed.read_parquet(source, file, options)
        content = source.read() if hasattr(source, "read") else source.read_bytes()
        if isinstance(content, str):
            content, options = content.encode(), replace(options, encoding="utf-8")
        held = _opened(content, file, file, options)
    except SojournError:
        raise
    except MemoryError:
        raise SojournError(f"{file} is too large for the memory. Read fewer columns, or split it.") from None
    except ImportError:
        raise SojournError(f"{file} needs another reader: pip install 'sojourn[formats]'.") from None
    except Exception as error:  # each library has errors of its own
        if isinstance(error, OSError) and error.filename:
            raise SojournError(f"Cannot read {source}: {error.strerror}.") from None
        kind = {b"PAR1": "Parquet file", b"PK\x03\x04": "workbook or zip file"}.get(content[:4], "file")
        raise SojournError(f"{file} is a damaged {kind}, or holds no table ({str(error)[:100]}).") from error
    return held if isinstance(held, Sheet) else keep_data(read_delimited(held, file, options), options)


def _opened(content: bytes, file: str, name: str, options: ReadOptions) -> Sheet | bytes:
    """What a library makes of the content: cells, or text in UTF-8."""
    stem, suffix = os.path.splitext(name.lower())
    if not content or content.isspace():
        raise SojournError(f"There is nothing in {file}.")
    if suffix in _UNPACK:
        return _opened(_UNPACK[suffix](io.BytesIO(content)).read(), file, stem, options)
    if suffix == ".zip":
        archive = zipfile.ZipFile(io.BytesIO(content))
        names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|$)", name)]
        tables = [name for name in names if name.lower().endswith(_TABLES) and options.sheet is None]
        name = chosen_table(tables or names, options.sheet, file)
        return _opened(archive.read(name), file, name, replace(options, sheet=None))
    if suffix in typed.READERS:
        return typed.sheet_of(pa.table(typed.READERS[suffix](io.BytesIO(content), options)), file)
    if content.startswith(b"PAR1"):
        return typed.read_parquet(pa.BufferReader(content), file, options)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return keep_data(read_workbook(content, file, options), options)
    text = _decoded(content, file, options.encoding)
    return typed.read_json(text, file, options) if re.match(r'[\s[]*\{\s*"', text) else text.encode()


def _decoded(content: bytes, file: str, encoding: str | None) -> str:
    allowed = [re.sub("(?i)[-_]sig$", "", encoding)] if encoding else ["utf_8", "utf_16", "cp1252"]
    # The first encoding that decodes wins. A test of how much the text looks like prose would misjudge tables.
    text = from_bytes(content, steps=1, chunk_size=1, cp_isolation=allowed, preemptive_behaviour=False).best()
    if text is None or str(text)[:100].strip("\0").count("\0") > 4:  # binary, or UTF-16 without its mark
        raise SojournError(
            f"{file} is no text in {' or '.join(allowed)}, nor does its name end in that of a known format. "
            "Save it as CSV in UTF-8, or name its encoding, such as utf-16-le, with encoding= (--encoding)."
        )
    return str(text)
