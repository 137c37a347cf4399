"""A sample institution and a test LMS."""
