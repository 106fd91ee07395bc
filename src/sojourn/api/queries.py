"""The questions that an HMM, a Fit and a Posterior all answer."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, overload

import pandas as pd

from sojourn.api.arguments import Decoding, Lengths, Terms, generator, with_lengths
from sojourn.api.forecast import Forecast
from sojourn.api.plots import Plots
from sojourn.api.tracker import Tracker, make_tracker
from sojourn.arrays import Array, Seed
from sojourn.diagnostics.checks import Check, check
from sojourn.diagnostics.effects.curves import effects_table
from sojourn.diagnostics.inspection import Inspection, Source
from sojourn.errors import SojournError, unknown, whole_number
from sojourn.inference import at_covariates
from sojourn.inference.forecast.forecasting import ForecastDistribution
from sojourn.inference.simulate.grid import simulate_frame, simulation_grid
from sojourn.inference.states import decoding
from sojourn.inference.states.long_gaps import with_gaps_restored
from sojourn.inference.states.new_data import check_informative, expected_steps, with_known_states
from sojourn.inference.states.pointwise import row_scores, sequence_scores
from sojourn.inference.states.sequential import forecast_residuals, without_peeking
from sojourn.inference.states.spells import spell_table
from sojourn.model import file
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.random_effects.binding import Groups
from sojourn.model.recursions.forward_backward import FILTERED, SMOOTHED
from sojourn.model.spec.layout import Parameters
from sojourn.report.pages import printing
from sojourn.study.distinctiveness import distinctiveness
from sojourn.timegrid.steps import Steps


class Queries:
    """Results with a row per observation have the rows, order and index of `data`.

    After estimation, `data` defaults to the fitted data. If other data hold known states, a query that returns
    states must be told whether to use them, with `known_states=True` or `False`.
    """

    @property
    def _model(self) -> Parameterised:
        raise NotImplementedError

    @property
    def _source(self) -> Source:
        return None

    @property
    def _fitted_steps(self) -> Steps | None:
        return None if self._source is None else self._source.problem.steps

    @property
    def _inspection(self) -> Inspection:
        return Inspection(self._model, self._source, self._fitted_steps)

    def _bind(self, data: Any, lengths: Any = None, known_states: bool | None = True) -> Problem:
        model, steps = self._model, self._steps(data, lengths, known_states)
        if model.plain and (plain := model.plain.bind(steps)):
            return plain
        problem = model.bind(steps)
        check_informative(problem)
        return problem

    def _steps(self, data: Any, lengths: Any = None, known_states: bool | None = True) -> Steps:
        if data is None and self._fitted_steps is None:
            raise SojournError("An HMM holds no data. Pass the data as the first argument.")
        spec, fitted = self._model.spec, self._fitted_steps
        data = with_lengths(data, lengths, spec)
        steps = expected_steps(self._model, fitted if data is None else data)
        return with_known_states(spec, steps, known_states, fitted)

    @property
    def parameters(self) -> Parameters:
        """The values of the parameters, on their natural scale.

        Returns
        -------
        dict of ndarray
            By key, with the state first: "transitions" is (states, states), and "y.mean" is (states,).

        Examples
        --------
        >>> hmm.parameters["y.mean"]
        array([0., 4.])
        """
        return dict(self._model.parameters)

    @property
    def states(self) -> list[Any]:
        """The states' numbers, or their names.

        Returns
        -------
        list
            In the order of every axis of states.

        Examples
        --------
        >>> hmm.states
        [0, 1]
        """
        return self._model.spec.labels

    @property
    def distinctiveness(self) -> float:
        """The total variation distance between two states' emissions, averaged over all pairs.

        Returns
        -------
        float
            From 0, for states that emit alike, to 1, for states that one value tells apart.

        Examples
        --------
        >>> hmm.distinctiveness
        0.95...
        """
        return distinctiveness(self._model)

    def transition_matrix(self, at: Any = None) -> Array:
        """The probabilities of the moves over one step.

        Parameters
        ----------
        at : dict, optional
            Values of covariates or of time. A covariate left out takes its mean in the fitted data, or its first
            level, and a cycle left out is at its average.

        Returns
        -------
        ndarray, (states, states)
            P(column state at t | row state at t - 1). Lists of values in `at` give a stack of matrices.

        Examples
        --------
        >>> hmm.transition_matrix()
        array([[0.9, 0.1], [0.2, 0.8]])
        """
        return at_covariates.transition_matrix(self._model, at)

    def stationary(self, at: Any = None) -> pd.DataFrame:
        """The stationary distribution: the long-run probability of each state.

        Parameters
        ----------
        at : dict, optional
            Values of covariates or of time. A covariate left out takes its mean in the fitted data, or its first
            level, and a cycle left out is at its average.

        Returns
        -------
        DataFrame
            A column for each state. It has one row, or one for each step of the cycle.

        Examples
        --------
        >>> hmm.stationary().round(2).to_numpy()
        array([[0.67, 0.33]])
        """
        return at_covariates.stationary(self._model, at)

    @overload
    def score(
        self, data: Any = ..., lengths: Lengths = ..., *, per: None = ..., known_states: bool = ...
    ) -> float: ...

    @overload
    def score(
        self, data: Any = ..., lengths: Lengths = ..., *, per: Terms, known_states: bool = ...
    ) -> pd.Series: ...

    def score(
        self,
        data: Any = None,
        lengths: Lengths = None,
        *,
        per: Terms | None = None,
        known_states: bool = True,
    ) -> float | pd.Series:
        """The log-likelihood, by the forward algorithm.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        per : {"sequence", "step"}, optional
            Give the terms that add up to it. A step's is log p(its observations | the earlier ones): 0 if nothing
            is scored there, and -inf from an impossible one on. Rows that make one step share its term.
        known_states : bool
            Whether it is that of the responses and the known states together, or of the responses alone.

        Returns
        -------
        float or Series
            log p(data as recorded), summed over the sequences, with any random effects integrated out. With `per`,
            a Series by the sequences' labels, or with the index of the data.

        Examples
        --------
        >>> fit.score(data) > hmm.score(data)
        True
        >>> hmm.score([0.0, 0.0, 9.0], per="step").round().tolist()
        [-1.0, -1.0, -16.0]
        """
        if per not in (None, "sequence", "step"):
            raise unknown("term of the log-likelihood", per, ["sequence", "step"])
        model = self._model
        if model.layout.random.groupings:
            return self._marginal_score(self._steps(data, lengths, known_states), per)
        problem = self._bind(data, lengths, known_states)
        if per == "step":
            return row_scores(problem, model)
        terms = decoding.log_likelihoods(problem, model.tensors)
        if per:
            return sequence_scores(model.spec, problem.steps, terms)
        return float(terms.item() if len(terms) == 1 else terms.sum())

    def _marginal_score(self, steps: Steps, per: Terms | None) -> float | pd.Series:
        if per == "step":
            raise SojournError(
                'With random effects integrated out, the log-likelihood has no term for each step. Use per="sequence", '
                "or hmm.for_group(...).score for the steps given a group's effects."
            )
        groups = Groups(self._model, steps)
        check_informative(groups.problem)
        return (
            sequence_scores(self._model.spec, steps, groups.log_likelihoods())
            if per
            else groups.log_likelihood()
        )

    def decode(
        self,
        data: Any = None,
        lengths: Lengths = None,
        *,
        method: Decoding = "viterbi",
        known_states: bool | None = None,
    ) -> pd.Series:
        """The most probable states, by Viterbi's algorithm or step by step.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        method : {"viterbi", "local"}
            The most probable path, or the most probable state of each step on its own.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        Series
            A state for each row of the data, with their index.

        Examples
        --------
        >>> hmm.decode([0.1, -0.3, 4.2, 3.8]).tolist()
        [0, 0, 1, 1]
        """
        if isinstance(lengths, str):
            method, lengths = lengths, None
        problem = self._bind(data, lengths, known_states)
        return decoding.path_series(problem, self._path(problem, method))

    def _path(self, problem: Problem, method: str) -> Array:
        return decoding.decode(problem, self._model.tensors, method)

    def spells(
        self,
        data: Any = None,
        lengths: Lengths = None,
        *,
        method: Decoding = "viterbi",
        known_states: bool | None = None,
    ) -> pd.DataFrame:
        """The visits of the decoded path to each state.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        method : {"viterbi", "local"}
            The most probable path, or the most probable state of each step on its own.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        DataFrame
            A row for each visit: its `state`, `start`, `end` (inclusive) and `duration`. `steps` counts its steps
            and `observed` those with a value. It is `complete` unless its sequence starts or ends in it.

        Examples
        --------
        >>> hmm.spells([0.1, -0.3, 0.2, 4.2, 3.8]).steps.tolist()
        [3, 2]
        """
        problem = self._bind(with_gaps_restored(self._steps(data, lengths, known_states)))
        return spell_table(problem, self._path(problem, method))

    def filtered(
        self, data: Any = None, lengths: Lengths = None, *, known_states: bool | None = None
    ) -> pd.DataFrame:
        """The probabilities of the states given the past, by the forward algorithm.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        DataFrame, (rows, states)
            P(state at t | observations up to t), with the index of the data.

        Examples
        --------
        >>> hmm.filtered([2.0, 4.0]).round(2).to_numpy()
        array([[0.67, 0.33], [0.  , 1.  ]])
        """
        return self._probabilities(self._bind(data, lengths, known_states), FILTERED)

    def smoothed(
        self, data: Any = None, lengths: Lengths = None, *, known_states: bool | None = None
    ) -> pd.DataFrame:
        """The probabilities of the states given all the data, by the forward-backward algorithm.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        DataFrame, (rows, states)
            P(state at t | the whole sequence), with the index of the data.

        Examples
        --------
        >>> hmm.smoothed([2.0, 4.0]).round(2).to_numpy()
        array([[0.2, 0.8], [0. , 1. ]])
        """
        return self._probabilities(self._bind(data, lengths, known_states), SMOOTHED)

    def _probabilities(self, problem: Problem, kind: int) -> pd.DataFrame:
        compute = partial(decoding.state_probabilities, tensors=self._model.tensors, kind=kind)
        values = without_peeking(self._model, problem, compute) if kind == FILTERED else compute(problem)
        return decoding.probability_frame(problem, values)

    def residuals(
        self, data: Any = None, seed: Seed = 0, *, lengths: Lengths = None, known_states: bool = True
    ) -> pd.DataFrame:
        """Forecast pseudo-residuals, which are independent and standard Normal while the model holds.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        seed : int, Generator or None
            For discrete values, whose residuals are randomised.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        known_states : bool
            Whether each forecast uses the known states of earlier rows.

        Returns
        -------
        DataFrame, (rows, responses)
            The Normal quantile of P(Y <= y | earlier observations); NaN where a value is missing or not scored.

        Examples
        --------
        >>> fit.residuals().shape
        (300, 1)
        """
        problem = self._bind(data, lengths, known_states)
        residuals = forecast_residuals(self._model, problem, generator(seed))
        return pd.DataFrame(
            {name: problem.steps.observations_to_rows(z) for name, z in residuals.items()},
            problem.steps.index,
        )

    def check(self, data: Any = None, seed: Seed = 0, *, lengths: Lengths = None) -> Check:
        """Tests of the residuals, of stability and of simulated against observed values, with a verdict.

        Parameters
        ----------
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        seed : int, Generator or None
            For the random numbers.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.

        Returns
        -------
        Check
            Print it for the findings; `passed` is the verdict.

        Examples
        --------
        >>> fit.check().passed
        True
        """
        source = self._source if data is None else None
        problem = self._bind(data, lengths)
        return printing.PrintedCheck(check(self._model, problem, generator(seed), source).findings)

    def simulate(
        self, length: int, sequences: int = 1, covariates: Any = None, start: Any = None, seed: Seed = None
    ) -> pd.DataFrame:
        """New data from the model.

        Parameters
        ----------
        length : int
            The steps in each sequence.
        sequences : int
            How many there are.
        covariates : table or dict, optional
            A row for each step.
        start : optional
            The first time, for a model with `time`.
        seed : int, Generator or None
            For the random numbers.

        Returns
        -------
        DataFrame
            A row for each step, with the true `state`. The model can be fitted to it as it is.

        Examples
        --------
        >>> hmm.simulate(50, seed=0).shape
        (50, 2)
        """
        steps = simulation_grid(self._model.spec, length, sequences, covariates, start)
        return simulate_frame(self._model, steps, generator(seed))

    def forecast(
        self,
        steps: int,
        data: Any = None,
        covariates: Any = None,
        *,
        lengths: Lengths = None,
        draws: int | None = None,
        seed: Seed = 0,
        known_states: bool = True,
    ) -> Forecast:
        """The states and responses of the next steps of each sequence, given the data.

        Parameters
        ----------
        steps : int
            How far ahead.
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        covariates : table or dict, optional
            Their future values, a row a step or one value for all. Cycles continue by themselves.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        draws : int, optional
            How many paths to simulate, where past responses drive the model and nothing exact is known.
        seed : int, Generator or None
            For the random numbers.
        known_states : bool
            Whether to go on from the known states in the data.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> hmm.forecast(2, [4.0, 4.0]).states.round(2).to_numpy()
        array([[0.2 , 0.8 ], [0.34, 0.66]])
        """
        steps, models = whole_number("steps", steps), self._plausible_models()
        past = self._steps(data, lengths, known_states)
        return Forecast(ForecastDistribution(models, past, steps, covariates, draws, generator(seed)))

    def tracker(
        self,
        seed: Seed = 0,
        *,
        known_states: bool | None = None,
        history: Any = None,
        state: str | Path | None = None,
        max_sequences: int | None = None,
    ) -> Tracker:
        """A filter for a live feed.

        Parameters
        ----------
        seed : int or None
            For the residuals of discrete values. A resumed tracker keeps its own.
        known_states : bool, optional
            Whether to use the state that a reading gives. Left unsaid, it is used and flagged.
        history : table, optional
            Earlier readings, such as the fitted data. The tracker goes on from the end of each sequence.
        state : str or Path, optional
            A file that `Tracker.save` wrote, to go on from. If another model of the same columns saved it, this
            one filters its latest readings again.
        max_sequences : int, optional
            Beyond so many, by default 10,000, the sequence that has been silent for longest is forgotten.

        Returns
        -------
        Tracker

        Examples
        --------
        >>> hmm.tracker().update(4.0).round(2)
        array([0., 1.])
        """
        return make_tracker(self._model, seed, known_states, history, state, max_sequences)

    def _plausible_models(self) -> list[Parameterised]:
        """Equally likely values of the parameters."""
        return [self._model]

    def effects(
        self,
        covariate: str | None = None,
        parameter: str | None = None,
        *,
        values: Any = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Parameters against a covariate, with intervals after estimation.

        Parameters
        ----------
        covariate : str, optional
            The covariate or cycle. It may be left out if there is only one.
        parameter : str, optional
            "transitions", "stationary" or a key such as "y.mean"; by default all that the covariate moves.
        values : array_like, optional
            Of the covariate: by default one turn of a cycle, its levels, or its range.
        at : dict, optional
            Values of the other covariates, as in `transition_matrix`.
        level : float
            The probability within each interval.

        Returns
        -------
        DataFrame
            `parameter`, `state`, `component`, `estimate`, `lower` and `upper`, with the covariate's values as the
            index.

        Examples
        --------
        >>> trend = sj.Model(2, sj.Normal("y", mean="x")).fit(data.assign(x=np.linspace(0, 1, 300)), starts=1)
        >>> trend.effects("x", "y.mean", values=[0, 1]).shape
        (4, 6)
        """
        return effects_table(self._inspection, covariate, parameter, values, at, level)

    @property
    def plot(self) -> Plots:
        """The figures.

        Returns
        -------
        Plots
            With a method for each, such as `plot.states()` and `plot.residuals()`.

        Examples
        --------
        >>> figure = fit.plot.histogram()
        """
        return Plots(self, self._inspection)

    def save(self, path: str | Path) -> None:
        """Write the model and its parameter values, but no data, to a JSON file for `sojourn.load`.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Examples
        --------
        >>> fit.save("model.json")
        >>> sj.load("model.json").states
        [0, 1]
        """
        file.save(self._model, path)
