"""Groups of flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

DataPath = Annotated[str, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Model")
@dataclass(frozen=True)
class ModelFlags:
    """The arguments of `Model`.

    Parameters
    ----------
    emission
        A column, or a family such as "Normal('log(co2 - 350)', ar=1)". Repeat it for more columns.
    states
        A count (3), counts to choose from (2-5), or names (low,high). By default 1-5.
    transitions
        A formula for every off-diagonal logit, such as "temperature + lag(co2)".
    stay
        A formula for the logits of staying, such as "cyclic(time, period='1D', df=4)".
    forbid
        A move that cannot happen, as FROM,TO. Repeat it for more.
    order
        How many past states a move depends on.
    initial
        stationary, free, uniform, probabilities such as 0.3,0.7, or a formula. By default stationary, or free
        if the model or the first steps of many sequences speak against that.
    time
        The column of time stamps or step numbers. Repeat it for a date and a time of day.
    step
        The grid, such as 5min. Inferred if left out; 1B counts absent working days as missing, not as holidays.
    timezone
        The clock that cycles follow, such as Europe/Copenhagen.
    hold
        The rows are a log of changes: a value holds until the next row.
    duplicates
        Which value a repeated time takes: first, last or mean.
    sequence
        The column that separates independent sequences. Repeat it for more.
    known_states
        A column that holds the state where it is known.
    order_by
        The parameter, such as y.sd, or the response that numbers the states. By default the first one's mean.
    model
        A TOML file with these settings. Flags override it.
    """

    emission: list[str] | None = None
    states: str | None = None
    transitions: str | None = None
    stay: str | None = None
    forbid: list[str] | None = None
    order: int | None = None
    initial: str | None = None
    time: list[str] | None = None
    step: str | None = None
    timezone: str | None = None
    hold: bool | None = None
    duplicates: str | None = None
    sequence: list[str] | None = None
    known_states: str | None = None
    order_by: str | None = None
    model: Path | None = None


@Parameter(name="*", group="Reading")
@dataclass(frozen=True)
class ReadingFlags:
    """The arguments of `read_table`.

    Parameters
    ----------
    where
        Keep the rows with this value, as COLUMN=VALUE. Repeat it for more columns or values.
    melt
        Make a row of each wave's column, as NAME=PATTERN, such as "status=wave*", or NAME=A,B,C.
    decimal
        The decimal mark: . or ,
    day_first
        Whether 01/02/2024 is in February.
    separator
        The character between cells, or tab or space.
    missing
        Another spelling of a missing value, such as -999. Repeat it for more. NA says that such a value is real.
    labels
        A column of categories in which text stands beside numbers. Repeat it for more.
    sheet
        A workbook's sheet or a zip file's member, by name or by number from 1.
    keep_empty_rows
        Take an empty row as a step without values.
    exact_labels
        Take labels that differ only in letter case as different categories.
    encoding
        Of text that is not UTF-8, UTF-16 or Western Windows text.
    """

    where: list[str] | None = None
    melt: list[str] | None = None
    decimal: str | None = None
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None
    separator: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    labels: list[str] | None = None
    sheet: str | None = None
    keep_empty_rows: bool = False
    exact_labels: bool = False
    encoding: str | None = None


NO_MODEL_FLAGS, NO_READING_FLAGS = ModelFlags(), ReadingFlags()
