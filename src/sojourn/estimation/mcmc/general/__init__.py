"""Sampling any model, on the link scale.

`prior` and `joint` give the posterior's density and gradient, and `modes` finds where chains begin. `multilevel`
draws by compiled sweeps where it can, and `hamiltonian` everywhere else. `labels` undoes label switching.
"""
