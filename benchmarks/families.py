"""Multivariate Normals and mixtures beside hmmlearn, and a default fit of each family, on simulated data."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np
from hmmlearn.hmm import GMMHMM, GaussianHMM

import sojourn as sj
from benchmarks.timing import best_time, report

ROWS, EM_STEPS, PEER_STARTS = 20_000, 10, 3


def sticky(states: int) -> np.ndarray:
    return 0.9 * np.eye(states) + 0.1 / states


@dataclass(frozen=True)
class Shape:
    states: int
    columns: int
    covariance: str = "full"
    components: int = 1

    def __str__(self) -> str:
        return (
            f"{self.states} states of {self.components} Normal in {self.columns} columns, {self.covariance}"
        )

    @property
    def names(self) -> list[str]:
        return [f"y{k}" for k in range(self.columns)]

    def model(self) -> sj.Model:
        family = (
            sj.MultivariateNormal(self.names, self.covariance, name="y")
            if self.columns > 1
            else sj.Normal("y0")
        )
        return sj.Model(
            self.states,
            sj.Mixture(family, self.components) if self.components > 1 else family,
            initial="free",
        )

    def truth(self, seed: int = 0) -> sj.HMM:
        rng = np.random.default_rng(seed)
        leading = (self.states, self.components)[: 1 + (self.components > 1)]
        mean = rng.normal(0, 4 / self.columns**0.7, (*leading, self.columns))
        roots = rng.normal(size=(*leading, self.columns, self.columns))
        cov = roots @ roots.swapaxes(-1, -2) / (2 * self.columns) + 0.3 * np.eye(self.columns)
        cov = cov if self.covariance == "full" else np.diagonal(cov, axis1=-2, axis2=-1)
        key = "y" if self.columns > 1 else "y0"
        values = {f"{key}.mean": mean} | ({"y.cov": cov} if self.columns > 1 else {"y0.sd": np.sqrt(cov)})
        if self.components > 1:
            values[f"{key}.weights"] = rng.dirichlet(np.full(self.components, 8.0), self.states)
        chain = {"transitions": sticky(self.states), "initial": np.full(self.states, 1 / self.states)}
        return self.model().given(values | chain)

    def peer(self, **options):
        """hmmlearn's model, set to plain maximum likelihood."""
        options |= {"covariance_type": self.covariance[:4], "implementation": "scaling"}
        if self.components > 1:
            return GMMHMM(self.states, self.components, **options)
        return GaussianHMM(self.states, covars_prior=0, **options)

    def peer_at(self, hmm: sj.HMM, steps: int):
        peer = self.peer(n_iter=steps, tol=-np.inf, init_params="")
        values = {key.rpartition(".")[2]: np.array(value) for key, value in hmm.parameters.items()}
        peer.startprob_, peer.transmat_ = values["initial"], values["transitions"]
        if self.components > 1:
            peer.weights_ = values["weights"]
        if self.columns > 1:
            peer.means_, peer.covars_ = values["mean"], values["cov"]
        else:
            peer.means_, peer.covars_ = values["mean"][..., None], values["sd"][..., None] ** 2
        return peer


SHAPES = [
    Shape(8, 10),
    Shape(8, 10, "diagonal"),
    Shape(3, 1, "diagonal", 3),
    Shape(4, 5, "full", 2),
    Shape(4, 5, "diagonal", 3),
]


def iteration(shape: Shape) -> None:
    """A whole call with ten steps of EM from the truth, over ten."""
    model, truth = shape.model(), shape.truth()
    values = truth.simulate(ROWS, seed=1)[shape.names].to_numpy()
    ours = best_time(
        lambda: model.fit(values, start=truth, method="em", max_iterations=EM_STEPS, tolerance=0), 5
    )
    theirs = best_time(lambda: shape.peer_at(truth, EM_STEPS).fit(values), 2, 0.5)
    report(f"{shape}, EM", ours / EM_STEPS, {"hmmlearn": theirs / EM_STEPS})


def gains(shape: Shape) -> None:
    """A default fit's log-likelihood, less hmmlearn's from its own starts and from the truth."""
    truth = shape.truth()
    values = truth.simulate(ROWS // 10, seed=1)[shape.names].to_numpy()
    ours = shape.model().fit(values).log_likelihood
    own = max(
        shape.peer(n_iter=100, random_state=seed).fit(values).score(values) for seed in range(PEER_STARTS)
    )
    from_truth = shape.peer_at(truth, 50).fit(values).score(values)
    print(
        f"{shape}: {ours - own:.2f} over hmmlearn's own starts, {ours - from_truth:.2f} over its start at the truth"
    )


def whole_fits() -> None:
    """A default fit of 3 states."""
    real, positive = {"mean": [0, 2, 5], "sd": [1, 0.7, 1.5]}, {"mean": [1, 3, 8], "sd": [0.7, 1, 3]}
    slope, levels = [0.2, 0.1, -0.1], [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7]]
    cases = {
        sj.Normal("y"): real,
        sj.Normal("y", ar=1, stable=True, censored_below=-0.5): real | {"ar": [0.3, 0.2, 0.1]},
        sj.StudentT("y"): real | {"df": [3, 5, 10]},
        sj.LogNormal("y"): real,
        sj.Gamma("y"): positive,
        sj.Gamma("y", mean="x"): positive | {"mean:x": slope},
        sj.Gamma("y", zero_inflated=True): positive | {"zero": [0.3, 0.1, 0.02]},
        sj.InverseGaussian("y"): positive,
        sj.Beta("y"): {"mean": [0.1, 0.5, 0.8], "sd": [0.08, 0.15, 0.1]},
        sj.VonMises("y"): {"mean": [-2, 0, 3], "concentration": [3, 6, 2]},
        sj.Poisson("y", rate="x"): {"rate": [1, 5, 12], "rate:x": slope},
        sj.NegativeBinomial("y"): {"rate": [1, 8, 30], "dispersion": [0.5, 0.1, 0.1]},
        sj.Binomial("y", 10): {"prob": [0.1, 0.5, 0.8]},
        sj.Ordinal("y", [1, 2, 3], probs="x"): {"probs": levels, "probs:x": [1, -0.5, 0.3]},
        sj.Mixture(sj.Normal("y")): {"mean": [[0, 3], [1.5, 6], [5, 9]], "sd": 0.8, "weights": [0.4, 0.6]},
    }
    for family, values in cases.items():
        model = sj.Model(3, family)
        truth = model.given(
            {"transitions": sticky(3)} | {f"y.{name}": value for name, value in values.items()}
        )
        data = truth.simulate(ROWS, covariates={"x": np.random.default_rng(0).normal(size=ROWS)}, seed=1)
        report(f"fit, {family!r}", best_time(partial(model.fit, data), 1))


def main() -> None:
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for shape in SHAPES:
        iteration(shape)
    for shape in SHAPES:
        gains(shape)
    whole_fits()
