"""The hidden chain. Nothing outside this folder knows of what kind it is."""
