"""Emission families, one file each."""
