"""Compiled emission densities, and their sufficient statistics."""
