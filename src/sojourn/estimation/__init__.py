"""From data to parameters. `maximum_likelihood.maximise` fits a model, and `mcmc` samples its posterior."""
