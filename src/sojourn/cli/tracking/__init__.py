"""A live feed's lines in, and a tracker's answers out."""
