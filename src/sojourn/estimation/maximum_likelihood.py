"""Maximum likelihood from start to finish.

`maximise` runs the start search of `mle`, or with random effects or smooths that of `laplace`. It then puts the
states in order, and notes what the user should know.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown, whole_number
from sojourn.estimation.initialisation.from_other_models import given_start, splits, with_copies
from sojourn.estimation.initialisation.pilots import pilot_problem
from sojourn.estimation.laplace.estimate import estimate_at
from sojourn.estimation.laplace.pooled import pooled_problem
from sojourn.estimation.laplace.start_search import MarginalSearch
from sojourn.estimation.mle.estimate import Estimate
from sojourn.estimation.mle.like_columns import with_columns_joined
from sojourn.estimation.mle.local_optimiser import SAME_OPTIMUM, LocalOptimiser, Run
from sojourn.estimation.mle.notes import COPIES, form_notes, no_optimum, rejections, state_doubts, stop_reason
from sojourn.estimation.mle.sparse_data import with_scales_held, without_runaways
from sojourn.estimation.mle.start_search import PRIOR_COUNT, StartSearch, default_starts
from sojourn.estimation.relabelling.constrained import in_standard_order, order_cost, unequal_initial
from sojourn.estimation.relabelling.ordering import (
    final_order,
    ordering_key,
    standard_order,
    with_sorted_components,
)
from sojourn.estimation.successive_halving import best_first
from sojourn.kernels.threads import serial_algebra
from sojourn.model.likelihood.e_step import EStep, evaluate
from sojourn.model.likelihood.identifiability import idle_parameters, silent_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.arguments import with_states
from sojourn.model.spec.layout import Tensors

_BORROWED_GAIN = 7.0  # in log-likelihood: a value that is a thousand times likelier in a state belongs to it
_PILOT_STEPS = 100_000  # of long data, on which starts are compared, so that the cost of that is bounded
_PILOT_ITERATIONS = 300  # a pilot run that needs more creeps along a ridge, where any point serves as a start


@dataclass(frozen=True)
class FitOptions:
    """As `Model.fit` documents them."""

    starts: int | None = None
    start: Parameterised | None = None
    max_iterations: int = 2000
    tolerance: float = 1e-6
    method: str = "auto"

    def __post_init__(self) -> None:
        if self.starts is not None:
            whole_number("starts", self.starts, most=100_000)
        whole_number("max_iterations", self.max_iterations, least=0)
        if not isinstance(self.tolerance, Real) or not self.tolerance >= 0:
            raise SojournError(f"tolerance must be a number that is not negative, not {self.tolerance!r}.")
        if self.method not in ("auto", "em"):
            raise unknown("method", self.method, ["auto", "em"])


@serial_algebra
def maximise(
    problem: Problem, options: FitOptions, rng: np.random.Generator, smaller: Estimate | None = None
) -> Estimate:
    """The best sound optimum. `smaller` is a solution with fewer states on the same steps, to start from too."""

    def search(problem: Problem, start: Parameterised | None, smaller: Estimate | None) -> Estimate:
        return _maximise(problem, replace(options, start=start), rng, smaller)

    with problem.threads():
        estimate = with_columns_joined(search, problem, options.start, smaller)
        e_step = evaluate(estimate.problem, estimate.coefficients)
        if (leaner := _with_silent_states(problem, estimate, e_step, options, rng)) is not None:
            estimate, e_step = leaner, evaluate(leaner.problem, leaner.coefficients)
    stopped = [] if estimate.converged else [f"The fit did not converge: {estimate.reason}."]
    doubts = state_doubts(e_step)
    return replace(
        estimate,
        notes=(*form_notes(estimate.problem.layout), *estimate.notes, *doubts),
        doubts=(*stopped, *estimate.doubts, *doubts),
        idle_parameters=idle_parameters(e_step),
    )


def _with_silent_states(
    problem: Problem, estimate: Estimate, e_step: EStep, options: FitOptions, rng: np.random.Generator
) -> Estimate | None:
    """The fit without parameters for the columns that a state never shows, if there are such.

    A free mean always gains a little by taking in a neighbour's value, so a state that has one may still be silent.
    """
    sure, likely = silent_states(e_step), silent_states(e_step, borrowing=True)
    for silent in [likely] * (likely != sure) + [sure] * (sure != problem.spec.silent):
        order, start = np.arange(problem.spec.states), estimate.model
        if options.start is None and (last := silent.get(ordering_key(problem.layout))):
            order = standard_order(problem, np.isin(order, last))
            start = replace(start, tensors=start.layout.permute(start.tensors, order))
        renumbered = {column: np.flatnonzero(np.isin(order, own)).tolist() for column, own in silent.items()}
        with suppress(SojournError):  # the data may be impossible without that value
            spec = replace(problem.spec, silent=renumbered)
            leaner = _maximise(problem.of(spec), replace(options, start=start, starts=None), rng)
            if silent is sure or leaner.log_likelihood > estimate.log_likelihood - _BORROWED_GAIN:
                starts, reached = estimate.starts, estimate.starts_at_optimum
                return replace(leaner, notes=estimate.notes, starts=starts, starts_at_optimum=reached)
    return None


def _maximise(
    problem: Problem, options: FitOptions, rng: np.random.Generator, smaller: Estimate | None = None
) -> Estimate:
    if problem.layout.random:
        return _maximise_marginal(problem, options, rng, smaller)
    search = StartSearch(LocalOptimiser(problem, options.max_iterations, options.tolerance), rng)
    if options.method == "em":
        _plain_em(search, options)
    else:
        _search(search, options, smaller)
        search = with_scales_held(search, partial(_order, search, options))
    notes = rejections(search.rejected, search.best)
    has_searched = search.tried > (options.start is not None)
    if smaller is None and not search.optima and has_searched:
        smaller = _fit_smaller(search, options)
    doubts = [COPIES] if smaller is not None and _falls_back_on(smaller, search) else []
    if not search.optima:
        raise no_optimum(search.rejected)
    return replace(_conclude(search, options, notes + doubts), doubts=tuple(doubts))


def _falls_back_on(smaller: Estimate, search: StartSearch) -> bool:
    """Put the smaller solution first among the optima, with a state copied, if none of them is as good."""
    if search.best >= smaller.log_likelihood - smaller.log_jacobian:
        return False
    copied = with_copies(smaller.problem.layout, smaller.model.tensors, search.problem.layout)
    (run,) = search.optimiser.em([Run(search.problem.to_internal(copied))], steps=0, enough=0, prior=0)
    if not run.is_sound or search.best >= run.log_likelihood:
        return False
    search.optima.insert(0, replace(run, converged=smaller.converged, iterations=smaller.iterations))
    return True


def _maximise_marginal(
    problem: Problem, options: FitOptions, rng: np.random.Generator, smaller: Estimate | None
) -> Estimate:
    if options.method == "em":
        raise SojournError('method="em" cannot fit random effects or smooths. Leave it out.')
    search = MarginalSearch(problem, options.max_iterations, options.tolerance, rng)
    if options.start is not None:
        search.start_at(options.start)
    is_lone = options.start is not None and (options.starts or 1) == 1
    best = search.race(search.starts) if is_lone else None
    if not is_lone or search.rejected:  # a lone start that ends degenerate gives way to the default search
        search.explore(None if is_lone else options.starts, smaller)
        best = search.race(search.starts)
        if best is not None and problem.spec.states > 1 and options.starts != 1:
            best = search.improved(best)
    if best is not None:
        reason = stop_reason(best.converged, options.tolerance, options.max_iterations)
        notes = rejections(search.rejected, best.log_likelihood)
        return estimate_at(search.optimiser.latent, best, reason, len(search.starts), notes)
    if not problem.spec.held and any(item.sparse_in for item in search.rejected):
        options = replace(options, start=None)
        if held := _maximise(pooled_problem(problem), options, rng).problem.spec.held:
            return _maximise(problem.of(replace(problem.spec, held=held)), options, rng, smaller)
    raise no_optimum(search.rejected)


def _first_start(search: StartSearch, options: FitOptions) -> Run:
    if options.start is not None:
        return Run(given_start(search.problem, options.start))
    return Run(search.starts.coefficients(search.starts.draw(0, search.rng)))


def _plain_em(search: StartSearch, options: FitOptions) -> None:
    start = _first_start(search, options)
    runs = search.optimiser.em([start], steps=options.max_iterations, enough=options.tolerance, prior=0)
    search.tried, search.optima = 1, search.ranked(runs)


def _search(search: StartSearch, options: FitOptions, smaller: Estimate | None) -> None:
    problem = search.problem
    # With every state known, one step of EM gives the closed form, where there is one.
    has_own = options.start is not None or search.starts.is_determined
    if has_own:
        search.tried += 1
        search.finish(search.optimiser.em([_first_start(search, options)], steps=5, enough=1e-3, prior=0))
    count = (options.starts or (1 if has_own else default_starts(problem.spec.states))) - search.tried
    if not count and search.rejected and not search.optima:  # the lone start ended degenerate
        count = default_starts(problem.spec.states)
    if not count:
        return
    if (cheaper := pilot_problem(problem, _PILOT_STEPS)) is not None:
        _pilot_search(search, cheaper, options, count)
        if search.optima:
            return
    extra = splits(search.starts, evaluate(smaller.problem, smaller.coefficients).weights) if smaller else []
    search.explore(count, extra, rearrange=options.starts != 1)


def _pilot_search(search: StartSearch, cheaper: Problem, options: FitOptions, count: int) -> None:
    """Explore a pilot problem, and finish its best solutions on the real one."""
    optimiser = LocalOptimiser(
        cheaper, min(options.max_iterations, _PILOT_ITERATIONS), max(options.tolerance, 1e-3)
    )
    pilot = StartSearch(optimiser, search.rng)
    pilot.explore(count, rearrange=options.starts != 1)
    search.tried += pilot.tried
    search.rejected += [replace(item, log_likelihood=np.inf) for item in pilot.rejected[:1]]
    # One at a time, to hold one set of state probabilities in memory.
    for run in best_first(pilot.optima, lambda run: run.log_likelihood, within=20)[:2]:
        start = Run(run.tensors, starts=run.starts)
        if cheaper.frequencies is not None:  # its likelihood is the real one
            start = LocalOptimiser(cheaper, options.max_iterations, options.tolerance).polish(start)
        found = Parameterised(cheaper.layout, cheaper.to_user(start.tensors))
        start = Run(given_start(search.problem, found), iterations=start.iterations, starts=run.starts)
        search.finish(
            search.optimiser.em([start], steps=0 if start.iterations else 1, enough=0, prior=PRIOR_COUNT)
        )


def _fit_smaller(search: StartSearch, options: FitOptions) -> Estimate | None:
    """With one state fewer, if there is such a model."""
    problem, spec = search.problem, search.problem.spec
    names_states = spec.transitions.forbid or spec.fixed or spec.known_states
    if spec.states > 1 and isinstance(spec.initial, str) and not names_states:
        with suppress(SojournError):
            smaller = problem.of(with_states(spec, spec.states - 1))
            return maximise(smaller, replace(options, start=None), search.rng)
    return None


def _order(search: StartSearch, options: FitOptions, tensors: Tensors) -> Array:
    """A start says which state is which. Only where other starts were tried can its order have been lost."""
    problem = search.problem
    if options.start is not None and search.tried == 1:
        return np.arange(problem.spec.states)
    of_start = None if options.start is None else EStep(problem, given_start(problem, options.start))
    return final_order(problem, tensors, EStep(problem, tensors).weights, of_start)


def _conclude(search: StartSearch, options: FitOptions, notes: list[str]) -> Estimate:
    problem, best = search.problem, search.optima[0]
    if options.start is None and options.method != "em" and unequal_initial(problem.layout) is not None:
        best = in_standard_order(search.optimiser, best)
        notes = notes + order_cost(search.optima[0], best)
    if best.converged and options.method != "em":
        tidied = without_runaways(EStep(problem, best.tensors))
        best = replace(best, tensors=tidied.tensors, log_likelihood=tidied.log_likelihood)
    tensors = with_sorted_components(problem, best.tensors)
    return Estimate(
        problem,
        problem.layout.pack(problem.layout.permute(tensors, _order(search, options, tensors))),
        best.log_likelihood + float(problem.log_jacobian.sum()),
        bool(best.converged),
        stop_reason(best.converged, options.tolerance, options.max_iterations),
        best.iterations,
        search.tried,
        sum(run.starts for run in search.optima if run.log_likelihood > best.log_likelihood - SAME_OPTIMUM),
        tuple(notes),
    )
