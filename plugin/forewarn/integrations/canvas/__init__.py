"""Canvas's REST gradebook and Live Events."""
