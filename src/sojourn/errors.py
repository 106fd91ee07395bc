"""The one error and the one warning that users see."""

import difflib
import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from sojourn.printable import printable


class SojournError(ValueError):
    """Something in the data, the model or the call that the user can put right. It is a `ValueError`.

    Examples
    --------
    >>> try:
    ...     model.fit({"Y": [1.0, 2.0]})
    ... except sj.SojournError as error:
    ...     print(error)
    There is no column 'y'. ...
    """

    # A column and its value, if that looks like a missing-value code.
    suspect: tuple[str, float] | None = None

    def __str__(self) -> str:
        return printable(super().__str__())


class SojournWarning(UserWarning):
    """A result was produced, but there is a stated reason to doubt it.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", sj.SojournWarning)
    ...     hasty = model.fit(data, max_iterations=1)
    >>> caught[0].category is sj.SojournWarning
    True
    """


def warn(doubts: Iterable[str], depth: int = 1) -> None:
    """The warnings point at the user's line, which is `depth` calls above the caller."""
    for doubt in doubts:
        warnings.warn(printable(doubt), SojournWarning, stacklevel=2 + depth)


def failure_text(error: BaseException) -> str:
    """Why one of many jobs failed. An error that is not ours needs its name to make sense."""
    return str(error) if isinstance(error, SojournError) else f"{type(error).__name__}: {error}".rstrip(": ")


def unknown(kind: str, name: object, choices: Iterable[object]) -> SojournError:
    """The error for a name that is not among the choices, with the nearest ones."""
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(name), names, n=3, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return SojournError(f"There is no {kind} {name!r}.{hint} The choices are: {listed or 'none'}.")


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """The value of an argument that counts something."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SojournError(f"{name} must be a whole number of at least {least}, not {value!r:.60}.")
    if most is not None and int(value) > most:
        raise SojournError(f"{name} is {value:,}, and the limit is {most:,}.")
    return int(value)


def interval_level(level: Any) -> float:
    """The value of an argument that gives the probability within an interval."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise SojournError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)
