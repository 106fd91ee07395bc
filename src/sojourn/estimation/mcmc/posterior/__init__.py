"""The posterior density of any model, on the link scale."""
