"""Running any sampler: burn-in and then draws, a chunk at a time, with progress and Ctrl-C."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from sojourn.errors import SojournError, whole_number
from sojourn.progress import announce

SEARCHED_STEPS = 50_000  # of long data: enough to tell modes apart, and it bounds the cost of the search
_MAX_CHAINS = 1000  # more is a slip, such as draws and chains exchanged
_GIGABYTES = 4  # what a laptop can spare
_COPIES = 4  # of the draws, while they are relabelled and summed up; 2.8 were measured for Gibbs sweeps


@dataclass
class Schedule:
    """Each of `chains` keeps `draws` sweeps after `burn_in`."""

    draws: int
    burn_in: int
    chains: int
    keeps_from: float = math.inf  # on the monotonic clock: from then on, Ctrl-C keeps the draws so far

    def __post_init__(self) -> None:
        self.draws = whole_number("draws", self.draws)
        self.burn_in = whole_number("burn_in", self.burn_in, least=0)
        self.chains = whole_number("chains", self.chains, most=_MAX_CHAINS)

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


class Sampler(Protocol):
    """Chains that move together. Their sweeps are numbered from -burn_in, so a draw's number is its place."""

    chunk_size: int  # sweeps between two chances to report progress or to stop

    def advance(self, sweeps: range) -> Any:
        """Take the next sweeps, which are all burn-in or all draws."""


def run_sampler(
    sampler: Sampler,
    schedule: Schedule,
    record: Callable[[range, Any], None] | None = None,
    is_stuck: Callable[[], bool] | None = None,
    task: str = "Sampling",
) -> int:
    """Run until the schedule ends, Ctrl-C is pressed or the chains are stuck, and return the number of draws made.

    `record` takes each chunk of draws, and what `advance` returned for it.
    """
    done = -schedule.burn_in
    try:
        while done < schedule.draws and not (done > 0 and is_stuck and is_stuck()):
            sweeps = range(done, min(done + sampler.chunk_size, schedule.draws if done >= 0 else 0))
            values = sampler.advance(sweeps)
            if record and done >= 0:
                record(sweeps, values)
            done = sweeps.stop
            announce(task, (schedule.burn_in + done) / (schedule.burn_in + schedule.draws))
    except KeyboardInterrupt:
        if time.monotonic() < schedule.keeps_from or done <= 0:
            raise
        announce("Summing up the draws so far; Ctrl-C again drops them", 1)
    return done
