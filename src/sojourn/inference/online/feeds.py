"""The sequences of a live feed, whose readings may alternate."""

from collections.abc import Mapping
from typing import Any

from sojourn.formulas.levels import positions
from sojourn.inference.online.cells import Cells, read_label
from sojourn.inference.online.feed import Feed
from sojourn.inference.online.filter import Machinery
from sojourn.model.parameterised import Parameterised
from sojourn.model.random.groups import known_labels
from sojourn.model.random.own import of_group


class Feeds:
    """A group that the model knows has its own effects; any other is taken to be typical."""

    def __init__(self, model: Parameterised) -> None:
        self._model, spec = model, model.spec
        self._cells = Cells(spec)
        self._names = tuple(dict.fromkeys((*spec.sequence, *spec.groups)))
        self._machinery: dict[tuple[Any, ...], Machinery] = {}
        self._feeds: dict[tuple[Any, ...], Feed] = {}

    def of(self, reading: Mapping[str, Any], flags: list[str]) -> Feed | None:
        """None if the reading's sequence is blank. Readings without that column are one sequence."""
        key: tuple[Any, ...] = ()
        for name in self._names:
            if name in reading:
                label, fault = read_label(reading[name])
                if fault:
                    flags.append(f"{name}: {fault}")
                    return None
                key += ((name, str(label)),)
        if (feed := self._feeds.get(key)) is None:
            feed = self._feeds[key] = Feed(self._machinery_of(dict(key)))
        return feed

    def _machinery_of(self, labels: Mapping[str, Any]) -> Machinery:
        model, spec = self._model, self._model.spec
        known = {
            name: labels[name]
            for name in spec.groups
            if name in labels and positions([labels[name]], known_labels(spec, name))[0] >= 0
        }
        if (key := tuple(known.items())) not in self._machinery:
            self._machinery[key] = Machinery(of_group(model, known) if spec.groups else model, self._cells)
        return self._machinery[key]
