"""Persons: the records that join one student's learners across realms and replaced keys."""
