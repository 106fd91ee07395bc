"""Simulation from a model."""
