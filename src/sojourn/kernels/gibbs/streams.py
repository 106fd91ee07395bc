"""A stream of random numbers in each lane: xoshiro128+ (Blackman and Vigna, 2021), held in a (4, lanes) array.

A lane that has no use for a draw does not advance, so its stream never depends on its neighbours.
"""

import math
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.kernels.compiling import bare_helper, bare_inlined
from sojourn.kernels.simd.elementary import exp, log, polynomial
from sojourn.kernels.simd.lanes import any_lane, convert, fill, load, sqrt, store
from sojourn.kernels.simd.vector import select

_SINE = tuple((-1) ** (power // 2) / math.factorial(power) for power in range(15, 0, -2))


@bare_inlined
def advance(a: Any, b: Any, c: Any, d: Any) -> Any:
    """The next state of the generator. The output of a state is a + d."""
    c, d = c ^ a, d ^ b
    return a ^ d, b ^ c, c ^ (b << 9), (d << 11) | (d >> 21)


@bare_inlined
def read_stream(stream: Array) -> Any:
    return load(stream, (0,)), load(stream, (1,)), load(stream, (2,)), load(stream, (3,))


@bare_inlined
def everywhere() -> Any:
    """The mask of all lanes."""
    return fill(1.0) > 0.0


@bare_helper
def uniform(stream: Array, wanted: Any) -> Any:
    """Float64 strictly between 0 and 1."""
    old = read_stream(stream)
    new = advance(old[0], old[1], old[2], old[3])
    for word in range(4):
        store(stream, (word,), select(wanted, new[word], old[word]))
    return (convert(old[0] + old[3], np.float64) + 0.5) * 2.0**-32


@bare_helper
def normal(stream: Array, wanted: Any) -> Any:
    """Standard Normal, by Box and Muller's (1958) transform over half the circle."""
    radius = sqrt(log(uniform(stream, wanted)) * -2.0)
    angle = (uniform(stream, wanted) - 0.5) * math.pi
    return radius * angle * polynomial(angle * angle, _SINE)


@bare_helper
def gamma(stream: Array, shape: Any) -> Any:
    """Gamma with a positive shape and rate 1, by Marsaglia and Tsang's (2000) rejection method."""
    small = shape < 1.0
    d = select(small, shape + 1.0, shape) - 1 / 3
    c = 1.0 / sqrt(d * 9.0)
    result, waiting = d, everywhere()
    while any_lane(waiting):
        x = normal(stream, waiting)
        root = x * c + 1.0
        v = root * root * root
        accepted = waiting & (log(uniform(stream, waiting)) < x * x * 0.5 + d * (1.0 - v + log(v)))
        result = select(accepted, d * v, result)
        waiting ^= accepted
    if any_lane(small):
        result = select(small, result * exp(log(uniform(stream, small)) / shape), result)
    return result
