"""Family: what the author of an emission family writes. The package's own part is in machinery.py."""

from functools import partial
from typing import Any

import numpy as np

from sojourn.arrays import Array, in_logs
from sojourn.errors import SojournError, unknown
from sojourn.families.machinery import FAMILIES, FamilyMachinery
from sojourn.families.numerics.guessing import guess_parameters
from sojourn.families.numerics.tails import FAR_TAIL, summed_tail
from sojourn.families.options import spell_out
from sojourn.families.parameter import Parameter
from sojourn.timegrid.steps import Kind

_COARSE_TAIL = 1e-7  # below it, 1 less the distribution function has under nine digits


class Family(FamilyMachinery):
    """The distribution of a response within a state. Subclass it for a family of your own.

    A subclass must list `parameters`, and write `log_density`, `cdf` and `sample`. The other methods and attributes
    of this class are optional, and bring speed or precision. What it inherits from `FamilyMachinery` is the
    package's own.

    Methods take each parameter by name, as (states, cases), or (states, 1) if it is constant. A vector has its axis
    before the cases. So formulas written for one value broadcast.

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column, so the columns are independent given the state.
    shared : str or list of str
        The parameters, or single terms such as "mean:x", that are the same in all states.
    links : dict, optional
        By parameter, another link than its default, such as {"mean": "log"}.
    **formulas
        A keyword named after a parameter gives it a formula. `censored_below` and `censored_above` are an
        instrument's limits. `zero_inflated=True` and `one_inflated=True` give 0 and 1 probabilities of their own,
        whose formulas are `zero` and `one`.

    Attributes
    ----------
    parameters : tuple of Parameter
        Required.
    kind : {"number", "count", "angle"}
        Counts are never averaged, and have randomised residuals.
    support : str
        What `in_support` allows, in words that complete "it must be".
    closed_form : bool
        Whether `estimate` is the exact weighted maximum, so that it can be EM's M-step.
    settings : tuple of str
        The names of the constructor's own arguments, which it keeps as attributes. They are saved with a model.

    Examples
    --------
    >>> class Exponential(sj.Family):
    ...     parameters = (sj.Parameter("mean", "log"),)
    ...     def log_density(self, y, mean):
    ...         return -y / mean - np.log(mean)
    ...     def cdf(self, y, mean):
    ...         return -np.expm1(-y / mean)
    ...     def sample(self, rng, mean):
    ...         return rng.exponential(mean)
    >>> sj.Model(1, Exponential("y")).fit([1.0, 2.0, 6.0]).parameters["y.mean"].round(2)
    array([3.])
    """

    # Required

    parameters: tuple[Parameter, ...] = ()

    def log_density(self, y: Array, **values: Any) -> Array:
        """The log of the density, or for counts of the probability. Required.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        ndarray, (states, cases)
            log p(y | state).

        Examples
        --------
        >>> sj.Poisson("y").log_density(np.array([0.0]), rate=np.array([[1.0], [3.0]]))
        array([[-1.], [-3.]])
        """
        raise NotImplementedError

    def cdf(self, y: Array, **values: Any) -> Array:
        """The distribution function. Required.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        ndarray, (states, cases)
            P(Y <= y | state).

        Examples
        --------
        >>> sj.Normal("y").cdf(np.array([0.0]), mean=np.zeros((1, 1)), sd=np.ones((1, 1)))
        array([[0.5]])
        """
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, **values: Any) -> Array:
        """One draw for each case. Required.

        Parameters
        ----------
        rng : numpy.random.Generator
            The only source of randomness.
        **values : ndarray, (cases,)
            Each parameter by name, with no axis of states.

        Returns
        -------
        ndarray, (cases,)

        Examples
        --------
        >>> sj.Poisson("y").sample(np.random.default_rng(0), rate=np.array([1.0, 50.0])).shape
        (2,)
        """
        raise NotImplementedError

    # Optional

    kind: Kind = "number"
    support: str = "a finite number"  # completes "... must be"
    closed_form: bool = False  # whether `estimate` maximises the weighted likelihood
    settings: tuple[str, ...] = ()  # a subclass's own arguments, kept as attributes

    def in_support(self, y: Array) -> Array:
        """Which values the family can give. By default any finite number; data with others are refused.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.

        Returns
        -------
        ndarray of bool, (cases,)

        Examples
        --------
        >>> sj.Poisson("y").in_support(np.array([2, 2.5, -1]))
        array([ True, False, False])
        """
        return np.isfinite(y)

    def estimate(self, y: Array, weights: Array, **known: Array) -> dict[str, Array]:
        """Starting values, or with `closed_form` the M-step. By default the likeliest of the data's own sizes.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        weights : ndarray, (states, cases)
            The probability of each state.
        **known : ndarray
            The parameters that have a `source`, and so are data.

        Returns
        -------
        dict of ndarray, (states,)
            By parameter. Any that is left out starts at a link value of 0.

        Examples
        --------
        >>> sj.Poisson("y").estimate(np.array([1.0, 3.0]), np.array([[1.0, 1.0], [0.0, 1.0]]))
        {'rate': array([2., 3.])}
        """
        if known or y.ndim > 1 or any(item.shape for item in self.parameters):
            return {}
        links = {item.name: item.link for item in self.parameters}
        return guess_parameters(self.log_density, links, y, weights)

    def derivatives(self, y: Array, **values: Any) -> dict[str, Array]:
        """The score: the derivative of `log_density` in each parameter. By default from central differences.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        dict of ndarray, (states, cases)
            By parameter, on its natural scale.

        Examples
        --------
        >>> sj.Poisson("y").derivatives(np.array([4.0]), rate=np.array([[2.0]]))
        {'rate': array([[1.]])}
        """
        return self.differences(partial(self.log_density, y), values)

    def survival(self, y: Array, **values: Any) -> Array:
        """The upper tail, by default 1 - `cdf`. Override it to keep the digits of the far tail.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        ndarray, (states, cases)
            P(Y > y | state).

        Examples
        --------
        >>> sj.Normal("y").survival(np.array([10.0]), mean=np.zeros((1, 1)), sd=np.ones((1, 1)))
        array([[7.6...e-24]])
        """
        return 1 - self.cdf(y, **values)

    def log_tail(self, y: Array, upper: bool, **values: Any) -> Array:
        """The log of either tail, which is what a censored value contributes.

        By default it is the log of `cdf` or `survival`. Where those have lost their digits it sums the density,
        which is slow.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        upper : bool
            Whether the tail is P(Y > y), or else P(Y <= y).
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        ndarray, (states, cases)

        Examples
        --------
        >>> sj.Poisson("y").log_tail(np.array([0.0]), False, rate=np.array([[2.0]]))
        array([[-2.]])
        """
        tail = (self.survival if upper else self.cdf)(y, **values)
        result, is_coarse = in_logs(tail), upper and type(self).survival is Family.survival
        is_far = (tail < (_COARSE_TAIL if is_coarse else FAR_TAIL)) & (self.kind in ("number", "count"))
        for point in np.unique(np.broadcast_to(y, tail.shape)[is_far]):
            states, cases = np.nonzero(is_far & (y == point))
            own = {name: v[states, ..., cases % v.shape[-1], None] for name, v in values.items()}
            result[states, cases] = summed_tail(self, own, point, upper)
        return result

    def tail_derivatives(self, y: Array, upper: bool, **values: Any) -> dict[str, Array]:
        """The derivative of `log_tail` in each parameter. By default from central differences.

        Parameters
        ----------
        y : ndarray, (cases,)
            Never missing.
        upper : bool
            Whether the tail is P(Y > y), or else P(Y <= y).
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        dict of ndarray, (states, cases)
            By parameter, on its natural scale.

        Examples
        --------
        >>> sj.Poisson("y").tail_derivatives(np.array([0.0]), False, rate=np.array([[2.0]]))
        {'rate': array([[-1.]])}
        """
        with np.errstate(invalid="ignore"):  # a tail of exactly 0 has no derivative
            derivatives = self.differences(partial(self.log_tail, y, upper), values)
        return {name: np.where(np.isfinite(each), each, 0) for name, each in derivatives.items()}

    def expectation(self, **values: Any) -> Array | None:
        """The mean, for forecasts. Without it, the mean is found numerically.

        Parameters
        ----------
        **values : ndarray, (states, cases) or (states, 1)
            Each parameter by name.

        Returns
        -------
        ndarray, (states, cases), or None
            E[Y | state], or E[exp(iY) | state] for an angle.

        Examples
        --------
        >>> sj.Binomial("y", 10).expectation(prob=np.array([[0.2], [0.5]]))
        array([[2.], [5.]])
        """
        return None

    def quantile(self, scores: Array, **values: Any) -> Array | None:
        """The inverse of `cdf`, for forecasts. Without it, quantiles are found numerically.

        Parameters
        ----------
        scores : ndarray, (cases,)
            The probabilities, as quantiles of the standard Normal, which keep their digits in both tails.
        **values : ndarray, (cases,)
            Each parameter by name, with no axis of states.

        Returns
        -------
        ndarray, (cases,), or None

        Examples
        --------
        >>> sj.Normal("y").quantile(np.array([2.0]), mean=np.array([1.0]), sd=np.array([3.0]))
        array([7.])
        """
        return None

    def __init_subclass__(cls, listed: bool = True) -> None:
        if listed:
            FAMILIES[cls.__name__] = cls
        spell_out(cls)


def family_named(name: Any) -> type[Family]:
    if not isinstance(name, str) or name not in FAMILIES:
        error = unknown("family", name, sorted(FAMILIES))
        raise SojournError(f"{error} A family of your own must be defined, or imported, first.")
    return FAMILIES[name]
