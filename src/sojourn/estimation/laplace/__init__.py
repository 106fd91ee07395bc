"""Maximum marginal likelihood for random effects and smooths, by the Laplace approximation.

    latent_structure     what is integrated out
    approximation        the marginal log-likelihood and its gradient, at the conditional modes
    outer_problem        L-BFGS over the parameters, in the coordinates of `reparameterisation`
    start_search         the race of starts, which come from `pooled` fits
    estimate, uncertainty    the result, and its standard errors

The inner problem, which finds the conditional modes, is `model.random_effects.inner_problem`.
"""
