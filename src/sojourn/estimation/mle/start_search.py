"""The start search: a multi-start race for the best optimum, then races of rearrangements of the winner.

Starts are ranked by short runs of EM (Biernacki, Celeux and Govaert, 2003). The rearrangements are split-and-merge
moves (Ueda, Nakano, Ghahramani and Hinton, 2000). A *heat* is one round of successive halving. To *polish* a run is to
take it to convergence by L-BFGS, and a *sound* one is not degenerate.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from sojourn.estimation.initialisation.starts import Guess, Starter, Starts
from sojourn.estimation.mle.degeneracy import Degeneracy
from sojourn.estimation.mle.local_optimiser import SAME_OPTIMUM, LocalOptimiser, Run
from sojourn.estimation.successive_halving import best_first, merged, successive_halving
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import EStep
from sojourn.progress import announce

PRIOR_COUNT = 0.02  # of each move in EM: too little to matter, but a move cannot die out
_HEATS = ((6, 0.4), (8, 0.45), (16, 0.5))  # steps of EM, and the share of runs that go on
_SETTLED = 0.01  # a gain in one step of EM, below which quasi-Newton steps are safe
_EXTRAPOLATED = 3  # a run is ranked by where its pace would take it in this many more steps
_FINALISTS = 4  # polished at a time, as EM's ranking may be wrong among the first few
_MOST_RACES = 12  # bounds the cost where each race still finds a little more
_FEW_STATES, _REPAIRS = 5, 8  # with more states than that, each race has so many aimed rearrangements too
_RESHAPED = 4  # states narrowed or made to alternate in one race, so that those starts stay a small share
_EASY = 0.33  # if this share of the starts reach the best optimum, one fruitless race is enough
_HARD = 0.2  # and if fewer than this do, the search allows twice as many, up to 6


def default_starts(states: int) -> int:
    """More states have more local optima."""
    return 1 if states == 1 else min(12 + 3 * states, 40)


class StartSearch:
    def __init__(self, optimiser: LocalOptimiser, rng: np.random.Generator) -> None:
        self.optimiser, self.problem, self.rng = optimiser, optimiser.problem, rng
        self.tried = 0
        self.optima: list[Run] = []  # sound, distinct and best first
        self.rejected: list[Degeneracy] = []
        self.sparse: list[Run] = []  # the best few of those rejected only for few values of a column

    @property
    def best(self) -> float:
        """The log-likelihood to beat."""
        return self.optima[0].log_likelihood if self.optima else -np.inf

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.problem)

    def explore(self, count: int, extra: Sequence[Starter] = (), rearrange: bool = True) -> None:
        """Race `count` starts from the data beside the extra ones, then try to improve on the winner."""
        announce(f"Fitting {self.problem.spec.states} states", 0.1)
        self.race([*extra, *self._fresh(0, count)])
        for attempt in range(1, 4):
            if rearrange and not self.optima:
                self.race(self._fresh(attempt * count, count))
        if rearrange and self.optima and self.problem.spec.states > 1:
            self._improve(count)

    def _improve(self, count: int) -> None:
        """Race rearrangements of the best optima, and more starts, until some races in a row bring nothing."""
        states, idle = self.problem.spec.states, 0
        turns, halves = min(states, _RESHAPED), (0, 1) if self.starts.can_narrow else ()
        size = min(4 * states, 24)
        # Small problems can afford more patience.
        patience = int(np.clip(100_000 / (len(self.problem.steps) * states), 1, 4))
        for race in range(_MOST_RACES):
            announce(f"Fitting {states} states", 1 - 0.6 ** (race + 1))
            before = self.best
            parents = [EStep(self.problem, run.tensors).weights for run in self.optima[: 1 + idle]]
            starters: list[Starter] = [
                partial(self.starts.rearrange, parents[k % len(parents)]) for k in range(size)
            ]
            starters += [partial(self.starts.repair, parents[0])] * (_REPAIRS if states > _FEW_STATES else 0)
            for state in (turn % states for turn in range(race * turns, (race + 1) * turns)):
                starters += [partial(self.starts.narrow, parents[0], state, half) for half in halves]
                starters.append(partial(self.starts.alternate, parents[0], state))
            if any(family.components > 1 for family in self.problem.spec.emissions):
                starters += [partial(self.starts.remix, self.optima[0].tensors, parents[0])] * size
            self.race([*starters, *self._fresh(self.tried, count * min(idle, 2))])
            idle = idle + 1 if self.best < before + SAME_OPTIMUM else 0
            agreement = self.optima[0].starts / self.tried
            allowed = 1 if agreement >= _EASY else patience if agreement >= _HARD else min(2 * patience, 6)
            if idle >= allowed:
                break

    def _fresh(self, first: int, count: int) -> list[Starter]:
        return [partial(self.starts.draw, number) for number in range(first, first + count)]

    def race(self, starters: Sequence[Starter]) -> None:
        """Short runs of EM, with the weak ones dropped after each heat; the last few are polished."""
        self.tried += len(starters)
        jobs = zip(starters, self.rng.spawn(len(starters)), strict=True)
        runs = [
            run for batch in in_parallel(self._begin, self.optimiser.stacks.batches(jobs)) for run in batch
        ]
        heats = [(partial(self._heat, steps), share) for steps, share in _HEATS]
        reserve = successive_halving(runs, heats, fewest=_FINALISTS)
        # If the leaders turn out degenerate, those behind them get their turn.
        while reserve:
            finalists, reserve = reserve[:_FINALISTS], reserve[_FINALISTS:]
            if self.finish(finalists):
                break

    def _begin(self, jobs: list[tuple[Starter, np.random.Generator]]) -> list[Run]:
        starts = [starter(rng) for starter, rng in jobs]
        guesses = [start for start in starts if isinstance(start, Guess)]
        estimated = self.starts.together(guesses, self.optimiser.stacks[len(guesses)]) if guesses else []
        return [Run(tensors) for tensors in (*estimated, *(s for s in starts if not isinstance(s, Guess)))]

    def _heat(self, steps: int, runs: list[Run]) -> list[Run]:
        runs = self._settled(runs, steps, enough=1e-3)
        return best_first(self.ranked(runs), lambda run: run.log_likelihood + _EXTRAPOLATED * run.gain)

    def _settled(self, runs: list[Run], steps: int, enough: float) -> list[Run]:
        """After more steps of EM, for those that still gain."""
        moving = [run for run in runs if not abs(run.gain) < enough]
        return [run for run in runs if abs(run.gain) < enough] + self.optimiser.em(
            moving, steps, enough, PRIOR_COUNT
        )

    def finish(self, runs: Sequence[Run]) -> bool:
        """Polish runs and enter the sound ones among the optima. False if those polished were all degenerate."""
        hopeful = [run for run in runs if not self.is_hopeless(run)]
        # Quasi-Newton steps from far away can run off along the coefficients of a rare move.
        rising = [run for run in hopeful if run.gain > _SETTLED]
        hopeful = [run for run in hopeful if not run.gain > _SETTLED] + self._settled(rising, 60, _SETTLED)
        known, everything = len(self.optima), merged([*self.optima, *self.ranked(hopeful)], _have_met)
        self.optima, hopeful = everything[:known], [r for r in everything[known:] if not self.is_hopeless(r)]
        needs_ranking = len(hopeful) + len(self.optima) > 1
        rough = self.ranked(
            in_parallel(partial(self.optimiser.polish, roughly=needs_ranking, bar=self.best), hopeful)
        )
        top = max([self.best, *(run.log_likelihood for run in rough)])
        leaders = [run for run in rough if run.log_likelihood > top - 0.5]
        fine = in_parallel(partial(self.optimiser.polish, bar=top), leaders) if needs_ranking else leaders
        fine += rough[len(fine) :]
        sound = self.ranked(fine)
        self.optima = _distinct([*self.optima, *sound])
        if self.optima and self.optima[0].is_rough:  # those ahead of it turned out degenerate
            polished = [self.optimiser.polish(run) if run.is_rough else run for run in self.optima]
            self.optima = self.ranked(polished)
        return bool(sound) or (bool(self.optima) and not hopeful)

    def is_hopeless(self, run: Run) -> bool:
        """Whether it would stay behind the best optimum even if EM kept its pace for a hundred more steps."""
        spec, frequencies = self.problem.spec, self.problem.frequencies
        sequences = len(self.problem.ends) if frequencies is None else frequencies.sum()
        # The M-step neglects a stationary start, which is worth up to log(states) in each sequence.
        beyond_em = 3 + (spec.initial == "stationary") * sequences * np.log(spec.states)
        return run.log_likelihood + 100 * abs(run.gain) + beyond_em < self.best

    def ranked(self, runs: Sequence[Run]) -> list[Run]:
        """The sound and distinct runs, best first. The degenerate ones are noted."""
        self.rejected += [run.degeneracy for run in runs if run.degeneracy]
        self.sparse += [run for run in runs if run.degeneracy and run.degeneracy.sparse_in]
        self.sparse = best_first(self.sparse, lambda run: run.log_likelihood)[:_FINALISTS]
        return _distinct(run for run in runs if run.is_sound)


def _have_met(leader: Run, run: Run) -> bool:
    """Whether the two share their states alike, and differ by no more than EM has still to gain."""
    if leader.polished and run.polished:
        is_close = leader.log_likelihood - run.log_likelihood < SAME_OPTIMUM
    else:
        is_close = abs(leader.after_em - run.after_em) < SAME_OPTIMUM + min(30 * abs(run.gain), 1)
    return is_close and all(
        abs(one - other) < 0.003 for one, other in zip(leader.shares, run.shares, strict=True)
    )


def _distinct(runs: Iterable[Run]) -> list[Run]:
    return merged(best_first(runs, lambda run: run.log_likelihood), _have_met)
