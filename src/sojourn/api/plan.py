"""plan: how much data a model needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from sojourn.api.hmm import HMM
from sojourn.api.queries import Queries
from sojourn.api.study import covariates_for, truth_of
from sojourn.errors import whole_number
from sojourn.progress import progress_bar
from sojourn.report.drawing import Axes, Figure
from sojourn.report.pages import page
from sojourn.report.pages.plan import plan_blocks, plan_plot, plan_text
from sojourn.study.entries import Entries
from sojourn.study.estimators import Estimator, make_estimator
from sojourn.study.planning import answer, wording
from sojourn.study.planning.question import Question, make_axis
from sojourn.study.planning.targets import read_targets
from sojourn.study.scenario import Conditions

Goal = float | Mapping[str, float] | None


def plan(
    hmm: Queries,
    *,
    rmse: Goal = None,
    relative_rmse: Goal = None,
    width: Goal = None,
    decoding_accuracy: float | None = None,
    power: Mapping[str, float] | None = None,
    solve: Literal["length", "sequences", "distinctiveness"] | None = None,
    length: int | None = None,
    sequences: int | None = None,
    missing: float = 0.0,
    covariates: Any = None,
    estimator: Estimator | None = None,
    max_length: int | None = None,
    max_sequences: int | None = None,
    replications: int | None = None,
    seed: int = 0,
    executor: Any = None,
) -> Plan:
    """The least length, number of sequences or distinctiveness with which all targets are met, by simulation.

    Parameters
    ----------
    hmm : HMM, Fit or Posterior
        A guessed model, or a pilot's estimate.
    rmse, relative_rmse, width : float or dict, optional
        The most that the mean of every block may be; or by key, for the blocks that it names.
    decoding_accuracy : float, optional
        The least share of steps that must get their true state.
    power : dict, optional
        By the key of a term, or by one of its entries, the least share of 95% intervals that must exclude 0.
    solve : {"length", "sequences", "distinctiveness"}, optional
        By default the length, or the sequences if that is given.
    length, sequences : int, optional
        The sizes that are not solved for.
    missing, covariates, estimator
        As for `Study`.
    max_length, max_sequences : int, optional
        Where the search ends; by default at about 100,000 steps in all.
    replications : int, optional
        About how many to spend. By default up to 1,500, until the answer is known to about 7%.
    seed : int
        From which each replication's own follows.
    executor : Executor or Dask client, optional
        Where the replications run. By default on this machine's cores.

    Returns
    -------
    Plan

    Examples
    --------
    >>> sj.plan(hmm, rmse=0.15, estimator=sj.Gibbs(draws=200, burn_in=50), replications=200).reachable
    True
    """
    truth = truth_of(hmm)
    known = covariates_for(covariates, [hmm], [truth.spec])
    conditions = Conditions(make_estimator(estimator, [truth.spec]), seed, missing, known)
    conditions.estimator.check(truth.layout)
    goals = {"rmse": rmse, "relative_rmse": relative_rmse, "width": width}
    goals |= {"decoding_accuracy": decoding_accuracy, "power": power}
    targets = read_targets(goals, Entries(truth.layout, truth))
    limits = {"length": max_length, "sequences": max_sequences}
    axis = make_axis(truth, conditions.missing, solve, length, sequences, limits)
    budget = None if replications is None else whole_number("replications", replications, most=1_000_000)
    question = Question(truth, conditions, targets, axis, int(length or 1), int(sequences or 1), budget)
    # Refuse missing covariates here, and not in each replication.
    question.scenario(axis.lowest).simulate(0)
    with progress_bar():
        return Plan(answer.solve(question, executor))


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """How much data a model needs, made by `plan`. What was solved for is None if the targets are out of reach.

    Examples
    --------
    >>> answer.solve, answer.sequences
    ('length', 1)
    """

    _answer: answer.Answer

    @property
    def reachable(self) -> bool:
        """Whether the targets can be met within the limits of the search.

        Returns
        -------
        bool

        Examples
        --------
        >>> answer.reachable
        True
        """
        return self._answer.value is not None

    @property
    def solve(self) -> str:
        """What was solved for.

        Returns
        -------
        {"length", "sequences", "distinctiveness"}

        Examples
        --------
        >>> answer.solve
        'length'
        """
        return self._answer.question.axis.name

    @property
    def _sizes(self) -> dict[str, Any]:
        return self._answer.question.sizes(self._answer.value)

    @property
    def length(self) -> int | None:
        """The steps in each sequence, as found or as given.

        Returns
        -------
        int or None

        Examples
        --------
        >>> 50 < answer.length < 500
        True
        """
        return self._sizes["length"]

    @property
    def sequences(self) -> int | None:
        """The number of sequences, as found or as given.

        Returns
        -------
        int or None

        Examples
        --------
        >>> answer.sequences
        1
        """
        return self._sizes["sequences"]

    @property
    def distinctiveness(self) -> float | None:
        """That of the states, as found or as the model has it.

        Returns
        -------
        float or None

        Examples
        --------
        >>> answer.distinctiveness
        0.95...
        """
        return self._sizes["distinctiveness"] if self.solve == "distinctiveness" else self.hmm.distinctiveness

    @property
    def hmm(self) -> HMM:
        """The model that was planned for, at the distinctiveness that was found if that was sought.

        Returns
        -------
        HMM

        Examples
        --------
        >>> answer.hmm.parameters["y.mean"]
        array([0., 4.])
        """
        question, value = self._answer.question, self._answer.value
        return HMM(question.truth if value is None else question.scenario(value).truth)

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% interval for the answer. It allows for Monte Carlo error, and not for doubt about the model.

        Returns
        -------
        tuple of float, or None

        Examples
        --------
        >>> low, high = answer.interval
        >>> bool(low <= answer.length <= high)
        True
        """
        return self._answer.interval

    @property
    def first_guess(self) -> float | None:
        """What the Fisher information alone suggested.

        Returns
        -------
        float or None

        Examples
        --------
        >>> bool(50 < answer.first_guess < 500)
        True
        """
        return self._answer.first_guess

    @property
    def limiting_block(self) -> str:
        """What meets its target last: a block, or a measure of whole fits.

        Returns
        -------
        str

        Examples
        --------
        >>> answer.limiting_block
        'y.mean'
        """
        return self._answer.limiting_block

    @property
    def limiting_parameter(self) -> str | None:
        """The entry of that block that does worst.

        Returns
        -------
        str or None

        Examples
        --------
        >>> answer.limiting_parameter
        'y.mean[1]'
        """
        return self._answer.limiting_parameter

    @property
    def best(self) -> float | None:
        """For a target out of reach, the best figure that was simulated; `reason` says at which size.

        Returns
        -------
        float or None

        Examples
        --------
        >>> answer.best is None
        True
        """
        return self._answer.best

    @property
    def reason(self) -> str:
        """What limits the answer, or why there is none.

        Returns
        -------
        str

        Examples
        --------
        >>> "y.mean" in answer.reason
        True
        """
        return wording.reason(self._answer)

    @property
    def curve(self) -> pd.DataFrame:
        """What was measured on the way to the answer.

        Returns
        -------
        DataFrame
            A row for each simulated size and target, with the measured `value` and its Monte Carlo standard error.

        Examples
        --------
        >>> "value" in answer.curve
        True
        """
        return self._answer.curve()

    @property
    def estimator(self) -> Estimator:
        """What was fitted to each data set, with its settings.

        Returns
        -------
        Gibbs or MaximumLikelihood

        Examples
        --------
        >>> answer.estimator
        Gibbs(...)
        """
        return self._answer.question.conditions.estimator

    @property
    def replications(self) -> int:
        """How many data sets were simulated and fitted in all.

        Returns
        -------
        int

        Examples
        --------
        >>> answer.replications > 0
        True
        """
        return self._answer.replications

    @property
    def notes(self) -> tuple[str, ...]:
        """What to bear in mind when using the answer.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> notes = answer.notes
        """
        return tuple(wording.notes(self._answer))

    @property
    def methods(self) -> str:
        """A paragraph for a methods section.

        Returns
        -------
        str

        Examples
        --------
        >>> "simulat" in answer.methods
        True
        """
        return wording.methods(self._answer)

    def plot(self, ax: Axes | None = None) -> Figure:
        """The curve, the targets, and the answer with its interval.

        Parameters
        ----------
        ax : Axes, optional
            Your own axes.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = answer.plot()
        """
        return plan_plot(self._answer, ax)

    def report(self, path: str | Path) -> Path:
        """Write the answer, the curve and the paragraph to one HTML file.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> answer.report("plan.html").name
        'plan.html'
        """
        subtitle = f"For {wording.goals(self._answer.question)}"
        return page.write(path, "Plan", subtitle, {"The answer": plan_blocks(self._answer)})

    def __repr__(self) -> str:
        return plan_text(self._answer)

    def _repr_html_(self) -> str:
        return page.fragment(plan_blocks(self._answer))
