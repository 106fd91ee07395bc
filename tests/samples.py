"""Small models and data that many tests share."""

import numpy as np

import sojourn as sj

LEVELS = ["low", "medium", "high"]
SHOE_VALUES = {"transitions": [[0.8, 0.2], [0.1, 0.9]], "sales.probs": [[0.6, 0.35, 0.05], [0.06, 0.3, 0.64]]}


def shoes(**options):
    """Boverhof's wooden shoes."""
    return sj.Model(2, sj.Categorical("sales", levels=LEVELS), initial=[0.3, 0.7], **options).given(
        SHOE_VALUES
    )


def blocks(seed=0):
    """300 Normal values with sd 1, in six runs of 50 whose mean alternates between 0 and 3."""
    return np.random.default_rng(seed).normal(np.repeat([0, 3] * 3, 50))
