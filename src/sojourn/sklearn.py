"""Estimators for scikit-learn's pipelines and searches. They need the extra: pip install "sojourn[sklearn]".

Examples
--------
The examples of the estimators go on from these lines.

>>> import numpy as np
>>> from sojourn.sklearn import HMMClassifier, HMMSegmenter
>>> rng = np.random.default_rng(0)
>>> def series(stay):
...     return np.arange(60) // stay % 2 * 5 + rng.normal(size=60)
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import special

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import Tags, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ModuleNotFoundError(
        'sojourn.sklearn needs scikit-learn 1.6 or later: pip install "sojourn[sklearn]".', name="sklearn"
    ) from error

from sojourn.api.arguments import Lengths
from sojourn.api.hmm import HMM
from sojourn.api.model import Model
from sojourn.arrays import Array, Seed
from sojourn.errors import SojournError, unknown, warn
from sojourn.estimation.maximum_likelihood import FitOptions
from sojourn.families.base import Family
from sojourn.families.multivariate_normal import MultivariateNormal
from sojourn.families.normal import Normal
from sojourn.formulas.syntax import quote
from sojourn.model.chains.chain import Chain
from sojourn.model.likelihood.problem import steps_of
from sojourn.timegrid.rows import counted
from sojourn.timegrid.tables.frames import from_arrow

__all__ = ["HMMClassifier", "HMMSegmenter"]


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):
    """The arguments that both estimators take, and the fit of one model."""

    states: int | Sequence[str] = 3
    emissions: Family | Sequence[Family] | None = None
    transitions: Chain | None = None
    initial: str | Sequence[float] | None = None
    _: KW_ONLY
    covariance: Literal["diagonal", "full"] = "diagonal"
    options: Mapping[str, Any] | None = None
    starts: int | None = None
    max_iterations: int = FitOptions.max_iterations
    tolerance: float = FitOptions.tolerance
    random_state: Seed | np.random.RandomState = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, reset: bool) -> Any:
        """X after scikit-learn's checks. A frame stays one, as its columns may hold labels or times."""
        if _has_names(X := _for_pandas(X)):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        dtype = float if self.emissions is None else None  # given emissions may take labels
        checks = {"dtype": dtype, "ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
        return validate_data(self, X, reset=reset, **checks)

    def _emissions(self, table: Any) -> Family | Sequence[Family]:
        """By default a Normal of all columns to which the model gives no other role."""
        if self.covariance not in ("diagonal", "full"):
            raise unknown("covariance", self.covariance, ["diagonal", "full"])
        if self.emissions is not None:
            return self.emissions
        if _has_names(table):
            spec = self._model(self.states, Normal("`(response)`"))._spec
            taken = {*spec.request.columns, *spec.sequence, spec.time, spec.time_of_day}
            columns = [quote(name) for name in table.columns if name not in taken]
            if not columns:
                raise SojournError(
                    "X has no column left for the emissions: the model gives each another role."
                )
        else:
            columns = [f"x{k}" for k in range(np.shape(table)[1] if np.ndim(table) > 1 else 1)]
        return (
            Normal(columns[0])
            if len(columns) == 1
            else MultivariateNormal(columns, self.covariance, name="x")
        )

    def _model(self, states: int | Sequence[str], emissions: Family | Sequence[Family]) -> Model:
        return Model(states, emissions, self.transitions, self.initial, **self.options or {})

    def _fit(self, emissions: Family | Sequence[Family], data: Any, lengths: Lengths, whose: str) -> HMM:
        """With fewer states if the data cannot carry so many, as a rare class or a small fold may not."""
        seed = self.random_state
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        limits: dict[str, Any] = {
            name: getattr(self, name) for name in ("starts", "max_iterations", "tolerance")
        }
        model = self._model(self.states, emissions)
        try:
            return model.fit(data, lengths, seed=seed, **limits).hmm
        except SojournError as error:
            for states in range(model._spec.states - 1, 0, -1) if not model._spec.names else ():
                with suppress(SojournError):
                    hmm = self._model(states, emissions).fit(data, lengths, seed=seed, **limits).hmm
                    warn(
                        [f"The model{whose} has {counted(states, 'state')}, not {self.states}. {error}"],
                        depth=2,
                    )
                    return hmm
            if whose:
                raise SojournError(f"The model{whose} cannot be fitted. {error}") from None
            raise


class HMMSegmenter(_Estimator):
    """One HMM of the rows of X, which are steps in time. `predict` gives their states.

    Parameters
    ----------
    states, transitions, initial
        As for `Model`. If the data are too few for so many states, it fits fewer and warns.
    emissions : Family or list of Family, optional
        As for `Model`; an array's columns are the responses in order. By default a Normal of all columns.
    covariance : {"diagonal", "full"}
        That of the default emissions.
    options : dict, optional
        Other arguments of `Model`, such as {"sequence": "id", "time": "stamp"}.
    starts, max_iterations, tolerance
        As for `Model.fit`.
    random_state : int, Generator, RandomState or None
        For the starts.

    Attributes
    ----------
    hmm_ : HMM
        The fitted model.

    Examples
    --------
    >>> HMMSegmenter(2).fit(series(10)[:, None]).predict([[0.0], [0.3], [5.2]])
    array([0, 0, 1])
    """

    def fit(self, X: Any, y: Any = None, lengths: Lengths = None) -> Self:
        """Fit the model to X, (steps, columns), which `lengths` may divide into sequences. `y` is ignored."""
        table = self._table(X, reset=True)
        _refuse_lengths(y, table)
        self.hmm_ = self._fit(self._emissions(table), table, lengths, "")
        return self

    def fit_predict(self, X: Any, y: Any = None, lengths: Lengths = None) -> Array:
        """`fit`, and then `predict` on the same data."""
        return self.fit(X, y, lengths).predict(X, lengths)

    def predict(self, X: Any, lengths: Lengths = None) -> Array:
        """Viterbi's path, (steps,), as the states' numbers or names. Known states in X are not used."""
        data = self._data(X)
        return np.array(self.hmm_.decode(data, lengths, known_states=False))

    def predict_proba(self, X: Any, lengths: Lengths = None) -> Array:
        """P(state at t | the whole sequence), (steps, states)."""
        data = self._data(X)
        return np.array(self.hmm_.smoothed(data, lengths, known_states=False))

    def score_samples(self, X: Any, lengths: Lengths = None) -> Array:
        """log p(a row | the earlier ones), (steps,)."""
        data = self._data(X)
        return np.array(self.hmm_.score(data, lengths, per="step", known_states=False))

    def score(self, X: Any, y: Any = None, lengths: Lengths = None) -> float:
        """The log-likelihood divided by the number of rows, so that folds of any size compare. `y` is ignored."""
        data = self._data(X)
        _refuse_lengths(y, data)
        return self.hmm_.score(data, lengths, known_states=False) / len(data)

    def _data(self, X: Any) -> Any:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        is_named = hasattr(self, "feature_names_in_")
        if is_named and not isinstance(table, pd.DataFrame):
            return pd.DataFrame(table, columns=self.feature_names_in_)
        return table if is_named else np.asarray(table)


@dataclass(eq=False, repr=False)
class HMMClassifier(ClassifierMixin, _Estimator):
    """An HMM for each class of sequences. A sequence goes to the class of highest posterior probability.

    Each sample of X is a sequence. X is a list of arrays or frames of (steps, columns), which may differ in length;
    an array of (sequences, steps, columns); or, for one column, a table of (sequences, steps).

    Parameters
    ----------
    states, emissions, transitions, initial, covariance, options, starts, max_iterations, tolerance, random_state
        As for `HMMSegmenter`. They hold for each class. The start is free by default, as classes often differ in how
        their sequences begin.

    Attributes
    ----------
    classes_ : ndarray, (classes,)
        The labels, sorted.
    class_prior_ : ndarray, (classes,)
        The share of each among the fitted sequences.
    hmms_ : list of HMM
        The model of each.

    Examples
    --------
    >>> X, y = [series(stay) for stay in [3, 15] * 4], ["restless", "calm"] * 4
    >>> HMMClassifier(2).fit(X, y).predict([series(15), series(3)]).tolist()
    ['calm', 'restless']
    """

    initial: str | Sequence[float] | None = "free"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Fit a model to the sequences of each class. `y` has a label for each sequence."""
        if y is None:
            raise SojournError("HMMClassifier requires y to be passed, but the target y is None.")
        sequences = self._sequences(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        check_consistent_length(sequences, y)
        spec = self._model(self.states, self._emissions(sequences[0]))._spec
        if spec.sequence:
            raise SojournError("Each sample of X is one sequence already, so leave sequence out of options.")
        # From all classes, so that each model knows the levels that only another has seen.
        emissions = spec.learn(steps_of(spec, sequences)).emissions
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        hmms = []
        for code, label in enumerate(classes.tolist()):
            members = [sequences[k] for k in np.flatnonzero(codes == code)]
            hmms.append(self._fit(emissions, members, None, f" of class {label!r}"))
        self.classes_, self.class_prior_, self.hmms_ = classes, counts / len(y), hmms
        return self

    def predict_joint_log_proba(self, X: Any) -> Array:
        """log p(sequence, class), (sequences, classes)."""
        check_is_fitted(self, "hmms_")
        sequences = self._sequences(X, reset=False)
        scores = [hmm.score(sequences, per="sequence", known_states=False) for hmm in self.hmms_]
        if len(scores[0]) != len(sequences):  # as a simulated frame may hold
            raise SojournError("Each sample of X must be one sequence, but some hold several.")
        return np.column_stack(scores) + np.log(self.class_prior_)

    def predict_log_proba(self, X: Any) -> Array:
        """log P(class | sequence), (sequences, classes)."""
        joint = self.predict_joint_log_proba(X)
        for number in np.flatnonzero(joint.max(axis=1) == -np.inf)[:1]:
            raise SojournError(f"Sequence {number} has probability 0 under the model of every class.")
        return special.log_softmax(joint, axis=1)

    def predict_proba(self, X: Any) -> Array:
        """P(class | sequence), (sequences, classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The most probable class of each sequence."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _sequences(self, X: Any, reset: bool) -> list[Any]:
        """A frame, or an array of (steps, columns), for each."""
        if _holds_sequences(X, reset):
            for name in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(name, None)
        else:
            X = np.asarray(self._table(X, reset))
        members = (
            item if isinstance(item, pd.DataFrame) else np.asanyarray(item) for item in map(_for_pandas, X)
        )
        return [item[:, None] if np.ndim(item) == 1 else item for item in members]


def _refuse_lengths(y: Any, table: Any) -> None:
    """hmmlearn takes them in the place of `y`, where they would be ignored."""
    if y is not None and np.asarray(y).shape[:1] != (len(table),):
        raise SojournError(
            "The second argument is y, which is ignored. Give the sequences' lengths as lengths=."
        )


def _for_pandas(table: Any) -> Any:
    return from_arrow(table) if hasattr(table, "to_pandas") else table


def _has_names(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and all(isinstance(name, str) for name in table.columns)


def _holds_sequences(X: Any, to_fit: bool) -> bool:
    """Whether it is something other than the table of numbers, (samples, features), that scikit-learn knows."""
    if isinstance(X, np.ndarray | pd.Series):
        return X.ndim == 3 or (
            X.ndim == 1 and X.dtype == object and len(X) > 0 and np.ndim(next(iter(X))) > 0
        )
    if not isinstance(X, list | tuple) or not X or np.isscalar(X[0]):
        return False
    # Lists of one length are such a table in a fit. Afterwards they need not have the fitted length.
    are_lists = to_fit and all(isinstance(item, list | tuple) for item in X)
    return not are_lists or len(set(map(len, X))) > 1 or np.ndim(X[0]) > 1
