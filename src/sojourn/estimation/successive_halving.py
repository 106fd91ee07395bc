"""Racing many starts by successive halving (Jamieson and Talwalkar, 2016), and merging those that meet.

A run is whatever a search improves: coefficients under EM, a marginal likelihood, a pilot chain or a mode.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

AnyRun = TypeVar("AnyRun", bound=Any)
Heat = Callable[[list[AnyRun]], list[AnyRun]]  # takes each run a little further, and returns them best first


def successive_halving(
    runs: list[AnyRun], heats: Iterable[tuple[Heat[AnyRun], float]], fewest: int = 1
) -> list[AnyRun]:
    """After each heat its share of the runs go on, or the `fewest`. Returns all, those that lasted longest first."""
    dropped: list[AnyRun] = []
    for heat, share in heats:
        runs = heat(runs)
        keep = max(round(share * len(runs)), fewest)
        runs, dropped = runs[:keep], runs[keep:] + dropped
    return runs + dropped


def best_first(
    runs: Iterable[AnyRun], score: Callable[[AnyRun], float], within: float = np.inf
) -> list[AnyRun]:
    """The runs whose score is `within` so much of the highest. Ties keep their order."""
    ranked = sorted(runs, key=score, reverse=True)
    return [run for run in ranked if not score(run) < score(ranked[0]) - within]


def merged(ranked: Iterable[AnyRun], have_met: Callable[[AnyRun, AnyRun], bool]) -> list[AnyRun]:
    """The distinct runs. Each is a dataclass, whose `starts` takes in those of the later runs that have met it."""
    distinct: list[AnyRun] = []
    for run in ranked:
        for position, leader in enumerate(distinct):
            if have_met(leader, run):
                distinct[position] = replace(leader, starts=leader.starts + run.starts)
                break
        else:
            distinct.append(run)
    return distinct
