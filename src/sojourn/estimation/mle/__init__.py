"""Maximum likelihood without random effects.

start_search       many starts, raced by successive halving
local_optimiser    one start: EM (Baum-Welch), then quasi-Newton steps
degeneracy         the check that rejects spikes of the likelihood
sparse_data        parameters that rest on a few values or none
estimate, notes    the result, and what it says in words
"""
