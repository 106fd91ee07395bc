"""Reading times, and finding the step between them."""
