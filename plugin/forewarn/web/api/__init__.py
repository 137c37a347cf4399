"""Endpoints that other systems call: xAPI, LTI and Canvas Live Events."""
