"""The pages that a course's staff see inside the LMS."""
