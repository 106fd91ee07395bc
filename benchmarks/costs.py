"""Default fits of simulated data in shapes that tend to cost more than their job: many levels, terms or states.

`python -m benchmarks costs NAME ...` runs some of them.
"""

import numpy as np
import pandas as pd

import sojourn as sj
from benchmarks.peers.hmmlearn import models
from benchmarks.timing import best_time, report

Case = tuple[sj.Model, pd.DataFrame]


def _draw(rng: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    """One outcome for each row."""
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def _sticky(states: int, stay: float = 0.9) -> np.ndarray:
    return np.where(np.eye(states, dtype=bool), stay, (1 - stay) / (states - 1))


def _path(rng: np.random.Generator, matrices: np.ndarray, rows: int) -> np.ndarray:
    path = [0]
    for matrix in np.broadcast_to(matrices, (rows, *matrices.shape[-2:]))[1:]:
        path.append(rng.choice(len(matrix), p=matrix[path[-1]]))
    return np.array(path)


def tagged(rng: np.random.Generator) -> Case:
    tags = _path(rng, rng.dirichlet(np.full(17, 0.3), 17), 25_000)
    words = _draw(rng, rng.dirichlet(np.full(1000, 0.05), 17)[tags])
    data = pd.DataFrame({"word": words, "tag": tags, "sentence": np.arange(25_000) // 20})
    return sj.Model(17, sj.Categorical("word"), sequence="sentence", known_states="tag"), data


def factor(rng: np.random.Generator, levels: int) -> Case:
    site = rng.integers(levels, size=20_000)
    y = rng.normal(3.0 * _path(rng, _sticky(2), 20_000) + rng.normal(0, 0.5, levels)[site])
    return sj.Model(2, sj.Normal("y", mean="factor(site)")), pd.DataFrame({"y": y, "site": site})


def response_levels(rng: np.random.Generator, levels: int) -> Case:
    y = _draw(rng, rng.dirichlet(np.full(levels, 0.5), 3)[_path(rng, _sticky(3), 20_000)])
    return sj.Model(3, sj.Categorical("y")), pd.DataFrame({"y": y})


def covariates(rng: np.random.Generator) -> Case:
    x = pd.DataFrame(rng.normal(size=(10_000, 10))).add_prefix("x")
    odds = _sticky(6) * np.exp(np.einsum("tk,kij->tij", x, rng.normal(0, 0.2, (10, 6, 6))))
    y = rng.normal(3.0 * _path(rng, odds / odds.sum(axis=2, keepdims=True), len(x)))
    return sj.Model(6, sj.Normal("y"), sj.Transitions(" + ".join(x))), x.assign(y=y)


def pairs(rng: np.random.Generator) -> Case:
    first = rng.integers(20, size=10_000)
    path = np.column_stack([first, _draw(rng, _sticky(20)[first])]).ravel()
    y = _draw(rng, rng.dirichlet(np.full(20, 0.3), 20)[path])
    return sj.Model(20, sj.Categorical("y"), sequence="id"), pd.DataFrame(
        {"y": y, "id": np.arange(20_000) // 2}
    )


def word(rng: np.random.Generator) -> Case:
    """30 utterances of 12 features, which pass through 5 states in order."""
    paths = [np.repeat(np.arange(5), rng.integers(3, 12, 5)) for _ in range(30)]
    path = np.concatenate(paths)
    data = pd.DataFrame(rng.normal(rng.normal(0, 1.5, (5, 12))[path], rng.uniform(0.5, 1.5, (5, 12))[path]))
    data = data.add_prefix("c")
    forbid = [(i, j) for i in range(5) for j in range(5) if j not in (i, i + 1)]
    emission = sj.MultivariateNormal(list(data), covariance="diagonal")
    model = sj.Model(5, emission, sj.Transitions(forbid=forbid), sequence="id", initial=[1, 0, 0, 0, 0])
    return model, data.assign(id=np.repeat(np.arange(30), [len(each) for each in paths]))


def _peer_word(data: pd.DataFrame) -> float:
    peer = models.GaussianHMM(5, n_iter=1000, tol=1e-4, init_params="mc", params="tmc", random_state=0)
    peer.startprob_, peer.transmat_ = np.eye(5)[0], (np.eye(5) + np.eye(5, k=1)) / [[2], [2], [2], [2], [1]]
    y, lengths = data.drop(columns="id").to_numpy(), data.groupby("id").size().to_numpy()
    return peer.fit(y, lengths).score(y, lengths)


CASES = {
    "tagged": ("25,000 words of 1,000 kinds, with 17 known tags", tagged),
    "factor50": ("a factor of 50 levels, 20,000 rows", lambda rng: factor(rng, 50)),
    "factor200": ("a factor of 200 levels, 20,000 rows", lambda rng: factor(rng, 200)),
    "levels300": ("a response of 300 levels, 3 states, 20,000 rows", lambda rng: response_levels(rng, 300)),
    "levels1000": (
        "a response of 1,000 levels, 3 states, 20,000 rows",
        lambda rng: response_levels(rng, 1000),
    ),
    "covariates": ("10 covariates on the moves of 6 states, 10,000 rows", covariates),
    "pairs": ("20 Categorical states on 10,000 sequences of 2", pairs),
    "word": ("a left-to-right model of 30 short sequences, 12 columns", word),
}


def _time(name: str, seed: int) -> None:
    title, make = CASES[name]
    (model, data), fits = make(np.random.default_rng(seed)), []
    seconds = best_time(lambda: fits.append(model.fit(data)), repeats=1, long=0.5)
    note = f"log-likelihood {fits[0].log_likelihood:.2f}" + ", unconverged" * (not fits[0].converged)
    if name != "word":
        return report(title, seconds, note=note)
    peer = {"hmmlearn's one start": best_time(lambda: _peer_word(data), repeats=1)}
    report(title, seconds, peer, f"{note}, the peer's {_peer_word(data):.2f}")


def main(*names: str) -> None:
    for name in names or CASES:
        _time(name, 0)
