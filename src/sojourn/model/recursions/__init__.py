"""The textbook's recursions, over arrays and a transition operator. They know nothing of models or data."""
