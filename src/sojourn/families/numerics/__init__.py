"""Numerical routines that families share."""
