"""The estimators that a study can put to the test.

Each has the same methods. `estimate` fits a batch of data sets. Of one result, `decode` gives the states'
probabilities, (states, steps), and a path, in its own labels. Given the order that matches those to the truth,
`summarise` gives the entries' estimates and bounds, (3, entries), and whether the fit converged.

The others guide the sharing of work. `is_compiled` says whether most of a replication's time goes by outside the
interpreter, and `serial_seconds` is roughly the part that threads cannot share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.diagnostics.summaries.posterior import MOST_R_HAT
from sojourn.diagnostics.text import counted
from sojourn.errors import SojournError, unknown, whole_number
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mcmc import is_conjugate, sample_posterior, sample_problems
from sojourn.estimation.mcmc.convergence import r_hat
from sojourn.estimation.mcmc.priors.given import GivenPriors
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.uncertainty.intervals import Intervals
from sojourn.families.links import mean_direction, wrapped
from sojourn.inference.states.averaging import mean_probabilities
from sojourn.inference.states.decoding import decode, state_probabilities
from sojourn.kernels.simd.lanes import LANES
from sojourn.model.likelihood.problem import Problem
from sojourn.model.recursions.forward_backward import SMOOTHED
from sojourn.model.spec.layout import Layout, Tensors
from sojourn.model.spec.spec import Spec
from sojourn.study.entries import Entries
from sojourn.study.matching import moves_reference, relabelled

LEVEL = 0.95
QUANTILE = float(special.ndtri(0.5 + LEVEL / 2))
FAILURES = (SojournError, ArithmeticError, np.linalg.LinAlgError)
_STEPS_A_JOB = 10_000  # of maximum likelihood: a fraction of a second
_DRAWS_TO_DECODE = 50  # each costs a forward-backward pass in every replication


@dataclass(frozen=True)
class MaximumLikelihood:
    """An estimator for `Study` and `plan`: `Model.fit`, with its 95% intervals and its Viterbi path.

    Parameters
    ----------
    starts : int, optional
        How many starts to draw from each data set. By default, as many as `Model.fit` would.
    max_iterations : int
        The most steps that one start may take.
    tolerance : float
        The gain in log-likelihood that counts as none.

    Examples
    --------
    >>> study = sj.Study(hmm, lengths=200, replications=2, estimator=sj.MaximumLikelihood(starts=1))
    >>> study.run().summary.block.tolist()
    ['transitions', 'y.mean', 'y.sd']
    """

    starts: int | None = None
    max_iterations: int = FitOptions.max_iterations
    tolerance: float = FitOptions.tolerance

    method: ClassVar[str] = "maximum_likelihood"
    decoding: ClassVar[str] = "viterbi"

    def __post_init__(self) -> None:
        FitOptions(**vars(self))

    def check(self, layout: Layout) -> None:
        """Any model can be fitted."""

    def batch_size(self, spec: Spec, steps: int) -> int:
        return min(max(_STEPS_A_JOB // steps, 1), 8)

    def is_compiled(self, spec: Spec) -> bool:
        return False

    def serial_seconds(self, layout: Layout, steps: int) -> float:
        """A rough fit to timings of 0.04 to 0.42 s, for 6 to 20 parameters and 100 to 20,000 steps."""
        return layout.size * (1.2e-5 * (2000 + steps) if layout.random else 4.5e-7 * (20_000 + steps))

    def estimate(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Estimate]:
        options, rngs = FitOptions(**vars(self)), map(np.random.default_rng, seeds)
        return [maximise(problem, options, rng) for problem, rng in zip(problems, rngs, strict=True)]

    @staticmethod
    def decode(estimate: Estimate) -> tuple[Array, Array]:
        problem, tensors = estimate.model.bind(estimate.problem.steps), estimate.model.tensors
        return state_probabilities(problem, tensors, SMOOTHED), decode(problem, tensors)

    @staticmethod
    def summarise(estimate: Estimate, entries: Entries, order: Array) -> tuple[Array, bool]:
        layout, bounds = estimate.model.layout, Intervals(estimate.uncertainty, LEVEL).of_parameters()

        def contrast(key: str, tensors: Tensors) -> Array:
            return relabelled(layout, key, layout.parameters(tensors)[key], order)

        named = {
            key: relabelled(layout, key, np.stack([values, *bounds[key][:2]]), order)
            for key, values in estimate.model.parameters.items()
        }
        for key in filter(partial(moves_reference, layout), layout.keys):
            margin = QUANTILE * estimate.uncertainty.of(partial(contrast, key))
            named[key][1:] = named[key][0] - margin, named[key][0] + margin
        values, angles = entries.flat(named), entries.is_angle
        # Let the interval of an angle run past pi, so that it always holds its estimate.
        centre, lower, upper = values[:, angles]
        values[1:, angles] = lower - 2 * np.pi * (lower > centre), upper + 2 * np.pi * (upper < centre)
        return values, estimate.converged

    def __str__(self) -> str:
        return "maximum likelihood" + (f" from {counted(self.starts, 'start')}" if self.starts else "")


@dataclass(frozen=True)
class Gibbs:
    """An estimator for `Study` and `plan`: `Model.sample`.

    It gives posterior means, 95% equal-tailed intervals, and the most probable state of each step. For a conjugate
    model the search for a start is shorter than `sample`'s, which is made for real data and would cost more than
    the sampling.

    Parameters
    ----------
    draws : int
        How many draws each chain keeps; at least 8.
    burn_in : int
        How many each discards first.
    chains : int
        How many chains to run. The convergence of a single one is tested by split R-hat.
    priors : dict, optional
        By the key of a parameter, as for `Model.sample`.

    Examples
    --------
    >>> study = sj.Study(hmm, lengths=200, replications=4, estimator=sj.Gibbs(draws=200, burn_in=50))
    >>> len(study.run().replications)
    4
    """

    draws: int = 3000
    burn_in: int = 1000
    chains: int = 1
    priors: Mapping[str, Any] | None = None

    method: ClassVar[str] = "gibbs"
    decoding: ClassVar[str] = "local"

    def __post_init__(self) -> None:
        whole_number("draws", self.draws, least=8)
        whole_number("burn_in", self.burn_in, least=0)
        whole_number("chains", self.chains)
        object.__setattr__(self, "priors", _json_ready(self.priors) or None)

    def check(self, layout: Layout) -> None:
        GivenPriors(layout, self.priors)

    def batch_size(self, spec: Spec, steps: int) -> int:
        return max(LANES // self.chains, 1) if is_conjugate(spec) else 1

    def is_compiled(self, spec: Spec) -> bool:
        return is_conjugate(spec)

    def serial_seconds(self, layout: Layout, steps: int) -> float:
        """A conjugate model took 7 ms outside its sweeps, and others 0.2 to 1.4 ms a sweep at 300 to 500 steps."""
        sweeps = self.chains * (self.burn_in + self.draws)
        return 0.007 if is_conjugate(layout.spec) else 2.5e-7 * sweeps * (2000 + steps)

    def estimate(self, problems: Sequence[Problem], seeds: Sequence[int]) -> list[Sampled]:
        if is_conjugate(problems[0].spec):
            return sample_problems(problems, seeds, **vars(self))
        return [
            sample_posterior(problem, np.random.default_rng(seed), **vars(self))
            for problem, seed in zip(problems, seeds, strict=True)
        ]

    @staticmethod
    def decode(sampled: Sampled) -> tuple[Array, Array]:
        if sampled.state_probabilities is None:
            problem = sampled.model.bind(sampled.problem.steps)
            probabilities = mean_probabilities(problem, sampled.models(_DRAWS_TO_DECODE), SMOOTHED)
        else:
            probabilities = sampled.state_probabilities.T
        return probabilities, probabilities.argmax(axis=0)

    @staticmethod
    def summarise(sampled: Sampled, entries: Entries, order: Array) -> tuple[Array, bool]:
        pooled = {key: values.reshape(-1, *values.shape[2:]) for key, values in sampled.draws.items()}
        flat = entries.flat({key: relabelled(entries.layout, key, pooled[key], order) for key in pooled})
        centre = mean_direction(flat[:, entries.is_angle])
        flat[:, entries.is_angle] = centre + wrapped(flat[:, entries.is_angle] - centre)
        r_hats = [r_hat(flat.reshape(sampled.shape[0], -1, flat.shape[1]), method="split")]
        r_hats += [own for by_key in sampled.group_r_hat.values() for own in by_key.values()]
        # Sorting is vectorised, and leaves the quantiles nothing to do.
        ranked = np.sort(np.ascontiguousarray(flat.T))
        bounds = np.quantile(ranked, [0.5 - LEVEL / 2, 0.5 + LEVEL / 2], axis=1)
        return np.vstack([ranked.mean(axis=1), bounds]), not any((own > MOST_R_HAT).any() for own in r_hats)

    def __str__(self) -> str:
        chains = f"{self.chains} chains of " if self.chains > 1 else ""
        priors = "the given priors" if self.priors else "default priors"
        return (
            f"posterior sampling ({chains}{self.draws:,} draws after a burn-in of {self.burn_in:,}, {priors})"
        )


Estimator = Gibbs | MaximumLikelihood


def _json_ready(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_json_ready, value)) if isinstance(value, list | tuple) else value


def settings_of(estimator: Estimator) -> dict[str, Any]:
    return {"method": estimator.method} | _json_ready(vars(estimator))


def make_estimator(description: Any, specs: Sequence[Spec]) -> Estimator:
    """From itself, its method's name or `settings_of`. By default, Gibbs if all models are conjugate."""
    if description is None:
        return Gibbs() if all(map(is_conjugate, specs)) else MaximumLikelihood()
    if isinstance(description, Gibbs | MaximumLikelihood):
        return description
    if not isinstance(description, str | Mapping):
        raise SojournError(f"estimator must be sj.Gibbs() or sj.MaximumLikelihood(), not {description!r}.")
    settings = {"method": description} if isinstance(description, str) else dict(description)
    kinds: dict[str, Any] = {kind.method: kind for kind in (Gibbs, MaximumLikelihood)}
    if (method := str(settings.pop("method", None)).lower().replace("-", "_")) not in kinds:
        raise unknown("estimator with the method", method, kinds)
    names = [item.name for item in fields(kinds[method])]
    for name in settings.keys() - names:
        raise unknown(f"setting of {method} called", name, names)
    return kinds[method](**settings)
