"""Filtering a live feed, one reading at a time."""
