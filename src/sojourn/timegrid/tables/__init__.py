"""Whatever holds the user's data, as columns of numbers or labels."""
