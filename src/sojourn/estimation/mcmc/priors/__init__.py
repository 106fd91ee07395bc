"""Prior distributions: the defaults, and those that a user gives."""
