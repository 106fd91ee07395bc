"""Plots, text and HTML for tables that other layers computed."""
