"""What depends on the model alone: its description, and the layout of its parameters."""
