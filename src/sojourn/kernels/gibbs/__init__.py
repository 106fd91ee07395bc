"""Gibbs sweeps for sixteen chains at once, one in each lane of a vector.

No lane ever reads another, so a chain's draws depend on its own data, priors, start and stream alone.
"""
