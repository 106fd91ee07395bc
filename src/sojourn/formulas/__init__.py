"""Formulas as data: checked syntax trees, terms and designs."""
