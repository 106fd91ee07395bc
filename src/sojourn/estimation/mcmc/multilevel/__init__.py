"""Metropolis-within-Gibbs sampling of multilevel models."""
