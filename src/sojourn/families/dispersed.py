"""What Gamma, InverseGaussian and Beta have in common: a variance that is dispersion · V(mean)."""

from typing import Any, Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family, Parameter
from sojourn.families.links import LOG, Link
from sojourn.families.options import ProportionOptions
from sojourn.families.per_column import Responses


class Dispersed(Family, listed=False):
    """Its parameters are `mean` and `sd`; or, with `dispersion=True` or a formula there, `mean` and `dispersion`.

    They differ once the mean has a formula: a constant dispersion makes the generalised linear model.
    """

    link_of_range: Link = LOG  # of the mean and the dispersion
    support = "positive"
    closed_form = True

    def __init__(
        self,
        response: Responses,
        *,
        mean: str | None = None,
        sd: str | None = None,
        dispersion: bool | str | None = None,
        **options: Unpack[ProportionOptions],
    ) -> None:
        self.by_dispersion = dispersion is not None and dispersion is not False
        spread = Parameter("dispersion", self.link_of_range) if self.by_dispersion else Parameter("sd", LOG)
        self.parameters = (Parameter("mean", self.link_of_range), spread)
        formula = None if isinstance(dispersion, bool) else dispersion
        super().__init__(response, mean=mean, sd=sd, dispersion=formula, **options)

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        return arguments | ({"dispersion": arguments.get("dispersion", True)} if self.by_dispersion else {})

    def in_support(self, y: Array) -> Array:
        return y > 0

    def variance_function(self, mean: Array) -> tuple[Array, Array]:
        """V(mean), and the derivative of its log."""
        raise NotImplementedError

    def scores(self, y: Array, mean: Array, dispersion: Array) -> tuple[Array, Array]:
        """Derivatives of the log-density in the mean and in the log of the dispersion."""
        raise NotImplementedError

    def best_dispersion(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """The mean and the dispersion that maximise the weighted likelihood."""
        raise NotImplementedError

    def dispersion_of(self, mean: Array, **spread: Array) -> Array:
        if self.by_dispersion:
            return spread["dispersion"]
        return spread["sd"] ** 2 / self.variance_function(mean)[0]

    def derivatives(self, y: Array, mean: Array, **spread: Array) -> dict[str, Array]:
        dispersion = self.dispersion_of(mean, **spread)
        by_mean, by_log = self.scores(y, mean, dispersion)
        if self.by_dispersion:
            return {"mean": by_mean, "dispersion": by_log * (1 / dispersion)}
        return {"mean": by_mean - by_log * self.variance_function(mean)[1], "sd": by_log * (2 / spread["sd"])}

    def expectation(self, mean: Array, **spread: Array) -> Array:
        return mean

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        mean, dispersion = self.best_dispersion(y, weights)
        if self.by_dispersion:
            return {"mean": mean, "dispersion": dispersion}
        return {"mean": mean, "sd": np.sqrt(dispersion * self.variance_function(mean)[0])}
