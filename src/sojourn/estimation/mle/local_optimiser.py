"""The optimiser for one start: steps of EM, then quasi-Newton steps with exact gradients.

EM is the Baum-Welch algorithm (Baum, Petrie, Soules and Weiss, 1970), whose E-step is `EStep` and whose M-step is
`EStep.update`. It is safe far from an optimum but slow near one, where L-BFGS takes over and polishes the run.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.lbfgs import Iterate, lbfgs
from sojourn.estimation.mle.degeneracy import Degeneracy, DegeneracyCheck
from sojourn.estimation.uncertainty.whitening import Whitened
from sojourn.kernels.threads import in_parallel
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.identifiability import unshown_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.likelihood.stack import Stacks, joined, parted
from sojourn.model.spec.layout import Tensors

SAME_OPTIMUM = 0.01  # in log-likelihood: a likelihood ratio of 1.01, which no inference can feel
_EARLY = 4  # steps of EM, in which the states take shape
_FLOOR = 1e-80  # a weight that counts only where there is no other
_RESTACKING = 100_000  # cells of a pass that take as long as going over to a smaller stack
_ROUND = 30  # quasi-Newton steps, after which the whitening is taken to be stale


@dataclass(frozen=True)
class Run:
    """Where a start has got to."""

    tensors: Tensors
    log_likelihood: float = -np.inf  # without the Jacobian
    shares: Sequence[float] = ()  # of the states, sorted
    iterations: int = 0
    converged: bool = False
    polished: bool = False
    is_rough: bool = False  # polished only far enough to be ranked
    degeneracy: Degeneracy | None = None
    after_em: float = -np.inf  # the log-likelihood before polishing
    gain: float = 1e9  # in the last step of EM
    starts: int = 1  # how many starts have met here

    @property
    def is_sound(self) -> bool:
        return self.degeneracy is None and self.log_likelihood > -np.inf


class LocalOptimiser:
    def __init__(self, problem: Problem, max_iterations: int, tolerance: float) -> None:
        self.problem, self.stacks, self.check = problem, Stacks(problem), DegeneracyCheck(problem)
        self.max_iterations, self.tolerance = max_iterations, tolerance

    def _at(self, runs: Sequence[Run], e_step: EStep, **changes: Sequence[Any]) -> list[Run]:
        """The runs of a stack, moved to this E-step. Each of `changes` has a value for each run."""
        totals = e_step.weights.sum(axis=1).reshape(-1, len(runs)).T
        changes |= {
            "tensors": parted(e_step.tensors, len(runs)),
            "log_likelihood": (values := e_step.by_run.tolist()),
            "shares": np.sort(totals / totals.sum(axis=1, keepdims=True)).tolist(),
            "degeneracy": self.check.degeneracies(e_step),
        }
        return [
            Run(**vars(run) | dict(zip(changes, own, strict=True)))
            if math.isfinite(value)
            else replace(run, log_likelihood=-np.inf)
            for run, value, *own in zip(runs, values, *changes.values(), strict=True)
        ]

    def em(self, runs: Sequence[Run], steps: int, enough: float, prior: float) -> list[Run]:
        """Baum-Welch, until a step gains less than `enough`. A `prior` count keeps rare moves from dying out early."""
        batches = in_parallel(
            partial(self._em, steps=steps, enough=enough, prior=prior), self.stacks.batches(runs)
        )
        return [run for batch in batches for run in batch]

    def _em(self, runs: list[Run], steps: int, enough: float, prior: float) -> list[Run]:
        """As one stack. Runs that have settled go along while that is cheaper than a smaller stack."""
        stack, before = self.stacks[len(runs)], [run.iterations for run in runs]
        e_step, done = EStep(stack, joined([run.tensors for run in runs])), 0
        values, gains = e_step.by_run, np.array([run.gain for run in runs])
        has_failed = ~np.isfinite(values)
        most = min(steps, self.max_iterations - max(before))
        while done < most and not has_failed.any():
            settled = len(runs) - np.count_nonzero(np.abs(gains) >= enough)
            if settled == len(runs) or settled * self.stacks.cells * (most - done) > _RESTACKING:
                break
            # The terms of the transitions cost most, and matter little until the states have taken shape.
            early = bool(stack.layout.chain.factors) and prior > 0 and min(before) + done < _EARLY
            following = self._em_step(e_step, prior, early)
            has_failed = ~np.isfinite(reached := following.by_run)
            if not has_failed.any():
                gains = gains if early else reached - values
                e_step, values, done = following, reached, done + 1
        is_settled, iterations = (np.abs(gains) < enough).tolist(), [count + done for count in before]
        moved = self._at(
            runs,
            e_step,
            converged=is_settled,
            iterations=iterations,
            after_em=values.tolist(),
            gain=gains.tolist(),
        )
        if len(runs) == 1:
            return [_emptied(moved[0], e_step)] if has_failed[0] and np.isfinite(values[0]) else moved
        for batch in self._unfinished(moved, has_failed, has_steps_left=done < steps):
            further = self._em([moved[k] for k in batch], steps - done, enough, prior)
            for k, run in zip(batch, further, strict=True):
                moved[k] = run
        return moved

    def _unfinished(self, runs: list[Run], has_failed: Array, has_steps_left: bool) -> list[list[int]]:
        """The places of the runs that go on, by stack. One that failed goes alone, to have the recursions in logs."""
        alone = [[k] for k in range(len(runs)) if has_failed[k]]
        rising = [
            k
            for k, run in enumerate(runs)
            if not (has_failed[k] or run.converged) and run.iterations < self.max_iterations
        ]
        return [*alone, rising] if rising and has_steps_left else alone

    def _em_step(self, e_step: EStep, prior: float, early: bool) -> EStep:
        problem = e_step.problem
        following = EStep(problem, e_step.update(prior, hold_terms=early))
        if math.isfinite(following.log_likelihood) or problem.runs > 1:
            return following
        is_unshown = problem.spec.silent or any(unshown_states(e_step))
        return EStep(problem, e_step.update(prior, early, floor=_FLOOR)) if is_unshown else following

    def polish(self, run: Run, roughly: bool = False, bar: float = -np.inf) -> Run:
        """Until a fresh round of quasi-Newton steps gains less than the tolerance, or `bar` is out of reach."""
        tolerance = max(self.tolerance, 1e-2) if roughly else self.tolerance
        layout = self.problem.layout
        flat = layout.pack(run.tensors)
        e_step = evaluate(self.problem, flat)
        (run,) = self._at([replace(run, converged=layout.size == 0, polished=True, is_rough=roughly)], e_step)
        while run.is_sound and not run.converged and run.iterations < self.max_iterations:
            steps = min(_ROUND, self.max_iterations - run.iterations)
            flat, e_step, done, is_level = self._round(flat, e_step, steps, tolerance)
            gain = e_step.log_likelihood - run.log_likelihood
            converged = is_level or (gain < tolerance and done < steps)
            (run,) = self._at(
                [run], e_step, iterations=[run.iterations + max(done, 1)], converged=[converged]
            )
            if not converged and run.log_likelihood + 3 * gain + SAME_OPTIMUM < bar:
                return replace(run, is_rough=True)
        return run

    def _round(
        self, flat: Array, origin: EStep, steps: int, tolerance: float
    ) -> tuple[Array, EStep, int, bool]:
        whitened, last = Whitened(origin, flat), (flat, origin)

        def objective(point: Array, _: Array) -> Iterate[Array]:
            nonlocal last
            last = flat, origin  # or there would be three sets of state probabilities in memory
            here, scales = whitened.locate(point)
            e_step = evaluate(self.problem, here) if point.any() else origin
            last = here, e_step
            gradient = e_step.gradient if e_step.log_likelihood > -np.inf else point * np.nan
            return Iterate(here, e_step.log_likelihood, whitened.transpose @ (scales * gradient))

        # Hidden states flatten the likelihood, so the gain still to come may be far above half the squared gradient.
        level = np.sqrt(tolerance) / 10
        best, done, steepest = lbfgs(objective, objective(np.zeros(len(flat)), flat), steps, level)
        if best.solution is not last[0]:
            last = flat, origin
            last = best.solution, evaluate(self.problem, best.solution)
        return *last, done, bool(steepest <= level)


def _emptied(run: Run, e_step: EStep) -> Run:
    """A run whose next step of EM would be impossible."""
    emptiest = int(e_step.weights.sum(axis=1).argmin())
    return replace(
        run, degeneracy=run.degeneracy or Degeneracy(emptiest, "emptied", log_likelihood=run.log_likelihood)
    )
