"""The queries of the site report."""
