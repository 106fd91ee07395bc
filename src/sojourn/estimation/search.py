"""The search for the best optimum: a race of varied starts, then races of rearrangements of the winner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sojourn.estimation.climbing import Climber, Run
from sojourn.estimation.degeneracy import Flaw
from sojourn.estimation.starts import Starts
from sojourn.kernels.threads import in_parallel
from sojourn.model.evaluate import Evaluation
from sojourn.model.layout import Tensors
from sojourn.progress import announce

Starter = Callable[[np.random.Generator], Tensors]
SAME_OPTIMUM = 0.01  # in log-likelihood
_PRIOR = 0.02
_HEATS = ((6, 0.4), (10, 0.45), (20, 0.5))  # steps of EM, and the share of runs that go on
_FINALISTS = 4
_MOST_RACES = 8


def default_starts(states: int) -> int:
    return 1 if states == 1 else min(8 * states, 40)


class Search:
    def __init__(self, climber: Climber, rng: np.random.Generator) -> None:
        self.climber, self.rng = climber, rng
        self.problem = climber.problem
        self.tried = 0
        self.optima: list[Run] = []  # sound, distinct and best first
        self.flaws: list[tuple[float, Flaw]] = []  # of the runs rejected, with their log-likelihoods

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.problem)

    def explore(self, count: int, extra: Sequence[Starter] = (), rearrange: bool = True) -> None:
        """Race `count` starts from the data beside the extra ones, then try to improve on the winner."""
        self.race([*extra, *self._fresh(0, count)])
        for attempt in range(1, 4 if rearrange else 1):
            if not self.optima:
                self.race(self._fresh(attempt * count, count))
        states = self.problem.spec.states
        for race in range(_MOST_RACES if rearrange and states > 1 and self.optima else 0):
            announce(f"Fitting {states} states", 1 - 0.5 ** (race + 1))
            best = self.optima[0]
            weights = Evaluation(self.problem, best.tensors).weights
            self.race([partial(self.starts.rearrange, weights)] * min(4 * states, 24))
            if self.optima[0].log_likelihood < best.log_likelihood + SAME_OPTIMUM:
                break

    def _fresh(self, first: int, count: int) -> list[Starter]:
        return [partial(self.starts.draw, number) for number in range(first, first + count)]

    def race(self, starters: Sequence[Starter]) -> None:
        """Short runs of EM, with the weak ones dropped after each heat; the last few are polished."""
        self.tried += len(starters)
        announce(f"Fitting {self.problem.spec.states} states", 0.1)
        runs = in_parallel(
            lambda job: Run(job[0](job[1])), zip(starters, self.rng.spawn(len(starters)), strict=True)
        )
        reserve: list[Run] = []
        for steps, share in _HEATS:
            runs = self.ranked(
                in_parallel(partial(self.climber.em, steps=steps, enough=1e-3, prior=_PRIOR), runs)
            )
            keep = max(round(share * len(runs)), _FINALISTS)
            runs, reserve = runs[:keep], runs[keep:] + reserve
        reserve = runs + reserve
        # If the leaders turn out degenerate, those behind them get their turn.
        while reserve:
            finalists, reserve = reserve[:_FINALISTS], reserve[_FINALISTS:]
            if self.finish(finalists):
                break

    def finish(self, runs: Sequence[Run]) -> bool:
        """Polish runs and enter the sound ones among the optima. False if there was none."""
        rough = self.ranked(
            in_parallel(lambda run: self.climber.polish(run, max(self.climber.tolerance, 1e-2)), runs)
        )
        top = max((run.log_likelihood for run in (*rough, *self.optima)), default=0)
        fine = in_parallel(
            lambda run: self.climber.polish(run) if run.log_likelihood > top - 0.2 else run, rough
        )
        sound = self.ranked(fine)
        self.optima = _merged(sorted([*self.optima, *sound], key=lambda run: -run.log_likelihood))
        return bool(sound)

    def ranked(self, runs: Sequence[Run]) -> list[Run]:
        self.flaws += [(run.log_likelihood, run.flaw) for run in runs if run.flaw]
        return _merged(sorted((run for run in runs if run.is_sound), key=lambda run: -run.log_likelihood))


def _merged(ranked: Sequence[Run]) -> list[Run]:
    """The runs, with those that have met a better one counted as part of it."""
    distinct: list[Run] = []
    for run in ranked:
        for position, leader in enumerate(distinct):
            if (
                leader.log_likelihood - run.log_likelihood < SAME_OPTIMUM
                and np.abs(leader.shares - run.shares).max() < 0.005
            ):
                distinct[position] = replace(leader, starts=leader.starts + run.starts)
                break
        else:
            distinct.append(run)
    return distinct
