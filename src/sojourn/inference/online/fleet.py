"""The sequences of a live feed whose groups each have their own model."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

from sojourn.errors import SojournError, warn
from sojourn.inference.online.cells import Row, read_label
from sojourn.inference.online.feed import Feed
from sojourn.inference.online.feeds import Feeds, Key
from sojourn.model import file
from sojourn.model.fleet import GroupModels
from sojourn.timegrid.tables.groups import Label, grouped, spelt_label


class FleetFeeds:
    """Stands in for the `Feeds` of the latest reading's group, so each group is tracked just as it would be alone.

    `limit` is for the sequences of each group.
    """

    def __init__(self, fleet: GroupModels, limit: int) -> None:
        self.model, self._limit = fleet, limit
        self._groups: dict[Label, Feeds] = {}  # those that have had a reading
        self._latest: Label = ()

    @property
    def limit(self) -> int:
        return self._limit

    @limit.setter
    def limit(self, limit: int) -> None:
        self._limit = limit
        for feeds in self._groups.values():
            feeds.limit = limit

    @property
    def by_key(self) -> OrderedDict[Key, Feed]:
        return self._groups[self._latest].by_key

    def key(self, reading: Mapping[str, Any], flags: list[str]) -> Key | None:
        """None also if the reading's group has no model."""
        fleet, parts = self.model, []
        for name in fleet.by:
            part, fault = read_label(reading.get(name))
            if fault:
                flags.append(f"{name}: {fault}")
                return None
            parts.append(part)
        # A line has no column around it to show that 7.0 is the label 7.
        label = fleet.known(tuple(parts)) or tuple(read_label(part, frozenset())[0] for part in parts)
        if label not in fleet.models:
            flags.append(
                f"{' and '.join(fleet.by)}: {'not fitted' if label in fleet.failures else 'unknown'}"
            )
            return None
        self._latest = label
        return self._of_group(label).key(reading, flags)

    def of(self, key: Key, flags: list[str]) -> Feed:
        return self._groups[self._latest].of(key, flags)

    def _of_group(self, label: Label) -> Feeds:
        if label not in self._groups:
            self._groups[label] = Feeds(self.model.models[label], self._limit)
        return self._groups[label]

    def divided(self, data: Any) -> Iterator[tuple[Feeds, Any, Row]]:
        """A table as the rows of each group that has a model, with its feeds and its labels by column."""
        fleet = self.model
        for label, rows in grouped(data, fleet.by):
            if (known := fleet.known(label)) and known in fleet.models:
                yield self._of_group(known), rows, dict(zip(fleet.by, known, strict=True))

    def carried(self, fleet: GroupModels) -> "FleetFeeds":
        """Under a refitted fleet. A group that it lacks keeps what it had, for a later one.

        One that cannot go on, as its step has changed, begins anew. If none can, the fleet is refused.
        """
        fleet.check_columns(self.model.by)
        result, refusals = FleetFeeds(fleet, self._limit), {}
        for label, feeds in self._groups.items():
            known = fleet.known(label) or label
            model = fleet.models.get(known, feeds.model)
            try:
                is_same = file.is_same_model(file.to_document(feeds.model), model)
                result._groups[known] = feeds if is_same else feeds.carried(model)
            except SojournError as error:
                refusals[known] = error
                for key in feeds.by_key:
                    result._of_group(known).begin(key)
        if refusals and len(refusals) == len(result._groups.keys() & fleet.models.keys()):
            raise next(iter(refusals.values()))
        warn(f"The tracker of {spelt_label(label)} begins anew. {error}" for label, error in refusals.items())
        result._latest = self._latest and (fleet.known(self._latest) or self._latest)
        return result

    def saved(self) -> dict[str, Any]:
        groups = [
            {"label": label, **feeds.saved()}
            | ({} if label in self.model.models else {"model": file.to_document(feeds.model)})
            for label, feeds in self._groups.items()
        ]
        return {"limit": self._limit, "latest": self._latest, "groups": groups}

    def restore(self, saved: dict[str, Any]) -> None:
        self._limit, self._latest = saved["limit"], tuple(saved["latest"])
        for group in saved["groups"]:
            label = tuple(group["label"])
            if "model" in group:
                self._groups[label] = Feeds(file.from_document(group["model"]), self._limit)
            self._of_group(label).restore(group)
