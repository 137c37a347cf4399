"""Runs the studies on stored courses, and computes the findings that the panel shows."""
