"""Study: how well an estimator recovers known models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from sojourn.api.fit import Fit
from sojourn.api.hmm import HMM
from sojourn.api.model import Model
from sojourn.api.posterior import Posterior
from sojourn.api.queries import Queries
from sojourn.errors import SojournError, whole_number
from sojourn.estimation.mle.estimate import Estimate
from sojourn.io.files import expanded, write_atomically
from sojourn.io.writing import csv_text
from sojourn.model.likelihood.estimable import bind_for_estimation
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.spec import Spec
from sojourn.report.pages import page
from sojourn.report.pages.study import design_text, result_blocks, result_text, write_study
from sojourn.report.plots.study import StudyPlots
from sojourn.study import tables
from sojourn.study.covariates import Covariates, pilot_covariates, read_covariates
from sojourn.study.description import read_study
from sojourn.study.design import StudyDesign, count_replications
from sojourn.study.estimators import Estimator, make_estimator
from sojourn.study.running.replication import replicate
from sojourn.study.running.runner import Results, run_study
from sojourn.study.running.store import RESULT_FILES, Store, make_directory
from sojourn.study.scenario import Conditions, Scenario, as_population

Sizes = int | Iterable[int] | Mapping[str, Iterable[int]]


def truth_of(hmm: Any) -> Parameterised:
    if not isinstance(hmm, Queries | Parameterised):
        raise SojournError(
            f"A truth must have parameter values: an HMM from model.given({{...}}), a fit or a posterior, not "
            f"{type(hmm).__name__}."
        )
    return as_population(hmm._model if isinstance(hmm, Queries) else hmm)


def covariates_for(given: Any, hmms: Iterable[Any], specs: list[Spec]) -> Covariates:
    """The user's, or else those of a pilot's data."""
    for hmm in hmms if given is None else ():
        if isinstance(hmm, Queries) and hmm._fitted_steps is not None:
            return pilot_covariates(hmm._model.spec, hmm._fitted_steps)
    return read_covariates(given, specs)


@dataclass(frozen=True, eq=False, repr=False)
class Designed:
    """A study or its result: either knows the design, from which any replication follows."""

    _design: StudyDesign

    def replay(
        self,
        truth: str | None = None,
        length: int | None = None,
        replication: int = 0,
        sequences: int | None = None,
    ) -> "Replication":
        """One replication again, with its data and its fit. Leave out what the study does not vary.

        Parameters
        ----------
        truth : str, optional
            The truth's name.
        length : int, optional
            The scenario's length.
        replication : int
            Its number, from 0.
        sequences : int, optional
            The scenario's number of sequences.

        Returns
        -------
        Replication

        Examples
        --------
        >>> len(study.replay(replication=2).data)
        100
        """
        design, cell = self._design, self._design.find(truth, length, sequences)
        number = whole_number("replication", replication, least=0, most=design.replications[cell] - 1)
        return Replication(design.scenario(cell), number)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Study(Designed):
    """A simulation study: every truth at every length and number of sequences, with new data each time.

    Parameters
    ----------
    truths : HMM, or dict of HMM by name
        The models that make the data. A fit or a posterior serves too.
    lengths : int, list of int, or dict of lists by truth
        The steps in each sequence.
    replications : int, or dict of int by length
        How many data sets each scenario has.
    estimator : Gibbs or MaximumLikelihood, optional
        By default the first, if the models are conjugate.
    seed : int
        From which each replication's own follows.
    sequences : int, list of int, or dict of lists by truth
        The sequences in each data set.
    missing : float
        The share of values that is removed at random.
    covariates : DataFrame or dict of columns, optional
        Repeated as needed. By default those of a truth that is a fit.
    model : Model, optional
        One to fit in place of the truth's own.
    same_data : bool
        Whether to refit one data set in each scenario, which measures only the estimator's own randomness.

    Examples
    --------
    >>> study = sj.Study(hmm, lengths=[100, 200], replications=4, estimator=sj.MaximumLikelihood(starts=1))
    >>> len(study.run().replications)
    8
    """

    def __init__(
        self,
        truths: Mapping[str, Queries] | Queries,
        lengths: Sizes,
        replications: int | Mapping[int, int] = 250,
        estimator: Estimator | None = None,
        seed: int = 0,
        *,
        sequences: Sizes = 1,
        missing: float = 0.0,
        covariates: Any = None,
        model: Model | None = None,
        same_data: bool = False,
    ) -> None:
        named = dict(truths) if isinstance(truths, Mapping) else {"truth": truths}
        values = {str(name): truth_of(hmm) for name, hmm in named.items()}
        if not 0 < len(values) == len(named):
            raise SojournError("truths must hold at least one HMM, each under a name of its own.")
        if not isinstance(model, Model | Spec | None):
            raise SojournError(f"model must be a Model, not {type(model).__name__}.")
        spec = model._spec if isinstance(model, Model) else model
        specs = [truth.spec for truth in values.values()]
        if spec and not spec.sequence:  # it would join the simulated sequences into one
            spec = replace(spec, sequence=max((truth.sequence for truth in specs), key=len))
        conditions = Conditions(
            make_estimator(estimator, [spec] if spec else specs),
            seed,
            missing,
            covariates_for(covariates, named.values(), [*specs, spec] if spec else specs),
            spec,
            same_data,
        )
        design = StudyDesign(values, count_replications(values, lengths, sequences, replications), conditions)
        design.check()
        object.__setattr__(self, "_design", design)

    @classmethod
    def from_file(cls, path: str | Path) -> "Study":
        """The study that a TOML file describes.

        Parameters
        ----------
        path : str or Path
            The file.

        Returns
        -------
        Study

        Examples
        --------
        >>> hmm.save("truth.json")
        >>> with open("study.toml", "w") as file:
        ...     print('lengths = [100]', '[truths]', 'mine = "truth.json"', sep="\\n", file=file)
        >>> list(sj.Study.from_file("study.toml").truths)
        ['mine']
        """
        return cls(**read_study(path)[0])

    @property
    def truths(self) -> dict[str, HMM]:
        """The models that make the data.

        Returns
        -------
        dict of HMM
            By name.

        Examples
        --------
        >>> list(study.truths)
        ['truth']
        """
        return {name: HMM(truth) for name, truth in self._design.truths.items()}

    @property
    def estimator(self) -> Estimator:
        """What is fitted to each data set, with its settings.

        Returns
        -------
        Gibbs or MaximumLikelihood

        Examples
        --------
        >>> sj.Study(hmm, 100).estimator
        Gibbs(...)
        """
        return self._design.conditions.estimator

    def run(self, directory: str | Path | None = None, executor: Any = None) -> "StudyResult":
        """Run the replications. The numbers are the same wherever, and in however many goes, they ran.

        Parameters
        ----------
        directory : str or Path, optional
            It keeps finished work, and spares what is there already.
        executor : Executor or Dask client, optional
            Where the replications run. By default on this machine's cores.

        Returns
        -------
        StudyResult

        Examples
        --------
        >>> len(study.run().replications)
        4
        """
        return StudyResult(self._design, run_study(self._design, directory, executor))

    def __repr__(self) -> str:
        return design_text(self._design)


@dataclass(frozen=True, eq=False, repr=False)
class Replication:
    """One replication of a study, made by `replay`. Each member is computed when it is first asked for.

    Attributes
    ----------
    number : int
        Its place in its scenario, from 0.

    Examples
    --------
    >>> study.replay(replication=2).number
    2
    """

    _scenario: Scenario
    number: int

    @property
    def seed(self) -> int:
        """The seed of its data.

        Returns
        -------
        int

        Examples
        --------
        >>> study.replay().seed == result.replications.seed.tolist()[0]
        True
        """
        return self._scenario.seed(self.number)

    @cached_property
    def data(self) -> pd.DataFrame:
        """Its simulated data.

        Returns
        -------
        DataFrame
            With the true `state`.

        Examples
        --------
        >>> list(study.replay().data)
        ['y', 'state']
        """
        return self._scenario.simulate(self.number)[0]

    @cached_property
    def fit(self) -> Fit | Posterior:
        """Its fit, in the estimator's own labels. If the fit failed in the study, this raises its error.

        Returns
        -------
        Fit or Posterior

        Examples
        --------
        >>> study.replay().fit.n_observations
        100
        """
        problem = bind_for_estimation(self._scenario.spec, self.data, as_written=True)
        result = self._scenario.conditions.estimator.estimate([problem], [self.seed + 1])[0]
        return Fit(result) if isinstance(result, Estimate) else Posterior(result)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Its rows of `StudyResult.estimates`, matched to the truth.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> len(study.replay().estimates)
        8
        """
        return tables.stacked(tables.estimates, {self._scenario: replicate(self._scenario, [self.number])})

    def __repr__(self) -> str:
        labels = ", ".join(f"{name}={value!r}" for name, value in self._scenario.labels.items())
        return f"Replication({labels}, replication={self.number}, seed={self.seed})"


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Designed):
    """The results of a study, made by `Study.run` and `load_study`.

    A column that ends in `_se` is a Monte Carlo standard error.

    Examples
    --------
    >>> result.summary.block.tolist()
    ['transitions', 'y.mean', 'y.sd']
    """

    _results: Results

    @property
    def summary(self) -> pd.DataFrame:
        """The main table.

        Returns
        -------
        DataFrame
            A row for each scenario and block: the means of its parameters' figures, and how the fits went.

        Examples
        --------
        >>> result.summary.block.tolist()
        ['transitions', 'y.mean', 'y.sd']
        """
        return tables.stacked(tables.summary, self._results)

    @property
    def by_parameter(self) -> pd.DataFrame:
        """The figures of each parameter, such as its bias and coverage.

        Returns
        -------
        DataFrame
            A row for each scenario and estimated parameter.

        Examples
        --------
        >>> len(result.by_parameter)
        8
        """
        return tables.stacked(tables.by_parameter, self._results)

    @property
    def replications(self) -> pd.DataFrame:
        """How each fit went.

        Returns
        -------
        DataFrame
            A row a replication: its seed, its decoding accuracy, and whether it failed or converged.

        Examples
        --------
        >>> len(result.replications)
        4
        """
        return tables.stacked(tables.replications, self._results)

    @property
    def estimates(self) -> pd.DataFrame:
        """Every estimate, matched to the truth.

        Returns
        -------
        DataFrame
            A row for each replication and parameter: the estimate and its 95% interval.

        Examples
        --------
        >>> len(result.estimates)
        32
        """
        return tables.stacked(tables.estimates, self._results)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to bear in mind when reading the tables, such as fits that failed.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> notes = result.notes
        """
        return tuple(tables.notes(self._design, self._results))

    @property
    def plot(self) -> StudyPlots:
        """The figures.

        Returns
        -------
        StudyPlots
            With a method for each.

        Examples
        --------
        >>> figure = result.plot.bias()
        """
        return StudyPlots(self.summary, self.by_parameter, self._results)

    def report(self, path: str | Path) -> Path:
        """Write the tables and figures to one HTML file.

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
        >>> result.report("study.html").name
        'study.html'
        """
        return write_study(path, self._design, self.summary, self.plot, self.notes)

    def write(self, directory: str | Path) -> None:
        """Write summary.csv, by_parameter.csv and report.html.

        Parameters
        ----------
        directory : str or Path
            It is made if it does not exist.

        Examples
        --------
        >>> result.write("results")
        >>> len(pd.read_csv("results/summary.csv"))
        3
        """
        make_directory(folder := expanded(directory))
        summary, by_parameter, report = (folder / name for name in RESULT_FILES)
        write_atomically(summary, csv_text(self.summary))
        write_atomically(by_parameter, csv_text(self.by_parameter))
        self.report(report)

    def __repr__(self) -> str:
        return result_text(self._design, self.summary, self.notes)

    def _repr_html_(self) -> str:
        introduction = page.paragraph(tables.description(self._design))
        return page.fragment([introduction, *result_blocks(self.summary, self.notes)])


def load_study(directory: str | Path) -> StudyResult:
    """The finished replications in a study's directory, without running any.

    Parameters
    ----------
    directory : str or Path
        The one that `Study.run` was given.

    Returns
    -------
    StudyResult

    Examples
    --------
    >>> finished = study.run("recovery")
    >>> sj.load_study("recovery").summary.equals(finished.summary)
    True
    """
    store = Store(directory)
    design = store.design()
    if not (results := store.results(design)):
        raise SojournError(f"The study in {directory} has no finished replication yet. Run it first.")
    return StudyResult(design, results)
