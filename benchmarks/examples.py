"""A model with values for every family, at any number of states, and the jobs that peers also do."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.timing import Jobs, Shape

Example = tuple[sj.Family, dict[str, Any]]  # a family of the column y, and its values by name


def _spaced(states: int) -> np.ndarray:
    """Evenly within (0, 1)."""
    return (np.arange(states) + 0.5) / states


def _real(states: int, rng: np.random.Generator, unit: float = 1.0) -> dict[str, Any]:
    return {"mean": 2.0 * unit * np.arange(states), "sd": unit * rng.uniform(0.6, 1.0, states)}


def _positive(states: int) -> dict[str, Any]:
    return {"mean": (1.0 + np.arange(states)) ** 2, "sd": 0.7 * (1.0 + np.arange(states))}


def _counts(states: int) -> dict[str, Any]:
    return {"rate": (1.0 + np.arange(states)) ** 2}


def trials(states: int) -> int:
    """Of the Binomial example."""
    return states * states


def _levels(family: type, states: int, rng: np.random.Generator) -> Example:
    return family("y", levels=range(states + 3)), {"probs": rng.dirichlet(np.full(states + 3, 0.5), states)}


def _mixture(states: int, rng: np.random.Generator) -> Example:
    means = 4.0 * np.arange(states)[:, None] + [0.0, 2.5]
    return sj.Mixture(sj.Normal("y")), {"mean": means, "sd": 0.7, "weights": [0.4, 0.6]}


def _multivariate(states: int, rng: np.random.Generator) -> Example:
    means = np.arange(states)[:, None] * [1.5, -1.0, 0.5]
    family = sj.MultivariateNormal(["y0", "y1", "y2"], name="y")
    return family, {"mean": means, "cov": np.tile(0.5 * np.eye(3) + 0.2, (states, 1, 1))}


FAMILIES: dict[str, Callable[[int, np.random.Generator], Example]] = {
    "Normal": lambda m, rng: (sj.Normal("y"), _real(m, rng)),
    "StudentT": lambda m, rng: (sj.StudentT("y"), _real(m, rng) | {"df": 6.0}),
    "LogNormal": lambda m, rng: (sj.LogNormal("y"), _real(m, rng, 0.2)),
    "Categorical": lambda m, rng: _levels(sj.Categorical, m, rng),
    "Ordinal": lambda m, rng: _levels(sj.Ordinal, m, rng),
    "Bernoulli": lambda m, rng: (sj.Bernoulli("y"), {"prob": _spaced(m)}),
    "Binomial": lambda m, rng: (sj.Binomial("y", trials(m)), {"prob": _spaced(m)}),
    "Poisson": lambda m, rng: (sj.Poisson("y"), _counts(m)),
    "NegativeBinomial": lambda m, rng: (sj.NegativeBinomial("y"), _counts(m) | {"dispersion": 0.2 / m}),
    "Gamma": lambda m, rng: (sj.Gamma("y"), _positive(m)),
    "InverseGaussian": lambda m, rng: (sj.InverseGaussian("y"), _positive(m)),
    "Beta": lambda m, rng: (sj.Beta("y"), {"mean": _spaced(m), "sd": 0.3 / m}),
    "VonMises": lambda m, rng: (sj.VonMises("y"), {"mean": 5 * _spaced(m) - 2.5, "concentration": m * m}),
    "MultivariateNormal": _multivariate,
    "Mixture": _mixture,
}


def emission(states: int, family: str) -> sj.Family:
    return FAMILIES[family](states, np.random.default_rng(0))[0]


def example(states: int, family: str = "Normal", many: bool = False) -> tuple[sj.Model, sj.HMM]:
    """A sticky chain whose neighbouring states overlap; with `many`, in sequences told apart by id."""
    rng = np.random.default_rng(states)
    transitions = 0.9 * np.eye(states) + 0.1 * rng.dirichlet(np.full(states, 3.0), states)
    response, values = FAMILIES[family](states, rng)
    model = sj.Model(states, response, initial="free", sequence="id" if many else None)
    chain = {"transitions": transitions, "initial": np.full(states, 1 / states)}
    return model, model.given(chain | {f"y.{name}": value for name, value in values.items()})


def our_jobs(hmm: sj.HMM, model: sj.Model, data: pd.DataFrame, shape: Shape, steps: int) -> Jobs:
    return {
        "score": lambda: hmm.score(data),
        "filtered": lambda: hmm.filtered(data),
        "smoothed": lambda: hmm.smoothed(data),
        "decode": lambda: hmm.decode(data),
        "EM": lambda: model.fit(data, start=hmm, method="em", max_iterations=steps, tolerance=0),
        "simulate": lambda: hmm.simulate(shape.length, shape.sequences),
    }
