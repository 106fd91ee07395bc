"""Data frames to sequences of equal steps in time."""
