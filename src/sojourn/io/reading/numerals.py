"""Numbers as different countries and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.io.reading.sheet import Sheet
from sojourn.timegrid.tables.text import matches

_GROUPING = r"'\x{2019} \x{a0}\x{202f}\x{2009}"  # marks between thousands that are never decimal marks
_GROUP_MARKS = {".": f"[,{_GROUPING}]", ",": f"[.{_GROUPING}]"}  # by the decimal mark
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DRESS = [  # in order: a typographic minus, a currency, accountants' negatives, a percent sign
    (r"[\x{2212}\x{2013}]", "-"),
    (r"[\s\pZ]?[$€£¥][\s\pZ]?", ""),
    (r"^\((\d.*)\)$", r"-\1"),
    (r"^(\d.*\d|\d)-$", r"-\1"),
    (r"[\s\pZ]?%$", "e-2"),
]


def _pattern(decimal: str) -> str:
    group = _GROUP_MARKS[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}})"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def undressed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers without what a cell's format puts round them."""
    for pattern, replacement in _DRESS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def sample(text: pa.ChunkedArray, size: int = 2000) -> pa.ChunkedArray:
    """Filled cells from all over a column."""
    if len(text) <= size:
        return text.drop_null()
    # Taking from the whole would first join its chunks.
    chunks = [chunk.drop_null() for chunk in text.chunks] if text.null_count else text.chunks
    stride = max(1, (len(text) - text.null_count) // size)
    return pa.chunked_array([chunk.take(np.arange(0, len(chunk), stride)) for chunk in chunks], text.type)


def are_numbers(text: pa.ChunkedArray, decimal: str) -> Array:
    """Which cells are numbers with that decimal mark."""
    return matches(text, _pattern(decimal))


def numeric_share(text: pa.ChunkedArray) -> float:
    """How many of these cells are numbers, in one spelling or another; 1 if there are no cells."""
    bare = undressed(text)
    return float((are_numbers(bare, ".") | are_numbers(bare, ",")).mean()) if len(text) else 1.0


def evident_decimal(*texts: pa.ChunkedArray) -> str | None:
    """The decimal mark, if more cells can only be read with it than with the other."""
    bare = list(map(undressed, texts))
    lead = sum(int(are_numbers(text, ".").sum()) - int(are_numbers(text, ",").sum()) for text in bare)
    return None if lead == 0 else "." if lead > 0 else ","


def decimal_mark(name: str, text: pa.ChunkedArray, sheet: Sheet) -> str:
    """By this column's cells, else by the other columns', else by custom."""
    if mark := evident_decimal(sample(text)):
        return mark
    marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
    unclear = marked.filter(pc.match_substring_regex(undressed(marked), _EITHER_WAY))
    if (mark := evident_decimal(marked)) or not len(unclear):
        return mark or "."
    # A workbook's numbers say nothing of how its text is spelt.
    others = [sample(column, 200) for column in sheet.columns if sheet.separator]
    if mark := evident_decimal(*(some for some in others if numeric_share(some) > 0.8)):
        return mark
    mark, other = (".", ",") if "." in (cell := unclear[0].as_py()) else (",", ".")
    # 987 beside 1.234 speaks for thousands: a program that writes three decimals would write 987.000.
    small = pc.match_substring_regex(undressed(text), r"^-?[1-9]\d{0,2}$")
    has_small = len(pc.unique(text.filter(small))) > 1
    is_customary = mark == ("," if sheet.separator == ";" else ".")
    if is_customary and not (has_small and len(unclear) > 5):  # a few could have three decimals by chance
        return mark
    if has_small and not is_customary:
        return other
    raise SojournError(
        f"Column {name!r} has {cell!r} in {sheet.rows.name(pc.index(text, cell).as_py())}, where the mark could set "
        "off decimals or thousands, and no other cell settles it. Give the decimal mark: decimal='.' or ',' "
        "(--decimal . or --decimal ,)."
    )


def to_numbers(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray | None:
    """Whole numbers, floats, or digits too long for either; None if a cell is no number."""
    quick = _cast(text if decimal == "." else pc.replace_substring(text, ",", "."))
    if quick is not None and not (decimal == "," and pc.any(pc.match_substring(text, ".")).as_py()):
        return quick
    text = undressed(text)
    if are_numbers(text, decimal).sum() + text.null_count < len(text):
        return None
    text = pc.replace_substring_regex(text, _GROUP_MARKS[decimal], "")
    return _cast(pc.replace_substring(text, ",", "."))


def _cast(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        sample(text, 50).cast(pa.float64())  # a cast that fails on every row is slow
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if any(pc.ascii_is_decimal(pc.ascii_ltrim(chunk, "-")).false_count for chunk in text.chunks):
        return numbers
    largest = pc.max(pc.abs(numbers)).as_py()
    if (largest or 0) >= (2.0**53 if text.null_count else 2.0**63):
        return text  # as floats, long ids would merge
    return text.cast(pa.int64())
