"""The Beta family."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from sojourn.arrays import Array
from sojourn.errors import SojournError
from sojourn.families.dispersed import Dispersed
from sojourn.families.links import LOGIT
from sojourn.families.numerics.functions import affine, beta_cdf, digamma_excess, log_gamma_excess
from sojourn.families.numerics.moments import weighted_mean, weighted_moments
from sojourn.families.numerics.tails import log_beta_cdf


class Beta(Dispersed):
    """Proportions with `mean` and `sd`, where sd² < mean (1 - mean).

    With `dispersion=True`, the variance is dispersion · mean (1 - mean), which suits any mean.
    `zero_inflated=True` and `one_inflated=True` add masses at 0 and at 1: the zero-one-inflated beta.

    Parameters
    ----------
    response : str or list of str
        A column, or a monotone transform of it or of its differences, such as "log(y)" or "diff(log(y))".
        A list gives a list of such families, one for each column.
    mean, sd : str, optional
        Formulas, such as "x + (1 | id)", for the logit of the mean and the log of the sd.
    dispersion : bool or str, optional
        True, or a formula, makes `dispersion` a parameter in place of `sd`, as in a generalised linear model.
    **options
        See `Family`.

    Examples
    --------
    >>> sj.Model(1, sj.Beta("cover")).fit([0.2, 0.4, 0.6, 0.8]).parameters["cover.mean"].round(2)
    array([0.5])
    """

    link_of_range = LOGIT
    support = "strictly between 0 and 1"

    def in_support(self, y: Array) -> Array:
        return (y > 0) & (y < 1)

    def variance_function(self, mean: Array) -> tuple[Array, Array]:
        variance = mean * (1 - mean)
        return variance, (1 - 2 * mean) / variance

    def _shapes(self, mean: Array, dispersion: Array) -> tuple[Array, Array, Array]:
        """The two shapes and their sum; NaN where the sd is too large for the mean."""
        total = np.where(dispersion < 1, 1 / dispersion - 1, np.nan)
        return mean * total, (1 - mean) * total, total

    def log_density(self, y: Array, mean: Array, **spread: Array) -> Array:
        a, b, total = self._shapes(mean, self.dispersion_of(mean, **spread))
        constant = log_gamma_excess(total) - log_gamma_excess(a) - log_gamma_excess(b)
        constant += 0.5 * np.log(a * (1 - mean) / (2 * np.pi)) - a * np.log(mean) - b * np.log1p(-mean)
        return affine(constant, (a - 1, np.log(y)), (b - 1, np.log1p(-y)))

    def scores(self, y: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
        a, b, total = self._shapes(mean, dispersion)
        common = digamma_excess(total)
        by_a = np.log(y) + (common - digamma_excess(a) - np.log(mean))
        by_b = np.log1p(-y) + (common - digamma_excess(b) - np.log1p(-mean))
        difference = by_a - by_b
        return total * difference, (mean * difference + by_b) * (-1 / dispersion)

    def cdf(self, y: Array, mean: Array, **spread: Array) -> Array:
        return beta_cdf(*self._shapes(mean, self.dispersion_of(mean, **spread))[:2], np.clip(y, 0, 1))

    def survival(self, y: Array, mean: Array, **spread: Array) -> Array:
        b, a = self._shapes(mean, self.dispersion_of(mean, **spread))[1::-1]
        return beta_cdf(b, a, np.clip(1 - y, 0, 1))

    def log_tail(self, y: Array, upper: bool, mean: Array, **spread: Array) -> Array:
        (a, b, _), y = self._shapes(mean, self.dispersion_of(mean, **spread)), np.clip(y, 0, 1)
        return log_beta_cdf(b, a, 1 - y, y) if upper else log_beta_cdf(a, b, y, 1 - y)

    def sample(self, rng: np.random.Generator, mean: Array, **spread: Array) -> Array:
        a, b, _ = self._shapes(mean, self.dispersion_of(mean, **spread))
        for wrong in mean[np.isnan(a) & ~np.isnan(mean)][:1]:
            raise self._too_wide(wrong)
        return np.clip(rng.beta(a, b), np.finfo(float).tiny, 1 - np.finfo(float).epsneg)

    def check_values(self, parameters: Mapping[str, Array]) -> None:
        if not self.formulas and not self.by_dispersion:
            mean, sd = (parameters[f"{self.column}.{name}"] for name in ("mean", "sd"))
            for wrong in mean[sd**2 >= mean * (1 - mean)][:1]:
                raise self._too_wide(wrong)

    def _too_wide(self, mean: float) -> SojournError:
        return SojournError(
            f"Where the mean of {self.column!r} is {mean:.4g}, its sd must be under {np.sqrt(mean * (1 - mean)):.4g}. "
            "Lower the sd, or use Beta(..., dispersion=True), which suits any mean."
        )

    def best_dispersion(self, y: Array, weights: Array) -> tuple[Array, Array]:
        mean, sd = weighted_moments(y, weights).values()
        shapes = np.array(self._shapes(mean, np.clip(sd**2 / (mean * (1 - mean)), 1e-12, 0.99))[:2])
        logs = np.array([weighted_mean(np.log(y), weights), weighted_mean(np.log1p(-y), weights)])
        for _ in range(30):  # Newton's method; the Hessian is a diagonal plus a constant
            total, own = shapes.sum(axis=0), special.zeta(2, shapes)
            scaled = (logs - special.digamma(shapes) + special.digamma(total)) / own
            step = scaled + scaled.sum(axis=0) / (1 / special.zeta(2, total) - (1 / own).sum(axis=0)) / own
            change = np.where(total < 1e8, np.clip(step / shapes, -0.8, 4), 0)
            shapes *= 1 + change
            if not np.abs(change).max() > 1e-6:
                break
        return shapes[0] / shapes.sum(axis=0), 1 / (1 + shapes.sum(axis=0))

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        values = super().estimate(y, weights)
        # An average of the states' sds could be too large for the most extreme mean.
        return values | ({"sd": np.full(len(weights), values["sd"].min())} if "sd" in self.shared else {})
