"""Early warnings about students, inside Moodle and Canvas."""
