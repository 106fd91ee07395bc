"""Whether a model with fewer states fits as well, by a short search from the fit with some of its states merged."""

import math
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sojourn.arrays import Array
from sojourn.diagnostics.checks.findings import Aspect, Finding
from sojourn.diagnostics.inspection import Source
from sojourn.diagnostics.replicates import representative
from sojourn.diagnostics.text import counted
from sojourn.errors import SojournError
from sojourn.estimation.bootstrap import LEVEL
from sojourn.estimation.initialisation.starts import Guess, Starts
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.mle.local_optimiser import LocalOptimiser, Run
from sojourn.estimation.mle.start_search import PRIOR_COUNT
from sojourn.kernels.threads import serial_algebra
from sojourn.model.chains.chain import make_chain
from sojourn.model.likelihood.e_step import EStep
from sojourn.model.likelihood.problem import Problem
from sojourn.model.spec.arguments import with_states
from sojourn.model.spec.layout import Tensors
from sojourn.model.spec.spec import Spec

_ASPECT = Aspect("number of states", "has more states than the data call for")
_SEARCHED = 10_000  # steps of long data; all are used only if these leave a doubt
_MERGERS = 3  # pairs of states to try; the spare state is among the most alike
_MOST_ITERATIONS = 100  # a short search, as it runs in every check
_ROUGH = 0.01  # in log-likelihood; the gains that decide are of 1 or more


class _Gain(NamedTuple):
    size: float  # in log-likelihood
    parameters: float
    steps: int  # on which it was found


@serial_algebra
def fewer_states(source: Source) -> list[Finding]:
    """Against one state fewer, and against one state; only the latter where a smaller chain is undefined or slow."""
    if source is None:
        return []
    problem, spec = source.problem, source.problem.spec
    is_random = bool(problem.layout.random)
    if spec.states == 1 or spec.known_states or spec.fixed or (is_random and isinstance(source, Sampled)):
        return []
    if isinstance(source, Estimate) and source.states_p_value <= LEVEL:
        message = (
            f"The bootstrap test of select() found that {spec.states} states gain more than chance gives."
        )
        return [Finding(_ASPECT, "", True, np.nan, source.states_p_value, message)]
    is_free = isinstance(spec.initial, str) and not spec.transitions.forbid and not is_random
    findings = []
    with problem.threads():
        for states in dict.fromkeys([spec.states - 1 if is_free else 1, 1]):
            try:
                gain = _gain(source, _with_fewer(spec, states))
            except SojournError:  # the smaller model cannot be fitted, so it does not compete
                break
            if math.isfinite(gain.size):
                findings.append(_finding(problem, states, gain))
            if gain.size > _penalty(problem, problem.layout.size):  # then one state is far behind too
                break
    return [item for item in findings if not item.passed][-1:] or findings[:1]


def _finding(problem: Problem, states: int, gain: _Gain) -> Finding:
    fewer, (size, extra, steps) = counted(states, "state") if states > 1 else "one state", gain
    gains = f"{problem.spec.states} states gain {max(size, 0):,.1f} in log-likelihood"
    gains += f" on {steps:,} of the steps" * (steps < len(problem.steps))
    gains += f", for {counted(round(extra), 'more parameter')}"
    if size <= min(_by_chance(problem, states, extra), _penalty(problem, extra)):
        enough = f"For these data {fewer} would do"
        message = f"{enough}: {gains}, which chance can give."
        return Finding(_ASPECT, "", False, size, np.nan, message, advice=f"{enough}.")
    if size < _penalty(problem, extra):
        message = f"Over {fewer}, {gains}. BIC would take {fewer}; select() tests between them."
    else:
        message = f"A short search finds no fit with {fewer} that comes close: {gains}."
    return Finding(_ASPECT, "", True, size, np.nan, message)


def _by_chance(problem: Problem, states: int, extra: float) -> float:
    """The gain in log-likelihood up to which fewer states would do. docs/checking.md has the evidence.

    Spare states gain about 1 for each parameter, and less without a density that can narrow onto a few values. Over
    one state the limit is one that they seldom pass. Over several it is lower, as a real state that is hard to see
    gains little more.
    """
    has_density = not all(family.discrete for family in problem.spec.emissions)
    if states == 1:
        return extra + (3 if has_density else 1) * math.sqrt(extra)
    return extra * (1.3 if has_density else 0.9)


def _penalty(problem: Problem, parameters: float) -> float:
    """BIC's, in log-likelihood."""
    return parameters * math.log(problem.observations) / 2


def _with_fewer(spec: Spec, states: int) -> Spec:
    if states == 1:
        spec = replace(spec, transitions=make_chain(), initial="stationary", aliased=(), latent_classes=False)
    return with_states(replace(spec, order_by=None), states)


def _gain(source: Estimate | Sampled, spec: Spec) -> _Gain:
    """Over a fit of `spec`. NaN if that is degenerate."""
    problem, tensors = source.problem, source.model.tensors
    if problem.layout.random and isinstance(source, Estimate):
        options = FitOptions(starts=1, max_iterations=_MOST_ITERATIONS, tolerance=_ROUGH)
        smaller_fit = maximise(problem.of(spec), options, np.random.default_rng(0))
        extra = max(source.n_parameters - smaller_fit.n_parameters, 1)
        return _Gain(source.log_likelihood - smaller_fit.log_likelihood, extra, len(problem.steps))
    part = problem
    if len(problem.steps) > 2 * _SEARCHED:
        steps = representative(problem.spec, problem.steps, _SEARCHED)
        part = Problem(problem.layout, steps, for_estimation=True)
    fitted, smaller = EStep(part, part.to_internal(tensors)), part.of(spec)
    extra, starts = max(problem.layout.size - smaller.layout.size, 1), Starts(smaller)
    clear = _penalty(problem, extra)
    guesses = [starts.coefficients(Guess(weights)) for weights in _merged(fitted, spec.states)]
    run = _optimise(smaller, guesses, fitted.log_likelihood - clear)
    if part is not problem and not fitted.log_likelihood - run.log_likelihood > clear:
        start, smaller = smaller.to_user(run.tensors), problem.of(spec)
        fitted = EStep(problem, problem.to_internal(tensors))
        run = _optimise(smaller, [smaller.to_internal(start)], fitted.log_likelihood - clear)
    best = fitted.log_likelihood
    if isinstance(source, Sampled) and best < run.log_likelihood + clear:  # a posterior mean is no maximum
        best = max(best, _optimise(problem, [fitted.tensors], -np.inf).log_likelihood)
    return _Gain(best - run.log_likelihood if run.is_sound else np.nan, extra, len(smaller.steps))


def _merged(fitted: EStep, states: int) -> list[Array]:
    """The states' probabilities with all merged, or with each of the pairs whose emissions differ least."""
    weights = fitted.weights + 1e-6
    if states == 1:
        return [weights.sum(axis=0, keepdims=True)]
    densities = fitted.problem.densities(fitted.tensors)(slice(0, weights.shape[1]))[: len(weights)]
    scores = fitted.weights @ np.fmax(densities.T, -1e3)
    losses = scores.diagonal()[:, None] - scores  # from giving a row's steps to a column's state
    pairs = sorted(combinations(range(len(weights)), 2), key=lambda pair: min(losses[pair], losses.T[pair]))
    return [
        np.vstack([np.delete(weights, pair, axis=0), weights[list(pair)].sum(axis=0)])
        for pair in pairs[:_MERGERS]
    ]


def _optimise(problem: Problem, starts: list[Tensors], bar: float) -> Run:
    """From the most promising start, until it settles or `bar` is out of reach."""
    optimiser = LocalOptimiser(problem, _MOST_ITERATIONS, _ROUGH)
    runs = optimiser.em([Run(start) for start in starts], steps=6, enough=_ROUGH, prior=PRIOR_COUNT)
    best = max(runs, key=lambda run: (run.is_sound, run.log_likelihood))
    return best if best.log_likelihood + 100 * abs(best.gain) < bar else optimiser.polish(best, bar=bar)
