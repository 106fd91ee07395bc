"""Tracker: the filter for a live feed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.inference.new_data import checked_choice
from sojourn.inference.online.feed import Feed
from sojourn.inference.online.feeds import Feeds
from sojourn.inference.residuals import own_stream
from sojourn.model.parameterised import Parameterised


class Tracker:
    """Made by `tracker()`. Each reading takes constant time and memory, and none stops it.

    flags: what was amiss with the last reading, such as "co2: unreadable" or "time: late".
    skipped: whether the last reading was ignored, as its time was late, repeated or unreadable.
    """

    def __init__(
        self, model: Parameterised, rng: np.random.Generator, known_states: bool | None = None
    ) -> None:
        self._known_states = checked_choice(known_states)
        self._spec, self._feeds, self._rng = model.spec, Feeds(model), own_stream(rng)
        self._columns = model.spec.responses
        self._feed: Feed | None = None
        self._residuals: dict[str, float] | None = {}
        self._alarms: dict[str, float] | None = {}
        self.flags: tuple[str, ...] = ()
        self.skipped = False

    def update(self, row: Any) -> Array:
        """P(state now | the readings so far), after one more reading.

        `row` maps columns to values; with one response it may be just the value. A value that is unreadable
        or out of range counts as missing. Without a time, a reading is the step after the last.
        """
        reading = row if type(row) is dict else self._as_mapping(row)
        flags: list[str] = []
        if (column := self._spec.known_states) and self._known_states is False:
            reading = {name: cell for name, cell in reading.items() if name != column}
        self._feed = feed = self._feeds.of(reading, flags)
        self.skipped = feed is None or not feed.take(reading, flags)
        if column and self._known_states is None and feed and not self.skipped and feed.filter.is_known:
            flags.append(f"{column}: used as the state")
        self.flags = tuple(flags)
        self._residuals = self._alarms = {} if self.skipped else None
        return self.probabilities

    def _as_mapping(self, row: Any) -> Mapping[str, Any]:
        if hasattr(row, "keys"):
            return row if isinstance(row, Mapping) else dict(row)
        if hasattr(row, "_asdict"):
            return row._asdict()
        cells = np.ravel(np.array(row, object)) if isinstance(row, list | tuple | np.ndarray) else [row]
        if row is not None and len(cells) != len(self._columns):
            raise SojournError(
                f"A reading must be a dict by column, or a value for each of {list(self._columns)}."
            )
        return dict(zip(self._columns, cells, strict=False))

    @property
    def states(self) -> list[Any]:
        """The states' numbers, or their names, in the order of the probabilities."""
        return self._spec.labels

    @property
    def probabilities(self) -> Array:
        """The result of the last `update`; missing before the first reading of a sequence."""
        if self._feed is None:
            return np.full(self._spec.states, np.nan)
        return self._feed.filter.probabilities.copy()

    @property
    def state(self) -> Any:
        """The most probable state now."""
        probabilities = self.probabilities
        return None if math.isnan(probabilities[0]) else self.states[probabilities.argmax()]

    @property
    def time(self) -> Any:
        """The step of the grid that the tracker stands at."""
        return None if self._feed is None else self._feed.filter.clock.now

    @property
    def residuals(self) -> dict[str, float]:
        """The last reading's pseudo-residual for each response; NaN where it was not scored."""
        if self._residuals is None and self._feed is not None:
            self._residuals = self._feed.filter.residuals(self._rng)
        return dict.fromkeys(self._columns, math.nan) | (self._residuals or {})

    @property
    def alarms(self) -> dict[str, float]:
        """As `residuals`, but a value whose lags are missing is judged too, by its forecast over the gap."""
        if self._alarms is None and self._feed is not None:
            self._alarms = self._feed.filter.gap_residuals(self._rng)
        return self.residuals | (self._alarms or {})

    @property
    def residual(self) -> float:
        """Standard Normal while the model holds, so one beyond ±4 is an alarm. The largest in size of `alarms`."""
        return max((z for z in self.alarms.values() if z == z), key=abs, default=math.nan)

    def __repr__(self) -> str:
        shares = ", ".join(
            f"{state}: {p:.3f}" for state, p in zip(self.states, self.probabilities, strict=True)
        )
        return f"Tracker({'no reading yet' if self.state is None else shares})"
