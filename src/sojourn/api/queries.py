"""The questions that an HMM, a Fit and a Posterior all answer."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sojourn.api.arguments import generator
from sojourn.api.forecast import Forecast
from sojourn.api.habits import OF_FITTED, refuse_lengths, refusing
from sojourn.api.plots import Plots
from sojourn.api.tracker import Tracker, load_tracker
from sojourn.arrays import Array, Seed
from sojourn.diagnostics.checks import Check, check
from sojourn.diagnostics.effects.curves import effects_table
from sojourn.diagnostics.inspection import Inspection, Source
from sojourn.errors import SojournError, whole_number
from sojourn.inference import at_covariates as settings
from sojourn.inference.forecast.forecasting import Outlook
from sojourn.inference.simulate.grid import scaffold, simulate_frame
from sojourn.inference.states import decoding
from sojourn.inference.states.long_gaps import with_gaps_restored
from sojourn.inference.states.new_data import check_informative, expected_steps, with_known_states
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


@refusing(OF_FITTED)
class Queries:
    """Results with a row per observation have the rows, order and index of `data`.

    After estimation, `data` defaults to the fitted data. If other data hold known states, a query that returns
    states must be told whether to use them, with `known_states=True` or `False`.
    """

    @property
    def _model(self) -> Parameterised:
        raise NotImplementedError

    @property
    def _fitted_steps(self) -> Steps | None:
        return None

    @property
    def _source(self) -> Source:
        return None

    @property
    def _inspection(self) -> Inspection:
        return Inspection(self._model, self._source, self._fitted_steps)

    def _bind(self, data: Any, lengths: Any = None, known_states: bool | None = True) -> Problem:
        problem = self._model.bind(self._steps(data, lengths, known_states))
        check_informative(problem)
        return problem

    def _steps(self, data: Any, lengths: Any = None, known_states: bool | None = True) -> Steps:
        refuse_lengths(lengths)
        if data is None and self._fitted_steps is None:
            raise SojournError("An HMM holds no data. Pass the data as the first argument.")
        spec, fitted = self._model.spec, self._fitted_steps
        steps = expected_steps(self._model, fitted if data is None else data)
        return with_known_states(spec, steps, known_states, fitted)

    @property
    def parameters(self) -> Parameters:
        """Arrays by key, state first."""
        return dict(self._model.parameters)

    @property
    def states(self) -> list[Any]:
        """The states' numbers, or their names."""
        return self._model.spec.labels

    @property
    def distinctiveness(self) -> float:
        """From 0 to 1: the total variation distance between two states' emissions, averaged over all pairs."""
        return distinctiveness(self._model)

    def transition_matrix(self, at: Any = None) -> Array:
        """P(column state at t | row state at t - 1), at the covariates or time in the dict `at`.

        Lists of values give a stack of matrices. A covariate left out takes its mean in the fitted data, or
        its first level, and a cycle left out is at its average.
        """
        return settings.transition_matrix(self._model, at)

    def stationary(self, at: Any = None) -> pd.DataFrame:
        """The long-run probability of each state: one row, or one for each step of the cycle."""
        return settings.stationary(self._model, at)

    def score(self, data: Any = None, lengths: None = None, *, known_states: bool = True) -> float:
        """The log-likelihood of the data as recorded, with any random effects integrated out.

        It is that of the responses and the known states together, unless `known_states` is false.
        """
        if self._model.layout.random.groupings:
            groups = Groups(self._model, self._steps(data, lengths, known_states))
            check_informative(groups.problem)
            return groups.log_likelihood()
        problem = self._bind(data, lengths, known_states)
        return float(decoding.log_likelihoods(problem, self._model.tensors).sum())

    def decode(
        self,
        data: Any = None,
        lengths: None = None,
        *,
        method: str = "viterbi",
        known_states: bool | None = None,
    ) -> pd.Series:
        """The most probable path; or with method="local", the most probable state of each step."""
        if isinstance(lengths, str):
            method, lengths = lengths, None
        problem = self._bind(data, lengths, known_states)
        return decoding.path_series(problem, self._path(problem, method))

    def _path(self, problem: Problem, method: str) -> Array:
        return decoding.decode(problem, self._model.tensors, method)

    def spells(
        self, data: Any = None, *, method: str = "viterbi", known_states: bool | None = None
    ) -> pd.DataFrame:
        """A row for each visit of the decoded path to a state: its `start`, `end` (inclusive) and `duration`.

        `steps` counts its steps and `observed` those with a value. It is `complete` unless its sequence
        starts or ends in it.
        """
        problem = self._bind(with_gaps_restored(self._steps(data, None, known_states)))
        return spell_table(problem, self._path(problem, method))

    def filtered(
        self, data: Any = None, lengths: None = None, *, known_states: bool | None = None
    ) -> pd.DataFrame:
        """P(state at t | observations up to t), a column a state."""
        return self._probabilities(self._bind(data, lengths, known_states), FILTERED)

    def smoothed(
        self, data: Any = None, lengths: None = None, *, known_states: bool | None = None
    ) -> pd.DataFrame:
        """P(state at t | the whole sequence), a column a state."""
        return self._probabilities(self._bind(data, lengths, known_states), SMOOTHED)

    def _probabilities(self, problem: Problem, kind: int) -> pd.DataFrame:
        compute = partial(decoding.state_probabilities, tensors=self._model.tensors, kind=kind)
        values = without_peeking(self._model, problem, compute) if kind == FILTERED else compute(problem)
        return decoding.probability_frame(problem, values)

    def residuals(self, data: Any = None, seed: Seed = 0, *, known_states: bool = True) -> pd.DataFrame:
        """Forecast pseudo-residuals, a column a response; NaN where a value is missing or not scored.

        Each forecast uses the known states of earlier rows, unless `known_states` is false.
        """
        problem = self._bind(data, None, known_states)
        residuals = forecast_residuals(self._model, problem, generator(seed))
        return pd.DataFrame(
            {name: problem.steps.observations_to_rows(z) for name, z in residuals.items()},
            problem.steps.index,
        )

    def check(self, data: Any = None, seed: Seed = 0) -> Check:
        """Tests of the residuals, of stability and of simulated against observed values, with a verdict."""
        source = self._source if data is None else None
        return printing.PrintedCheck(check(self._model, self._bind(data), generator(seed), source).findings)

    def simulate(
        self, length: int, sequences: int = 1, covariates: Any = None, start: Any = None, seed: Seed = None
    ) -> pd.DataFrame:
        """New data with their true `state`. `start` is the first time; `covariates` has a row a step."""
        steps = scaffold(self._model.spec, length, sequences, covariates, start)
        return simulate_frame(self._model, steps, generator(seed))

    def forecast(
        self,
        steps: int,
        data: Any = None,
        covariates: Any = None,
        *,
        draws: int | None = None,
        seed: Seed = 0,
        known_states: bool = True,
    ) -> Forecast:
        """The states and responses of the next `steps` steps of each sequence, given the data.

        covariates: their future values, a row a step or one value for all. Cycles continue by themselves.
        draws: how many paths to simulate, where past responses drive the model and nothing exact is known.
        known_states: whether to go on from the known states in the data.
        """
        steps, models = whole_number("steps", steps), self._plausible_models()
        past = self._steps(data, None, known_states)
        return Forecast(Outlook(models, past, steps, covariates, draws, generator(seed)))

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
        """
        if state is None:
            tracker = Tracker(self._model, int(generator(seed).integers(2**53)))
        elif history is None:
            tracker = load_tracker(state, self._model)
        else:
            raise SojournError("A tracker goes on from history= or from state=. Give one of them.")
        tracker._choose(known_states, max_sequences)
        if history is not None:
            tracker._take_history(history)
        return tracker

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
        """Parameters against a covariate: `parameter`, `state`, `component`, `estimate`, `lower` and `upper`.

        The index holds the covariate's `values`: by default one turn of a cycle, its levels, or its range.
        parameter: "transitions", "stationary" or a key such as "y.mean"; by default all that the covariate moves.
        at: values of the other covariates, as in `transition_matrix`.
        """
        return effects_table(self._inspection, covariate, parameter, values, at, level)

    @property
    def plot(self) -> Plots:
        """The figures, such as `plot.states()` and `plot.residuals()`."""
        return Plots(self, self._inspection)

    def save(self, path: str | Path) -> None:
        """Write the model and its parameter values, but no data, to a JSON file for `sojourn.load`."""
        file.save(self._model, path)
