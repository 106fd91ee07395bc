"""How long the chains run: how much preparation they repay, the memory that they need, and stopping them early."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sojourn.errors import SojournError, whole_number
from sojourn.progress import announce

_MAX_CHAINS = 1000
_LEAST_IN_EARNEST = 100  # sweeps
_GIGABYTES = 4
_COPIES = 4  # of the draws, while they are relabelled and summed up; 2.8 were measured for Gibbs sweeps


@dataclass(frozen=True)
class Schedule:
    """Each of `chains` keeps `draws` sweeps after `burn_in`."""

    draws: int
    burn_in: int
    chains: int
    keeps_from: float = math.inf  # on the monotonic clock: from then on, Ctrl-C keeps the draws so far

    @classmethod
    def checked(cls, draws: int, burn_in: int, chains: int, keeps_from: float = math.inf) -> "Schedule":
        return cls(
            whole_number("draws", draws),
            whole_number("burn_in", burn_in, least=0),
            whole_number("chains", chains, most=_MAX_CHAINS),
            keeps_from,
        )

    @property
    def sweeps(self) -> int:
        return self.burn_in + self.draws

    @property
    def is_trial(self) -> bool:
        """Whether the run is too short to conclude from, so that a full search for starts would be wasted on it."""
        return self.sweeps < _LEAST_IN_EARNEST

    @property
    def scouted_steps(self) -> int:
        """The part of long data on which to look for starts."""
        return 5_000 if self.is_trial else 50_000

    @property
    def doubts(self) -> tuple[str, ...]:
        doubt = (
            f"With under {_LEAST_IN_EARNEST} draws and burn_in in all, this is a trial run. Its search for starts "
            "was brief, so all chains may have missed the best mode."
        )
        return (doubt,) if self.is_trial else ()

    def check_room(self, numbers_a_draw: int, other_bytes: int) -> None:
        """`other_bytes` are those of all chains' paths and groups, which do not grow with the draws."""
        text = os.environ.get("SOJOURN_MEMORY") or str(_GIGABYTES)
        limit = whole_number("SOJOURN_MEMORY", int(text) if text.isdecimal() else text)
        a_draw = 8 * _COPIES * numbers_a_draw * self.chains
        if self.draws > (most := (limit * 10**9 - other_bytes) // a_draw):
            needed = -(-(self.draws * a_draw + other_bytes) // 10**9)
            fewer = f"fewer draws (at most {most:,}) or chains" if most > 0 else "fewer chains"
            raise SojournError(
                f"This sampling would need up to {needed:,} GB of memory, and the limit is {limit:,}. Ask for {fewer}, "
                f"or set the environment variable SOJOURN_MEMORY={needed} if this machine has that much."
            )

    @contextmanager
    def interruptible(self, has_draws: Callable[[], bool]) -> Iterator[None]:
        """Ctrl-C ends only the block, if there is something to keep."""
        try:
            yield
        except KeyboardInterrupt:
            if time.monotonic() < self.keeps_from or not has_draws():
                raise
            announce("Summing up the draws so far; Ctrl-C again drops them", 1)
