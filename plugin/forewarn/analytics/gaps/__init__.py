"""Detects periods in which missing activity is a property of the data or the calendar, not of a student."""
