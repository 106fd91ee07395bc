"""Parameters as inverse-link(design x coefficients)."""
