"""The compiled recursions along a hidden chain."""
