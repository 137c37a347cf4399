"""The site report: its scope, its computation, its presentation, and the file of demographic groups."""
