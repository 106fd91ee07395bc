"""The order of the states, and label switching."""
