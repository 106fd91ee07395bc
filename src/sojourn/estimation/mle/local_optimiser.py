"""The optimiser for one start: steps of EM, then quasi-Newton steps with exact gradients.

EM is the Baum-Welch algorithm (Baum, Petrie, Soules and Weiss, 1970), whose E-step is `EStep` and whose M-step is
`EStep.update`. It is safe far from an optimum but slow near one, where L-BFGS takes over and polishes the run.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.estimation.lbfgs import Iterate, lbfgs
from sojourn.estimation.mle.degeneracy import Degeneracy, DegeneracyCheck
from sojourn.estimation.uncertainty.whitening import Whitened
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.identifiability import unshown_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.layout import Tensors

SAME_OPTIMUM = 0.01  # in log-likelihood: a likelihood ratio of 1.01, which no inference can feel
_EARLY = 4  # steps of EM, in which the states take shape
_FLOOR = 1e-80  # a weight that counts only where there is no other
_ROUND = 30  # quasi-Newton steps, after which the whitening is taken to be stale


@dataclass(frozen=True)
class Run:
    """Where a start has got to."""

    tensors: Tensors
    log_likelihood: float = -np.inf  # without the Jacobian
    shares: Array = field(default_factory=lambda: np.zeros(0))  # of the states, sorted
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
        self.problem, self.check = problem, DegeneracyCheck(problem)
        self.max_iterations, self.tolerance = max_iterations, tolerance

    def _at(self, run: Run, e_step: EStep, **changes: Any) -> Run:
        if not np.isfinite(e_step.log_likelihood):
            return replace(run, log_likelihood=-np.inf)
        changes |= {
            "shares": np.sort(e_step.weights.mean(axis=1)),
            "degeneracy": self.check.degeneracy(e_step),
        }
        return replace(run, tensors=e_step.tensors, log_likelihood=e_step.log_likelihood, **changes)

    def em(self, run: Run, steps: int, enough: float, prior: float) -> Run:
        """Baum-Welch, until a step gains less than `enough`. A `prior` count keeps rare moves from dying out early."""
        e_step, done, gain = EStep(self.problem, run.tensors), 0, run.gain
        steps = min(steps, self.max_iterations - run.iterations)
        has_terms = bool(self.problem.layout.chain.factors)
        while done < steps and abs(gain) >= enough and np.isfinite(e_step.log_likelihood):
            # The terms of the transitions cost most, and matter little until the states have taken shape.
            early = has_terms and prior > 0 and run.iterations + done < _EARLY
            following = EStep(self.problem, e_step.update(prior, hold_terms=early))
            if not np.isfinite(following.log_likelihood) and (
                self.problem.spec.silent or any(unshown_states(e_step))
            ):
                following = EStep(self.problem, e_step.update(prior, early, floor=_FLOOR))
            if not np.isfinite(following.log_likelihood):
                last = self._at(run, e_step)
                emptiest = int(e_step.weights.sum(axis=1).argmin())
                emptied = Degeneracy(emptiest, "emptied", log_likelihood=last.log_likelihood)
                return replace(last, degeneracy=last.degeneracy or emptied)
            gain = gain if early else following.log_likelihood - e_step.log_likelihood
            e_step, done = following, done + 1
        progress = {"iterations": run.iterations + done, "after_em": e_step.log_likelihood, "gain": gain}
        return self._at(run, e_step, converged=abs(gain) < enough, **progress)

    def polish(self, run: Run, roughly: bool = False, bar: float = -np.inf) -> Run:
        """Until a fresh round of quasi-Newton steps gains less than the tolerance, or `bar` is out of reach."""
        tolerance = max(self.tolerance, 1e-2) if roughly else self.tolerance
        layout = self.problem.layout
        flat = layout.pack(run.tensors)
        e_step = evaluate(self.problem, flat)
        run = self._at(run, e_step, converged=layout.size == 0, polished=True, is_rough=roughly)
        while run.is_sound and not run.converged and run.iterations < self.max_iterations:
            steps = min(_ROUND, self.max_iterations - run.iterations)
            flat, e_step, done, is_level = self._round(flat, e_step, steps, tolerance)
            gain = e_step.log_likelihood - run.log_likelihood
            converged = is_level or (gain < tolerance and done < steps)
            run = self._at(run, e_step, iterations=run.iterations + max(done, 1), converged=converged)
            if not converged and run.log_likelihood + 3 * gain + SAME_OPTIMUM < bar:
                return replace(run, is_rough=True)
        return run

    def _round(
        self, flat: Array, origin: EStep, steps: int, tolerance: float
    ) -> tuple[Array, EStep, int, bool]:
        whitened = Whitened(origin, flat)

        def objective(point: Array, _: Array) -> Iterate[Array]:
            here, scales = whitened.locate(point)
            e_step = evaluate(self.problem, here) if point.any() else origin
            gradient = e_step.gradient if e_step.log_likelihood > -np.inf else point * np.nan
            return Iterate(here, e_step.log_likelihood, whitened.transpose @ (scales * gradient))

        # Hidden states flatten the likelihood, so the gain still to come may be far above half the squared gradient.
        level = np.sqrt(tolerance) / 10
        best, done, steepest = lbfgs(objective, objective(np.zeros(len(flat)), flat), steps, level)
        # Evaluated again, as keeping it would hold a third set of state probabilities.
        return best.solution, evaluate(self.problem, best.solution), done, bool(steepest <= level)
