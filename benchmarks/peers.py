"""The same jobs in hmmlearn and dynamax, set up as fast as each allows."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from hmmlearn import hmm as hmmlearn

import sojourn as sj
from benchmarks.timing import best_time

Jobs = dict[str, Callable[[], object]]
EM_STEPS = 10
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def example(states: int, family: str = "Normal") -> sj.HMM:
    """A sticky chain whose neighbouring states overlap."""
    rng = np.random.default_rng(states)
    transitions = 0.9 * np.eye(states) + 0.1 * rng.dirichlet(np.full(states, 3.0), states)
    values = {
        "Normal": {"y.mean": 2.0 * np.arange(states), "y.sd": rng.uniform(0.6, 1.0, states)},
        "Poisson": {"y.rate": (1.0 + np.arange(states)) ** 2},
        "Categorical": {"y.probs": rng.dirichlet(np.full(states + 3, 0.5), states)},
    }[family]
    model = sj.Model(states, getattr(sj, family)("y"), initial="free")
    return model.given({"transitions": transitions, "initial": np.full(states, 1 / states), **values})


def as_hmmlearn(hmm: sj.HMM, steps: int = EM_STEPS) -> Any:
    values = hmm.parameters
    options = {"implementation": "scaling", "init_params": "", "n_iter": steps, "tol": -np.inf}
    if "y.mean" in values:
        peer = hmmlearn.GaussianHMM(len(hmm.states), covars_prior=0, **options)
        peer.means_, peer.covars_ = values["y.mean"][:, None].copy(), values["y.sd"][:, None] ** 2
    elif "y.rate" in values:
        peer = hmmlearn.PoissonHMM(len(hmm.states), **options)
        peer.lambdas_ = values["y.rate"][:, None].copy()
    else:
        peer = hmmlearn.CategoricalHMM(len(hmm.states), n_features=values["y.probs"].shape[1], **options)
        peer.emissionprob_ = values["y.probs"].copy()
    peer.startprob_, peer.transmat_ = values["initial"].copy(), values["transitions"].copy()
    return peer


def hmmlearn_jobs(hmm: sj.HMM, y: np.ndarray, sequences: int = 1) -> Jobs:
    peer, data = as_hmmlearn(hmm), (y[:, None], np.full(sequences, len(y) // sequences))
    return {
        "score": lambda: peer.score(*data),
        "smoothed": lambda: peer.predict_proba(*data),
        "decode": lambda: peer.decode(*data),
        "EM": lambda: as_hmmlearn(hmm).fit(*data),
        "simulate": lambda: peer.sample(len(y)),
    }


def dynamax_jobs(hmm: sj.HMM, y: np.ndarray, sequences: int = 1) -> Jobs:
    """Its recursions under jit in float64, with the data already on the device. Normal emissions only."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax import hidden_markov_model as dynamax

    start = tuple(jnp.array(hmm.parameters[key]) for key in ("initial", "transitions", "y.mean", "y.sd"))
    data = jnp.array(y.reshape(sequences, -1))

    def run(recursion: Callable[..., Any], values: Any, series: Any) -> Any:
        log_density = jax.scipy.stats.norm.logpdf(series[..., None], *values[2:])
        if sequences == 1:
            return jax.tree.map(lambda x: x[None], recursion(*values[:2], log_density[0]))
        return jax.vmap(lambda one: recursion(*values[:2], one))(log_density)

    def em_step(values: Any, series: Any) -> Any:
        posterior = run(dynamax.hmm_two_filter_smoother, values, series)
        weights, moves = posterior.smoothed_probs, posterior.trans_probs.sum(axis=0)
        totals = weights.sum(axis=(0, 1))
        mean = jnp.einsum("nts,nt->s", weights, series) / totals
        sd = jnp.sqrt(jnp.einsum("nts,nt->s", weights, series**2) / totals - mean**2)
        return weights[:, 0].mean(axis=0), moves / moves.sum(axis=1, keepdims=True), mean, sd

    def job(function: Callable[[Any, Any], Any]) -> Callable[[], object]:
        compiled = jax.jit(function)
        return lambda: jax.block_until_ready(compiled(start, data))

    return {
        "score": job(lambda *given: run(dynamax.hmm_filter, *given).marginal_loglik),
        "filtered": job(lambda *given: run(dynamax.hmm_filter, *given).filtered_probs),
        "smoothed": job(lambda *given: run(dynamax.hmm_smoother, *given).smoothed_probs),
        "decode": job(lambda *given: run(dynamax.hmm_posterior_mode, *given)),
        "EM": job(
            lambda first, series: jax.lax.fori_loop(0, EM_STEPS, lambda _, v: em_step(v, series), first)
        ),
    }


def hmmlearn_iteration() -> float:
    """A yardstick for peers in R: one EM iteration of a 5-state Gaussian model on 16,992 rows."""
    hmm = example(5)
    y = hmm.simulate(16_992, seed=0).y.to_numpy()[:, None]
    return best_time(lambda: as_hmmlearn(hmm, 40).fit(y)) / 40
