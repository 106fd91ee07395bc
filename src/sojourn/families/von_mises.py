"""The VonMises family."""

from typing import Unpack

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.base import Family, Parameter
from sojourn.families.links import CIRCULAR, LOG, wrapped
from sojourn.families.numerics.functions import affine, in_lanes
from sojourn.families.numerics.moments import weighted_mean
from sojourn.families.options import Options
from sojourn.families.per_column import Responses
from sojourn.formulas.arithmetic import Scope
from sojourn.kernels.simd.special import circular_integral

_NARROW = 1e3  # a concentration beyond which sums of sines and cosines cancel to too few digits


class VonMises(Family):
    """Angles in radians round `mean`, uniform at `concentration` 0. The distribution function starts at -pi.

    Parameters
    ----------
    response : str or list of str
        A column of radians.
        A list gives a list of such families, one for each column.
    mean, concentration : str, optional
        Formulas for the mean and for the log of the concentration.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.VonMises("turn")).fit([0.5, 1.0, 1.5]).parameters["turn.mean"].round(2)
    array([1.])
    """

    parameters = (Parameter("mean", CIRCULAR), Parameter("concentration", LOG, may_be_zero=True))
    kind = "angle"
    closed_form = True

    def __init__(
        self,
        response: Responses,
        *,
        mean: str | None = None,
        concentration: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(response, mean=mean, concentration=concentration, **options)
        if self.response.transformed:
            raise SojournError(f"VonMises takes a bare column of radians, not {response!r}.")

    def read(self, scope: Scope) -> Array:
        angles = super().read(scope)
        for step in np.flatnonzero(np.abs(angles) > 2 * np.pi + 0.02)[:1]:
            raise SojournError(
                f"{self.column!r} is {angles[step]:g} in {scope.name_row(step)}, but VonMises takes radians, from "
                "-pi to pi or from 0 to 2 pi. Convert degrees with numpy.radians."
            )
        return wrapped(angles)

    def log_density(self, y: Array, mean: Array, concentration: Array) -> Array:
        if mean.shape[-1] > 1 or not concentration.max(initial=0) < _NARROW:
            return _versine(y - mean) * -concentration - _log_scale(concentration)
        sine, versine = _sine_and_versine(y)  # one tangent a value serves all states
        constant = _versine(mean) * -concentration - _log_scale(concentration)
        return affine(
            constant, (concentration * np.sin(mean), sine), (-concentration * np.cos(mean), versine)
        )

    def derivatives(self, y: Array, mean: Array, concentration: Array) -> dict[str, Array]:
        sine, versine = _sine_and_versine(y - mean)
        return {"mean": concentration * sine, "concentration": (1 - _resultant(concentration)) - versine}

    def cdf(self, y: Array, mean: Array, concentration: Array) -> Array:
        return np.clip(_turns(y - mean, concentration) - _turns(-np.pi - mean, concentration), 0, 1)

    def survival(self, y: Array, mean: Array, concentration: Array) -> Array:
        return self.cdf(-y, -mean, concentration)

    def sample(self, rng: np.random.Generator, mean: Array, concentration: Array) -> Array:
        return rng.vonmises(mean, concentration)

    def expectation(self, mean: Array, concentration: Array) -> Array:
        return _resultant(concentration) * np.exp(1j * mean)

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        sine, versine = (weighted_mean(part, weights) for part in _sine_and_versine(y))
        length = np.clip(np.hypot(sine, 1 - versine), 1e-12, 1 - 1e-15)
        concentration = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):  # Newton's method on the resultant
            resultant = _resultant(concentration)
            step = (resultant - length) / (1 - resultant**2 - resultant / concentration)
            concentration = np.where(concentration < 1e4, concentration - step, 0.5 / (1 - length) + 0.25)
        return {"mean": np.arctan2(sine, 1 - versine), "concentration": concentration}


def _sine_and_versine(angle: Array) -> tuple[Array, Array]:
    """sin and 1 - cos, from one tangent, which numpy computes on vectors."""
    tangent = np.tan(0.5 * angle)
    sine = 2 * tangent / (1 + tangent**2)
    return sine, sine * tangent


def _versine(angle: Array) -> Array:
    square = np.tan(0.5 * angle) ** 2
    return 2 * square / (1 + square)


def _log_scale(concentration: Array) -> Array:
    return np.log(2 * np.pi * special.i0e(concentration))


def _resultant(concentration: Array) -> Array:
    """The mean cosine of the angle from the mean."""
    return special.i1e(concentration) / special.i0e(concentration)


def _turns(angle: Array, concentration: Array) -> Array:
    """The integral of the density from the mean's opposite to `angle` past the mean."""
    within = wrapped(angle)
    start = np.abs(within)
    # The integral of the tail beyond `start` stops where the density has fallen by a factor of exp(36).
    with np.errstate(divide="ignore"):
        stop = 2 * np.arcsin(np.sqrt(np.minimum(0.5 * _versine(start) + 18 / concentration, 1)))
    tail = in_lanes(circular_integral, (start, np.maximum(stop, start), concentration))
    tail *= np.exp(-_log_scale(concentration))
    return np.round((angle - within) / (2 * np.pi)) + np.where(within > 0, 1 - tail, tail)
