"""A family of a transformed response, seen on the recorded scale, where 0 can have a mass of its own."""

import numpy as np

from sojourn.arrays import Array
from sojourn.families.base import Family
from sojourn.families.modifiers.wrapper import Wrapper
from sojourn.formulas.arithmetic import Scope, numbers
from sojourn.formulas.response import Response


class Untransformed(Wrapper, listed=False):
    """For a transform, such as the log, that maps the base's range onto positive values below `top`."""

    top: float

    @staticmethod
    def serves(base: Family) -> bool:
        lowest = 0.0 if not base.in_support(np.array([-1.0])).any() else -np.inf
        reach = base.response.inverse(np.array([lowest]))[0]
        is_clipped = lowest and base.response.inverse(np.array([-50.0])) <= 0  # as sqrt's inverse is
        return bool(base.response.increasing and reach == 0 and not is_clipped)

    def __init__(self, base: Family) -> None:
        top, response = float(base.response.inverse(np.array([np.inf]))[0]), Response(base.response.quantity)
        support = "positive" if top == np.inf else f"between 0 and {top:g}"
        super().__init__(base, response=response, top=top, support=support, closed_form=base.closed_form)

    def read(self, scope: Scope) -> Array:
        return numbers(self.response.tree, scope)

    def in_support(self, y: Array) -> Array:
        return (y > 0) & (y < self.top)

    def _modelled(self, y: Array) -> Array:
        """Far quantiles round to `top`, where the transform is not defined."""
        return self.base.response.transform(np.minimum(y, self.top * (1 - 1e-15)))

    def log_density(self, y: Array, **values: Array) -> Array:
        return self.base.log_density(self._modelled(y), **values) + self.base.response.log_jacobian(y)

    def derivatives(self, y: Array, **values: Array) -> dict[str, Array]:
        return self.base.derivatives(self._modelled(y), **values)

    def cdf(self, y: Array, **values: Array) -> Array:
        return self.base.cdf(self._modelled(y), **values)

    def survival(self, y: Array, **values: Array) -> Array:
        return self.base.survival(self._modelled(y), **values)

    def log_tail(self, y: Array, upper: bool, **values: Array) -> Array:
        return self.base.log_tail(self._modelled(y), upper, **values)

    def component_densities(self, y: Array, **values: Array) -> tuple[Array, Array]:
        own, shares = self.base.component_densities(self._modelled(y), **values)
        return own + self.base.response.log_jacobian(y), shares

    def sample(self, rng: np.random.Generator, **values: Array) -> Array:
        return self.base.recorded(self.base.sample(rng, **values))

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        return self.base.estimate(self._modelled(y), weights)
