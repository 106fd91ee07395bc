"""Like families of one column each, taken as one family of several."""

from collections.abc import Sequence
from dataclasses import replace

from sojourn.families.base import Family
from sojourn.families.multivariate import Multivariate


class Independent(Multivariate, listed=False):
    """Each parameter of the margins gains an axis of columns. It has no density of its own: its emission has."""

    def __init__(self, margins: Sequence[Family]) -> None:
        first = margins[0]
        self._margins, self._name = tuple(margins), None
        self.kind, self.column = first.kind, f"{first.column}..{margins[-1].column}"
        self.parameters = tuple(replace(item, shape=(len(margins),)) for item in first.parameters)
        super().__init__(first.response.text)
