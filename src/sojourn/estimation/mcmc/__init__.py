"""Sampling posteriors by Markov chain Monte Carlo.

`sample_posterior` samples one data set under any model. `sample_problems` samples many data sets side by side, under
a model that `is_conjugate`. Both give a `Sampled` for each data set.

    conjugate/    Gibbs sweeps: forward filtering, backward sampling (FFBS), and conjugate draws
    general/      all other models: finds the posterior's modes, and then runs one of the next two
    multilevel/   Metropolis-within-Gibbs sweeps for independent random effects
    hmc/          Hamiltonian Monte Carlo
    posterior/    the log-density that those two sample, and its gradient
    priors/       the defaults and the user's priors, for all three samplers
    driver.py     burn-in, chunks, progress and Ctrl-C, for all three
"""

from sojourn.estimation.mcmc.conjugate.posterior import is_conjugate
from sojourn.estimation.mcmc.conjugate.sampling import sample_problems
from sojourn.estimation.mcmc.sampling import sample_posterior

__all__ = ["is_conjugate", "sample_posterior", "sample_problems"]
