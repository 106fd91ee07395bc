"""Slow, obvious versions of the recursions, for the kernels to be compared with.

`log_density` is (steps, states), and `matrices[t]` moves the chain into step t.
"""

import itertools

import numpy as np
from scipy.special import logsumexp


def enumerate_paths(initial, matrices, log_density):
    """Every path, and the log of its joint probability with the data."""
    steps, states = log_density.shape
    paths = np.array(list(itertools.product(range(states), repeat=steps)))
    with np.errstate(divide="ignore"):
        joint = np.log(np.asarray(initial)[paths[:, 0]]) + log_density[np.arange(steps), paths].sum(axis=1)
        for t in range(1, steps):
            joint += np.log(matrices[t][paths[:, t - 1], paths[:, t]])
    return paths, joint


def smoothed(initial, matrices, log_density):
    paths, joint = enumerate_paths(initial, matrices, log_density)
    return np.einsum("p,pts->ts", np.exp(joint - logsumexp(joint)), np.eye(len(initial))[paths])


def filtered(initial, matrices, log_density):
    return np.array([smoothed(initial, matrices, log_density[: t + 1])[-1] for t in range(len(log_density))])


def expected_moves(initial, matrices, log_density):
    paths, joint = enumerate_paths(initial, matrices, log_density)
    visits = np.eye(len(initial))[paths]
    return np.einsum("p,pti,ptj->ij", np.exp(joint - logsumexp(joint)), visits[:, :-1], visits[:, 1:])


def viterbi(initial, matrices, log_density):
    paths, joint = enumerate_paths(initial, matrices, log_density)
    return paths[joint.argmax()]


def log_likelihood(initial, matrices, log_density):
    """The plain recursion in logs, for series too long to enumerate."""
    with np.errstate(divide="ignore"):
        alpha = np.log(initial) + log_density[0]
        for t in range(1, len(log_density)):
            alpha = logsumexp(alpha[:, None] + np.log(matrices[t]), axis=0) + log_density[t]
    return logsumexp(alpha)


def stationary(matrix):
    return np.linalg.matrix_power(np.asarray(matrix), 2**20)[0]


def gradient(function, point, step=1e-5):
    return np.array(
        [(function(point + h) - function(point - h)) / (2 * step) for h in step * np.eye(len(point))]
    )


def em_gains(evaluation, steps):
    """What each step of EM adds to the log-likelihood."""
    values = [evaluation.log_likelihood]
    for _ in range(steps):
        evaluation = type(evaluation)(evaluation.problem, evaluation.update())
        values.append(evaluation.log_likelihood)
    return np.diff(values)
