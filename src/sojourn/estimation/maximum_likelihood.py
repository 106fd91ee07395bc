"""Maximum likelihood from start to finish."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from sojourn.errors import SojournError, unknown, whole_number
from sojourn.estimation.climbing import SAME_OPTIMUM, Climber, Run
from sojourn.estimation.degeneracy import Flaw
from sojourn.estimation.estimate import Estimate
from sojourn.estimation.growth import splits, with_copies
from sojourn.estimation.laplace.search import MarginalSearch
from sojourn.estimation.ordering import standard_order, state_means, with_sorted_components
from sojourn.estimation.search import Search, default_starts
from sojourn.estimation.subsets import scouting_subset
from sojourn.kernels.threads import serial_algebra
from sojourn.model.arguments import with_states
from sojourn.model.evaluate import Evaluation, evaluate
from sojourn.model.layout import Layout, Tensors
from sojourn.model.parameterised import Parameterised
from sojourn.model.problem import Problem


@dataclass(frozen=True)
class Options:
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
    problem: Problem, options: Options, rng: np.random.Generator, smaller: Estimate | None = None
) -> Estimate:
    """The best sound optimum. `smaller` is a solution with fewer states on the same steps, to start from too."""
    if problem.layout.random:
        return _maximise_marginal(problem, options, rng, smaller)
    search = Search(Climber(problem, options.max_iterations, options.tolerance), rng)
    if options.method == "em":
        _plain_em(search, options)
    else:
        _search(search, options, smaller)
    notes = _rejections(search.flaws, search.optima[0].log_likelihood if search.optima else -np.inf)
    if smaller is None and not search.optima and options.start is None and _can_shrink(problem):
        smaller = _fit_smaller(search, options)
    if smaller is not None and not (
        search.optima and search.optima[0].log_likelihood >= smaller.log_likelihood - smaller.log_jacobian
    ):
        copied = with_copies(smaller.problem.layout, smaller.model.tensors, problem.layout)
        run = search.climber.em(Run(problem.to_internal(copied)), 0, 0, 0)
        if run.is_sound and all(run.log_likelihood > other.log_likelihood for other in search.optima):
            search.optima.insert(0, replace(run, converged=smaller.converged, iterations=smaller.iterations))
            notes.append("No sound optimum improves on fewer states, so the last states are copies of one.")
    if not search.optima:
        raise _no_optimum(search.flaws)
    return _conclude(search, options, notes)


def _maximise_marginal(
    problem: Problem, options: Options, rng: np.random.Generator, smaller: Estimate | None
) -> Estimate:
    if options.method == "em":
        raise SojournError('method="em" cannot fit random effects or smooths. Leave it out.')
    search = MarginalSearch(problem, options.max_iterations, options.tolerance, rng)
    if options.start is not None:
        search.start_at(problem.to_user(_from_start(problem, options.start)), options.start)
    if options.start is None or (options.starts or 1) > 1:
        search.explore(options.starts, smaller)
    search.race()
    if not search.optima:
        raise _no_optimum(search.flaws)
    notes = _rejections(search.flaws, search.optima[0].value)
    return search.conclude(_reason(search.optima[0].converged, options), notes)


def _plain_em(search: Search, options: Options) -> None:
    tensors = (
        search.starts.draw(0, search.rng)
        if options.start is None
        else _from_start(search.problem, options.start)
    )
    search.tried = 1
    search.optima = search.ranked(
        [search.climber.em(Run(tensors), options.max_iterations, options.tolerance, 0)]
    )


def _search(search: Search, options: Options, smaller: Estimate | None) -> None:
    problem = search.problem
    if options.start is not None:
        search.tried += 1
        search.finish([search.climber.em(Run(_from_start(problem, options.start)), 5, 1e-3, 0)])
    count = (options.starts or (1 if options.start else default_starts(problem.spec.states))) - search.tried
    thorough = options.starts != 1
    subset = scouting_subset(problem, 100_000) if count else None
    if subset is not None:
        _scout(search, subset, options, count)
    if count and (subset is None or not search.optima):
        extra = (
            splits(search.starts, evaluate(smaller.problem, smaller.coefficients).weights) if smaller else []
        )
        search.explore(count, extra, thorough)


def _scout(search: Search, subset: Problem, options: Options, count: int) -> None:
    """Explore on a subset of the steps, and finish its best solutions on all of them."""
    problem = search.problem
    scout = Search(Climber(subset, options.max_iterations, max(options.tolerance, 1e-3)), search.rng)
    scout.explore(count, rearrange=options.starts != 1)
    search.tried += scout.tried
    search.flaws += [(np.inf, flaw) for _, flaw in scout.flaws[:1]]
    # One at a time, to hold one set of state probabilities in memory.
    for run in [run for run in scout.optima if run.log_likelihood > scout.optima[0].log_likelihood - 20][:2]:
        start = Run(problem.to_internal(subset.to_user(run.tensors)), starts=run.starts)
        search.finish([search.climber.em(start, 1, 0, 0.02)])


def _from_start(problem: Problem, start: Parameterised) -> Tensors:
    """Internal coefficients from a user's HMM. Terms that it lacks start at zero."""
    layout, tensors = (
        problem.layout,
        {key: block.constant.copy() for key, block in problem.layout.blocks.items()},
    )
    for key, block in layout.keys.items():
        theirs = start.layout.keys.get(key)
        if theirs is not None and theirs.slots[key].shape == block.slots[key].shape:
            values = start.tensors[theirs.key][theirs.slots[key].where]
            if key == block.key and theirs.link is not block.link:
                with np.errstate(all="ignore"):
                    values = block.link.forward(theirs.link.inverse(values))
            tensors[block.key][block.slots[key].where] = values
        elif key in problem.predictors and (key != "initial" or theirs is not None):
            raise SojournError(
                f"start= must have the model's states and columns, with {key!r} of shape {block.shape}."
            )
    return layout.unpack(layout.pack(problem.to_internal(tensors)))


def _can_shrink(problem: Problem) -> bool:
    spec = problem.spec
    return (
        spec.states > 1
        and isinstance(spec.initial, str)
        and not (spec.transitions.forbid or spec.fixed or spec.known_states)
    )


def _fit_smaller(search: Search, options: Options) -> Estimate | None:
    problem = search.problem
    layout = Layout(with_states(problem.spec, problem.spec.states - 1))
    try:
        return maximise(
            Problem(layout, problem.steps, standardise=True, unscored=problem.unscored), options, search.rng
        )
    except SojournError:
        return None


def _rejections(flaws: list[tuple[float, Flaw]], best: float) -> list[str]:
    flaws = sorted(flaws, key=lambda pair: -pair[0])
    causes = [flaw.cause for value, flaw in flaws if value > best or "one value" in flaw.cause]
    shown = dict.fromkeys(causes[:1] + [cause for cause in causes if "one value" in cause][:1])
    return [f"Degenerate optima were rejected, in which a state {' or '.join(shown)}."] if shown else []


def _no_optimum(flaws: list[tuple[float, Flaw]]) -> SojournError:
    if not flaws:
        return SojournError(
            "The data are impossible at every start. Check that forbid, fixed values, known states and start= "
            "allow them, and that the links keep each parameter in its range."
        )
    flaw = max(flaws, key=lambda pair: ("one value" in pair[1].cause, pair[0]))[1]
    return SojournError(
        f"Every start ended in a degenerate optimum: state {flaw.state} {flaw.cause}. Use fewer states, "
        "more starts, a family for counts or categories, censored_below= or zero_inflated=True, or mark "
        "such values as missing."
    )


def _reason(converged: bool, options: Options) -> str:
    if converged:
        return f"the log-likelihood settled to within {options.tolerance:g}"
    return f"it stopped at max_iterations={options.max_iterations} while the log-likelihood was still rising"


def _conclude(search: Search, options: Options, notes: list[str]) -> Estimate:
    problem, best = search.problem, search.optima[0]
    order = standard_order(problem, state_means(problem, Evaluation(problem, best.tensors).weights))
    return Estimate(
        problem,
        problem.layout.pack(problem.layout.permute(with_sorted_components(problem, best.tensors), order)),
        best.log_likelihood + float(problem.log_jacobian.sum()),
        bool(best.converged),
        _reason(best.converged, options),
        best.iterations,
        search.tried,
        sum(run.starts for run in search.optima if run.log_likelihood > best.log_likelihood - SAME_OPTIMUM),
        tuple(notes),
    )
