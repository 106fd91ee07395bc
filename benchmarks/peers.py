"""The same jobs in hmmlearn and dynamax, set up as fast as each allows."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from hmmlearn import hmm as hmmlearn

import sojourn as sj
from benchmarks.examples import example
from benchmarks.timing import Jobs, best_time

EM_STEPS = 10
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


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


def hmmlearn_jobs(hmm: sj.HMM, y: np.ndarray, sequences: int = 1, steps: int = EM_STEPS) -> Jobs:
    peer, data = as_hmmlearn(hmm), (y[:, None], np.full(sequences, len(y) // sequences))
    # It draws one step at a time in Python, which on large data takes minutes and is never the best peer.
    return ({"simulate": lambda: peer.sample(len(y))} if len(y) <= 100 else {}) | {
        "score": lambda: peer.score(*data),
        "smoothed": lambda: peer.predict_proba(*data),
        "decode": lambda: peer.decode(*data),
        "EM": lambda: as_hmmlearn(hmm, steps).fit(*data),
    }


def dynamax_jobs(hmm: sj.HMM, y: np.ndarray, sequences: int = 1, steps: int = EM_STEPS) -> Jobs:
    """Its recursions under jit in float64, with the data already on the device and nothing checked."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax import hidden_markov_model as dynamax
    from jax.scipy import stats

    start = {key.rpartition(".")[2]: jnp.array(values) for key, values in hmm.parameters.items()}
    data = jnp.array(y.reshape(sequences, -1))

    def log_density(values: Any, series: Any) -> Any:
        if "mean" in values:
            return stats.norm.logpdf(series[..., None], values["mean"], values["sd"])
        if "rate" in values:
            return stats.poisson.logpmf(series[..., None], values["rate"])
        return jnp.log(values["probs"]).T[series]

    def each(function: Callable[[Any], Any], rows: Any) -> Any:
        return (
            jax.vmap(function)(rows) if sequences > 1 else jax.tree.map(lambda x: x[None], function(rows[0]))
        )

    def run(recursion: Callable[..., Any], values: Any, series: Any) -> Any:
        return each(
            lambda one: recursion(values["initial"], values["transitions"], log_density(values, one)), series
        )

    def em_step(values: Any, series: Any) -> Any:
        posterior = run(dynamax.hmm_two_filter_smoother, values, series)
        weights, moves = posterior.smoothed_probs, posterior.trans_probs.sum(axis=0)

        def average(x: Any) -> Any:
            return (jnp.einsum("nts,nt...->s...", weights, x).T / weights.sum(axis=(0, 1))).T

        chain = {
            "initial": weights[:, 0].mean(axis=0),
            "transitions": moves / moves.sum(axis=1, keepdims=True),
        }
        if "mean" in values:
            return chain | {
                "mean": average(series),
                "sd": jnp.sqrt(average(series**2) - average(series) ** 2),
            }
        if "rate" in values:
            return chain | {"rate": average(series)}
        return chain | {"probs": average(jax.nn.one_hot(series, values["probs"].shape[1]))}

    def simulator(values: Any) -> Callable[[Any, Any], Any]:
        states = len(values["initial"])
        chain = {"initial_probs": values["initial"], "transition_matrix": values["transitions"]}
        if "mean" in values:
            peer = dynamax.DiagonalGaussianHMM(states, 1)
            own = {"emission_means": values["mean"][:, None], "emission_scale_diags": values["sd"][:, None]}
        elif "rate" in values:
            peer, own = dynamax.PoissonHMM(states, 1), {"emission_rates": values["rate"][:, None]}
        else:
            peer = dynamax.CategoricalHMM(states, 1, values["probs"].shape[1])
            own = {"emission_probs": values["probs"][:, None]}
        parameters = peer.initialize(jax.random.PRNGKey(0), **chain, **own)[0]
        keys = jax.random.split(jax.random.PRNGKey(0), sequences)
        # The key depends on the argument, so that the draws cannot be made while compiling.
        return lambda _, y: each(lambda key: peer.sample(parameters, key, y.shape[1]), keys + (y[0, 0] > 0))

    def job(function: Callable[[Any, Any], Any]) -> Callable[[], object]:
        compiled = jax.jit(function).lower(start, data).compile()
        return lambda: jax.block_until_ready(compiled(start, data))

    return {
        "score": job(lambda *given: run(dynamax.hmm_filter, *given).marginal_loglik),
        "filtered": job(lambda *given: run(dynamax.hmm_filter, *given).filtered_probs),
        "smoothed": job(lambda *given: run(dynamax.hmm_smoother, *given).smoothed_probs),
        "decode": job(lambda *given: run(dynamax.hmm_posterior_mode, *given)),
        "EM": job(lambda first, series: jax.lax.fori_loop(0, steps, lambda _, v: em_step(v, series), first)),
    } | ({"simulate": job(simulator(start))} if len(y) <= 20_000 else {})  # on more it takes minutes


def hmmlearn_iteration() -> float:
    """A yardstick for peers in R: one EM iteration of a 5-state Gaussian model on 16,992 rows."""
    hmm = example(5)[1]
    y = hmm.simulate(16_992, seed=0).y.to_numpy()[:, None]
    return best_time(lambda: as_hmmlearn(hmm, 40).fit(y)) / 40
