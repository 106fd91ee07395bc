"""Sampling posteriors.

`is_conjugate(spec)` says whether Gibbs sweeps can sample a model. If so,

    samples = sample_problems(problems, seeds, draws=3000, burn_in=1000, chains=1, priors=None)

takes problems from `bind_for_estimation`, and a seed for each: a number, a SeedSequence or a Generator. It
returns a `Sample` for each:

- `draws[key]`, shaped (chains, draws, ...) for every key of the layout, in the user's units. They are
  relabelled within and across chains without knowledge of the truth, and then put in the conventional order.
- `state_probabilities`, shaped (steps, states), in the same labels. Its `argmax(axis=1)` is the decoded path.

`convergence.r_hat(draws[key], method="split")` is the cheap R-hat, for one chain too.

A sample depends on its own problem and seed alone: not on the other problems, their order, or the threads.

Chains of one shape (model, sequence lengths, levels) run sixteen at a time, so pass a multiple of sixteen
chains; fewer cost as much. Batches run on all cores, unless the call is itself a job of `in_parallel`. All
draws of a call are held in memory, about 2 MB for a chain of 3,000 draws of 25 parameters, so a long study
passes a few batches at a time. A `SojournError` from one problem ends the whole call.

`sampled.sample_posterior` samples one data set under any model. It searches harder for starts, and folds each
chain of long conjugate data into all sixteen lanes.
"""

from sojourn.estimation.mcmc.conjugate.gibbs import Sample, sample_problems
from sojourn.estimation.mcmc.conjugate.posterior import is_conjugate
from sojourn.estimation.mcmc.sampled import sample_posterior

__all__ = ["Sample", "is_conjugate", "sample_posterior", "sample_problems"]
