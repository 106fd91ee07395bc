"""Posterior: the result of Bayesian estimation."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sojourn.api.arguments import Lengths, Terms, generator
from sojourn.api.estimated import Estimated
from sojourn.arrays import Array, Seed
from sojourn.diagnostics.checks import Check
from sojourn.diagnostics.checks.predictive import predictive_findings
from sojourn.diagnostics.inspection import DRAWS_AVERAGED
from sojourn.diagnostics.summaries.posterior import (
    disagreement,
    doubts,
    posterior_notes,
    posterior_summary,
    posterior_table,
    posterior_text,
)
from sojourn.diagnostics.summaries.tables import dimensions
from sojourn.errors import SojournError, warn, whole_number
from sojourn.estimation.initial_distribution import with_start_settled
from sojourn.estimation.maximum_likelihood import FitOptions, maximise
from sojourn.estimation.mcmc import sample_posterior
from sojourn.estimation.mcmc.sampled import Sampled
from sojourn.inference.states import decoding
from sojourn.inference.states.averaging import mean_probabilities, sample_path
from sojourn.inference.states.pointwise import log_likelihood_terms
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.likelihood.identifiability import silent_states
from sojourn.model.likelihood.problem import Problem
from sojourn.model.parameterised import Parameterised
from sojourn.model.recursions.forward_backward import SMOOTHED
from sojourn.model.spec.layout import Parameters
from sojourn.model.spec.spec import Spec
from sojourn.report.pages import page, printing

_DRAWS_USED = 200  # for forecasts and predictive checks
_DRAWS_SCORED = 1000  # for the terms of the log-likelihood
_STEPS_EXPORTED = 20_000_000  # draws times steps, in the terms for ArviZ: 160 MB
# Ctrl-C keeps the draws only after this many seconds, so that pressing it twice stops a loop over many samples.
_LONG_SAMPLE = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Estimated):
    """The result of Bayesian estimation, made by `Model.sample`.

    State probabilities, local decoding, `paths`, `forecast` and `check` allow for the uncertainty of the
    parameters. The other queries use the posterior mean.

    Examples
    --------
    >>> posterior.draws["y.sd"].mean(axis=(0, 1)).round()
    array([1., 1.])
    """

    _sampled: Sampled

    @cached_property
    def _model(self) -> Parameterised:
        return replace(self._sampled.model, doubts=tuple(doubts(self._sampled)))

    @property
    def _source(self) -> Sampled:
        return self._sampled

    @property
    def draws(self) -> Parameters:
        """The kept draws, with the states in one order throughout.

        Returns
        -------
        dict of ndarray
            By key, each (chain, draw, ...).

        Examples
        --------
        >>> posterior.draws["transitions"].shape
        (4, 300, 2, 2)
        """
        return dict(self._sampled.draws)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, those of each group's own parameters included.

        Returns
        -------
        bool

        Examples
        --------
        >>> posterior.converged
        True
        """
        return disagreement(self._sampled) is None

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the sampling, so that the chains have fewer draws than were asked for.

        Returns
        -------
        bool

        Examples
        --------
        >>> posterior.interrupted
        False
        """
        return self._sampled.interrupted

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons for doubt, and what was done to the data on the way.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> posterior.notes
        ()
        """
        return tuple(posterior_notes(self._sampled))

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The marginal posterior of each parameter.

        Parameters
        ----------
        level : float
            The probability within each interval.

        Returns
        -------
        DataFrame
            A row a parameter: mean, sd, the equal-tailed interval lower to upper, ess and r_hat.

        Examples
        --------
        >>> list(posterior.summary())
        ['mean', 'sd', 'lower', 'upper', 'ess', 'r_hat']
        """
        return posterior_table(self._sampled, level)

    def _probabilities(self, problem: Problem, kind: int) -> pd.DataFrame:
        return decoding.probability_frame(problem, self._averaged(problem, kind))

    def _averaged(self, problem: Problem, kind: int) -> Array:
        models = self._sampled.models(min(DRAWS_AVERAGED, math.prod(self._sampled.shape)))
        return mean_probabilities(problem, models, kind)

    def _plausible_models(self) -> list[Parameterised]:
        return self._sampled.models(_DRAWS_USED)

    def _path(self, problem: Problem, method: str) -> Array:
        if method != "local":
            return super()._path(problem, method)
        return self._averaged(problem, SMOOTHED).argmax(axis=0)

    def paths(
        self,
        count: int = 100,
        data: Any = None,
        seed: Seed = 0,
        *,
        lengths: Lengths = None,
        known_states: bool | None = None,
    ) -> pd.DataFrame:
        """Paths of the states, by forward filtering and backward sampling.

        Parameters
        ----------
        count : int
            How many. Each is under another draw of the parameters.
        data : table, optional
            As for `Model.fit`. After estimation it defaults to the fitted data.
        seed : int, Generator or None
            For the random numbers.
        lengths : list of int, optional
            The number of rows in each sequence, if several follow one another in `data`, as in hmmlearn.
        known_states : bool, optional
            Whether to use the known states in the data. It must be given if other data than the fitted hold any.

        Returns
        -------
        DataFrame, (rows, count)
            Draws from P(path | data), with the index of the data.

        Examples
        --------
        >>> posterior.paths(5).shape
        (300, 5)
        """
        models = self._sampled.models(whole_number("count", count))
        problem, rng = self._bind(data, lengths, known_states), generator(seed)
        drawn = (sample_path(problem, model, rng) for model in models)
        paths = (decoding.path_series(problem, path).array for path in drawn)
        return pd.DataFrame(dict(enumerate(paths)), problem.steps.index).rename_axis(columns="path")

    def check(self, data: Any = None, seed: Seed = 0, *, lengths: Lengths = None) -> Check:
        """The checks of a fit, and the data's statistics against those of data simulated from the draws.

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
        >>> posterior.check().passed
        True
        """
        predictive = predictive_findings(self._plausible_models(), self._bind(data, lengths), generator(seed))
        return printing.PrintedCheck((*super().check(data, seed, lengths=lengths).findings, *predictive))

    def log_likelihood(self, by: Terms = "step") -> Array:
        """The pointwise log-likelihood, for up to 1,000 evenly spaced draws.

        Parameters
        ----------
        by : {"step", "sequence"}
            What a term is: each scored step given the earlier ones, or each whole sequence.

        Returns
        -------
        ndarray, (chain, draw, term)

        Examples
        --------
        >>> posterior.log_likelihood().shape
        (4, ..., 300)
        """
        return self._terms(by, _DRAWS_SCORED)[1]

    def _terms(self, by: str, most: int) -> tuple[Array, Array]:
        """The numbers of evenly spaced draws within their chains, and the log-likelihood at them."""
        chains = self._sampled.shape[0]
        numbers, models = self._sampled.thinned(most // chains)
        return numbers, log_likelihood_terms(self._bind(None), models, by).reshape(chains, len(numbers), -1)

    def group_draws(self, group: str | None = None) -> Parameters:
        """Each fitted group's own parameters.

        Parameters
        ----------
        group : str, optional
            The grouping's column. It may be left out if there is only one.

        Returns
        -------
        dict of ndarray
            By key, each (chain, draw, group, ...), with the groups in order of appearance.

        Examples
        --------
        >>> people = sj.Model(2, sj.Normal("y", mean="(1 | id)"), sequence="id")
        >>> panel = data.assign(id=np.arange(300) // 100, y=data.y + np.arange(300) // 100)
        >>> people.sample(panel, draws=500, burn_in=200, chains=2).group_draws()["y.mean"].shape
        (2, 500, 3, 2)
        """
        return self._sampled.of_groups(group)

    def loo(self, by: Terms = "step") -> Any:
        """ArviZ's Pareto-smoothed leave-one-out estimate of the log predictive density. Higher is better.

        Parameters
        ----------
        by : {"step", "sequence"}
            What a term is: each scored step given the earlier ones, or each whole sequence.

        Returns
        -------
        arviz.ELPDData

        Examples
        --------
        >>> int(posterior.loo().n_data_points)
        300
        """
        return _arviz().loo(self._for_arviz(by, _DRAWS_SCORED))

    def to_arviz(self, log_likelihood: Terms | None = "step") -> Any:
        """The draws for ArviZ, with the states, levels and terms as coordinates.

        Parameters
        ----------
        log_likelihood : {"step", "sequence"} or None
            The terms that its loo, waic and compare read, if any. With terms, both groups hold the same draws,
            which are thinned beyond 20 million draws times steps.

        Returns
        -------
        arviz.InferenceData or xarray.DataTree
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> posterior.to_arviz(None).posterior["y.mean"].shape
        (4, 300, 2)
        """
        steps = len(self._sampled.problem.steps)
        return self._for_arviz(log_likelihood, max(_STEPS_EXPORTED // steps, _DRAWS_SCORED))

    def _for_arviz(self, by: str | None, most: int) -> Any:
        arviz = _arviz()
        dims, coords = dimensions(self._model.layout)
        groups = {"posterior": self.draws}
        if by is not None:
            numbers, terms = self._terms(by, most)
            draws = {key: values[:, numbers] for key, values in self.draws.items()}
            groups = {"posterior": draws, "log_likelihood": {"data": terms}}
            dims["data"], coords["draw"] = [by], numbers.tolist()
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, dims=dims, coords=coords)
        return arviz.from_dict(groups, dims=dims, coords=coords)

    def _repr_html_(self) -> str:
        summary = posterior_summary(self._sampled)
        return page.fragment(printing.overview(summary.heading, summary.states, summary.notes))

    def __repr__(self) -> str:
        return posterior_text(self._sampled)


def _arviz() -> Any:
    try:
        import arviz
    except ImportError as error:
        raise SojournError('This needs ArviZ: pip install "sojourn[arviz]".') from error
    return arviz


def sample(
    spec: Spec, data: Any, draws: int, burn_in: int, chains: int, priors: Mapping[str, Any] | None, seed: Seed
) -> Posterior:
    if isinstance(data, Integral):
        raise SojournError(
            f"sample draws parameters from the posterior, and takes data. For {data} simulated steps, use "
            f"model.given({{...}}).simulate({data}), or fit.simulate({data})."
        )
    rng, keeps_from = generator(seed), time.monotonic() + _LONG_SAMPLE
    try:
        problem = with_start_settled(bind_for_estimation(spec, data))
        sampled = sample_posterior(problem, rng, draws, burn_in, chains, priors, keeps_from)
        silent = problem.spec.silent if sampled.interrupted else _silent_states(problem, sampled, rng)
        if silent != problem.spec.silent:
            leaner = problem.of(replace(problem.spec, silent=silent))
            sampled = sample_posterior(leaner, rng, draws, burn_in, chains, priors, keeps_from)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("There is nothing to keep: sampling was in its warm-up, or summing up its draws.")
        raise
    posterior = Posterior(sampled)
    if sampled.interrupted:  # R-hat of many draws takes seconds, so it waits until it is asked for
        warn([f"{sampled.doubts[0]} Check that they have converged. Ctrl-C twice stops a program."], depth=2)
    else:
        warn(posterior._model.doubts, depth=2)
    return posterior


def _silent_states(problem: Problem, sampled: Sampled, rng: np.random.Generator) -> Mapping[str, Any]:
    at_mean = sampled.at_mean()
    silent = silent_states(at_mean)
    if silent_states(at_mean, borrowing=True) != silent:  # a fit decides whether the value is the state's own
        with suppress(SojournError):
            silent = dict(maximise(problem, FitOptions(), rng).problem.spec.silent)
    return silent
