"""hmmlearn with its faster recursion, and plain maximum likelihood."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from hmmlearn import hmm as models

import sojourn as sj
from benchmarks.examples import example, trials
from benchmarks.peers import EM_STEPS, described
from benchmarks.timing import Jobs, best_time

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def _model(family: str, values: dict[str, np.ndarray], steps: int) -> Any:
    """None for a family that it lacks."""
    states = len(values["initial"])
    options = {"implementation": "scaling", "init_params": "", "n_iter": steps, "tol": -np.inf}
    match family:
        case "Normal":
            peer = models.GaussianHMM(states, covars_prior=0, **options)
            peer.means_, peer.covars_ = values["mean"][:, None], values["sd"][:, None] ** 2
        case "MultivariateNormal":
            peer = models.GaussianHMM(states, "full", covars_prior=0, **options)
            peer.means_, peer.covars_ = values["mean"], values["cov"]
        case "Mixture":
            peer = models.GMMHMM(states, values["weights"].shape[1], **options)
            peer.means_, peer.covars_ = values["mean"][..., None], values["sd"][..., None] ** 2
            peer.weights_ = values["weights"]
        case "Poisson":
            peer = models.PoissonHMM(states, **options)
            peer.lambdas_ = values["rate"][:, None]
        case "Categorical":
            peer = models.CategoricalHMM(states, n_features=values["probs"].shape[1], **options)
            peer.emissionprob_ = values["probs"]
        case "Bernoulli":
            peer = models.CategoricalHMM(states, n_features=2, **options)
            peer.emissionprob_ = np.column_stack([1 - values["prob"], values["prob"]])
        case "Binomial":
            peer = models.MultinomialHMM(states, n_trials=trials(states), **options)
            peer.emissionprob_ = np.column_stack([1 - values["prob"], values["prob"]])
        case _:
            return None
    peer.startprob_, peer.transmat_ = values["initial"], values["transitions"]
    return peer


def hmmlearn_jobs(
    family: str, hmm: sj.HMM, data: pd.DataFrame, sequences: int = 1, steps: int = EM_STEPS
) -> Jobs:
    values, y = described(hmm, data)
    if (peer := _model(family, values, steps)) is None:
        return {}
    y = np.column_stack([trials(len(hmm.states)) - y, y]) if family == "Binomial" else y.reshape(len(y), -1)
    given = (y, np.full(sequences, len(y) // sequences))
    # It draws one step at a time in Python, which on large data takes minutes and is never the best peer.
    return ({"simulate": lambda: peer.sample(len(y))} if len(y) <= 100 and sequences == 1 else {}) | {
        "score": lambda: peer.score(*given),
        "smoothed": lambda: peer.predict_proba(*given),
        "decode": lambda: peer.decode(*given),
        "EM": lambda: _model(family, {name: v.copy() for name, v in values.items()}, steps).fit(*given),
    }


def hmmlearn_iteration() -> float:
    """A yardstick for peers in R: one EM iteration of a 5-state Gaussian model on 16,992 rows."""
    hmm = example(5)[1]
    return best_time(hmmlearn_jobs("Normal", hmm, hmm.simulate(16_992, seed=0), steps=40)["EM"]) / 40
