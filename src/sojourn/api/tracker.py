"""Tracker: the filter for a live feed."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.api.arguments import generator
from sojourn.arrays import Array, Seed
from sojourn.diagnostics.text import some
from sojourn.errors import SojournError, warn, whole_number
from sojourn.inference.online import state_file
from sojourn.inference.online.feed import Feed
from sojourn.inference.online.feeds import MAX_SEQUENCES, Feeds, Key
from sojourn.inference.online.fleet import FleetFeeds
from sojourn.inference.online.history import History, plain_rows
from sojourn.inference.states.new_data import checked_choice
from sojourn.model import file, fleet
from sojourn.model.fleet import GroupModels
from sojourn.model.parameterised import Parameterised
from sojourn.printable import printable
from sojourn.timegrid.tables.groups import spelt_label

Tracked = Parameterised | GroupModels


class Tracker:
    """Made by `tracker()` or `load`. Each reading takes constant time and memory, and none stops it.

    Attributes
    ----------
    flags : tuple of str
        What was amiss with the last reading, such as "co2: unreadable" or "time: late". A value that was not
        scored always has one.
    skipped : bool
        Whether the last reading was ignored, as its time was late, repeated or unreadable, or its group has no model.
    count : int
        How many readings `update` has been given, skipped ones included.

    Examples
    --------
    >>> tracker = hmm.tracker()
    >>> for reading in [0.2, "oops", 4.1]:
    ...     probabilities = tracker.update(reading)
    >>> tracker.count
    3
    """

    def __init__(self, model: Tracked, seed: int) -> None:
        kind: type = FleetFeeds if isinstance(model, GroupModels) else Feeds
        self._feeds = kind(model, MAX_SEQUENCES)
        self._seed = seed
        self._spec, self._columns = model.spec, model.spec.responses
        self._known_states: bool | None = None
        self._key: Key | None = None
        self._residuals: dict[str, float] | None = {}
        self._alarms: dict[str, float] | None = {}
        self.flags: tuple[str, ...] = ()
        self.skipped, self.count = False, 0

    def _choose(self, known_states: bool | None, max_sequences: int | None) -> None:
        """What is left unsaid stays as it was."""
        if known_states is not None:
            self._known_states = checked_choice(known_states)
        if max_sequences is not None:
            self._feeds.limit = whole_number("max_sequences", max_sequences)

    def _take_history(self, data: Any) -> None:
        refusals = []
        for feeds, rows, labels in self._feeds.divided(data):
            try:
                readings = History(feeds, rows, self._known_states is not False).last_readings()
            except SojournError as error:
                readings = plain_rows(feeds.model.spec, rows)
                refusals.append((tuple(labels.values()), error))
            for reading in readings:
                self.update(reading | labels)
        for label, refusal in refusals[:1]:
            whose = f" of {some(spelt_label(item) for item, _ in refusals)}" if label else ""
            doubt = f"The history{whose} is taken row by row, as a feed is, since as a table it is refused: {refusal}"
            warn([doubt], 3)
        self.count = 0

    def update(self, row: Any) -> Array:
        """Take one more reading: a step of the forward algorithm.

        Parameters
        ----------
        row : dict or value
            Values by column; with one response it may be just the value. A value that is unreadable or out of range
            counts as missing. Without a time, a reading is the step after the last.

        Returns
        -------
        ndarray, (states,)
            P(state now | the readings so far).

        Examples
        --------
        >>> hmm.tracker().update({"y": 2.0}).round(2)
        array([0.67, 0.33])
        """
        reading = row if type(row) is dict else self._as_mapping(row)
        flags: list[str] = []
        if (column := self._spec.known_states) and self._known_states is False:
            reading = {name: cell for name, cell in reading.items() if name != column}
        self._key = key = self._feeds.key(reading, flags)
        feed = None if key is None else self._feeds.of(key, flags)
        self.skipped = feed is None or not feed.take(reading, flags)
        if column and self._known_states is None and feed and not self.skipped and feed.filter.is_known:
            flags.append(f"{column}: used as the state")
        self.flags, self.count = tuple(flags), self.count + 1
        self._residuals = self._alarms = {} if self.skipped else None
        return self.probabilities if feed is None else feed.filter.probabilities.copy()

    @property
    def _feed(self) -> Feed | None:
        return None if self._key is None else self._feeds.by_key[self._key]

    def _uniform(self, column: str) -> float:
        """It follows from the reading's place in its sequence, whatever was asked or replayed before."""
        assert self._feed is not None
        place = ascii((self._seed, self._key, self._feed.filter.count, column)).encode()
        return (int.from_bytes(hashlib.blake2b(place, digest_size=6).digest()) + 0.5) / 2**48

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
        """The states' numbers, or their names, in the order of the probabilities.

        Returns
        -------
        list

        Examples
        --------
        >>> hmm.tracker().states
        [0, 1]
        """
        return self._spec.labels

    @property
    def probabilities(self) -> Array:
        """The result of the last `update`.

        Returns
        -------
        ndarray, (states,)
            P(state now | the readings so far); NaN before the first reading of a sequence.

        Examples
        --------
        >>> hmm.tracker(history=[0.0, 4.0]).probabilities.round(2)
        array([0., 1.])
        """
        if (feed := self._feed) is None:
            return np.full(self._spec.states, np.nan)
        return feed.filter.probabilities.copy()

    @property
    def state(self) -> Any:
        """The most probable state now.

        Returns
        -------
        int, str or None
            None before the first reading.

        Examples
        --------
        >>> hmm.tracker(history=[0.0, 4.0]).state
        1
        """
        probabilities = self.probabilities
        return None if math.isnan(probabilities[0]) else self.states[probabilities.argmax()]

    @property
    def time(self) -> Any:
        """The step of the grid that the tracker stands at.

        Returns
        -------
        Timestamp, number or None
            None before the first reading.

        Examples
        --------
        >>> timed = sj.Model(2, sj.Normal("y"), time="t", step=1).given(hmm.parameters)
        >>> float(timed.tracker(history={"t": [7, 8], "y": [0.0, 4.0]}).time)
        8.0
        """
        return None if self._feed is None else self._feed.filter.clock.now

    @property
    def residuals(self) -> dict[str, float]:
        """The last reading's forecast pseudo-residuals.

        Returns
        -------
        dict of float
            By response; NaN where it was not scored.

        Examples
        --------
        >>> list(hmm.tracker(history=[0.0, 0.5]).residuals)
        ['y']
        """
        if self._residuals is None and self._feed is not None:
            self._residuals = self._feed.filter.residuals(self._uniform)
        return dict.fromkeys(self._columns, math.nan) | (self._residuals or {})

    @property
    def alarms(self) -> dict[str, float]:
        """As `residuals`, but a value whose lags are missing is judged too, by its forecast over the gap.

        Returns
        -------
        dict of float
            By response.

        Examples
        --------
        >>> list(hmm.tracker(history=[0.0, 0.5]).alarms)
        ['y']
        """
        if self._alarms is None and self._feed is not None:
            self._alarms = self._feed.filter.gap_residuals(self._uniform)
        return self.residuals | (self._alarms or {})

    @property
    def residual(self) -> float:
        """The largest in size of `alarms`.

        Returns
        -------
        float
            Standard Normal while the model holds, so one beyond ±4 is an alarm.

        Examples
        --------
        >>> bool(hmm.tracker(history=[0.0, 12.0]).residual > 4)
        True
        """
        return max((z for z in self.alarms.values() if z == z), key=abs, default=math.nan)

    def save(self, path: str | Path) -> None:
        """Write all that the tracker knows to a JSON file, whole or not at all.

        The file holds the model, and up to about 200 of each sequence's latest readings. `sojourn.load(path)`
        gives the tracker back, and `tracker(state=path)` carries it over to a refitted model.

        Parameters
        ----------
        path : str or Path
            It is refused while `sojourn track` keeps its state there.

        Examples
        --------
        >>> hmm.tracker(history=[0.0, 4.0]).save("tracker.json")
        >>> sj.load("tracker.json").state
        1
        """
        state_file.save(path, self._saved())

    def _saved(self) -> dict[str, Any]:
        last = {
            "has_sequence": self._key is not None,
            "flags": self.flags,
            "skipped": self.skipped,
            "residuals": file.json_ready(list(self.residuals.values())),
            "alarms": file.json_ready(list(self.alarms.values())),
        }
        model = self._feeds.model
        return {
            "model": model.document if isinstance(model, GroupModels) else file.to_document(model),
            "seed": self._seed,
            "known_states": self._known_states,
            "count": self.count,
            "last": last,
        } | self._feeds.saved()

    def _restore(self, saved: dict[str, Any]) -> None:
        self._feeds.restore(saved)
        self._known_states, self.count, last = saved["known_states"], saved["count"], saved["last"]
        self._key = next(reversed(self._feeds.by_key)) if last["has_sequence"] else None
        self.flags, self.skipped = tuple(last["flags"]), last["skipped"]
        self._residuals, self._alarms = (
            dict(zip(self._columns, map(float, last[name]), strict=True)) for name in ("residuals", "alarms")
        )

    def _carry_over(self, model: Tracked) -> None:
        if type(model) is not type(self._feeds.model):
            kinds = ("a fleet", "one model") if isinstance(model, Parameterised) else ("one model", "a fleet")
            raise SojournError("It tracks {}, and this is {}.".format(*kinds))
        self._residuals, self._alarms = self.residuals, self.alarms
        self._feeds, self._spec, self._columns = self._feeds.carried(model), model.spec, model.spec.responses

    def __repr__(self) -> str:
        shares = [f"{state}: {p:.3f}" for state, p in zip(self.states, self.probabilities, strict=True)]
        return printable(f"Tracker({'no reading yet' if self.state is None else ', '.join(shares)})")


def make_tracker(
    model: Tracked,
    seed: Seed,
    known_states: bool | None,
    history: Any,
    state: str | Path | None,
    max_sequences: int | None,
) -> Tracker:
    """As `HMM.tracker` documents it."""
    if state is None:
        tracker = Tracker(model, int(generator(seed).integers(2**53)))
    elif history is None:
        tracker = load_tracker(state, model)
    else:
        raise SojournError("A tracker goes on from history= or from state=. Give one of them.")
    tracker._choose(known_states, max_sequences)
    if history is not None:
        tracker._take_history(history)
    return tracker


def is_refitted(saved: state_file.Saved, model: Tracked) -> bool:
    """Whether the state was saved under another model."""
    old = saved.content["model"]
    if isinstance(model, GroupModels):
        return json.dumps(old) != json.dumps(model.document)
    return not file.is_same_model(old, model)


def _own_model(saved: state_file.Saved) -> Tracked:
    document = saved.content["model"]
    return (fleet if document["format"] == file.FLEET_FORMAT else file).from_document(document)


def resumed(saved: state_file.Saved, path: str | Path, model: Tracked | None = None) -> Tracker:
    """The tracker after all of a file's answered readings, under `model` or else its own."""
    try:
        own = model if model and not is_refitted(saved, model) else _own_model(saved)
        tracker = Tracker(own, saved.content["seed"])
        tracker._restore(saved.content)
        for reading in saved.readings:
            tracker.update(reading)
        if model is not None and model is not own:
            tracker._carry_over(model)
    except SojournError as error:
        raise SojournError(
            f"Cannot resume the tracker in {path}. {error} Name another file, and start it from history= (--history)."
        ) from error
    return tracker


def load_tracker(path: str | Path, model: Tracked | None = None) -> Tracker:
    saved = state_file.read(path)
    tracker = resumed(saved, path, model)
    if saved.unanswered is not None:
        tracker.update(saved.unanswered)
    return tracker
