"""Putting rows on the time grid."""
