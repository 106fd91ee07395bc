"""Model: what to estimate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sojourn.api.arguments import Criterion, Lengths, generator, with_lengths
from sojourn.api.fit import Fit
from sojourn.api.fit_each import fit_each
from sojourn.api.fleet import Fleet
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
from sojourn.model.chains.chain import Chain, make_chain
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameterised import Parameterised, given
from sojourn.model.spec.arguments import written_spec
from sojourn.model.spec.spec import Spec
from sojourn.progress import progress_bar
from sojourn.timegrid.steps import Duplicates


@dataclass(frozen=True, init=False, repr=False)
class Model:
    """A hidden Markov model without parameter values.

    Parameters
    ----------
    states : int or list of str
        Their number, or their names.
    emissions : Family or list of Family
        The distribution of each response within a state.
    transitions : Transitions, optional
        The hidden chain. By default it is of first order, with constant probabilities.
    initial : str or list of float, optional
        "stationary", "free", "uniform", fixed probabilities, or a formula. Left out, it is stationary, unless there
        is no stationary distribution or the first steps of many sequences speak against it.
    time : str or list of str, optional
        The column of time stamps or step numbers, or a column of dates and one of times of day. Absent steps count
        as missing.
    step : str, number or pandas offset, optional
        The grid, such as "5min" or "256Hz"; inferred if left out. Up to five absent working days in a row are then
        holidays, and no steps; "1B" counts them as missing.
    timezone : str, optional
        The clock that cycles follow, if not the stamps' own.
    hold : bool
        Whether the rows are a log of changes, so that their values last until the next row.
    duplicates : {"first", "last", "mean"}, optional
        The value of a time that comes more than once. Counts and labels are never averaged.
    sequence : str or list of str, optional
        The column or columns that separate independent sequences.
    known_states : str, optional
        A column that holds the state where it is known, and is missing elsewhere.
    fixed : dict, optional
        Parameter values by key that are not estimated, with None for the entries that are.
    order_by : str, optional
        The parameter, such as "y.sd", or the response that numbers the states, from low to high.

    Examples
    --------
    >>> sj.Model(["calm", "busy"], sj.Poisson("calls"), time="day")
    Model(states=['calm', 'busy'], emissions=[Poisson('calls')], time='day')
    """

    _spec: Spec

    def __init__(
        self,
        states: int | Sequence[str],
        emissions: Family | Sequence[Family],
        transitions: Chain | None = None,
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
        """The model with these parameter values.

        Parameters
        ----------
        parameters : dict
            By key, such as "transitions" or "y.mean", with the state first. One value serves all states.

        Returns
        -------
        HMM

        Examples
        --------
        >>> model.given({"transitions": [[0.9, 0.1], [0.2, 0.8]], "y.mean": [0, 4], "y.sd": 1}).parameters["y.sd"]
        array([1., 1.])
        """
        return HMM(given(self._spec, parameters))

    def fit(
        self,
        data: Any,
        lengths: Lengths = None,
        *,
        seed: Seed = 0,
        starts: int | None = None,
        start: Queries | None = None,
        max_iterations: int = FitOptions.max_iterations,
        tolerance: float = FitOptions.tolerance,
        method: Literal["auto", "em"] = "auto",
    ) -> Fit:
        """Maximum likelihood: the best optimum that is not degenerate.

        Many starts take steps of EM (Baum-Welch), and the best are finished by a quasi-Newton method.

        Parameters
        ----------
        data : DataFrame, dict of columns, array, or a list of these
            A row for each step. A list holds a sequence in each member.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        seed : int, Generator or None
            For the random numbers.
        starts : int, optional
            How many starts to draw from the data. Unless it is 1, the winner is then rearranged for more.
        start : HMM, Fit or Posterior, optional
            Values to start from, whose order of states is kept. It is the only start, unless `starts` asks for more
            or it ends in a degenerate optimum.
        max_iterations : int
            The most steps that one start may take.
        tolerance : float
            The gain in log-likelihood that counts as none.
        method : {"auto", "em"}
            "em" runs plain EM from one start. With a stationary start it ends near, not at, the maximum.

        Returns
        -------
        Fit
            It comes with a `SojournWarning` for each of its `doubts`.

        Examples
        --------
        >>> model.fit(data).parameters["y.sd"].round()
        array([1., 1.])
        >>> model.fit(data.y.to_numpy(), lengths=[100, 200]).converged
        True
        """
        options = FitOptions(starts, _values_of(start), max_iterations, tolerance, method)
        problem = bind_for_estimation(self._spec, with_lengths(data, lengths, self._spec))
        with progress_bar():
            estimate = maximise_with_start(problem, options, generator(seed))
        warn(estimate.doubts)
        return Fit(estimate)

    def fit_each(
        self,
        data: Any,
        by: str | Sequence[str],
        *,
        seed: Seed = 0,
        starts: int | None = None,
        start: Queries | Fleet[Any] | None = None,
        max_iterations: int = FitOptions.max_iterations,
        tolerance: float = FitOptions.tolerance,
        method: Literal["auto", "em"] = "auto",
        executor: Any = None,
    ) -> Fleet[Fit]:
        """Fit this model to each group of rows on its own, just as `fit` would with the same seed.

        A group that cannot be fitted stops no other. It is an error only if none can.

        Parameters
        ----------
        data : DataFrame or dict of columns
            The rows of all groups, which may alternate.
        by : str or list of str
            The column or columns that tell the groups apart.
        seed, starts
            As for `fit`.
        start : HMM, Fit, Posterior or Fleet, optional
            As for `fit`. From a fleet, each group starts at its own model; one without a model gets the usual search.
        max_iterations, tolerance, method
            As for `fit`.
        executor : Executor or Dask client, optional
            Where the fits run. By default on this machine's cores.

        Returns
        -------
        Fleet
            A mapping from label to `Fit`. One `SojournWarning` tells of all failed and doubtful groups.

        Examples
        --------
        >>> fleet = model.fit_each(data.assign(sensor=["a"] * 150 + ["b"] * 150), by="sensor")
        >>> fleet["a"].log_likelihood == model.fit(data[:150]).log_likelihood
        True
        """
        earlier, common = (start._models, None) if isinstance(start, Fleet) else (None, _values_of(start))
        options = FitOptions(starts, common, max_iterations, tolerance, method)
        with progress_bar():
            return fit_each(self._spec, data, by, seed, options, earlier, executor)

    def sample(
        self,
        data: Any,
        lengths: Lengths = None,
        *,
        draws: int = 3000,
        burn_in: int = 1000,
        chains: int = 4,
        priors: Mapping[str, Any] | None = None,
        seed: Seed = 0,
    ) -> Posterior:
        """Bayesian estimation, by Markov chain Monte Carlo.

        Parameters
        ----------
        data : DataFrame, dict of columns, array, or a list of these
            A row for each step. A list holds a sequence in each member.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        draws, burn_in, chains : int
            Each of `chains` keeps `draws` after `burn_in`.
        priors : dict, optional
            By parameter key. By default they are flat for probabilities, and else weak and scaled to the data.
            Probabilities take Dirichlet concentrations, as one number or an array. A Normal's mean, ar and any term
            take {"mean": ..., "sd": ...}. A Normal's sd takes {"df": ..., "scale": ...}, as if df values with that
            sd had been seen; a random effect's sd takes the same, of a half-t. A Poisson's rate takes {"shape":
            ..., "rate": ...} of a Gamma.
        seed : int, Generator or None
            For the random numbers.

        Returns
        -------
        Posterior
            It comes with a `SojournWarning` if the chains disagree.

        Examples
        --------
        >>> sticky = model.sample(data, draws=300, burn_in=100, priors={"transitions": [[20, 1], [1, 20]]})
        >>> sticky.draws["y.mean"].shape
        (4, 300, 2)
        """
        data = with_lengths(data, lengths, self._spec)
        with progress_bar():
            return sample(self._spec, data, draws, burn_in, chains, priors, seed)

    def select(
        self,
        data: Any,
        states: Iterable[int] = range(1, 6),
        *,
        lengths: Lengths = None,
        criterion: Criterion | None = None,
        holdout: Any = None,
        seed: Seed = 0,
        starts: int | None = None,
        max_iterations: int = FitOptions.max_iterations,
        tolerance: float = FitOptions.tolerance,
    ) -> Ranking:
        """Fit this model with each number of states, and choose one.

        Parameters
        ----------
        data : DataFrame, dict of columns, array, or a list of these
            A row for each step. A list holds a sequence in each member.
        states : iterable of int
            The numbers of states to try.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        criterion : {"aic", "bic", "icl"}, optional
            Choose by this alone. By default the choice starts from BIC's, and goes up towards AIC's while a
            parametric bootstrap test at 5% says so.
        holdout : float, int or data, optional
            Rank by the log-likelihood of observations that a model was not fitted to: a share or a number of the
            last ones, or other data.
        seed : int, Generator or None
            For the random numbers.
        starts, max_iterations, tolerance
            As for `Model.fit`.

        Returns
        -------
        Ranking
            Its `best` is the chosen fit, and its `reason` says why.

        Examples
        --------
        >>> model.select(data, [1, 2]).best.states
        [0, 1]
        """
        counts = states if isinstance(states, Iterable) else [states]
        specs = [resized(self._spec, count) for count in counts]
        options = FitOptions(starts, max_iterations=max_iterations, tolerance=tolerance)
        with progress_bar():
            return rank(specs, with_lengths(data, lengths, *specs), seed, options, holdout, criterion)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        spec = self._spec
        arguments = spec.arguments() | {"emissions": list(spec.emissions), "transitions": spec.transitions}
        defaults = {"transitions": make_chain(), "initial": spec.initial if spec.initial_unsaid else None}
        shown = (f"{name}={value!r}" for name, value in arguments.items() if value != defaults.get(name))
        return f"Model({', '.join(shown)})"


def _values_of(start: Queries | None) -> Parameterised | None:
    if not isinstance(start, Queries | None):
        raise SojournError("start= must be an HMM, such as model.given({...}), or an earlier fit.")
    return None if start is None else start._model


def compare(
    models: Iterable[Model],
    data: Any,
    *,
    lengths: Lengths = None,
    criterion: Criterion | None = None,
    holdout: Any = None,
    seed: Seed = 0,
    starts: int | None = None,
    max_iterations: int = FitOptions.max_iterations,
    tolerance: float = FitOptions.tolerance,
) -> Ranking:
    """Fit any models of the same columns to the same observations, and rank them.

    Parameters
    ----------
    models : iterable of Model
        They are fitted here, so that all score the same rows.
    data : DataFrame, dict of columns, array, or a list of these
        A row for each step. A list holds a sequence in each member.
    lengths : list of int, optional
        The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
    criterion : {"aic", "bic", "icl"}, optional
        By default AIC if all models have one number of states, and else BIC.
    holdout : float, int or data, optional
        Rank by the log-likelihood of observations that a model was not fitted to: a share or a number of the last
        ones, or other data.
    seed : int, Generator or None
        For the random numbers.
    starts, max_iterations, tolerance
        As for `Model.fit`.

    Returns
    -------
    Ranking
        Its `best` is the chosen fit, and its `reason` says why.

    Examples
    --------
    >>> ranking = sj.compare([model, sj.Model(2, sj.Normal("y", shared="sd"))], data)
    >>> [each.n_parameters for each in ranking.fits]
    [6, 5]
    """
    models = list(models) if isinstance(models, Iterable) else [models]
    if not all(isinstance(model, Model) for model in models):
        raise SojournError(
            "compare takes a list of Models, and fits them itself so that they score the same rows."
        )
    specs = [model._spec for model in models]
    options = FitOptions(starts, max_iterations=max_iterations, tolerance=tolerance)
    data = with_lengths(data, lengths, *specs)
    with progress_bar():
        return rank(specs, data, seed, options, holdout, criterion, tests_states=False)
