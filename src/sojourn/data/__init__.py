"""Files and frames to gridded sequences."""
