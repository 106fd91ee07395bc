"""What a fit or a posterior found, as tables and text."""
