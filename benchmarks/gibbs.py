"""Time whole Gibbs sweeps against dynamax and a textbook numba loop, on simulated data.

    python -m benchmarks gibbs

Sojourn is timed through the call that a study makes, so its figure includes packing, the search for starts
and relabelling. The peers are timed on their sweeps alone. Compilation is left out for all. Sojourn and
dynamax may use every core; the textbook loop has one.
"""

import jax
import jax.numpy as jnp
import numba
import numpy as np
from dynamax.hidden_markov_model.inference import hmm_posterior_sample

import sojourn as sj
from benchmarks.timing import best_time, report
from sojourn.estimation.mcmc import sample_problems
from sojourn.model.likelihood.estimable import bind_for_estimation

LENGTH, REPLICATIONS = 1800, 32
SHAPES = [
    ("Categorical", 3, 5),  # the shape of Boverhof's study, and the only one that was tuned
    ("Categorical", 2, 3),
    ("Categorical", 4, 8),
    ("Categorical", 5, 12),
    ("Categorical", 8, 3),
    ("Categorical", 8, 20),
    ("Normal", 2, None),
    ("Normal", 5, None),
    ("Normal", 8, None),
    ("Poisson", 2, None),
    ("Poisson", 4, None),
    ("Poisson", 8, None),
]


def example(family, states, categories):
    """The emission, and an HMM with it."""
    rng = np.random.default_rng(0)
    parameters = {"transitions": 0.8 * np.eye(states) + 0.2 / states}
    if family == "Categorical":
        emission = sj.Categorical("y", levels=list(range(categories)))
        parameters["y.probs"] = rng.dirichlet(np.ones(categories), states)
    elif family == "Normal":
        emission = sj.Normal("y")
        parameters |= {"y.mean": 2.0 * np.arange(states), "y.sd": np.ones(states)}
    else:
        emission = sj.Poisson("y")
        parameters["y.rate"] = (1.0 + np.arange(states)) ** 2
    return emission, sj.Model(states, emission, initial="uniform").given(parameters)


def per_step(job, steps):
    """Seconds for one time step."""
    job()  # compiles, which `best_time` cannot see in JAX
    return best_time(job, repeats=3, budget=0.5) / steps


def dynamax_sampler(family, states, categories):
    """One sweep of every replication, under jit and vmap."""

    def log_densities(y, emission):
        if family == "Categorical":
            return jnp.log(emission).T[y]
        if family == "Poisson":
            return y[:, None] * jnp.log(emission[:, 0]) - emission[:, 0]
        return -0.5 * (y[:, None] - emission[:, 0]) ** 2 * emission[:, 1] + 0.5 * jnp.log(emission[:, 1])

    def draw_emission(key, y, member, emission):
        if family == "Categorical":
            return jax.random.dirichlet(key, 1 + member.T @ jax.nn.one_hot(y, categories))
        count, total = member.sum(axis=0), y @ member
        if family == "Poisson":
            return (jax.random.gamma(key, 1 + total) / (0.1 + count))[:, None]
        first, second = jax.random.split(key)
        weight = 0.01 + count * emission[:, 1]
        mean = total * emission[:, 1] / weight + jax.random.normal(first, (states,)) / jnp.sqrt(weight)
        errors = (member * (y[:, None] - mean) ** 2).sum(axis=0)
        return jnp.stack([mean, jax.random.gamma(second, 1 + count / 2) / (1 + errors / 2)], axis=1)

    def sweep(key, y, transitions, emission):
        key, *keys = jax.random.split(key, 4)
        initial = jnp.full(states, 1 / states)
        path = hmm_posterior_sample(keys[0], initial, transitions, log_densities(y, emission))[1]
        member = jax.nn.one_hot(path, states)
        transitions = jax.random.dirichlet(keys[1], 1 + member[:-1].T @ member[1:])
        return key, y, transitions, draw_emission(keys[2], y, member, emission)

    return jax.jit(jax.vmap(sweep))


def time_dynamax(hmm, family, states, categories, series, sweeps=2, copies=8):
    series = np.tile(series, (copies, 1))  # it is faster on a wide batch
    known = hmm.parameters
    if family == "Categorical":
        emission = known["y.probs"]
    else:
        emission = np.stack([known[key] for key in ("y.mean", "y.sd", "y.rate") if key in known], axis=1)
    sweep = dynamax_sampler(family, states, categories)
    start = (
        jax.random.split(jax.random.key(0), len(series)),
        jnp.asarray(series, jnp.int32 if family == "Categorical" else jnp.float32),
        *(jnp.asarray([value] * len(series), jnp.float32) for value in (known["transitions"], emission)),
    )

    def run():
        state = start
        for _ in range(sweeps):
            state = sweep(*state)
        jax.block_until_ready(state)

    return per_step(run, sweeps * series.size)


@numba.njit
def _choose(weights):
    point, state = np.random.random() * weights.sum(), 0  # noqa: NPY002 (numba's own generator)
    while state < len(weights) - 1 and point > weights[state]:
        point -= weights[state]
        state += 1
    return state


@numba.njit
def _draw_rows(counts, rows):
    for row in range(len(rows)):
        for entry in range(rows.shape[1]):
            rows[row, entry] = np.random.gamma(1.0 + counts[row, entry], 1.0)  # noqa: NPY002
        rows[row] /= rows[row].sum()


@numba.njit
def textbook(y, transitions, probs, sweeps):
    """Forward filtering, backward sampling and Dirichlet draws, for one chain."""
    steps, m = len(y), len(transitions)
    filtered, weights = np.empty((steps, m)), np.empty(m)
    for _ in range(sweeps):
        for step in range(steps):
            total = 0.0
            for state in range(m):
                predicted = 0.0 if step else 1.0 / m
                for origin in range(m if step else 0):
                    predicted += filtered[step - 1, origin] * transitions[origin, state]
                filtered[step, state] = predicted * probs[state, y[step]]
                total += filtered[step, state]
            for state in range(m):
                filtered[step, state] /= total
        moves, seen, later = np.zeros((m, m)), np.zeros(probs.shape), -1
        for step in range(steps - 1, -1, -1):
            for state in range(m):
                weights[state] = filtered[step, state] * (transitions[state, later] if later >= 0 else 1.0)
            state = _choose(weights)
            seen[state, y[step]] += 1
            if later >= 0:
                moves[state, later] += 1
            later = state
        _draw_rows(moves, transitions)
        _draw_rows(seen, probs)


def time_textbook(hmm, series, sweeps=100):
    def run():
        for y in series:
            textbook(y, hmm.parameters["transitions"].copy(), hmm.parameters["y.probs"].copy(), sweeps)

    return per_step(run, sweeps * series.size)


def time_sojourn(hmm, frames, draws=3000, burn_in=1000):
    problems, seeds = [bind_for_estimation(hmm._model.spec, frame) for frame in frames], range(len(frames))

    def run():
        sample_problems(problems, seeds, draws=draws, burn_in=burn_in, chains=1)

    return per_step(run, (draws + burn_in) * LENGTH * len(frames))


def time_one_data_set(family, states, categories, length, sweeps=200, chains=4):
    """A whole call of `Model.sample`, with its thorough search."""
    emission, hmm = example(family, states, categories)
    model, frame = sj.Model(states, emission), hmm.simulate(length, seed=0)

    def run():
        model.sample(frame, draws=sweeps // 2, burn_in=sweeps // 2, chains=chains)

    ours = per_step(run, sweeps * chains * length)
    theirs = {"textbook": time_textbook(hmm, np.asarray(frame["y"])[None], sweeps=2)} if categories else {}
    report(f"{family}, {states} states, a step of one series of {length:,}", ours, theirs)


def main():
    for family, states, categories in SHAPES:
        hmm = example(family, states, categories)[1]
        frames = [hmm.simulate(LENGTH, seed=seed) for seed in range(REPLICATIONS)]
        series = np.array([np.asarray(frame["y"]) for frame in frames])
        ours, theirs = time_sojourn(hmm, frames), time_dynamax(hmm, family, states, categories, series)
        name = f"{family}, {states} states" + (f", {categories} categories" if categories else "")
        note = f"{time_textbook(hmm, series[:8]) / ours:.3g} x textbook" if categories else ""
        report(f"{name}, a step", ours, {"dynamax": theirs}, note)
    for shape in ("Categorical", 3, 5), ("Normal", 5, None):
        time_one_data_set(*shape, 2_000_000)
