"""plan: how much data a model needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from sojourn.api.hmm import HMM
from sojourn.api.queries import Queries
from sojourn.api.study import covariates_for, truth_of
from sojourn.errors import whole_number
from sojourn.report.pages import page
from sojourn.report.pages.plan import plan_blocks, plan_document, plan_plot, plan_text
from sojourn.study.entries import Entries
from sojourn.study.estimators import Estimator, make_estimator
from sojourn.study.planning import answer, wording
from sojourn.study.planning.question import Question, make_axis
from sojourn.study.planning.targets import read_targets
from sojourn.study.scenario import Conditions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Wish = float | Mapping[str, float] | None


def plan(
    hmm: Queries,
    *,
    rmse: Wish = None,
    relative_rmse: Wish = None,
    width: Wish = None,
    decoding_accuracy: float | None = None,
    power: Mapping[str, float] | None = None,
    solve: str | None = None,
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

    hmm: a guessed HMM, or a pilot's fit or posterior.
    rmse, relative_rmse, width: the most that the mean of every block may be; or a dict for the blocks it names.
    decoding_accuracy: the least share of steps that must get their true state.
    power: by the key of a term, or by one of its entries, the least share of 95% intervals that must exclude 0.
    solve: "length", "sequences" or "distinctiveness". By default the length, or the sequences if that is given.
    missing, covariates, estimator: as for `Study`.
    max_length, max_sequences: where the search ends; by default at about 100,000 steps in all.
    replications: about how many to spend. By default up to 1,500, until the answer is known to about 7%.
    """
    truth = truth_of(hmm)
    known = covariates_for(covariates, [hmm], [truth.spec])
    conditions = Conditions(make_estimator(estimator, [truth.spec]), seed, missing, known)
    conditions.estimator.check(truth.layout)
    wishes = {"rmse": rmse, "relative_rmse": relative_rmse, "width": width}
    wishes |= {"decoding_accuracy": decoding_accuracy, "power": power}
    targets = read_targets(wishes, Entries(truth.layout, truth))
    limits = {"length": max_length, "sequences": max_sequences}
    axis = make_axis(truth, conditions.missing, solve, length, sequences, limits)
    budget = None if replications is None else whole_number("replications", replications, most=1_000_000)
    question = Question(truth, conditions, targets, axis, int(length or 1), int(sequences or 1), budget)
    # Refuse missing covariates here, and not in each replication.
    question.scenario(axis.lowest).simulate(0)
    return Plan(answer.solve(question, executor))


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Made by `plan`. What was solved for is None if the targets are out of reach."""

    _answer: answer.Answer

    @property
    def reachable(self) -> bool:
        return self._answer.value is not None

    @property
    def solve(self) -> str:
        return self._answer.question.axis.name

    @property
    def _sizes(self) -> dict[str, Any]:
        return self._answer.question.sizes(self._answer.value)

    @property
    def length(self) -> int | None:
        return self._sizes["length"]

    @property
    def sequences(self) -> int | None:
        return self._sizes["sequences"]

    @property
    def distinctiveness(self) -> float | None:
        return self._sizes["distinctiveness"] if self.solve == "distinctiveness" else self.hmm.distinctiveness

    @property
    def hmm(self) -> HMM:
        """The model that was planned for, at the distinctiveness that was found if that was sought."""
        question, value = self._answer.question, self._answer.value
        return HMM(question.truth if value is None else question.scenario(value).truth)

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% interval for the answer. It allows for Monte Carlo error, and not for doubt about the model."""
        return self._answer.interval

    @property
    def first_guess(self) -> float | None:
        """What the Fisher information alone suggested."""
        return self._answer.first_guess

    @property
    def limiting_block(self) -> str:
        """What meets its target last: a block, or a measure of whole fits."""
        return self._answer.limiting_block

    @property
    def limiting_parameter(self) -> str | None:
        """The entry of that block that does worst."""
        return self._answer.limiting_parameter

    @property
    def best(self) -> float | None:
        """For a target out of reach, the best figure that was simulated; `reason` says at which size."""
        return self._answer.best

    @property
    def reason(self) -> str:
        """What limits the answer, or why there is none."""
        return wording.reason(self._answer)

    @property
    def curve(self) -> pd.DataFrame:
        """A row for each simulated size and target, with the measured `value` and its Monte Carlo standard error."""
        return self._answer.curve()

    @property
    def estimator(self) -> Estimator:
        return self._answer.question.conditions.estimator

    @property
    def replications(self) -> int:
        return self._answer.replications

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(wording.notes(self._answer))

    @property
    def methods(self) -> str:
        """A paragraph for a methods section."""
        return wording.methods(self._answer)

    def plot(self, ax: Axes | None = None) -> Figure:
        """The curve, the targets, and the answer with its interval."""
        return plan_plot(self._answer, ax)

    def report(self, path: str | Path) -> Path:
        """Write the answer, the curve and the paragraph to one HTML file."""
        return page.write(path, plan_document(self._answer))

    def __repr__(self) -> str:
        return plan_text(self._answer)

    def _repr_html_(self) -> str:
        return page.fragment(plan_blocks(self._answer))
