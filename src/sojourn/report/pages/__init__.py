"""HTML pages and printed text."""
