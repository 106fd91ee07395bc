"""Sampling a model that is not conjugate, by multilevel sweeps or Hamiltonian steps."""
