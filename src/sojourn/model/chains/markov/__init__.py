"""Markov chains in discrete time."""
