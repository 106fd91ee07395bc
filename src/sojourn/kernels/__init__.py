"""Compiled recursions: arrays in, arrays out."""
