"""Whether to trust a model, and which to choose."""
