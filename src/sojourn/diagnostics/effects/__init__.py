"""How parameters vary with covariates and between groups."""
