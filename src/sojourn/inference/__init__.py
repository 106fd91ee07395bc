"""Questions put to a model with known parameters."""
