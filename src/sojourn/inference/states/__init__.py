"""What the data say of the hidden states: filtering, smoothing, decoding and residuals."""
