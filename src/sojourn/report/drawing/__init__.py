"""Axes, panels and the style that all plots share."""
