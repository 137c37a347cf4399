"""Synchronizes rosters, gradebooks and statements from LMSs and LRSs."""
