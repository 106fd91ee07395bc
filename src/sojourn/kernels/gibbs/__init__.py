"""Gibbs sweeps in the sixteen lanes of a vector, which are filled in one of two ways.

Each lane may hold a chain, whose draws then depend on its own data, priors, start and stream alone.

Or one chain is *folded*: its steps are cut into sixteen equal stretches, one a lane, and each lane leads on into
the next. A sweep holds the states in a few rows of steps and samples all the others given those, which parts
the lanes. That is a Gibbs step too, and the held rows change with every sweep. Tallies are summed over the lanes,
and all lanes then draw the same parameters.

A sweep (`sweeps`) samples a path (`ffbs`), tallies its sufficient statistics (`statistics`), and draws new parameters
(`updates`, `regression`).
"""
