"""Advisors, their caseloads, and their students across courses."""
