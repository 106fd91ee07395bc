"""Running a study's replications, and storing them."""
