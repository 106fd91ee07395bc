"""dynamax's recursions under jit in float64, with the data already on the device and nothing checked."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import pandas as pd
from dynamax import hidden_markov_model as models
from jax.scipy import special, stats

import sojourn as sj
from benchmarks.examples import trials
from benchmarks.peers import EM_STEPS, described
from benchmarks.timing import Jobs

jax.config.update("jax_enable_x64", True)
Values = dict[str, Any]


def _components(values: Values, y: Any) -> Any:
    return jnp.log(values["weights"]) + stats.norm.logpdf(y[..., None, None], values["mean"], values["sd"])


def _log_density(family: str, values: Values, y: Any) -> Any:
    """(steps, states)."""
    match family:
        case "Normal":
            return stats.norm.logpdf(y[:, None], values["mean"], values["sd"])
        case "MultivariateNormal":
            whitening = jnp.linalg.inv(jnp.linalg.cholesky(values["cov"]))
            z = (whitening * (y[:, None] - values["mean"])[:, :, None]).sum(axis=-1)
            return stats.norm.logpdf(z).sum(axis=-1) + jnp.linalg.slogdet(whitening)[1]
        case "Mixture":
            return special.logsumexp(_components(values, y), axis=-1)
        case "Gamma":
            scale = values["sd"] ** 2 / values["mean"]
            return stats.gamma.logpdf(y[:, None], values["mean"] / scale, scale=scale)
        case "Poisson":
            return stats.poisson.logpmf(y[:, None], values["rate"])
        case "Bernoulli":
            return jnp.log(jnp.stack([1 - values["prob"], values["prob"]]))[y]
        case "Binomial":
            return stats.binom.logpmf(y[:, None], trials(len(values["prob"])), values["prob"])
    return jnp.log(values["probs"]).T[y]


def _estimates(family: str, values: Values, y: Any, weights: Any) -> Values:
    """From responses and weights whose first axis is the steps."""

    def average(x: Any) -> Any:
        return (jnp.einsum("ts,t...->s...", weights, x).T / weights.sum(axis=0)).T

    match family:
        case "Normal":
            return {"mean": average(y), "sd": jnp.sqrt(average(y**2) - average(y) ** 2)}
        case "MultivariateNormal":
            mean = average(y)
            return {"mean": mean, "cov": average(y[:, None] * y[..., None]) - mean[:, None] * mean[..., None]}
        case "Mixture":
            shares = weights[..., None] * jax.nn.softmax(_components(values, y))
            total, first, second = (jnp.einsum("tsc,t->sc", shares, y**power) for power in range(3))
            mean, mixing = first / total, total / total.sum(axis=1, keepdims=True)
            return {"mean": mean, "sd": jnp.sqrt(second / total - mean**2), "weights": mixing}
        case "Poisson":
            return {"rate": average(y)}
        case "Bernoulli":
            return {"prob": average(y)}
        case "Binomial":
            return {"prob": average(y) / trials(len(values["prob"]))}
    return {"probs": average(jax.nn.one_hot(y, values["probs"].shape[1]))}


def _sampler(family: str, values: Values) -> Callable[[Any, int], Any]:
    """Its own model's, as a function of a key and a length."""
    states = len(values["initial"])
    first = next(values[name] for name in ("mean", "rate", "prob", "probs") if name in values)
    match family:
        case "Normal":
            peer = models.DiagonalGaussianHMM(states, 1)
            own = {"means": first[:, None], "scale_diags": values["sd"][:, None]}
        case "MultivariateNormal":
            peer, own = (
                models.GaussianHMM(states, first.shape[1]),
                {"means": first, "covariances": values["cov"]},
            )
        case "Mixture":
            peer = models.DiagonalGaussianMixtureHMM(states, values["weights"].shape[1], 1)
            own = {"means": values["mean"][..., None], "scale_diags": values["sd"][..., None]}
            own["weights"] = values["weights"]
        case "Gamma":
            rates = first / values["sd"] ** 2
            peer, own = models.GammaHMM(states), {"concentrations": first * rates, "rates": rates}
        case "Poisson":
            peer, own = models.PoissonHMM(states, 1), {"rates": first[:, None]}
        case "Bernoulli":
            peer, own = models.BernoulliHMM(states, 1), {"probs": first[:, None]}
        case "Binomial":
            peer = models.MultinomialHMM(states, 1, 2, trials(states))
            own = {"probs": jnp.stack([1 - first, first], axis=-1)[:, None]}
        case _:
            peer, own = models.CategoricalHMM(states, 1, first.shape[1]), {"probs": first[:, None]}
    given = {f"emission_{name}": value for name, value in own.items()}
    chain = {"initial_probs": values["initial"], "transition_matrix": values["transitions"]}
    return partial(peer.sample, peer.initialize(jax.random.PRNGKey(0), **chain, **given)[0])


def _each(function: Callable[[Any], Any], rows: Any) -> Any:
    return jax.vmap(function)(rows) if len(rows) > 1 else jax.tree.map(lambda x: x[None], function(rows[0]))


def dynamax_jobs(
    family: str, hmm: sj.HMM, data: pd.DataFrame, sequences: int = 1, steps: int = EM_STEPS
) -> Jobs:
    given, y = described(hmm, data)
    start = {name: jnp.array(value) for name, value in given.items()}
    on_device = jnp.array(y.reshape(sequences, -1, *y.shape[1:]))

    def run(recursion: Callable[..., Any], values: Values, series: Any) -> Any:
        chain = (values["initial"], values["transitions"])
        return _each(lambda one: recursion(*chain, _log_density(family, values, one)), series)

    def em_step(values: Values, series: Any) -> Values:
        posterior = run(models.hmm_two_filter_smoother, values, series)
        weights, moves = posterior.smoothed_probs, posterior.trans_probs.sum(axis=0)
        chain = {
            "initial": weights[:, 0].mean(axis=0),
            "transitions": moves / moves.sum(axis=1, keepdims=True),
        }
        return chain | _estimates(family, values, series.reshape(y.shape), weights.reshape(len(y), -1))

    def simulate(sample: Callable[[Any, int], Any], keys: Any, _: Values, series: Any) -> Any:
        # The keys depend on the data, so that the draws cannot be made while compiling.
        return _each(lambda key: sample(key, series.shape[1]), keys + (series.ravel()[0] > 0))

    def job(function: Callable[[Values, Any], Any]) -> Callable[[], object]:
        compiled = jax.jit(function).lower(start, on_device).compile()
        return lambda: jax.block_until_ready(compiled(start, on_device))

    functions = {
        "score": lambda *both: run(models.hmm_filter, *both).marginal_loglik,
        "filtered": lambda *both: run(models.hmm_filter, *both).filtered_probs,
        "smoothed": lambda *both: run(models.hmm_smoother, *both).smoothed_probs,
        "decode": partial(run, models.hmm_posterior_mode),
    }
    if family != "Gamma":  # which it fits by stochastic gradients
        functions["EM"] = lambda first, series: jax.lax.fori_loop(
            0, steps, lambda _, v: em_step(v, series), first
        )
    if len(y) <= 20_000:  # on more it takes minutes
        keys = jax.random.split(jax.random.PRNGKey(0), sequences)
        functions["simulate"] = partial(simulate, _sampler(family, start), keys)
    return {name: job(function) for name, function in functions.items()}


def dynamax_algorithms(initial: Any, transitions: Any, log_likelihoods: Any) -> Jobs:
    """Each computes no more than the function of that name in `sojourn.algorithms` returns."""
    arguments = *map(jnp.array, (initial, transitions, log_likelihoods)), jax.random.PRNGKey(0)

    def job(function: Callable[..., Any]) -> Callable[[], object]:
        function = jax.vmap(function, (None, None, 0, None)) if log_likelihoods.ndim == 3 else function
        compiled = jax.jit(function).lower(*arguments).compile()
        return lambda: jax.block_until_ready(compiled(*arguments))

    smoothed = attrgetter("marginal_loglik", "smoothed_probs")
    return {
        "forward": job(lambda *given: models.hmm_filter(*given[:3])[:2]),
        "forward_backward": job(lambda *given: smoothed(models.hmm_smoother(*given[:3]))),
        "viterbi": job(lambda *given: models.hmm_posterior_mode(*given[:3])),
        "sample_paths": job(lambda *given: models.hmm_posterior_sample(given[3], *given[:3])[1]),
    }
