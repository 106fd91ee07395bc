"""Emission families bound to data: densities, gradients and the M-step."""
