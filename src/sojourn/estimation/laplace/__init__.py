"""Maximum marginal likelihood for random effects and smooths, by Laplace's approximation."""
