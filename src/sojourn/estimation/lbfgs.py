"""One round of L-BFGS (Byrd, Lu, Nocedal and Zhu, 1995), for the likelihood, the marginal likelihood and posteriors.

The caller whitens the coordinates round its present point, runs a round from the origin, and whitens again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import scipy

from sojourn.arrays import Array

Solution = TypeVar("Solution")
_WALL = 1e3  # far steeper than a whitened objective, whose curvature is about 1


@dataclass(frozen=True)
class Iterate(Generic[Solution]):
    """The objective at one point. Where that is impossible, its value or its gradient is not finite."""

    solution: Solution  # the point, in whatever form the caller wants it back
    value: float
    gradient: Array


def lbfgs(
    objective: Callable[[Array, Solution], Iterate[Solution]],
    origin: Iterate[Solution],
    steps: int,
    level: float,
    *,
    first_step: float = 1.0,
    lower: Array | None = None,
    stop: Callable[[Solution], bool] | None = None,
    noise: float = 0.0,
    memory: int = 20,
    line_steps: int = 12,
) -> tuple[Iterate[Solution], int, float]:
    """Maximise from the origin, until no entry of the gradient passes `level`, or for `steps` steps.

    Returns the best iterate, the number of steps taken, and the largest entry of the gradient that is left.

    `objective` takes a point, and the best solution so far as a warm start. Values within `noise` count as equal.
    `first_step` is the length of the first trial step: for Newton's, that of the gradient. `lower` bounds the
    point. `stop` sees the best solution after each step.
    """
    best, steepest = origin, np.inf

    def loss(scaled: Array) -> tuple[float, Array]:
        nonlocal best, steepest
        point = first_step * scaled
        here = objective(point, best.solution) if point.any() else origin
        fall, wall = (origin.value - here.value) / first_step**2, _WALL * (1 + scaled @ scaled)
        # A smooth wall sends the line search back, where an infinite loss would end it, and a cliff all but stop it.
        if not np.isfinite(here.gradient).all() or not fall <= wall:
            return wall, 2 * _WALL * scaled
        if here.value >= best.value - noise:
            projected = here.gradient if lower is None else np.maximum(here.gradient, lower - point)
            best, steepest = here, np.abs(projected).max()
        return fall, -here.gradient / first_step

    def after_step(_: Array) -> None:
        if stop and stop(best.solution):
            raise StopIteration

    options = {"maxiter": steps, "maxcor": memory, "gtol": level / first_step, "ftol": 0, "maxls": line_steps}
    result = scipy.optimize.minimize(
        loss,
        np.zeros(len(origin.gradient)),
        jac=True,
        method="L-BFGS-B",
        bounds=None if lower is None else [(min(low / first_step, 0), None) for low in lower],
        callback=after_step if stop else None,
        options=options,
    )
    return best, result.nit, steepest
