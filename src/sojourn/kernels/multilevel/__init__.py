"""Sweeps for multilevel models: sample the paths, and then move each coefficient against small tables.

Given the paths, the posterior is a sum over sites. A site is a run of slots, each of which has a link value,
a natural parameter and a statistic; its log-density is the sum of natural parameter times statistic.

    SOFTMAX      a slot for each outcome: its logit, its log-probability, its count
    POISSON      (log rate, unused), (log rate, -rate), (sum of counts, steps)
    NORMAL       (mean, log sd, unused), the weights of (1, y, y squared), and their sums
    STATIONARY   the rows of a transition matrix as softmaxes, and then the stationary first state

Every sequence has the same slots, the transitions first and then the first state. Priors are sites too.
"""
