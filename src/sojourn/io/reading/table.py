"""Reading a table from a file of any supported kind."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sojourn.errors import SojournError
from sojourn.io.escaping import unescaped
from sojourn.io.files import PathLike
from sojourn.io.reading import header
from sojourn.io.reading.cells import holds_dates, read_column
from sojourn.io.reading.formats import read_cells
from sojourn.io.reading.reshaping import melt_waves, select_rows
from sojourn.io.reading.sheet import ReadOptions, Sheet
from sojourn.timegrid.gridding.order import HEAD, TIME_NAMES
from sojourn.timegrid.rows import NOTES, REAL_VALUES, SOURCE
from sojourn.timegrid.times.dates import dates_repeat, joined, time_of_day_among

ANY_TIMES = "\0"  # among `optional`, asks for the first rows of any other column of times
Names = str | Iterable[str]


def read_table(
    source: PathLike | IO[Any],
    columns: Names | None = None,
    *,
    time: Names | None = None,
    labels: Names = (),
    optional: Names = (),
    codes: Names = (),
    where: Mapping[str, Any] | None = None,
    melt: Mapping[str, Names] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Names | float | None = None,
    sheet: str | int | None = None,
    keep_empty_rows: bool = False,
    exact_labels: bool = False,
    encoding: str | None = None,
    strict: bool = True,
) -> pd.DataFrame:
    """Read text, a workbook, Parquet, JSON, or a file of Stata, SPSS, SAS or R, with numbers and times parsed.

    Parameters
    ----------
    source : path or file
        Or "-" for standard input.
    columns : str or list of str, optional
        The columns to read, in any letter case. The row that names them is the header.
    time : str or list of str, optional
        A column that must hold times, or a date and a time of day to join. Others that spell dates are parsed too.
    labels : str or list of str, optional
        Columns of categories or ids, where text may stand beside numbers.
    optional : str or list of str, optional
        Columns to read if the file has them.
    codes : str or list of str, optional
        Columns of a Stata or SPSS file that keep their numbers, though these have labels.
    where : dict, optional
        Keep the rows with this value, or one of these values, in each column.
    melt : dict, optional
        For each new column a pattern such as "wave*", or a list, of those that it gathers. Adds the column `wave`.
    separator : str, optional
        The character between cells, or "tab" or "space".
    decimal : {".", ","}, optional
        The decimal mark, for a file that does not settle it.
    day_first : bool, optional
        Whether 01/02/2024 is in February, for a file that does not settle it.
    missing : str, number or list, optional
        More spellings of a missing value. Among labels, only these and an empty cell are then missing.
        With "NA" among them, a lone value such as -999 or 9999 is taken as real.
    sheet : str or int, optional
        A workbook's sheet or a zip file's member, by name or by number from 1.
    keep_empty_rows : bool, default False
        Take an empty row as a step without values.
    exact_labels : bool, default False
        Take labels that differ only in letter case as different.
    encoding : str, optional
        A code page such as "cp1251", for text that is not UTF-8, UTF-16 or Windows-1252.
    strict : bool, default True
        If False, a cell that is no number or no date, or a code such as -999, is kept for the model to refuse. In
        `Model.fit_each` it then costs only its own group.

    Returns
    -------
    pandas.DataFrame
        What was skipped stands in ``attrs["sojourn.notes"]``.

    Raises
    ------
    SojournError
        If the file can be read in two ways. The message names the row, and the option that settles it.

    Examples
    --------
    >>> import io
    >>> import sojourn as sj
    >>> text = "Room 7\\nTime;CO2\\n13.03.2024 08:00;987,5\\n13.03.2024 08:05;1.012,0\\n"
    >>> sj.read_table(io.StringIO(text), ["time", "co2"])
                     time     co2
    0 2024-03-13 08:00:00   987.5
    1 2024-03-13 08:05:00  1012.0
    """
    times, required = _names(time), _names(columns)
    required = _names((*required, *times)) if required else ()
    if decimal not in (None, ".", ","):
        raise SojournError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    if len(times) > 2:
        raise SojournError("time= takes one column, or two: the date and the time of day.")
    if not isinstance(where or {}, Mapping) or not isinstance(melt or {}, Mapping):
        raise SojournError(
            "where= and melt= take a dict, such as where={'room': 'A'} or melt={'status': 'wave*'}."
        )
    options = ReadOptions(
        required=tuple(name for name in required if name not in _names(optional)),
        optional=_names(optional) + times,
        times=times,
        labels=_names(labels),
        codes=_names(codes),
        separator=checked_separator(separator),
        decimal=decimal,
        day_first=None if day_first is None else bool(day_first),
        missing=None if missing is None else _names(missing),
        sheet=sheet,
        keep_empty_rows=keep_empty_rows,
        exact_labels=exact_labels,
        encoding=encoding,
        strict=strict,
        where={name: _names(values) for name, values in (where or {}).items()},
        melt={name: _names(patterns) for name, patterns in (melt or {}).items()},
    )
    frame = _frame(read_cells(source, options), options)
    pa.default_memory_pool().release_unused()  # the text's memory is better spent on the fit
    return frame


def _names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(dict.fromkeys(map(str, names))) if several else (str(names),)


def checked_separator(separator: str | None) -> str | None:
    """The character that the option stands for."""
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0' or mark.isalnum()):
        raise SojournError(f"The separator must be one character, 'tab' or 'space', not {mark!r}.")
    return mark


def _frame(sheet: Sheet, options: ReadOptions) -> pd.DataFrame:
    sheet.names = list(map(unescaped, sheet.names))
    select_rows(sheet, options)
    if options.melt:
        melt_waves(sheet, options)
    time = options.time or "time"
    # pandas writes an index of times without a name.
    unnamed = [k for k, name in enumerate(sheet.names) if not name and holds_dates(sheet.columns[k])]
    if unnamed and header.locate(time, sheet.names, sheet.file) is None:
        sheet.names[unnamed[0]] = time
    places = header.choose(sheet.names, options.required, options.optional, sheet.file)
    if options.time in places:
        options = _with_time_of_day(sheet, places, options)
    if options.time in places and sheet.columns[places[options.time]].null_count:
        # Such as the rows of a remark beside the table that runs on below it.
        sheet.keep(np.any([sheet.columns[place].is_valid() for place in places.values()], axis=0))
    if not len(sheet.lines):
        raise SojournError(f"There are no rows of data below the header of {sheet.file}.")
    names = list(places)
    labelled = (header.locate(name, names, sheet.file) for name in options.labels)
    options = replace(options, labels=tuple(names[place] for place in labelled if place is not None))
    columns = {name: read_column(name, sheet.columns[k], sheet, options) for name, k in places.items()}
    for k, name in enumerate(sheet.names if ANY_TIMES in options.optional else ()):
        is_timed = name.lower() in TIME_NAMES or holds_dates(sheet.columns[k])
        if is_timed and k not in places.values() and name not in columns:
            with suppress(SojournError):
                columns[name] = read_column(name, sheet.columns[k][:HEAD], sheet, options)
    frame = pd.DataFrame(columns, copy=True)  # Arrow's own memory is read-only
    if options.real_values:
        frame.attrs[REAL_VALUES] = True
    frame.attrs[SOURCE] = sheet.rows.source
    if sheet.notes:
        frame.attrs[NOTES] = "\n".join(sheet.notes)
    return frame


def _with_time_of_day(sheet: Sheet, places: dict[str, int], options: ReadOptions) -> ReadOptions:
    """Join two named columns. One that was not named comes along, as only a model knows whether dates repeat."""
    date, time = options.times[0], options.times[-1]
    if time != date and time in places:
        if (whole := joined(sheet.columns[places[date]], sheet.columns[places[time]])) is not None:
            sheet.columns[places[date]] = whole.cast(pa.string())
    elif dates_repeat(sheet.columns[places[date]][:HEAD]):
        others = {name: sheet.columns[k] for k, name in enumerate(sheet.names) if k != places[date]}
        if beside := time_of_day_among(others):
            places.setdefault(beside, sheet.names.index(beside))
            return replace(options, times=(date, beside))
    return replace(options, times=(date,))
