"""Gibbs sampling of conjugate models, by forward filtering and backward sampling."""
