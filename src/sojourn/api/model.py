"""Model: what to estimate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sojourn.api.arguments import generator
from sojourn.api.fit import Fit
from sojourn.api.habits import OF_MODELS, refuse_lengths, refusing
from sojourn.api.hmm import HMM
from sojourn.api.posterior import Posterior, sample
from sojourn.api.queries import Queries
from sojourn.api.ranking import Ranking, rank
from sojourn.arrays import Seed
from sojourn.diagnostics.selection.ranking import resized
from sojourn.errors import SojournError, warn
from sojourn.estimation.initial_distribution import maximise_with_start
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.families.base import Family
from sojourn.model.chains.markov.transitions import Transitions
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameterised import given
from sojourn.model.spec.arguments import written_spec
from sojourn.model.spec.spec import Spec
from sojourn.timegrid.steps import Duplicates


@refusing(OF_MODELS)
@dataclass(frozen=True, init=False, repr=False)
class Model:
    """A hidden Markov model without parameter values.

    states: a count, or a list of names.
    emissions: a family, or a list with one for each column.
    initial: "stationary", "free", "uniform", fixed probabilities, or a formula. Left out, it is stationary,
        unless there is no stationary distribution or the first steps of many sequences speak against it.
    time: the column of time stamps or step numbers, or a list of a column of dates and one of times of day.
        Absent steps count as missing.
    step: the grid, such as "5min", "256Hz" or a pandas offset; inferred if left out. Up to five absent working
        days in a row are then holidays, and no steps; "1B" counts them as missing.
    timezone: the clock that cycles follow, if not the stamps' own.
    hold: whether the rows are a log of changes, so that their values last until the next row.
    duplicates: "first", "last" or "mean": the value of a time that comes more than once. Counts and labels are
        never averaged.
    sequence: the column or columns that separate independent sequences.
    known_states: a column that holds the state where it is known, and is missing elsewhere.
    fixed: parameter values by key that are not estimated, with None for the entries that are.
    order_by: the parameter, such as "y.sd", or the response that numbers the states, from low to high.
    """

    _spec: Spec

    def __init__(
        self,
        states: int | Sequence[str],
        emissions: Family | Sequence[Family],
        transitions: Transitions | None = None,
        initial: str | Sequence[float] | None = None,
        *,
        time: str | Sequence[str] | None = None,
        step: Any = None,
        timezone: str | None = None,
        hold: bool = False,
        duplicates: Duplicates | None = None,
        sequence: str | Sequence[str] | None = None,
        known_states: str | None = None,
        fixed: Mapping[str, Any] | None = None,
        order_by: str | None = None,
    ) -> None:
        spec = written_spec(
            states,
            emissions,
            transitions,
            initial,
            time,
            step,
            timezone,
            sequence,
            known_states,
            fixed,
            order_by,
            hold,
            duplicates,
        )
        object.__setattr__(self, "_spec", spec)

    def given(self, parameters: Mapping[str, Any]) -> HMM:
        """The model with these parameter values, by key."""
        return HMM(given(self._spec, parameters))

    def fit(
        self,
        data: Any,
        lengths: None = None,
        *,
        seed: Seed = 0,
        starts: int | None = None,
        start: Queries | None = None,
        max_iterations: int = FitOptions.max_iterations,
        tolerance: float = FitOptions.tolerance,
        method: str = FitOptions.method,
    ) -> Fit:
        """Maximum likelihood: the best optimum that is not degenerate.

        starts: how many starts to draw from the data. Unless it is 1, the winner is then rearranged for more.
        start: an HMM or a fit to start from, whose order of states is kept. It is the only start, unless
            `starts` asks for more or it ends in a degenerate optimum.
        max_iterations: the most steps that one start may take.
        tolerance: the gain in log-likelihood that counts as none.
        method: "em" runs plain EM from one start. With a stationary start it ends near, not at, the maximum.
        """
        refuse_lengths(lengths)
        if not isinstance(start, Queries | None):
            raise SojournError("start= must be an HMM, such as model.given({...}), or an earlier fit.")
        options = FitOptions(
            starts, None if start is None else start._model, max_iterations, tolerance, method
        )
        estimate = maximise_with_start(bind_for_estimation(self._spec, data), options, generator(seed))
        warn(estimate.doubts)
        return Fit(estimate)

    def sample(
        self,
        data: Any,
        lengths: None = None,
        *,
        draws: int = 3000,
        burn_in: int = 1000,
        chains: int = 4,
        priors: Mapping[str, Any] | None = None,
        seed: Seed = 0,
    ) -> Posterior:
        """Bayesian estimation. Each of `chains` keeps `draws` after `burn_in`; it warns if they disagree.

        priors, by parameter key; by default flat for probabilities, and else weak and scaled to the data:
            probabilities: Dirichlet concentrations, as one number or an array.
            a Normal's mean, ar or terms: {"mean": ..., "sd": ...}.
            a Normal's sd: {"df": ..., "scale": ...}, as if df values with that sd had been seen.
            a Poisson's rate: {"shape": ..., "rate": ...} of a Gamma.
            any other term: {"mean": ..., "sd": ...}; a random effect's sd: {"df": ..., "scale": ...} of a half-t.
        """
        refuse_lengths(lengths)
        return sample(self._spec, data, draws, burn_in, chains, priors, seed)

    def select(
        self,
        data: Any,
        states: Iterable[int] = range(1, 6),
        *,
        criterion: str | None = None,
        holdout: Any = None,
        seed: Seed = 0,
        **options: Any,
    ) -> Ranking:
        """Fit this model with each number of states, and choose one.

        Parameters
        ----------
        data
            As for `fit`.
        states : iterable of int
            The numbers of states to try.
        criterion : {"aic", "bic", "icl"}, optional
            Choose by this alone. By default the choice starts from BIC's, and goes up towards AIC's while a
            parametric bootstrap test at 5% says so.
        holdout, seed, **options
            As for `compare`.

        Returns
        -------
        Ranking
            Its `best` is the chosen fit, and its `reason` says why.
        """
        counts = states if isinstance(states, Iterable) else [states]
        specs = [resized(self._spec, count) for count in counts]
        return rank(specs, data, seed, _search_options(options), holdout, criterion)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        spec = self._spec
        arguments = spec.arguments() | {"emissions": list(spec.emissions), "transitions": spec.transitions}
        defaults = {"transitions": Transitions(), "initial": spec.initial if spec.initial_unsaid else None}
        shown = (f"{name}={value!r}" for name, value in arguments.items() if value != defaults.get(name))
        return f"Model({', '.join(shown)})"


def _search_options(options: dict[str, Any]) -> FitOptions:
    for name in options.keys() - {"starts", "max_iterations", "tolerance"}:
        raise SojournError(f"A comparison takes starts, max_iterations and tolerance, not {name}.")
    return FitOptions(**options)


def compare(
    models: Iterable[Model],
    data: Any,
    *,
    criterion: str | None = None,
    holdout: Any = None,
    seed: Seed = 0,
    **options: Any,
) -> Ranking:
    """Fit any models of the same columns to the same observations, and rank them.

    Parameters
    ----------
    models : iterable of Model
    data
        As for `Model.fit`.
    criterion : {"aic", "bic", "icl"}, optional
        By default AIC if all models have one number of states, and else BIC.
    holdout : float, int or data, optional
        Rank by the log-likelihood of observations that a model was not fitted to: a share or a number of the
        last ones, or other data.
    seed : int
        For the random starts.
    **options
        `Model.fit`'s starts, max_iterations and tolerance.

    Returns
    -------
    Ranking
        Its `best` is the chosen fit, and its `reason` says why.
    """
    models = list(models) if isinstance(models, Iterable) else [models]
    if not all(isinstance(model, Model) for model in models):
        raise SojournError(
            "compare takes a list of Models, and fits them itself so that they score the same rows."
        )
    specs = [model._spec for model in models]
    return rank(specs, data, seed, _search_options(options), holdout, criterion, tests_states=False)
