"""The sequences of a live feed, whose readings may alternate."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from sojourn.errors import SojournError
from sojourn.formulas.levels import positions
from sojourn.inference.online.cells import Cells, Memo, Row, read_label
from sojourn.inference.online.feed import Feed
from sojourn.inference.online.filter import FilterModel
from sojourn.model.of_group import of_group
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.groups import known_labels

MAX_SEQUENCES = 10_000  # at a few KB each
Key = tuple[tuple[str, str], ...]  # a sequence's label in each column that the reading has


class Feeds:
    """A group that the model knows has its own effects; any other is taken to be typical.

    Beyond `limit` sequences, the one that has been silent for longest is forgotten.
    """

    def __init__(self, model: Parameterised, limit: int) -> None:
        self.model, spec = model, model.spec
        if spec.hold and spec.time and spec.step is None:
            raise SojournError(
                "A tracker cannot learn the step from a log of changes. Give the model a step=."
            )
        self.limit, self.has_forgotten = limit, False
        self.cells = Cells(spec)
        self.names = tuple(dict.fromkeys((*spec.sequence, *spec.groups)))
        self.by_key: OrderedDict[Key, Feed] = OrderedDict()  # the latest to be heard from comes last
        self._filter_models = Memo(self._of_groups, MAX_SEQUENCES)

    def key(self, reading: Mapping[str, Any], flags: list[str]) -> Key | None:
        """None if the reading's sequence is blank. Readings without that column are one sequence."""
        key: Key = ()
        for name in self.names:
            if name in reading:
                label, fault = read_label(reading[name])
                if fault:
                    flags.append(f"{name}: {fault}")
                    return None
                key += ((name, str(label)),)
        return key

    def of(self, key: Key, flags: list[str]) -> Feed:
        if (feed := self.by_key.get(key)) is None:
            if self.has_forgotten:
                flags.append(f"{self.names[0]}: new or forgotten")
            return self.begin(key)
        self.by_key.move_to_end(key)
        return feed

    def begin(self, key: Key) -> Feed:
        feed = self.by_key[key] = Feed(self._filter_model_of(key))
        while len(self.by_key) > self.limit:
            self.by_key.popitem(last=False)
            self.has_forgotten = True
        return feed

    def _filter_model_of(self, key: Key) -> FilterModel:
        spec = self.model.spec
        groups = [(name, text) for name, text in key if name in spec.groups]
        known = [(name, text) for name, text in groups if positions([text], known_labels(spec, name))[0] >= 0]
        return self._filter_models(*known)

    def _of_groups(self, *known: tuple[str, str]) -> FilterModel:
        model = of_group(self.model, dict(known)) if self.model.spec.groups else self.model
        return FilterModel(model, self.cells)

    def divided(self, data: Any) -> list[tuple["Feeds", Any, Row]]:
        """A table as the parts that have one model, each with its feeds and the labels that set it apart."""
        return [(self, data, {})]

    def carried(self, model: Parameterised) -> "Feeds":
        """Under another model of the same columns."""
        feeds, old, new = Feeds(model, self.limit), self.model.spec, model.spec
        for role, before, now in (
            ("responses", sorted(old.responses), sorted(new.responses)),
            ("time column", old.time, new.time),
            ("setting hold", old.hold, new.hold),
            ("columns of sequences and groups", list(self.names), list(feeds.names)),
        ):
            if before != now:
                raise SojournError(f"It has the {role} {before!r}, and this model has {now!r}.")
        for name in new.covariates:
            if name in feeds.cells.names and name not in self.cells.names:
                raise SojournError(f"It has kept no values of {name!r}, which this model reads.")
        feeds.has_forgotten = self.has_forgotten
        for key, feed in self.by_key.items():
            feeds.by_key[key] = feed.carried(feeds._filter_model_of(key))
        return feeds

    def saved(self) -> dict[str, Any]:
        sequences = [{"labels": dict(key), **feed.saved()} for key, feed in self.by_key.items()]
        return {"limit": self.limit, "has_forgotten": self.has_forgotten, "sequences": sequences}

    def restore(self, saved: dict[str, Any]) -> None:
        self.limit, self.has_forgotten = saved["limit"], saved["has_forgotten"]
        for sequence in saved["sequences"]:
            self.begin(tuple(sequence["labels"].items())).restore(sequence)
