"""Spec, Layout, Problem and evaluate: a model, and its likelihood on data."""
