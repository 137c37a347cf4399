"""Imports course folders, rosters, gradebooks, logs and outcomes from files, and exports course folders."""
