"""A model bound to data: its likelihood and the E-step."""
