"""The page that shows a student their own facts, and takes their request for help."""
