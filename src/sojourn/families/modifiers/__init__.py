"""Families that alter another: by censoring, or by a point mass."""
